"""How alike shapes are without any registration: by the distribution of distances and angles between their points."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, lengths, unit

POINTS = 700
BINS = 16, 5, 4  # Of a pair's distance, the angle between its normals, and their angle with the line between them.
FARTHEST = 2.5  # In mean distances.


def signature(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A unit vector that no motion, size, reflection or tessellation changes. Distances between two are Hellinger's."""
    vectors, steps = area_vectors(vertices, faces), np.arange(POINTS) + 0.5
    middles = vertices[faces].mean(axis=1)
    order = np.argsort(lengths(middles - np.average(middles, 0, lengths(vectors) + 1e-300)))
    total = np.cumsum(lengths(vectors)[order])
    picks = order[np.searchsorted(total, steps * total[-1] / POINTS)]
    weights = np.random.default_rng(0).dirichlet(np.ones(3), POINTS)
    points, normals = np.einsum("kc,kcd->kd", weights, vertices[faces[picks]]), unit(vectors[picks])
    one, other = np.triu_indices(POINTS, 1)
    spans = lengths(lines := points[one] - points[other]) + 1e-300
    slants = sum(abs((normals[end] * lines).sum(axis=1)) for end in (one, other)) / (2 * spans)
    measures = spans / spans.mean() / FARTHEST, ((normals @ normals.T)[one, other] + 1) / 2, slants
    cells = np.ravel_multi_index([(value * count).astype(int) for value, count in zip(measures, BINS)], BINS, "clip")
    return np.sqrt(np.bincount(cells, minlength=np.prod(BINS)) / len(cells))


def differences(signatures: np.ndarray) -> np.ndarray:
    """(K,K) between (K,D) signatures."""
    return np.sqrt((2 - 2 * signatures @ signatures.T).clip(0))
