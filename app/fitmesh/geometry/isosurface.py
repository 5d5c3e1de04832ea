"""The smooth outer surface of a binary volume.

A voxel says only on which side of the surface its centre lies. So each vertex of marching cubes may lie anywhere
between its two voxels, and slides to where the curvature is most even. No voxel changes sides, so thin parts stay.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_matrix, diags, identity
from skimage.measure import marching_cubes

from fitmesh.geometry.edges import Edges
from fitmesh.geometry.neighbourhoods import half_cotangents
from fitmesh.geometry.surface import area_vectors, dots, lengths, sum_by, unit, vertex_areas

ROUNDS = 5  # Each linearises the curvature anew.
STEPS = 30  # In a round, for cubic voxels. Thick slices take more, since their terraces are wider.
MOST_STEPS = 400
STIFFNESS = 10.0  # Of bending, against a vertex's pull to the middle between its voxels.
RINGS = 40  # The curvature is drawn to its mean over this many rings. Drawn to zero, it would shrink round parts.
MARGIN = 0.05  # A vertex keeps this share of the shortest side from a voxel's centre, so that no triangle collapses.


def outer_surface(mask: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,3) vertices and (M,3) outward faces. Voxel (i,j,k) lies at (i,j,k) @ axes.

    The surface is open where the mask reaches the array's edge.
    """
    outside = _outside(mask)
    if not outside.any():
        return np.zeros((0, 3)), np.zeros((0, 3), np.int64)
    # This table puts every vertex between two voxels, and joins voxels of the mask that share only an edge.
    places, faces = marching_cubes(outside, 0.5, method="lorensen")[:2]
    faces = faces[:, :: 1 if np.linalg.det(axes) > 0 else -1].astype(np.int64)
    axes = axes / (size := lengths(axes).min())
    return size * _faired(places @ axes, (places % 1 > 0) @ axes, faces, lengths(axes)), faces


def _outside(mask: np.ndarray) -> np.ndarray:
    """The background without cavities. One that only the array's edge opens, as a marrow canal, is a cavity too."""
    pieces, count = ndimage.label(~mask)
    is_outside = np.zeros(count + 1, bool)
    for axis in range(3):
        for end in 0, -1:
            side = np.moveaxis(pieces, axis, 0)[end]
            is_outside[side[~ndimage.binary_fill_holes(side == 0)]] = True
    return is_outside[pieces]


def _faired(middles: np.ndarray, rails: np.ndarray, faces: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Each vertex slides along its rail, which leads from one voxel to the next. The shortest of the `sides` is 1."""
    count, reach = len(middles), 0.5 - MARGIN / lengths(rails)
    pull = sides.prod() / lengths(rails)  # The area of the voxel's face.
    steps, slides = int(min(STEPS * sides.max(), MOST_STEPS)), np.zeros(count)
    before, after = faces[:, [2, 0, 1]].ravel(), faces[:, [1, 2, 0]].ravel()
    ends = Edges.of(faces).ends
    near = csr_matrix((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())), (count, count)) + identity(count)
    for done in range(ROUNDS):
        vertices = middles + slides[:, None] * rails
        areas = vertex_areas(vertices, faces)
        normals = unit(sum_by(faces.ravel(), np.repeat(area_vectors(vertices, faces), 3, axis=0), count))
        weights = csr_matrix((half_cotangents(vertices, faces).ravel(), (before, after)), (count, count))
        weights += weights.T
        laplacian = (diags(1 / areas) @ (weights - diags(weights @ np.ones(count)))).tocoo()
        rates = laplacian.data * dots(normals[laplacian.row], rails[laplacian.col])
        jacobian = csr_matrix((rates, (laplacian.row, laplacian.col)), (count, count))
        curvature = dots(normals, laplacian @ vertices)
        wanted, around = curvature * (done > 0), near @ areas  # A staircase's curvature says nothing yet.
        for _ in range(RINGS):
            wanted = near @ (areas * wanted) / around
        weighted = jacobian.T @ diags(STIFFNESS * sides.max() ** 2 * areas)
        right = weighted @ (jacobian @ slides + wanted - curvature)
        slides = _solve_in_box(weighted @ jacobian + diags(pull), right, slides, reach, steps)
    return middles + slides[:, None] * rails


def _solve_in_box(matrix: csr_matrix, right: np.ndarray, x: np.ndarray, reach: np.ndarray, steps: int) -> np.ndarray:
    """Towards the least x'Ax/2 - b'x with |x| <= reach, by accelerated projected gradients (FISTA)."""
    rates = 1 / (abs(matrix) @ np.ones(len(x)))  # By Gershgorin's theorem, no step overshoots.
    matrix = (diags(rates) @ matrix).tocsr().astype(np.float32)
    right, x, low, high = (part.astype(np.float32) for part in (rates * right, x, -reach, reach))
    ahead = x
    for step in range(steps):
        x, last = np.minimum(np.maximum(ahead - matrix @ ahead + right, low), high), x
        ahead = x + step / (step + 3) * (x - last)
    return x
