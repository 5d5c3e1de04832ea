"""A tree of slivers has oriented boxes, which must change nothing but the time."""

import copy

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from fit_samples import SOURCE
from fitmesh.geometry.device_search import DeviceTree
from fitmesh.geometry.gpu import Gpu
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.surface import unit
from fitmesh.native.library import load


def scatter(count, seed=0):
    return floats(np.random.default_rng(seed).normal(0, 0.2, (count, 3)))


def cylinders(sections, count=1):
    """As CAD exports them: two slivers for each section of the side, and a fan at each end. Several cut each other."""
    one = trimesh.creation.cylinder(0.15, 0.8, sections=sections)
    vertices = np.vstack([Rotation.random(random_state=k).apply(np.array(one.vertices)) for k in range(count)])
    faces = np.vstack([one.faces + k * len(one.vertices) for k in range(count)])
    return floats(vertices), faces


def both_trees(vertices, faces):
    """The tree after a move, and the same with upright boxes alone."""
    oriented = Tree(floats(vertices[:, ::-1]), vertices, faces).moved(vertices, unit(vertices))
    upright = copy.copy(oriented)
    upright.is_oriented = False
    assert oriented.is_oriented
    return oriented, upright.moved(vertices, unit(vertices))


def costs(hits, points, normals, weight):
    return ((hits.spots - points) ** 2).sum(1) + weight**2 * ((hits.normals - normals) ** 2).sum(1)


def test_an_ordinary_mesh_does_without_oriented_boxes():
    assert not Tree(SOURCE.vertices, SOURCE.vertices, SOURCE.faces).is_oriented


@pytest.mark.parametrize("weight", [0.0, 0.1])
def test_the_nearest_spots_are_the_same_also_from_an_earlier_search_and_in_cudas_emulation(weight):
    vertices, faces = cylinders(301, 2)
    oriented, upright = both_trees(vertices, np.vstack([faces, [[2, 2, 2], [2, 2, 9]]]))
    points, normals = scatter(2000), unit(scatter(2000, 1))
    expected = costs(upright.nearest(points, normals, weight), points, normals, weight)
    emulated = DeviceTree(oriented, Gpu(torch.device("cpu"), load("fit", "emulated")))
    emulated = emulated.moved(*map(torch.tensor, (vertices, unit(vertices))))
    on_device = emulated.nearest(torch.tensor(points), torch.tensor(normals), weight)
    earlier = oriented.nearest(points + 0.05, normals, weight)
    for hits in (oriented.nearest(points, normals, weight, near=near) for near in (None, earlier)):
        np.testing.assert_allclose(costs(hits, points, normals, weight), expected, atol=1e-6)
    np.testing.assert_allclose(costs(on_device, *map(torch.tensor, (points, normals)), weight), expected, atol=1e-5)


def test_the_crossings_are_the_same_also_within_a_fan_and_for_some_vertices():
    vertices, faces = cylinders(301, 2)
    vertices += 0.03 * scatter(len(vertices))
    oriented, upright = both_trees(vertices, faces)
    expected, wanted = Crossings.of(upright).corners, vertices[:, 0] > 0.3
    assert len(expected) > 1000 and (np.bincount(faces.ravel())[expected[:, 2:]] > 300).any()
    np.testing.assert_array_equal(Crossings.of(oriented, threads=2).corners, expected)
    asked, found = expected[wanted[expected].any(1)], Crossings.of(oriented, wanted=wanted).corners
    assert len(asked) > 10 and len(found) < len(expected)
    assert set(map(tuple, asked)) <= set(map(tuple, found)) <= set(map(tuple, expected))


def test_the_same_rays_are_blocked():
    vertices, faces = cylinders(301, 3)
    found = np.empty((2, len(vertices)), bool)
    for tree, hidden in zip(both_trees(vertices, faces), found):
        kernels.hidden(*tree.arrays, floats(np.array([[1, 0, -1], [0, 1, -1]])), 1, hidden, 1)
    assert 0.1 < found.mean() < 1
    np.testing.assert_array_equal(*found)
