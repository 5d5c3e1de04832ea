"""What must hold for every shape, tried on seeded shapes of many kinds."""

from functools import cache

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from fit_samples import error, far_away
from fitmesh.api import Fitter
from shape_kinds import KINDS, shape

every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def fitter(kind, seed=0):
    return Fitter(shape(kind, seed))


def moved(mesh, vertices):
    mesh = mesh.copy()
    mesh.vertices = vertices
    return mesh


def renumbered(mesh, seed):
    """The same surface with its vertices, faces and corners in another order; and the vertices' old numbers."""
    random = np.random.default_rng(seed)
    order, faces = random.permutation(len(mesh.vertices)), random.permutation(np.array(mesh.faces))
    faces = np.take_along_axis(faces, (np.arange(3) + random.integers(3, size=(len(faces), 1))) % 3, 1)
    colours = mesh.visual.vertex_colors[order] if mesh.visual.kind else None
    return trimesh.Trimesh(mesh.vertices[order], np.argsort(order)[faces], vertex_colors=colours, process=False), order


def rolled(points, radius, angle):
    """Onto a cylinder, which stretches nothing in the plane y = 0."""
    x, y, z = Rotation.from_rotvec((0, angle, 0)).apply(np.array(points)).T
    return np.c_[(radius - y) * np.sin(x / radius), radius - (radius - y) * np.cos(x / radius), z]


@every_kind
@pytest.mark.parametrize("seed, turn", [(1, "anywhere"), (0, "in place"), (0, "upside down")])
def test_a_mesh_lands_exactly_on_its_own_rigid_copy(kind, seed, turn):
    mesh = shape(kind, seed)
    turns = {"in place": Rotation.random(random_state=7), "upside down": Rotation.from_rotvec((np.pi, 0, 0))}
    points = np.array(mesh.vertices)
    truth = turns[turn].apply(points) if turn in turns else far_away(points, 25.0, seed)
    result = fitter(kind, seed).fit(moved(mesh, truth))
    assert error(result.vertices, truth) < 1e-3
    assert (result.report["status"], result.report["mirrored"]) == ("ok", False)


@pytest.mark.parametrize("kind, limit", [("flat", 0.3), ("tubular", 1)])  # A tube keeps only the length of its axis.
@pytest.mark.parametrize("seed", range(3))
def test_bending_without_stretch_does_not_slide(kind, limit, seed):
    random, source, target = np.random.default_rng(seed), shape(kind), shape(kind, 0, 1)
    bend = random.uniform(0.3, 0.6) * random.choice([-1, 1]), random.uniform(0, np.pi) * (kind == "flat")
    truth, points = (far_away(rolled(mesh.vertices, *bend), 1.0, seed) for mesh in (source, target))
    assert error(fitter(kind).fit(moved(target, points)).vertices, truth) < limit


@pytest.mark.parametrize("radius", [1.0, -1.0])
def test_a_bent_sheet_is_found_in_a_cloud_whichever_side_its_normals_take(radius):
    points = trimesh.sample.sample_surface(shape("flat", 0, 1), 4000, seed=0)[0]
    truth, cloud = (far_away(rolled(at, radius, 0.5)) for at in (shape("flat").vertices, points))
    assert error(fitter("flat").fit(cloud).vertices, truth) < 3


@pytest.mark.slow
@every_kind
def test_renumbering_changes_no_answer(kind):
    target = shape(kind, 0, 1)
    target = moved(target, far_away(rolled(target.vertices, 2.0, 0.3) * (1, 1.1, 1)))
    (source, order), plain = renumbered(shape(kind), 1), fitter(kind).fit(target)
    other = Fitter(source).fit(renumbered(target, 2)[0])
    assert error(other.vertices, plain.vertices[order]) < 1e-3
    assert other.report["confidence"] == pytest.approx(plain.report["confidence"], abs=0.01)


def test_the_order_of_a_clouds_points_changes_no_answer():
    points = far_away(trimesh.sample.sample_surface(shape("round", 0, 1), 60_000, seed=0)[0])
    one, other = (fitter("round").fit(at).vertices for at in (points, np.random.default_rng(0).permutation(points)))
    assert error(one, other) < 1e-3


@every_kind
def test_no_term_moves_a_fit_that_is_true(kind):
    mesh = shape(kind).copy()
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(256, size=(len(mesh.vertices), 3), dtype=np.uint8)
    points = np.array(mesh.vertices)
    marks = {vertex: points[vertex] for vertex in range(0, len(points), 200)}
    result = Fitter(mesh, align="none", features={"colour": 10, "curvature": 10}).fit(mesh, marks)
    assert np.abs(result.vertices - points).max() < 1e-4


def test_a_texture_with_seams_moves_nothing():
    mesh, random = shape("round"), np.random.default_rng(0)
    corners = np.array(mesh.triangles).reshape(-1, 3)
    paint = random.integers(256, size=(len(corners), 3), dtype=np.uint8)
    seamed = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), vertex_colors=paint, process=False)
    truth = far_away(corners, 1.0)
    assert np.abs(Fitter(seamed).fit(moved(seamed, truth)).vertices - truth).max() < 1e-4


@pytest.mark.parametrize("kind", ["round", "tubular"])
@pytest.mark.parametrize("hand", [1, -1])
def test_a_shape_with_a_left_and_a_right_form_is_mirrored_only_onto_the_other_form(kind, hand):
    target = shape(kind, 0, 1)
    truth, points = (far_away(mesh.vertices * (hand, 1.05, 1)) for mesh in (shape(kind), target))
    result = fitter(kind).fit((points, target.faces[:, ::hand]))
    assert result.report["mirrored"] == (hand < 0) and error(result.vertices, truth) < 1
    assert result.mesh().volume > 0
