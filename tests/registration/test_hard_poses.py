"""Generated cases of what the public benchmarks hold: extreme poses, other proportions, fused limbs, any frame."""

from dataclasses import replace

import numpy as np
import pytest
from examples import fox
from scipy.spatial import KDTree

from fit_samples import OTHER_MESH, SOURCE, as_given, error, far_away, pair_of, part, posed, run, with_ends_twisted
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import principal_turn
from fitmesh.registration.initialization import rigid_ends, search
from fitmesh.registration.initialization.extremities import matched_extremities
from fitmesh.registration.initialization.geodesic import symmetric_maps
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.propagation import propagated_maps
from fitmesh.registration.initialization.spectral import spectral_maps


def miss(candidate):
    return error(candidate.last.vertices(), SOURCE.vertices)


def with_limbs_swapped(pair):
    right = replace(search.tried(pair, next(given(pair, []))), cost=1.0, first_cost=1.0)
    flips = (search.tried(pair, found) for found in symmetric_maps(pair, [right]))
    return replace(next(flip for flip in flips if miss(flip) > 1), cost=1.0, first_cost=1.0)


def test_spectral_maps_find_an_extreme_pose():
    target, truth = posed("walking", 1.6)
    pair, truth = pair_of(Shape(far_away(target.vertices), target.faces)), far_away(truth)
    assert min(error(search.tried(pair, found).last.vertices(), truth) for found in spectral_maps(pair, [])) < 1.5


def test_limbs_that_changed_sides_are_sent_back_by_where_they_grow_from():
    pair = pair_of(OTHER_MESH)
    swapped = with_limbs_swapped(pair)
    assert miss(swapped) > 1
    assert min(miss(search.tried(pair, found)) for found in matched_extremities(pair, [swapped])) < 0.2


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "cut off"])
def test_a_map_that_is_right_in_one_region_is_propagated_to_the_rest(cut):
    pair = pair_of(part(OTHER_MESH, OTHER_MESH.vertices[:, 2] > (-0.3 if cut else -np.inf))[0])
    swapped = with_limbs_swapped(pair)
    assert miss(swapped) > 1 and pair.may_be_partial == cut
    assert min(miss(search.tried(pair, found)) for found in propagated_maps(pair, [swapped])) < 0.4
    assert not list(propagated_maps(pair, [replace(swapped, cost=0.0, first_cost=0.0)]))


def test_ends_that_are_left_turned_are_placed_anew():
    pair = pair_of(OTHER_MESH)
    right, start = search.tried(pair, next(given(pair, []))), as_given(pair)
    graph, rest = start.deformation.graph, start.deformation.surface()
    wrung = with_ends_twisted(pair, 0.5)
    turned = replace(right, steps=[start.with_(graph.through(rest.numbers, wrung, rest.areas, 0.02))])
    points = rigid_ends.settled_ends(turned)
    before, after = (np.linalg.norm(at - rest.points, axis=1) @ points.weights for at in (wrung, points.goals))
    assert after < before / 2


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


@pytest.mark.parametrize("seed", range(3))
def test_a_shape_comes_to_one_attitude_from_any(seed):
    points = np.vstack([fox.scan("waving", 2000)[0], [[1e5, 0, 0]]])
    turned = far_away(points, 1.0, seed)
    one, other = (principal_turn(side)(side - side[0]) for side in (points, turned))
    np.testing.assert_allclose(one[:-1], other[:-1], atol=1e-6)
    assert not principal_turn(turned).reflects


def test_the_targets_frame_does_not_change_the_fit():
    target = posed("dancing")[0]
    one, other = (run(Shape(far_away(target.vertices, 1.0, seed), target.faces)).vertices for seed in (1, 2))
    assert abs(np.linalg.norm(one - one[0], axis=1) - np.linalg.norm(other - other[0], axis=1)).max() < 1e-3
