"""Visibility and self-intersections."""

import numpy as np
import pytest

from fit_samples import SOURCE, ball, joined
from fitmesh.geometry.edges import Edges
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.visibility import hidden_vertices

BALL = ball(300)


def surface_of(shape):
    points, faces = np.float32(shape.vertices / 4), np.int32(shape.faces)
    return Samples.of(points, vertex_normals(points, faces), np.ones(len(points)), np.zeros(len(points)), faces)


def crossings_of(shape, threads=1):
    surface = surface_of(shape)
    return Crossings.of(surface.tree, threads)


def two_balls(scale, shift):
    return joined(BALL, Shape(scale * BALL.vertices + shift, BALL.faces))


def test_only_what_is_enclosed_is_hidden():
    np.testing.assert_array_equal(hidden_vertices(surface_of(two_balls(0.5, 0))), np.arange(600) >= 300)
    assert not hidden_vertices(surface_of(two_balls(0.5, (3, 0, 0)))).any()


@pytest.mark.parametrize(
    "shape", [SOURCE, two_balls(0.9, 0), two_balls(1, (2.05, 0, 0))], ids=["fox", "nested", "apart"]
)
def test_surfaces_that_do_not_meet_have_no_crossings(shape):
    assert not len(crossings_of(shape))


def test_two_balls_cross_along_the_circle_where_they_meet():
    shape = two_balls(1, (1, 0.01, 0.02))
    found = crossings_of(shape)
    assert len(found) > 40 and np.abs(shape.vertices[found.corners][..., 0] - 0.5).max() < 0.35
    assert ((found.edges[:, 0] < 300) != (found.triangles[:, 0] < 300)).all()
    np.testing.assert_array_equal(crossings_of(shape, threads=3).corners, found.corners)


def test_the_count_of_faces_agrees_with_an_independent_library():
    pymeshlab, shape = pytest.importorskip("pymeshlab"), two_balls(0.8, (1, 0.11, 0.23))
    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(shape.vertices, np.int32(shape.faces)))
    meshes.compute_selection_by_self_intersections_per_face()
    assert crossings_of(shape).count_faces(shape.faces) == meshes.current_mesh().face_selection_array().sum()


def crumpled():
    return Shape(BALL.vertices + np.random.default_rng(0).normal(0, 0.12, BALL.vertices.shape), BALL.faces)


def test_the_crossings_of_a_crumpled_ball_are_those_that_trying_every_pair_finds():
    shape = crumpled()
    edges = Edges.of(shape.faces).ends
    edges, faces = np.repeat(edges, len(shape.faces), 0), np.tile(shape.faces, (len(edges), 1))
    pairs = np.hstack([edges, faces])[~(edges[:, :, None] == faces[:, None]).any((1, 2))]
    p, q, a, b, c = shape.vertices[pairs.T]
    t, v, w = np.linalg.solve(np.stack([p - q, b - a, c - a], 2), (p - a)[..., None])[..., 0].T
    expected = pairs[np.min([t, 1 - t, v, w, 1 - v - w], 0) > 0]
    assert len(expected) > 40 and sorted(crossings_of(shape).corners.tolist()) == sorted(expected.tolist())


def test_asking_about_some_vertices_finds_all_of_their_crossings():
    tree = surface_of(crumpled()).tree
    wanted, every = BALL.vertices[:, 0] > 0.5, Crossings.of(tree).corners
    expected, found = every[wanted[every].any(1)], Crossings.of(tree, wanted=wanted).corners
    assert len(expected) > 5 and len(found) < len(every)
    assert set(map(tuple, expected)) <= set(map(tuple, found)) <= set(map(tuple, every))
