import numpy as np
import pytest

from fit_samples import SOURCE, pair_of
from fitmesh.geometry.rigid_icp import Motions, RigidIcp
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import Similarity, rotations_about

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
    probes = icp.probes(50)
    offsets = (motions(probes.points)[:, :, None] - still.points) / REACH
    turns = motions.turned(probes.normals)[:, :, None] - still.normals
    misses = (offsets**2 + turns**2).sum(3).min(2)
    excess = icp.stepped(motions, 50, 0)[1] - (misses / (1 + misses)) @ probes.areas
    assert excess.min() > -1e-4 and excess.max() < 0.02


def test_a_nudged_copy_returns_to_its_place_on_any_number_of_threads():
    one, two = (RigidIcp(SURFACE, SURFACE.moved(Similarity()), REACH, threads=n) for n in (1, 2))
    found = one.stepped(nudges(64, 0.03), 200, 10)[0]
    assert abs(found(SURFACE.points) - SURFACE.points).max() < 2e-3
    np.testing.assert_array_equal(two.stepped(nudges(64, 0.03), 200, 10)[0].poses, found.poses)


def test_of_motions_that_are_alike_only_the_best_is_kept():
    motions = Motions.of(Similarity(shift=np.array([x, 0, 0])) for x in (0, 0.01, 0.2, 0.21, 0.4))
    kept = RigidIcp(SURFACE, SURFACE, REACH).best_that_differ(motions, np.array([0.5, 0.4, 0.1, 0.2, 0.3]))
    assert kept.tolist() == [2, 4, 1]
