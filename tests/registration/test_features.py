"""Curvature and colours."""

import numpy as np
import pytest
import trimesh

import fitmesh
from fit_samples import ball, sheet
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.samples import Samples


def sphere(radius):
    points = ball(4000).vertices
    return Samples.of(radius * points, points, np.ones(len(points)), np.zeros(len(points)))


@pytest.mark.parametrize("radius", [0.2, 0.4])
def test_curvature_is_that_of_a_sphere(radius):
    width = radius / 20
    patches = Patches(sphere(radius), width)
    assert patches.curvature(patches.samples).mean() / width == pytest.approx(2 / radius, rel=0.1)


def test_a_gradient_lies_along_the_surface():
    samples = sphere(0.3)
    expected = (1, 0, 0) - samples.normals[:, :1] * samples.normals
    assert np.abs(Patches(samples, 0.015).gradients(samples.points[:, 0]) - expected).mean() < 0.06


def slid(points):
    """The middle of a sheet slides, which its shape does not show."""
    return points + np.outer(np.cos(np.pi * points[:, 0]) * np.cos(np.pi * points[:, 2]), (0.04, 0, 0.02))


def painted(cells, place, paint):
    flat = sheet(cells)
    colours = np.uint8(paint(flat.vertices[:, 0], flat.vertices[:, 2]))[:, None].repeat(3, axis=1)
    return trimesh.Trimesh(place(flat.vertices), flat.faces, vertex_colors=colours, process=False)


def spots(x, z):
    return 128 + 100 * np.sin(18 * x) * np.cos(15 * z)


def miss(paint, **options):
    source, target = painted(50, np.asarray, paint), painted(63, slid, lambda x, z: 30 + 0.6 * spots(x, z))
    fit = fitmesh.fit(source, target, align="none", **options)
    return np.linalg.norm(fit.vertices - slid(source.vertices), axis=1).mean()


def test_colours_draw_like_to_like_under_other_lighting_and_unlike_ones_draw_nothing():
    without = miss(spots, features={"colour": 0})
    assert miss(spots) < without / 3
    assert miss(lambda x, z: 128 + 100 * np.sign(np.sin(47 * x) * np.sin(41 * z))) == pytest.approx(without, rel=0.1)
