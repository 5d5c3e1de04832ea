"""The colours of a mesh or cloud, from its vertices or its textures."""

from __future__ import annotations

import io
from functools import cached_property
from typing import Any

import numpy as np

from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import ShapeFile

_GREY = 180  # For a face of the target that has no colour.
IMAGE_FORMATS = ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "DDS", "TGA"]


class Palette:
    """The colour of a shape at any of its spots."""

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
        self.detail = sum(image.size // 3 for image in decoded.values() if image is not None)  # In texels.
        self.is_blank = paint.colours is None and not self.detail
        self.is_flat = paint.is_flat
        if self.is_blank and required:
            cause = "colours were asked for, but it has neither vertex colours nor a texture."
            raise refusal(target.path, " ".join([cause, *target.warnings]))

    @cached_property
    def at_vertices(self) -> np.ndarray:
        """(N,3) from 0 to 255."""
        if not self.detail:
            return self._colours
        faces = self._shape.faces
        corner = np.zeros(len(self._colours), np.int64)
        corner[faces.ravel()] = np.arange(faces.size)
        return self._on_faces(corner // 3, np.eye(3)[corner % 3])

    def at(self, elements: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(Q,3) uint8, from weights of the corners of (Q,) triangles, or of (Q,K) points of a cloud."""
        if len(self._shape.faces):
            colours = self._on_faces(elements, weights)
        else:
            colours = np.einsum("qk,qkd->qd", weights, self._colours[elements])
        return np.rint(colours).clip(0, 255).astype(np.uint8)

    def _on_faces(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        colours = np.einsum("qc,qcd->qd", weights, self._colours[self._shape.faces[faces]])
        if self.detail and self._uv is not None:
            uv = np.einsum("qc,qcd->qd", weights, self._uv[faces])
            materials = np.zeros(len(faces)) if self._materials is None else self._materials[faces]
            for material, image in enumerate(self._images):
                if image is not None:
                    rows = np.flatnonzero((materials == material) & (np.abs(uv) < 1e9).all(axis=1))
                    colours[rows] = sample(image, uv[rows]) * (colours[rows] / 255 if self._tints else 1)
        return colours


def _pixels(texture: Any, target: ShapeFile) -> np.ndarray | None:
    """(H,W,3) uint8 from an image file's bytes, a Pillow image or an array."""
    from PIL import Image

    try:
        if isinstance(texture, bytes):
            texture = Image.open(io.BytesIO(texture), formats=IMAGE_FORMATS)
        image = Image.fromarray(np.ascontiguousarray(texture)) if isinstance(texture, np.ndarray) else texture
        return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as problem:
        cause = "its format is unknown" if isinstance(problem, Image.UnidentifiedImageError) else problem
        target.warn(f"one of its textures cannot be decoded ({cause}).")
        return None


def sample(image: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Bilinear. The image repeats, but its opposite edges are not blended."""
    size = np.array(image.shape[1::-1])
    uv = np.where(np.abs(uv - 0.5) <= 0.5 + 1e-6, uv, uv % 1)
    place = ((uv * [1, -1] + [0, 1]) * size - 0.5).clip(0, size - 1)
    (x, y), (right, down) = place.astype(np.int64).T, (place - np.floor(place)).astype(np.float32).T[:, :, None]
    next_x, next_y = np.minimum(x + 1, size[0] - 1), np.minimum(y + 1, size[1] - 1)
    texels = image.reshape(-1, 3).take(
        [row * size[0] + column for row in (y, next_y) for column in (x, next_x)], axis=0
    )
    upper, lower = texels[::2] * (1 - right) + texels[1::2] * right
    return upper * (1 - down) + lower * down
