"""A file's normals, carried from the old shape to the new one.

They are turned with the surface rather than computed afresh, which keeps hard edges, smooth seams and hand-edited
shading. A normal that was the surface's own is the surface's own again.
"""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.geometry.surface import area_vectors, dots, unit, weld
from fitmesh.io.shape_file import Normals, ShapeFile


def carry_normals(
    file: ShapeFile, after: np.ndarray, mirrored: bool = False, normals: Normals | None = None
) -> np.ndarray | None:
    """(K,3) unit normals, if the file has any. NaN for one that no face with an area uses, which stays as it is."""
    normals, faces, before = normals or file.normals(), file.faces, file.vertices
    if normals is None:
        return None
    from scipy.sparse import csc_matrix

    corners = faces if normals.corners is None else normals.corners
    used = (corners >= 0).all(axis=1)
    if not used.any():
        return None
    if not used.all():
        faces, corners = faces[used], corners[used]
    values = unit(np.where(np.abs(normals.values) <= MOST_COORDINATE, normals.values, 0).astype(np.float64))
    if mirrored:  # No turn leads to a mirror image, so the old shape is first reflected, through the origin.
        before, values, faces, corners = -before, -values, faces[:, ::-1], corners[:, ::-1]
    groups = _across_seams(values, corners, faces, before)
    vectors = np.hstack([area_vectors(before, faces), area_vectors(after, faces)])
    agreement = np.einsum("mcd,md->mc", values.take(corners, axis=0), vectors[:, :3])
    sides = np.where(agreement < 0, -1.0, 1.0)  # They undo a mixed winding.
    members = csc_matrix(
        (sides.ravel(), groups[corners].ravel(), np.arange(len(faces) + 1) * 3), (len(values), len(faces))
    )
    sums = (members @ vectors).take(groups, axis=0)
    old, new = unit(sums[:, :3]), unit(sums[:, 3:])

    # An edge of any of its faces tells how far a normal was twisted about the surface's own.
    face_of, with_area = np.zeros(len(values), np.int64), np.flatnonzero(dots(vectors, vectors) > 0)
    face_of[groups[corners[with_area]]] = with_area[:, None]
    start, end, _ = faces.take(face_of[groups], axis=0).T
    old_frame, new_frame = _frame(old, before[end] - before[start]), _frame(new, after[end] - after[start])
    turned = np.zeros_like(values)
    for was, now in zip(old_frame, new_frame):
        turned += dots(values, was)[:, None] * now
    turned = np.where(turned.any(axis=1, keepdims=True), unit(turned), new)
    return np.where(new.any(axis=1, keepdims=True), turned, np.nan)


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
