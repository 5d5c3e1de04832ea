"""Shading normals, and Mikkelsen's tangent space (MikkTSpace), in which glTF and Blender read a normal map."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, dots, sum_by, unit, weld

CREASE = np.cos(np.radians(35))  # A corner's normal that is farther from its face's lies on a sharp edge.


def smooth_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(M,3,3) at the corners. Faces count by their angles, as in Blender's smooth shading."""
    weighted = _angles(*_sides(vertices[faces]))[..., None] * unit(area_vectors(vertices, faces))[:, None]
    return unit(sum_by(faces.ravel(), weighted.reshape(-1, 3), len(vertices)))[faces]


def creased_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(M,3,3) at the corners: smooth across seams and mixed winding, but not across sharp edges."""
    own, spots = unit(area_vectors(vertices, faces))[:, None], weld(vertices)[1][faces]
    reference, has_area = np.zeros_like(vertices), own.any(axis=(1, 2))
    reference[spots[has_area]] = own[has_area]
    signs = np.copysign(np.float32(1), dots(reference[spots], own))[..., None]
    weighted = signs * _angles(*_sides(vertices[faces]))[..., None] * own
    smooth = signs * unit(sum_by(spots.ravel(), weighted.reshape(-1, 3), len(vertices))).astype(own.dtype)[spots]
    return np.where(dots(smooth, own)[..., None] > CREASE, smooth, own)


def tangents(corners: np.ndarray, normals: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """(M,3,4) from the corners' positions, unit normals and texture coordinates with v upward.

    The last number is the handedness, which is -1 on a mirrored island.
    """
    ahead, behind = _sides(corners)
    (a, b), (c, d) = (uv[:, 1] - uv[:, 0]).T, (uv[:, 2] - uv[:, 0]).T
    hands = np.sign(a * d - b * c).repeat(3).reshape(-1, 3, 1)
    along_u = hands * (d[:, None] * ahead[:, 0] - b[:, None] * behind[:, 0])[:, None]
    along_u, ahead, behind = (each - dots(each, normals)[..., None] * normals for each in (along_u, ahead, behind))
    groups = weld(np.dstack([corners, normals, uv, hands]).reshape(-1, 9))[1]
    sums = sum_by(groups, (_angles(ahead, behind)[..., None] * unit(along_u)).reshape(-1, 3), len(groups))
    return np.dstack([unit(sums[groups]).reshape(-1, 3, 3), hands])


def in_tangent_space(directions: np.ndarray, normals: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """(Q,3) unit vectors. It inverts a shader, which leaves the interpolated frame as it is, and so not orthonormal."""
    bitangents = np.cross(normals, tangents[:, :3])
    duals = np.cross(bitangents, normals), tangents[:, 3:] * bitangents, np.cross(tangents[:, :3], bitangents)
    return unit(np.stack([dots(directions, dual) for dual in duals], axis=1))


def _sides(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each corner to the next, and to the one before."""
    return np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners


def _angles(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.arccos(dots(unit(one), unit(other)).clip(-1, 1))
