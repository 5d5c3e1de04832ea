"""The target's colours on the fitted mesh: at its vertices, and baked into its UV layout."""

from __future__ import annotations

import io
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.shape import Shape
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.obj import textured_obj
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import Paint, ShapeFile
from fitmesh.transfer.bake import Baked, bake

_GREY = 180  # For a face of the target that has no colour.
_CLOUD_NEIGHBOURS = 4
_IMAGE_FORMATS = ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA"]
_TEXTURE_SIDES = 512, 2048  # Within these, a baked texture is as fine as the target's own.
_TEXELS_A_VERTEX = 8  # For a target without one.


@dataclass(frozen=True)
class Colours:
    vertices: np.ndarray  # (N,3) uint8
    baked: Baked | None  # If the source has texture coordinates.

    def files(self, vertices: np.ndarray, faces: np.ndarray, bundle: Bundle, space: str = "LPS") -> dict[str, bytes]:
        files = {"coloured.ply": new_ply(vertices, faces, self.vertices, space)}
        if self.baked is not None:
            files["textured.obj"] = textured_obj(vertices, faces, self.baked, bundle, space)
        return files


class Palette:
    """The colour of a shape near any point."""

    def __init__(self, target: ShapeFile, required: bool = True) -> None:
        target.read_side_files()
        paint, self._shape = target.paint(), target.shape
        plain = np.broadcast_to(np.uint8(_GREY), target.shape.vertices.shape)
        self._colours = plain if paint.colours is None else paint.colours[target.usable]
        self._uv, self._materials = (
            None if values is None else values[target.usable_faces] for values in (paint.uv, paint.materials)
        )
        self._tints = paint.tints
        textured = paint.uv is not None and len(target.shape.faces)
        decoded = {id(texture): texture for texture in paint.textures if textured and texture is not None}
        decoded = {key: _pixels(texture, target) for key, texture in decoded.items()}
        self._images = [decoded.get(id(texture)) for texture in paint.textures]
        self._detail = sum(image.size // 3 for image in decoded.values() if image is not None)
        self.is_blank = paint.colours is None and not self._detail
        self.is_flat = paint.is_flat
        if self.is_blank and required:
            cause = "colours were asked for, but it has neither vertex colours nor a texture."
            raise refusal(target.path, " ".join([cause, *target.warnings]))

    @cached_property
    def at_vertices(self) -> np.ndarray:
        """(N,3) from 0 to 255."""
        if not self._detail:
            return self._colours
        faces = self._shape.faces
        corner = np.zeros(len(self._colours), np.int64)
        corner[faces.ravel()] = np.arange(faces.size)
        return self._on_faces(corner // 3, np.eye(3)[corner % 3])

    def transfer(self, fitted: np.ndarray, source: Shape, layout: Paint, side: int = 0) -> tuple[Colours, list[str]]:
        """`side` is the baked texture's, or 0 to follow the target's detail."""
        from scipy.spatial import KDTree

        target = self._shape
        if len(target.faces):
            look_up = partial(self._on_mesh, TriangleIndex(target.vertices, target.faces))
        else:
            look_up = partial(self._in_cloud, KDTree(target.vertices, balanced_tree=False))

        def colours_at(points: np.ndarray) -> np.ndarray:
            return np.rint(look_up(points)).clip(0, 255).astype(np.uint8)

        texels = self._detail or _TEXELS_A_VERTEX * len(target.vertices)
        side = side or int(np.clip(2 ** np.ceil(np.log2(texels) / 2), *_TEXTURE_SIDES))
        uv, warnings = layout.uv, []
        baked = None if uv is None else bake(fitted[source.faces], uv, layout.materials, colours_at, side)
        if baked is None:
            warnings.append("The source has no texture coordinates, so the colours are at its vertices only.")
        elif baked.overlaps:
            warnings.append("Parts of the source's UV layout overlap, so they show the same baked colours.")
        return Colours(colours_at(fitted), baked), warnings

    def _in_cloud(self, tree: Any, points: np.ndarray) -> np.ndarray:
        distances, nearest = tree.query(points, list(range(1, min(_CLOUD_NEIGHBOURS, tree.n) + 1)))
        weights = 1 / (1e-6 + (distances / np.maximum(distances[:, -1:], 1e-300)) ** 2)
        return np.einsum("qk,qkd->qd", weights / weights.sum(axis=1, keepdims=True), self._colours[nearest])

    def _on_mesh(self, index: TriangleIndex, points: np.ndarray) -> np.ndarray:
        closest = index.closest(points)
        return self._on_faces(closest.faces, closest.weights)

    def _on_faces(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        colours = np.einsum("qc,qcd->qd", weights, self._colours[self._shape.faces[faces]])
        if self._detail and self._uv is not None:
            uv = np.einsum("qc,qcd->qd", weights, self._uv[faces])
            materials = np.zeros(len(faces)) if self._materials is None else self._materials[faces]
            for material, image in enumerate(self._images):
                if image is not None:
                    rows = np.flatnonzero((materials == material) & (np.abs(uv) < 1e9).all(axis=1))
                    colours[rows] = _sample(image, uv[rows]) * (colours[rows] / 255 if self._tints else 1)
        return colours


def _pixels(texture: Any, target: ShapeFile) -> np.ndarray | None:
    """(H,W,3) uint8 from an image file's bytes, a Pillow image or an array."""
    from PIL import Image

    try:
        if isinstance(texture, bytes):
            texture = Image.open(io.BytesIO(texture), formats=_IMAGE_FORMATS)
        image = Image.fromarray(np.ascontiguousarray(texture)) if isinstance(texture, np.ndarray) else texture
        return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as problem:
        cause = "its format is unknown" if isinstance(problem, Image.UnidentifiedImageError) else problem
        target.warn(f"one of its textures cannot be decoded ({cause}).")
        return None


def _sample(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Bilinear. The image repeats, but its opposite edges are not blended."""
    size = np.array(image.shape[1::-1])
    uv = np.where(np.abs(uv - 0.5) <= 0.5 + 1e-6, uv, uv % 1)
    place = ((uv * [1, -1] + [0, 1]) * size - 0.5).clip(0, size - 1)
    (x, y), (right, down) = place.astype(np.int64).T, (place % 1).T[:, :, None]
    next_x, next_y = np.minimum(x + 1, size[0] - 1), np.minimum(y + 1, size[1] - 1)
    upper, lower = (image[row, x] * (1 - right) + image[row, next_x] * right for row in (y, next_y))
    return upper * (1 - down) + lower * down
