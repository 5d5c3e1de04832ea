"""Procrustes alignment in double precision, for what is done with finished fits."""

from __future__ import annotations

import numpy as np


def rotations_of(matrices: np.ndarray) -> np.ndarray:
    """The proper rotation that is closest to each of (...,3,3) matrices."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def centroid_size(points: np.ndarray) -> float:
    return float(np.linalg.norm(points - points.mean(axis=0)))


def superimposition(start: np.ndarray, end: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """(4,4) gives `start` the centroid and the centroid size of `end`, and turns it to match best."""
    shares = np.full(len(start), 1 / len(start)) if weights is None else weights / weights.sum()
    centre, goal = shares @ start, shares @ end
    before, after = start - centre, end - goal
    spreads = [(shares @ side**2).sum() for side in (before, after)]
    matrix = np.eye(4)
    if min(spreads) > 0:
        matrix[:3, :3] = np.sqrt(spreads[1] / spreads[0]) * rotations_of((after.T * shares) @ before)
    matrix[:3, 3] = goal - matrix[:3, :3] @ centre
    return matrix


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    # Not matmul, whose rounding may depend on a row's place and so part coincident vertices.
    return sum(points[:, axis, None] * matrix[:3, axis] for axis in range(3)) + matrix[:3, 3]


def superimposed(shape: np.ndarray, model: np.ndarray) -> np.ndarray:
    return transformed(superimposition(shape, model), shape)
