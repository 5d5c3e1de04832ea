import numpy as np
import pytest
import torch
import trimesh

from fit_samples import ball
from fitmesh.geometry.device_search import DeviceTree
from fitmesh.geometry.gpu import Gpu
from fitmesh.geometry.search import Tree, TriangleIndex, floats, k_nearest, nearest_rows, spatial_order
from fitmesh.geometry.surface import unit
from fitmesh.native.library import load


def scatter(count, seed):
    random = np.random.default_rng(seed)
    return floats(random.normal(size=(count, 3))), floats(unit(random.normal(size=(count, 3))))


@pytest.mark.parametrize("count", [1, 8, 9, 513])
@pytest.mark.parametrize("either_side", [False, True])
def test_the_nearest_point_by_position_and_normal_is_that_of_brute_force(count, either_side):
    (points, normals), (queries, directions) = scatter(count, 0), scatter(300, 1)
    tree = Tree(*scatter(count, 2)).moved(points, normals)
    facing = directions @ normals.T
    costs = ((queries[:, None] - points) ** 2).sum(2) + 0.5**2 * (2 - 2 * (abs(facing) if either_side else facing))
    found = tree.corners(tree.nearest(queries, directions, 0.5, either_side, threads=2))[:, 0]
    np.testing.assert_array_equal(found, costs.argmin(1))
    earlier = tree.nearest(queries + 0.2, directions, 0.1)
    found = tree.corners(tree.nearest(queries, directions, 0.5, either_side, near=earlier))[:, 0]
    np.testing.assert_array_equal(found, costs.argmin(1))


def test_closest_points_agree_with_trimesh_far_from_the_origin():
    mesh, queries = ball(200), scatter(200, 3)[0].astype(float)
    expected = trimesh.proximity.closest_point_naive(trimesh.Trimesh(mesh.vertices, mesh.faces), queries)[1]
    closest = TriangleIndex(mesh.vertices + 1e6, mesh.faces).closest(queries + 1e6)
    np.testing.assert_allclose(closest.distances, expected, atol=1e-5)
    assert closest.weights.min() >= 0


@pytest.mark.parametrize("either_side", [False, True])
def test_the_nearest_triangle_by_position_and_normal_is_that_of_brute_force_from_any_start(either_side):
    mesh, (queries, directions) = ball(200), scatter(150, 5)
    tree, triangles = Tree(mesh.vertices, mesh.vertices, mesh.faces), mesh.vertices[mesh.faces]
    spots = trimesh.triangles.closest_point(np.tile(triangles, (150, 1, 1)), queries.repeat(len(triangles), 0))
    facing = directions @ trimesh.triangles.normals(triangles)[0].T
    squares = ((spots.reshape(150, -1, 3) - queries[:, None]) ** 2).sum(2)
    costs = squares + 0.5**2 * (2 - 2 * (abs(facing) if either_side else facing))
    for near in None, tree.nearest(-queries, directions, 0.0):
        hits = tree.nearest(queries, directions, 0.5, either_side, near=near)
        np.testing.assert_allclose(costs[np.arange(150), tree.order[hits.elements]], costs.min(1), atol=1e-5)


def test_the_spatial_order_of_a_lattice_does_not_depend_on_its_numbering_and_makes_compact_leaves():
    points = np.indices((8, 8, 8)).reshape(3, -1).T - 4.0
    shuffled = np.random.default_rng(0).permutation(points)
    np.testing.assert_array_equal(points[spatial_order(points)], shuffled[spatial_order(shuffled, 2)])
    assert (np.ptp(points[spatial_order(points)].reshape(-1, 8, 3), axis=1) == 1).all()


def test_triangles_without_area_are_searched_as_lines_and_points():
    vertices = np.array([[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [5, 5, 5]])
    closest = TriangleIndex(vertices, np.array([[0, 1, 2], [3, 3, 3]])).closest(np.array([[1.5, 1, 0], [5, 5, 7.0]]))
    np.testing.assert_allclose(closest.points, [[1.5, 0, 0], [5, 5, 5]], atol=1e-6)


@pytest.mark.parametrize("triangles", [False, True])
def test_the_emulated_cuda_search_agrees_with_the_cpu(triangles):
    mesh, (queries, directions) = ball(1100), scatter(333, 4)
    tree, moved = (
        Tree(mesh.vertices, mesh.vertices, mesh.faces if triangles else None),
        floats(mesh.vertices * (1, 2, 0.5)),
    )
    expected = tree.moved(moved, unit(moved)).nearest(queries, directions, 0.1, True)
    emulated = DeviceTree(tree, Gpu(torch.device("cpu"), load("fit", "emulated"))).moved(
        *map(torch.tensor, (moved, unit(moved)))
    )
    hits = emulated.nearest(torch.tensor(queries), torch.tensor(directions), 0.1, True)
    np.testing.assert_allclose(hits.spots, expected.spots, atol=1e-5)
    np.testing.assert_allclose(hits.normals, expected.normals, atol=1e-4)


@pytest.mark.parametrize("count", [1, 5, 9, 700])
def test_the_k_nearest_are_those_of_a_full_sort(count):
    points = np.float32(np.random.default_rng(count).random((count, 3)))
    gaps = np.linalg.norm(points[:, None] - points, axis=2)
    distances, found = k_nearest(points, 12)
    np.testing.assert_array_equal(found, gaps.argsort(1)[:, :12])
    np.testing.assert_allclose(distances, np.sort(gaps)[:, :12], atol=1e-6)


@pytest.mark.parametrize("count", [1, 8, 53])
def test_the_nearest_rows_are_those_of_brute_force(count):
    one, other = np.hstack(scatter(37, 0)), np.hstack(scatter(count, 1))
    expected = np.linalg.norm(one[:, None] - other, axis=2).argmin(1)
    np.testing.assert_array_equal(nearest_rows(one, other), expected)
    np.testing.assert_array_equal(nearest_rows(one, np.vstack([other, other])), expected)
