"""Writes a run's pictures and page."""

from __future__ import annotations

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from fitmesh.runs.run import Run
from fitmesh.visuals.animation import write_animation
from fitmesh.visuals.page import page
from fitmesh.visuals.preview import preview
from fitmesh.visuals.scene import build_scene


def write_visuals(run: Run, folder: Path, kind: str, home: Path | None = None) -> None:
    """preview.png and report.html, and animation.gif if `kind` is "animation". The files will end up in `home`."""
    scene = build_scene(run)
    threads = run.fit.report["path"]["threads"]  # No more cores than the fit was given.
    with ThreadPoolExecutor(threads, initializer=lambda: np.seterr(all="ignore")) as pool:
        picture, html = pool.submit(_png, preview(run, scene, pool)), pool.submit(page, run, scene, home or folder)
    (folder / "preview.png").write_bytes(picture.result())
    (folder / "report.html").write_bytes(html.result().encode())
    if kind == "animation":
        write_animation(run, scene, folder / "animation.gif")


def _png(image: Image.Image) -> bytes:
    """Each row less the one above it, as run lengths. Pillow tries every filter, and takes twice as long at best."""
    pixels = np.asarray(image).reshape(image.height, -1)
    rows = np.full((image.height, 1 + pixels.shape[1]), 2, np.uint8)  # A row begins with its filter's number.
    rows[0, 1:] = pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    header = struct.pack(">2I5B", *image.size, 8, 2, 0, 0, 0)  # 8 bits, RGB.
    chunks = b"IHDR" + header, b"IDAT" + packer.compress(rows.data) + packer.flush(), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
