"""Paints a mesh's UV layout with values that lie on its surface."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.surface import weld

_MOST_PAGES = 16
_TRIAL_SIDE = 128  # Texels, when only looking for overlaps.
_SHARED = 0.02  # Above this share of texels painted twice, the layout overlaps.
_LARGE = 16  # Trial texels. A triangle of this area that shows in none of them is hidden.
_CHUNK = 30_000  # Texels at a time, so that their arrays stay in the cache.
_TILES = np.array([(u, v) for u in (-1, 1, 0) for v in (-1, 1, 0)])  # A texture repeats, so triangles wrap around.

Images = dict[str, np.ndarray]  # By their kinds.
Shader = Callable[[np.ndarray, np.ndarray], Images]  # The values at (Q,) triangles and (Q,3) weights of their corners.


@dataclass(frozen=True)
class Baked:
    uv: np.ndarray  # (M,3,2)
    materials: np.ndarray  # (M,)
    pages: np.ndarray  # (M,) each triangle's place in `images`, or -1 if it was not baked
    images: list[Images]  # Each (side,side) or (side,side,3)
    overlaps: bool  # Whether triangles still share texels.


def finite(uv: np.ndarray) -> np.ndarray:
    """(M,3,2) texture coordinates, with 0 for a triangle that lacks any."""
    return np.where((np.abs(uv) < 1e6).all(axis=(1, 2), keepdims=True), uv, 0).astype(np.float64)


def bake(
    uv: np.ndarray, materials: np.ndarray, order: np.ndarray, shade: Shader, blank: Images, side: int
) -> Baked | None:
    """Paints the triangles of `order`, in that order, on one page; or on one for each material and UV tile, if they
    overlap. `blank` holds an empty texel of each kind of image."""
    tiles = np.floor(uv.mean(axis=1))
    local, pages = uv - tiles[:, None], np.full(len(uv), -1)
    if not _areas(local[order]).any():
        return None
    chosen = np.sort(order)
    pages[chosen] = 0
    if _overlaps(local[order]):
        apart = weld(np.c_[materials, tiles][chosen])[1]
        pages[chosen] = apart if apart.max() < _MOST_PAGES else 0
    members = [order[pages[order] == page] for page in range(pages.max() + 1)]
    shared = [_overlaps(local[rows]) for rows in members]
    images = [_page(rows, local[rows], shade, blank, side, overlaps) for rows, overlaps in zip(members, shared)]
    return Baked(uv, materials, pages, images, any(shared))


def _page(faces: np.ndarray, uv: np.ndarray, shade: Shader, blank: Images, side: int, overlaps: bool) -> Images:
    """Each texel is shaded once, however many triangles lie on it."""
    from scipy.ndimage import distance_transform_edt

    copies, uv = _wrapped(uv)
    if overlaps:
        shown = np.isin(np.arange(len(uv)), _topmost(uv, _TRIAL_SIDE)) | (np.abs(_areas(uv)) * _TRIAL_SIDE**2 < _LARGE)
        copies, uv = copies[shown], uv[shown]
    owners, faces = _topmost(uv, side), faces[copies]
    images = {kind: np.full((side * side, *texel.shape), texel) for kind, texel in blank.items()}
    painted = np.flatnonzero(owners >= 0)
    for texels in (painted[first : first + _CHUNK] for first in range(0, len(painted), _CHUNK)):
        values = shade(faces[owners[texels]], _weights(uv.take(owners[texels], axis=0), texels, side))
        for kind, image in images.items():
            image[texels] = values[kind]
    # Texels outside the layout copy the nearest inside, so that no seam shows when the image is filtered.
    rows, columns = distance_transform_edt(owners.reshape(side, side) < 0, return_distances=False, return_indices=True)
    return {kind: image.take(rows * side + columns, axis=0) for kind, image in images.items()}


def _overlaps(uv: np.ndarray) -> bool:
    uv = _wrapped(uv)[1]
    top, bottom = _topmost(uv, _TRIAL_SIDE), len(uv) - 1 - _topmost(uv[::-1], _TRIAL_SIDE)
    texels = np.flatnonzero((top >= 0) & (top != bottom))
    off_the_edges = _weights(uv[top[texels]], texels, _TRIAL_SIDE).min(axis=1) > 1e-3
    return bool(off_the_edges.sum() > _SHARED * (top >= 0).sum())


def _wrapped(uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The copies of the triangles that reach into the unit square: their faces' numbers, and their corners."""
    low, high, has_area = uv.min(axis=1), uv.max(axis=1), _areas(uv) != 0
    tiles, faces = np.nonzero([((low + tile < 1) & (high + tile > 0)).all(axis=1) & has_area for tile in _TILES])
    return faces, uv[faces] + _TILES[tiles, None]


def _topmost(uv: np.ndarray, side: int) -> np.ndarray:
    """The last triangle that covers each texel's centre, or -1. It is the depth buffer, with numbers as depths."""
    raster = importlib.import_module("fitmesh._visuals")
    pixels, numbers = -(-side // raster.SAMPLES), np.arange(3 * len(uv), dtype=np.int32)
    points = np.c_[(uv.reshape(-1, 2) * [1, -1] + [0, 1]) * side / raster.SAMPLES, numbers // 3].astype(np.float32)
    depth = np.full((pixels * raster.SAMPLES,) * 2, -1, np.float32)
    no_coats, no_images = np.zeros((0, len(points), 3), np.float32), np.zeros((0, pixels, pixels, 3), np.uint8)
    raster.paint(points, numbers.reshape(-1, 3), no_coats, 0, 0, no_images, depth)
    return depth[:side, :side].astype(np.int32).ravel()


def _weights(uv: np.ndarray, texels: np.ndarray, side: int) -> np.ndarray:
    """(Q,3) the barycentric weights of each texel's centre in its triangle."""
    rows, columns = np.divmod(texels, side)
    u, v = uv[:, :, 0] - (columns[:, None] + 0.5) / side, uv[:, :, 1] - 1 + (rows[:, None] + 0.5) / side
    weights = np.cross(u, v)
    return weights / weights.sum(axis=1, keepdims=True)


def _areas(uv: np.ndarray) -> np.ndarray:
    """Signed, and 0 for a triangle too thin to hold a texel."""
    (a, b), (c, d) = (uv[:, 1] - uv[:, 0]).T, (uv[:, 2] - uv[:, 0]).T
    return ((a * d - b * c) / 2).round(15)
