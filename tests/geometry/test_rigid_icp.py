import numpy as np
import pytest

from fit_samples import SOURCE, pair_of
from fitmesh.geometry.rigid_icp import Motions, RigidIcp, Round, polished, spun_frames
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.similarity import Similarity, rotations_about
from fitmesh.geometry.surface import unit

SURFACE, REACH = pair_of(SOURCE).source_samples, 0.05


def nudges(count, size):
    turns, shifts = size * np.random.default_rng(0).normal(size=(2, count, 3))
    return Motions.taking(np.zeros(3), shifts / 4, 1.0, rotations_about(turns))


def with_a_far_speck(surface):
    points = np.vstack([surface.points, [[50, 50, 50]]])
    normals, areas = np.vstack([surface.normals, [[0, 0, 1]]]), np.r_[surface.areas, 0]
    return Samples.of(points, normals, areas, 0 * areas)


@pytest.mark.parametrize("still", [SURFACE, with_a_far_speck(SURFACE)])
def test_misfits_are_close_to_those_of_a_search_by_brute_force(still):
    icp, motions = RigidIcp(SURFACE, still, REACH), nudges(20, 0.1)
    probes = SURFACE.part(*spread_evenly(SURFACE.order, SURFACE.areas, 50))
    offsets = (motions(probes.points)[:, :, None] - still.points) / REACH
    turns = motions.turned(probes.normals)[:, :, None] - still.normals
    misses = (offsets**2 + turns**2).sum(3).min(2)
    found = [icp.screened(motions[[n]], [Round(50, 0, 1)])[1][0] for n in range(len(motions))]
    excess = found - (misses / (1 + misses)) @ probes.areas
    assert excess.min() > -1e-4 and excess.max() < 0.02


def test_a_nudged_copy_returns_to_its_place_on_any_number_of_threads():
    one, two = (RigidIcp(SURFACE, SURFACE.moved(Similarity()), REACH, threads=n) for n in (1, 2))
    starts, rounds = nudges(256, 0.03), [Round(200, 10, 256)]
    found, misfits = one.screened(starts, rounds)
    assert len(found) == 1, "All the others end in the same place."
    assert abs(found(SURFACE.points) - SURFACE.points).max() < 2e-3 and misfits[0] < 0.02
    np.testing.assert_array_equal(two.screened(starts, rounds)[0].poses, found.poses)


def test_of_motions_that_are_alike_only_the_best_is_kept():
    motions = Motions.of(Similarity(shift=np.array([x, 0, 0])) for x in (0, 0.01, 0.2, 0.21, 0.4))
    kept, misfits = RigidIcp(SURFACE, SURFACE, REACH).best_that_differ(motions, np.array([0.5, 0.4, 0.1, 0.2, 0.3]))
    np.testing.assert_array_equal(kept.poses, motions[[2, 4, 1]].poses)
    np.testing.assert_allclose(misfits, [0.1, 0.3, 0.4])


def test_polishing_finds_a_copy_exactly_from_a_rough_start():
    mesh = pair_of(SOURCE).template.surface
    found = polished(SURFACE, mesh, nudges(3, 0.05))
    assert abs(found(SURFACE.points) - SURFACE.points).max() < 1e-4


def test_a_frame_is_laid_on_each_of_its_spins():
    spots = np.array([3, 500])
    frames = spun_frames(SURFACE, spots, 0.05, 4)
    near = np.linalg.norm(SURFACE.points[spots, None] - SURFACE.points, axis=2) < 0.05
    normals = unit((near & (SURFACE.normals[spots] @ SURFACE.normals.T > 0)) * SURFACE.areas @ SURFACE.normals)
    motions = frames.from_frame(frames[[0]], 2.0)
    ends = motions(SURFACE.points[3] + np.outer([0, 1], normals[0]))
    np.testing.assert_allclose(ends[:, 0], np.repeat(SURFACE.points[spots], 4, 0), atol=1e-5)
    np.testing.assert_allclose(ends[:, 1] - ends[:, 0], 2 * np.repeat(normals, 4, 0), atol=1e-4)
    np.testing.assert_allclose(motions.turned(np.eye(3))[:4].trace(axis1=1, axis2=2), [3, 1, -1, 1], atol=1e-5)
