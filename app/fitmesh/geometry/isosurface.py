"""The smooth surface of a binary volume.

A voxel says only on which side of the surface its centre lies. So each vertex of marching cubes may lie anywhere
between its two voxels, and slides to where the curvature is most even. No voxel changes sides, so thin parts stay.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_matrix, diags, identity
from skimage.measure import marching_cubes

from fitmesh.geometry.edges import Edges
from fitmesh.geometry.neighbourhoods import half_cotangents
from fitmesh.geometry.surface import area_vectors, dots, lengths, unit, vertex_areas

ROUNDS = 4  # Each linearises the curvature anew.
# The next three grow with the ratio of a voxel's sides, since terraces are then wider.
STEPS = 15  # Of the solver in a round. It grows with the ratio's square.
STIFFNESS = 6.0  # Of bending, against the pull to the middle between two voxels. More makes flat ends bulge.
RINGS = 15  # The curvature is drawn to its mean over this many rings. Drawn to zero, it would shrink round parts.
MOST_STEPS = 1000
MARGIN = 0.05  # A vertex keeps this share of the shortest side from a voxel's centre, so that no triangle collapses.
ABRUPT = 0.8  # A round end's last slice has at most half the area of the one before, and a lying cylinder's 0.71.
MOST_VERTICES = 1_000_000  # Fairing takes about 2 kB for each.


def without_cavities(mask: np.ndarray) -> np.ndarray:
    """A hollow that only the array's edge opens, such as a marrow canal, is a cavity too."""
    pieces, count = ndimage.label(~mask)
    is_solid = np.ones(count + 1, bool)
    for axis, end in product(range(3), (0, -1)):
        side = np.moveaxis(pieces, axis, 0)[end]
        is_solid[side[~ndimage.binary_fill_holes(side == 0)]] = False
    return is_solid[pieces]


def isosurface(mask: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,3) vertices and (M,3) outward faces. Voxel (i,j,k) lies at (i,j,k) @ axes.

    The surface is open where the mask reaches the array's edge, and exactly flat where it stops abruptly at a slice.
    """
    while sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(3)) > MOST_VERTICES:
        mask, axes = _halved(mask, axes)
    if mask.all() or not mask.any():
        return np.zeros((0, 3)), np.zeros((0, 3), np.int64)
    # This table puts every vertex between two voxels, and joins voxels of the mask that share only an edge.
    places, faces = marching_cubes(~mask, 0.5, method="lorensen")[:2]
    faces = faces[:, :: 1 if np.linalg.det(axes) > 0 else -1].astype(np.int64)
    axes = axes / (size := lengths(axes).min())
    rails = (places % 1 > 0) @ axes
    reach = (0.5 - MARGIN / lengths(rails)) * ~_on_a_cut(mask, places)
    return size * _faired(places @ axes, rails, reach, faces, lengths(axes)), faces


def _halved(mask: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every other slice along the finest axis. The last stays, so that a closed surface stays closed."""
    axis = int(lengths(axes).argmin())
    kept = np.arange(0, mask.shape[axis] + 1, 2)
    return mask.take(kept, axis, mode="clip"), axes * (1 + (np.arange(3) == axis))[:, None]


def _on_a_cut(mask: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(N,) whether a vertex lies beyond a first or last slice that is about as large as the one next to it."""
    found = np.zeros(len(places), bool)
    for axis in range(3):
        areas = np.r_[np.count_nonzero(mask, axis=tuple({0, 1, 2} - {axis})), 0]
        for end, inwards in zip(np.flatnonzero(areas)[[0, -1]], (1, -1)):
            if areas[end] >= ABRUPT * areas[end + inwards] > 0:
                found |= places[:, axis] == end - inwards / 2
    return found


def _faired(
    middles: np.ndarray, rails: np.ndarray, reach: np.ndarray, faces: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """A vertex slides by up to `reach` of its rail, which leads from one voxel to the next. The shortest side is 1."""
    count = len(middles)
    pull = sides.prod() / lengths(rails)  # The area of the voxel's face.
    ratio, slides = sides.max(), np.zeros(count)
    steps = int(min(STEPS * (1 + ratio**2), MOST_STEPS))
    edges = Edges.of(faces)
    ends = edges.ends
    near = csr_matrix((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())), (count, count)) + identity(count)
    for done in range(ROUNDS):
        vertices = middles + slides[:, None] * rails
        areas = vertex_areas(vertices, faces)
        curvature, jacobian = _mean_curvature(vertices, faces, edges.twins, rails)
        curvature, jacobian = curvature / areas, diags(1 / areas) @ jacobian
        wanted, around = curvature * (done > 0), near @ areas  # A staircase's curvature says nothing yet.
        for _ in range(min(int(RINGS * ratio), steps) if done else 0):
            wanted = near @ (areas * wanted) / around
        weighted = jacobian.T @ diags(STIFFNESS * ratio * areas)
        right = weighted @ (jacobian @ slides + wanted - curvature)
        slides = _solve_in_box(weighted @ jacobian + diags(pull), right, slides, reach, steps)
    return middles + slides[:, None] * rails


def _mean_curvature(
    vertices: np.ndarray, faces: np.ndarray, twins: np.ndarray, rails: np.ndarray
) -> tuple[np.ndarray, csr_matrix]:
    """(N,) its integral at each vertex, and (N,N) how that changes as the vertices slide.

    It is taken from dihedral angles, since the Laplacian of the positions lets a thin part sharpen into a blade.
    """
    count, (face, corner) = len(vertices), np.divmod(twins, 3)
    places = 3 * face[..., None] + (corner[..., None] + np.arange(3)) % 3  # (T,2,3) each side's ends, then its apex
    corners, cotangents = faces.ravel()[places], 2 * half_cotangents(vertices, faces).ravel()[places]
    normals, ends = unit(area_vectors(vertices, faces))[face], corners[:, 0, :2]
    along = vertices[ends[:, 1]] - vertices[ends[:, 0]]
    sines = dots(np.cross(normals[:, 0], normals[:, 1]), unit(along))
    bends = lengths(along) * np.arctan2(sines, dots(normals[:, 0], normals[:, 1]))
    tilts = np.stack([cotangents[..., 1], cotangents[..., 0], -cotangents[..., 0] - cotangents[..., 1]], axis=-1)
    rates = tilts * dots(normals[:, :, None], rails[corners])
    hinges = csr_matrix((rates.ravel(), corners.ravel(), 6 * np.arange(len(twins) + 1)), (len(twins), count))
    shares = csr_matrix((np.full(ends.size, 0.5), ends.ravel(), 2 * np.arange(len(twins) + 1)), hinges.shape).T
    return shares @ bends, shares @ hinges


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
