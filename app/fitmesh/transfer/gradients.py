"""How a fit turned and stretched the surface around each vertex."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, sum_by, unit


def carry_tangents(tangents: np.ndarray, faces: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(N,3) directions along the surface, one a vertex, stretched and turned with the faces around it."""
    return np.einsum("nij,nj->ni", surface_gradients(faces, before, after, 0.0), tangents)


def surface_gradients(faces: np.ndarray, before: np.ndarray, after: np.ndarray, thickness: float) -> np.ndarray:
    """(N,3,3) how the surface around each vertex was turned and stretched; its normal is scaled by `thickness`."""
    old_normals = area_vectors(before, faces)
    areas = 2 * np.linalg.norm(old_normals, axis=1, keepdims=True)
    old_normals = unit(old_normals)
    u, v = (before[faces[:, k]] - before[faces[:, 0]] for k in (1, 2))
    new_u, new_v = (after[faces[:, k]] - after[faces[:, 0]] for k in (1, 2))
    # Each face's gradient times its area, which stays bounded on a sliver.
    images = np.stack([new_u, new_v, thickness * unit(np.cross(new_u, new_v))], axis=2)
    duals = np.stack([np.cross(v, old_normals), np.cross(old_normals, u), areas * old_normals], axis=1)
    weighted = np.hstack([(images @ duals).reshape(-1, 9), areas])
    total = sum_by(faces[:, 0], weighted, len(before))
    total += sum_by(faces[:, 1], weighted, len(before)) + sum_by(faces[:, 2], weighted, len(before))
    return (total[:, :9] / np.where(total[:, 9:] > 0, total[:, 9:], 1)).reshape(-1, 3, 3)
