"""Generated cases of what the public benchmarks hold: extreme poses, other proportions, fused limbs, any frame."""

import numpy as np
import pytest
import trimesh
from examples import fox
from scipy.spatial import KDTree

from fit_samples import OTHER_MESH, SOURCE, error, far_away, pair_of, part, posed, run
from fitmesh.geometry.rigid_icp import Motions, RigidIcp, Round
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import even_rotations, principal_turn


def test_an_extreme_pose_is_found():
    target, truth = posed("walking", 1.6)
    assert error(run(Shape(far_away(target.vertices), target.faces)).vertices, far_away(truth)) < 1


def test_rigid_icp_measures_the_misfit_of_wrong_attitudes():
    samples = pair_of(OTHER_MESH).source_samples
    starts = Motions.taking(samples.centre, samples.centre, 1.0, even_rotations(16))
    assert RigidIcp(samples, samples).screened(starts, [Round(32, 0, 4)])[1].min() > 0.2


def test_other_proportions_are_fitted_and_trusted():
    def stout(points):
        return (
            points
            * np.c_[1 + 0.9 * np.exp(-(((points[:, 1] - 0.35) / 0.2) ** 2)), np.full((len(points), 2), (0.85, 1.2))]
        )

    target, truth = posed("walking")
    fit = run(Shape(far_away(stout(target.vertices)), target.faces))
    assert error(fit.vertices, far_away(stout(truth))) < 1.5
    assert fit.report["status"] == "ok" and fit.report["confidence"] > 0.8


def test_a_limb_that_is_fused_to_the_body_is_found():
    target, truth = posed("sitting")
    close = KDTree(target.vertices).query_pairs(0.03, output_type="ndarray")
    apart = np.linalg.norm(np.subtract(*OTHER_MESH.vertices[close.T]), axis=1)
    glued, number = close[np.argsort(-apart)[:30]], np.arange(len(target.vertices))
    number[glued[:, 1]] = glued[:, 0]
    assert apart.max() > 0.08
    assert error(run(Shape(far_away(target.vertices), number[target.faces])).vertices, far_away(truth)) < 1


def leg(points, side, height):
    return (side * points[:, 0] > 0) & (points[:, 1] < height) & (points[:, 2] > -0.12)


def test_a_cloud_that_seems_closed_may_lack_a_leg():
    cut = part(OTHER_MESH, ~leg(OTHER_MESH.vertices, -1, 0.19))[0]
    cloud = Shape(trimesh.sample.sample_surface(trimesh.Trimesh(cut.vertices, cut.faces), 15000, seed=0)[0])
    misses = np.linalg.norm(run(cloud).vertices - SOURCE.vertices, axis=1)
    assert not pair_of(cloud).target.is_open and misses[leg(SOURCE.vertices, -1, 0.05)].mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_shape_comes_to_one_attitude_from_any(seed):
    points = np.vstack([fox.scan("waving", 2000)[0], [[1e5, 0, 0]]])
    turned = far_away(points, 1.0, seed)
    one, other = (principal_turn(side)(side - side[0]) for side in (points, turned))
    np.testing.assert_allclose(one[:-1], other[:-1], atol=1e-6)
    assert not principal_turn(turned).reflects


def test_the_targets_frame_does_not_change_the_fit():
    target, truth = posed("dancing")
    one, other = (run(Shape(far_away(target.vertices, 1.0, seed), target.faces)).vertices for seed in (1, 2))
    assert abs(np.linalg.norm(one - one[0], axis=1) - np.linalg.norm(other - other[0], axis=1)).max() < 1e-3
    assert error(one, far_away(truth, 1.0, 1)) < 1
