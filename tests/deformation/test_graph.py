import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fit_samples import SOURCE, ball, joined, pair_of
from fitmesh.energies.distances import PointConstraints, PointDistance
from fitmesh.energies.interface import Iteration
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity
from fitmesh.registration.parameters import LARGE, MIDDLE, SMALL

TEMPLATE = pair_of(SOURCE).template
REST = TEMPLATE.surface.points
MOTION = Similarity(1.0, Rotation.from_rotvec([0.3, -0.4, 0.2]).as_matrix(), np.array([0.1, 0, -0.2]))


def through(resolution, goals):
    return TEMPLATE.graph(resolution).through(TEMPLATE.surface.numbers, goals, np.ones(len(goals)), 0.03)


def bent(points):
    return Rotation.from_rotvec(np.outer(points[:, 1], (0, 0, 0.8))).apply(points)


@pytest.mark.parametrize("resolution", [SMALL, MIDDLE, LARGE])
def test_a_similarity_is_exact_and_costs_nothing(resolution):
    moved = through(resolution, MOTION(REST)).resized(1.1)
    np.testing.assert_allclose(moved.positions(), 1.1 * MOTION(REST), atol=1e-5)
    np.testing.assert_allclose(moved.transforms(TEMPLATE.surface.numbers) - 1.1 * MOTION.rotation, 0, atol=1e-4)
    np.testing.assert_allclose(moved.surface().normals, moved.graph.samples.normals @ MOTION.rotation.T, atol=1e-4)
    assert moved.scale() == pytest.approx(1.1) and moved.strain() < 1e-3


def test_bending_is_strain_and_the_nodes_share_it_out():
    deformation = through(MIDDLE, bent(REST))
    assert deformation.strain() > 0.02
    assert 0 < deformation.strains.gaps.min() < deformation.strains.gaps.sum() < deformation.strain()


def test_a_finer_graph_takes_over_the_same_shape():
    coarser = through(SMALL, bent(REST))
    moves = np.linalg.norm(coarser.positions() - REST, axis=1).mean()
    finer = TEMPLATE.graph(LARGE).taking_over(coarser)
    assert np.linalg.norm(finer.positions() - coarser.positions(), axis=1).mean() < 0.02 * moves


def test_gauss_newton_carries_the_motion_of_a_few_points_to_every_vertex():
    graph = TEMPLATE.graph(MIDDLE)
    term = PointDistance(PointConstraints.at_vertices(graph.seeds[:5], MOTION(graph.nodes[:5])), 1.0, "none")
    start = deformation = graph.at_rest()
    for _ in range(40):
        deformation = deformation.stepped(list(term.residuals(Iteration(deformation, [], 1.0))), 0.1)
    np.testing.assert_allclose(deformation.positions(), MOTION(REST), atol=1e-4)
    np.testing.assert_allclose(start.positions(), REST, atol=1e-6)


def test_a_source_of_more_pieces_than_nodes_has_no_link_from_a_node_to_itself():
    bead, random = ball(12), np.random.default_rng(0)
    places = np.argwhere(np.ones((30, 30, 1))) * (1, 1.1, 0) + random.uniform(0, (0, 0, 0.6), (900, 3))
    source = joined(*(Shape(bead.vertices * random.uniform(0.2, 0.4, 3) + place, bead.faces) for place in places))
    graph = pair_of(source, source).template.graph(SMALL)
    assert (graph.links[:, 0] < graph.links[:, 1]).all() and graph.at_rest().strain() < 1e-3
