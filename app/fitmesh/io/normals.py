"""A file's normals and tangents, carried from the old shape to the new one.

They are turned with the surface rather than computed afresh, which keeps hard edges, smooth seams and hand-edited
shading. A normal that was the surface's own is the surface's own again.
"""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, dots, sum_by, unit, weld
from fitmesh.io.shape_file import ShapeFile


def carry_normals(file: ShapeFile, after: np.ndarray) -> np.ndarray | None:
    """(K,3) unit normals, if the file has any. NaN for one that no face with an area uses, which stays as it is."""
    normals, faces, before = file.normals(), file.faces, file.vertices
    if normals is None:
        return None
    corners = faces if normals.corners is None else normals.corners
    used = (corners >= 0).all(axis=1)
    if not used.all():
        faces, corners = faces[used], corners[used]
    values = unit(np.where(np.abs(normals.values) < 1e18, normals.values, 0).astype(np.float64))
    groups = _across_seams(values, corners, faces, before)
    old_faces, new_faces = area_vectors(before, faces), area_vectors(after, faces)
    old, new, edges = np.zeros_like(values), np.zeros_like(values), np.zeros((len(values), 2), np.int64)
    has_area = dots(old_faces, old_faces) > 0
    for corner in range(3):
        group = groups[corners[:, corner]]
        side = np.where(dots(old_faces, values.take(corners[:, corner], axis=0)) < 0, -1.0, 1.0)[:, None]
        old += sum_by(group, old_faces * side, len(values))  # `side` undoes a mixed winding.
        new += sum_by(group, new_faces * side, len(values))
        edges[group[has_area]] = faces[has_area][:, [corner, corner - 1]]
    old, new = unit(old[groups]), unit(new[groups])
    start, end = edges[groups].T
    old_frame, new_frame = _frame(old, before[end] - before[start]), _frame(new, after[end] - after[start])
    turned = np.zeros_like(values)
    for was, now in zip(old_frame, new_frame):
        turned += dots(values, was)[:, None] * now
    turned = np.where(turned.any(axis=1, keepdims=True), unit(turned), new)
    return np.where(new.any(axis=1, keepdims=True), turned, np.nan)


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


def _across_seams(values: np.ndarray, corners: np.ndarray, faces: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """(K,) a shared number for equal normals that belong to the same single spot, so that they stay equal."""
    groups = np.arange(len(values))
    first, number = weld(vertices)
    if len(first) == len(vertices) and np.array_equal(corners, faces):
        return groups
    spots, homes = number[faces], np.full(len(values), -1)
    homes[corners] = spots
    homes[corners[homes[corners] != spots]] = -1
    single = np.flatnonzero(homes >= 0)
    if len(single):
        _, leaders, kinds = np.unique(
            homes[single] * len(values) + weld(values[single])[1], return_index=True, return_inverse=True
        )
        groups[single] = single[leaders][kinds]
    return groups


def _frame(normals: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    across = unit(np.cross(normals, edges))
    return normals, across, np.cross(normals, across)
