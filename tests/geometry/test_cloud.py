import numpy as np
import pytest

from fit_samples import ball
from fitmesh.geometry.cloud import analyse
from fitmesh.geometry.repair import clean
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape


def test_half_a_noisy_sphere_gets_its_outliers_normals_area_and_border():
    random, sphere = np.random.default_rng(0), ball(8000).vertices
    half = sphere[sphere[:, 0] > 0]
    points = np.vstack([half + random.normal(0, 0.004, half.shape), random.uniform(1.5, 3, (60, 3))])
    cloud = analyse(floats(points), threads=2)
    assert list(cloud.kept) == list(range(len(half)))
    assert (cloud.normals * half).sum(1).min() > 0.95
    assert cloud.areas.sum() == pytest.approx(2 * np.pi, rel=0.15)
    assert cloud.noise == pytest.approx(0.004, rel=0.3)
    assert cloud.border[half[:, 0] < 0.01].mean() > 0.8 and not cloud.border[half[:, 0] > 0.15].any()


def test_a_soup_whose_corners_were_rounded_apart_is_closed():
    mesh = ball(100)
    corners = mesh.vertices[mesh.faces].reshape(-1, 3)
    corners += np.random.default_rng(0).uniform(-5e-7, 5e-7, corners.shape)
    repaired = clean(Shape(corners, np.arange(len(corners)).reshape(-1, 3)))
    assert len(repaired.vertices) == 100 and not len(repaired.edges.border)
