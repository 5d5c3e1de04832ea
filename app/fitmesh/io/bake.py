"""Paints a mesh's UV layout with the colours that lie on its surface."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.geometry.surface import weld
from fitmesh.io.bundle import Bundle
from fitmesh.io.shape_file import Paint
from fitmesh.io.words import decimals_for

_MOST_PAGES = 16
_TRIAL_SIDE = 128  # Texels, when only looking for overlaps.
_SHARED = 0.02  # Above this share of texels painted twice, the layout overlaps.
_CHUNK = 500_000  # Texels at a time.


@dataclass(frozen=True)
class Baked:
    uv: np.ndarray  # (M,3,2)
    pages: np.ndarray  # (M,) each triangle's image
    images: list[np.ndarray]  # Each (side,side,3) uint8

    def obj(self, vertices: np.ndarray, faces: np.ndarray, bundle: Bundle) -> bytes:
        """A mesh that shows the images. They and its material file are added to `bundle`."""
        from PIL import Image

        materials = ""
        for page, image in enumerate(self.images):
            stream, name = io.BytesIO(), "texture" if len(self.images) == 1 else f"texture-{page + 1}"
            Image.fromarray(image).save(stream, "PNG", compress_level=2)
            materials += f"newmtl baked{page}\nKd 1 1 1\nmap_Kd {bundle.add(name + '.png', stream.getvalue())}\n"
        uv = self.uv.reshape(-1, 2)
        first, numbers = weld(uv)
        corners = np.stack([faces, numbers.reshape(-1, 3)], axis=2) + 1
        parts = [
            f"mtllib {bundle.add('textured.mtl', materials.encode())}\n",
            _lines("v %r %r %r\n", vertices.round(min(decimals_for(vertices), 30))),
            _lines("vt %.7g %.7g\n", uv[first]),
        ]
        for page in range(len(self.images)):
            parts += [f"usemtl baked{page}\n", _lines("f %d/%d %d/%d %d/%d\n", corners[self.pages == page])]
        return "".join(parts).encode()


def bake(
    vertices: np.ndarray, faces: np.ndarray, layout: Paint, colours_at: Callable[[np.ndarray], np.ndarray], side: int
) -> tuple[Baked | None, list[str]]:
    """One image; or one for each material and UV tile, if they overlap. Also returns warnings."""
    from scipy.ndimage import distance_transform_edt

    uv = np.zeros((len(faces), 3, 2)) if layout.uv is None else layout.uv
    uv = np.where((np.abs(uv) < 1e6).all(axis=(1, 2), keepdims=True), uv, 0).astype(np.float64)
    tiles = np.floor(uv.mean(axis=1))
    local = uv - tiles[:, None]
    if not any(len(texels) for texels, _, _ in _texels(local, _TRIAL_SIDE)):
        return None, ["The source has no texture coordinates, so the colours are at its vertices only."]
    pages, warnings = np.zeros(len(faces), np.int64), []
    if _overlaps(local, pages):
        materials = pages if layout.materials is None else layout.materials
        apart = weld(np.c_[materials, tiles])[1]
        pages = apart if apart.max() < _MOST_PAGES else pages
        if _overlaps(local, pages):
            warnings.append("Parts of the source's UV layout overlap, so they show the same baked colours.")

    images = []
    for page in range(pages.max() + 1):
        image, empty = np.zeros((side * side, 3), np.uint8), np.ones(side * side, bool)
        own = faces[pages == page]
        for texels, triangles, weights in _texels(local[pages == page], side):
            image[texels] = colours_at(np.einsum("qc,qcd->qd", weights, vertices[own[triangles]]))
            empty[texels] = False
        # Texels outside the layout copy the nearest inside, so that no seam shows when the image is filtered.
        rows, columns = distance_transform_edt(empty.reshape(side, side), return_distances=False, return_indices=True)
        images.append(image.reshape(side, side, 3)[rows, columns])
    return Baked(uv, pages, images), warnings


def _overlaps(uv: np.ndarray, pages: np.ndarray) -> bool:
    counts = np.zeros((pages.max() + 1) * _TRIAL_SIDE**2, np.int64)
    for texels, triangles, weights in _texels(uv, _TRIAL_SIDE):
        inside = weights.min(axis=1) > 1e-6
        counts += np.bincount((texels + pages[triangles] * _TRIAL_SIDE**2)[inside], minlength=len(counts))
    return bool((counts > 1).sum() > _SHARED * (counts > 0).sum())


def _texels(uv: np.ndarray, side: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The texels whose centres lie in the triangles: their numbers, their triangles and (Q,3) barycentric weights."""
    corners = (uv * [1, -1] + [0, 1]) * side - 0.5
    low, high = (
        np.ceil(corners.min(axis=1)).clip(-side // 2, None),
        np.floor(corners.max(axis=1)).clip(None, 1.5 * side),
    )
    width, height = np.maximum(high - low + 1, 0).astype(np.int64).T
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    areas = u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]
    counts = np.where(np.abs(areas) > 1e-12, width * height, 0)
    batches = np.cumsum(counts) // _CHUNK
    for batch in np.split(np.arange(len(uv)), np.flatnonzero(np.diff(batches)) + 1):
        triangles = np.repeat(batch, counts[batch])
        down, across = np.divmod(runs(np.zeros(len(batch), np.int64), counts[batch]), width[triangles])
        place = low[triangles] + np.stack([across, down], axis=1)
        x, y = (place - corners[triangles, 0]).T / areas[triangles]
        b, c = x * v[triangles, 1] - y * v[triangles, 0], y * u[triangles, 0] - x * u[triangles, 1]
        inside = (b >= -1e-9) & (c >= -1e-9) & (b + c <= 1 + 1e-9)
        column, row = (place[inside].astype(np.int64) % side).T
        yield row * side + column, triangles[inside], np.stack([1 - b - c, b, c], axis=1)[inside]


def _lines(form: str, rows: np.ndarray) -> str:
    return form * len(rows) % tuple(rows.ravel().tolist())
