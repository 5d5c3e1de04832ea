"""The surface of a binary volume is where the shape was, without the voxels' steps."""

import numpy as np
import pytest
import trimesh

from label_maps import AXES, CENTRES, ORIGIN, ball, off_the_ball

pytest.importorskip("skimage")
from fitmesh.geometry import isosurface


def surface(mask, axes=AXES, origin=ORIGIN):
    vertices, faces = isosurface.isosurface(mask, axes)
    return trimesh.Trimesh(vertices + origin, faces, process=False)


@pytest.mark.parametrize("hand", [1, -1])
def test_thick_slices_leave_no_staircase_and_faces_point_outwards(hand):
    """Marching cubes alone is 0.3 off, and its normals by 30 degrees."""
    mesh = surface(ball(1)[::hand], AXES * [[hand], [1], [1]], ORIGIN + (hand < 0) * 43 * AXES[0])
    cosines = (mesh.face_normals * trimesh.unitize(mesh.triangles_center - CENTRES[1])).sum(axis=1)
    assert mesh.is_watertight and off_the_ball(mesh.vertices, 1).mean() < 0.08
    assert np.average(np.degrees(np.arccos(cosines)), weights=mesh.area_faces) < 6


def test_a_wall_one_voxel_thick_keeps_every_voxel_and_gains_none():
    igl, mask = pytest.importorskip("igl"), np.pad(np.ones((1, 20, 10), bool), 1)
    mesh, centres = surface(mask), ORIGIN + np.argwhere(np.ones_like(mask)) @ AXES
    assert np.array_equal(igl.winding_number(mesh.vertices, mesh.faces, centres) > 0.5, mask.ravel())


def test_noise_gives_a_closed_surface_without_empty_triangles():
    mesh = surface(np.pad(np.random.default_rng(0).random((7, 7, 7)) < 0.5, 1))
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.area_faces.min() > 1e-3


def test_the_surface_is_open_along_the_arrays_edge_and_true_up_to_it():
    mesh = surface(ball(1)[:, :, :6])
    border = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)]
    assert len(border) > 40 and np.allclose(((mesh.vertices - ORIGIN) @ np.linalg.inv(AXES))[border, 2], 5)
    assert off_the_ball(mesh.vertices[border[:, 0]], 1).mean() < 0.15


@pytest.mark.parametrize("way", [1, -1])
def test_a_mask_that_stops_at_a_slice_ends_exactly_flat(way):
    mask = (ball(1) & (np.arange(10) < 6))[:, :, ::way]
    heights = way * ((surface(mask).vertices - ORIGIN) @ np.linalg.inv(AXES))[:, 2]
    assert (heights > heights.max() - 1e-9).sum() == ball(1)[:, :, 5].sum()


def test_a_huge_surface_is_made_of_fewer_slices_and_stays_closed_and_in_place(monkeypatch):
    monkeypatch.setattr(isosurface, "MOST_VERTICES", 400)
    mesh = surface(ball(1)[: np.flatnonzero(ball(1).any(axis=(1, 2)))[-1] + 2])
    assert len(mesh.vertices) <= 400 and mesh.is_watertight and off_the_ball(mesh.vertices, 1).mean() < 0.2


def test_cavities_are_filled_even_if_the_edge_opens_them_but_a_cup_is_not():
    shell = ball(1) & ~ball(1, 6)
    assert np.array_equal(isosurface.without_cavities(shell), ball(1))
    assert np.array_equal(isosurface.without_cavities(shell[:, :, :5]), ball(1)[:, :, :5])
    cup = shell & (np.arange(10) < 5)
    assert np.array_equal(isosurface.without_cavities(cup), cup)
