"""Measures of a mesh."""

import numpy as np
import pytest

from fitmesh.geometry.surface import area_vectors, spans


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_measures_keep_the_precision_and_give_a_collapsed_face_no_area(kind):
    points = np.random.default_rng(0).normal(size=(3, 5)).astype(kind).T
    faces = np.array([[0, 1, 2], [4, 2, 3], [0, 1, 1]])
    a, b, c = points[faces].transpose(1, 0, 2)
    vectors, sides = area_vectors(points, faces), spans(points, faces[:, :2])
    assert vectors.dtype == sides.dtype == kind and not vectors[2].any()
    np.testing.assert_array_equal(vectors, np.cross(b - a, c - a) / 2)
    np.testing.assert_allclose(sides, np.linalg.norm(b - a, axis=1), rtol=4 * np.finfo(kind).eps)
    for wrong in -1, 5:
        with pytest.raises(IndexError):
            area_vectors(points, np.array([[0, 1, wrong]]))
