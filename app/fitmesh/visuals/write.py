"""Writes a run's pictures and page."""

from __future__ import annotations

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fitmesh.io.run import Run
from fitmesh.visuals.animation import write_animation
from fitmesh.visuals.page import page
from fitmesh.visuals.preview import preview
from fitmesh.visuals.scene import build_scene


def write_visuals(run: Run, folder: Path, kind: str) -> None:
    """preview.png and report.html, and animation.gif if `kind` is "animation"."""
    scene = build_scene(run)
    with ThreadPoolExecutor(run.fit.report["path"]["threads"]) as pool:  # No more cores than the fit was given.
        # Run lengths compress shaded pictures nearly as well as the default does, several times as fast.
        saving = pool.submit(preview(run, scene, pool).save, folder / "preview.png", compress_type=zlib.Z_RLE)
        (folder / "report.html").write_bytes(pool.submit(page, run, scene).result().encode())
        saving.result()
    if kind == "animation":
        write_animation(run, scene, folder / "animation.gif")
