"""Curvature."""

import numpy as np
import pytest

from fit_samples import ball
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
