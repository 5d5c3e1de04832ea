import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra

from fit_samples import ball, joined
from fitmesh.geometry.edges import Edges, components
from fitmesh.geometry.geodesics import Paths, bridged
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import spans

POINTS = ball().vertices + np.random.default_rng(0).normal(0, 0.01, (400, 3))
PAIRS = Edges.of(ball().faces).with_diagonals(ball().faces)
PAIRS = np.unique(np.sort(PAIRS, axis=1), axis=0)
PATHS = Paths(PAIRS, spans(POINTS, PAIRS), 400)
EXPECTED = dijkstra(coo_matrix((spans(POINTS, PAIRS), PAIRS.T), shape=(400, 400)), directed=False)


def test_distances_agree_with_scipy():
    np.testing.assert_allclose(PATHS.distances(np.arange(400), threads=2), EXPECTED, atol=1e-5)
    np.testing.assert_allclose(PATHS.all_distances(), EXPECTED, atol=1e-5)


def test_a_vertex_may_have_more_edges_than_there_are_vertices():
    pairs = np.tile([[0, 1], [0, 2]], (500_000, 1))
    np.testing.assert_allclose(Paths(pairs, np.ones(len(pairs)), 3).distances(np.arange(2)), [[0, 1, 1], [1, 0, 2]])


def test_of_a_repeated_pair_the_shortest_span_counts():
    pairs, length = np.vstack([PAIRS, PAIRS, PAIRS[:, ::-1]]), spans(POINTS, PAIRS)
    paths = Paths(pairs, np.r_[1.1 * length, length, 1.2 * length], 400)
    np.testing.assert_allclose(paths.distances(np.arange(400)), EXPECTED, atol=1e-5)
    np.testing.assert_allclose(paths.all_distances(), EXPECTED, atol=1e-5)


def test_each_pick_is_the_farthest_from_those_before():
    picks, owners, distances = PATHS.farthest(30, 7)
    assert list(picks[1:]) == [EXPECTED[picks[:count]].min(0).argmax() for count in range(1, 30)]
    np.testing.assert_array_equal(owners, EXPECTED[picks].argmin(0))
    np.testing.assert_allclose(distances, EXPECTED[picks].min(0), atol=1e-5)


def test_the_nearest_seeds_are_right_at_every_count():
    cells = PATHS.farthest(60, 0)
    seeds = cells.seeds
    for count, (labels, distances) in zip((10, 60), PATHS.nearest_seeds(cells, (10, 60), 5)):
        np.testing.assert_array_equal(labels, EXPECTED[seeds[:count]].T.argsort(1)[:, :5])
        np.testing.assert_allclose(distances, np.sort(EXPECTED[seeds[:count]].T)[:, :5], atol=1e-5)


def test_separate_pieces_are_bridged_where_they_are_closest():
    mesh = joined(*(Shape(ball(50).vertices + (x, 0, 0), ball(50).faces) for x in (0, 2.2, 9, 11.2, 13.4)))
    edges = Edges.of(mesh.faces).ends
    pairs = bridged(mesh.vertices, edges)
    assert not components(pairs, 250).any()
    between = pairs[len(edges) :] // 50
    assert {tuple(sorted(ends)) for ends in between.tolist()} >= {(0, 1), (1, 2), (2, 3), (3, 4)}
    assert spans(mesh.vertices, pairs[len(edges) :])[(between >= 2).all(1) | (between < 2).all(1)].max() < 0.7
