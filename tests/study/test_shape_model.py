import io

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from fitmesh.study import combine, shape_model


def population(count=30):
    random = np.random.default_rng(0)
    base, modes = random.normal(size=(40, 3)) * (3, 2, 1), random.normal(size=(4, 40, 3))
    shapes = base + np.einsum("km,mnd->knd", random.normal(size=(count, 4)) * (0.2, 0.1, 0.05, 0.02), modes)
    shapes[7] += 0.8 * random.normal(size=(40, 3))
    turns = Rotation.random(count, random_state=0).as_matrix()
    return base, random.uniform(1, 50, (count, 1, 1)) * shapes @ turns + random.normal(size=(count, 1, 3)) * 100


def test_the_streamed_model_equals_scipys_and_scikit_learns(monkeypatch):
    decomposition = pytest.importorskip("sklearn.decomposition")
    monkeypatch.setattr(shape_model, "_BLOCK_VALUES", 500)
    base, shapes = population()
    stack = shape_model.Stack(io.BytesIO(), *shapes.shape[:2])
    for row, shape in enumerate(shapes):
        stack[row] = shape
    model, _ = shape_model.shape_model(stack, base)

    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    for _ in range(50):
        shapes = np.array([shape @ orthogonal_procrustes(shape, base)[0] for shape in shapes])
        base = shapes.mean(axis=0)
    peer = decomposition.PCA(5, svd_solver="full")
    scores = peer.fit_transform(shapes.reshape(len(shapes), -1))
    assert np.allclose(model.mean, base, atol=1e-6) and np.allclose(
        np.abs(model.scores[:, :5]), np.abs(scores), atol=1e-6
    )
    assert np.allclose(model.variances[:5] / model.total_variance, peer.explained_variance_ratio_, atol=1e-6)
    assert np.allclose(model.mean + np.einsum("km,mnd->knd", model.scores, model.modes), shapes, atol=1e-6)
    assert np.flatnonzero(model.outlier_scores > 3.5).tolist() == [7]


def test_one_wild_template_hardly_moves_the_consensus():
    estimates = np.random.default_rng(0).normal(size=(5, 200, 3))
    estimates[0] += 1000
    estimates[1, 0], estimates[1:, 1], estimates[:, 2] = np.nan, np.nan, np.nan
    points, spreads = combine(estimates)
    assert np.linalg.norm(points[3:], axis=1).mean() < 0.65 * np.linalg.norm(estimates[2, 3:], axis=1).mean()
    assert np.isfinite(points[:2]).all() and np.isnan(points[2]).all() and np.isnan(spreads[1:3]).all()
    assert 1 < np.median(spreads[3:]) < 2
