"""A region that was painted in grey: as the vertex colours of a copy of the mesh, or as an image in its UV layout."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from fitmesh.io.colours import IMAGE_FORMATS, sample
from fitmesh.io.meshes import read_file
from fitmesh.io.reading import read_bytes, refusal
from fitmesh.io.shape_file import ShapeFile

_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".tga", ".bmp", ".webp")
MASK_SUFFIXES = (".ply", ".obj", ".glb", ".gltf", *_IMAGES)
_TINT = 0.05  # The channels of a grey may differ by this much, as a JPEG's do.


def read_mask(path: Path, count: int, file: ShapeFile | None) -> np.ndarray:
    """(N,) weights."""
    if path.suffix.lower() in _IMAGES:
        return _from_image(path, count, file)
    colours = read_file(path, is_scan=True).paint().colours
    if colours is None:
        raise refusal(path, "it has no vertex colours. Paint the region white on black, and export the colours.")
    if len(colours) != count:
        raise refusal(path, f"a mask needs one colour for each of the {count} vertices, and has {len(colours)}.")
    return grey_levels(colours / 255, path)


def grey_levels(colours: np.ndarray, origin: object) -> np.ndarray:
    """From (N,3) or (N,4) channels from 0 to 1. Any one pure colour may stand for white, and alpha does not count."""
    used = colours[:, :3][:, colours[:, :3].max(0) > _TINT * colours[:, :3].max()]
    if not ((colours >= 0) & (colours <= 1)).all() or (used.size and np.ptp(used, axis=1).max() > _TINT):
        raise refusal(origin, "its colours are no weights. Paint in grey, from black for 0 to white for 1.")
    return colours[:, :3].max(1)


def _from_image(path: Path, count: int, file: ShapeFile | None) -> np.ndarray:
    """A vertex on a seam takes the largest of its corners' values, since one may lie just beside its island."""
    from PIL import Image

    uv = None if file is None else file.paint().uv
    if file is None or uv is None or not (has_uv := np.isfinite(uv).all(2)).any():
        raise refusal(path, "an image is a mask in the UV layout, and the mesh has no UVs.")
    try:
        image: Image.Image = Image.open(io.BytesIO(read_bytes(path)), formats=IMAGE_FORMATS)
        if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
        pixels = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as problem:
        raise refusal(path, f"it cannot be read as an image ({problem}).") from None
    on_black = (pixels[..., :3] * pixels[..., 3:].astype(np.uint16) // 255).astype(np.uint8)
    weights = np.zeros(count)
    np.maximum.at(weights, file.faces[has_uv], grey_levels(np.rint(sample(on_black, uv[has_uv])) / 255, path))
    return weights
