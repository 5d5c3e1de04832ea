"""animation.gif: the source moving onto the target, step by step."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from fitmesh.runs.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.drawing import MUTED, Sheet, shortened
from fitmesh.visuals.preview import against_target
from fitmesh.visuals.render import frame, render
from fitmesh.visuals.scene import Scene, main_view

SIZE, CAPTION = 520, 44  # Pixels.
PICTURES = 40
MILLISECONDS, HOLD = 60, 1200  # For each picture, and for the first and last.


def write_animation(run: Run, scene: Scene, path: Path) -> None:
    (camera,) = frame(scene.outline, [main_view(scene.steps[-1])], (SIZE, SIZE))
    pictures = []
    for time in np.linspace(0, 1, PICTURES):
        sheet = Sheet(SIZE, SIZE + CAPTION)
        sheet.paste(render(against_target(scene, time), camera), 0, CAPTION)
        sheet.write(shortened(words.title(run.source, run.target), 17, SIZE - 150), 14, 24, 17)
        if time < 1:
            sheet.write(scene.stages[int(np.ceil(scene.step(time)))], SIZE - 14, 24, 17, MUTED, "r")
        else:
            sheet.badge(run.fit.report, SIZE - 100, 24, 17)
        pictures.append(sheet.image.quantize(255, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE))
    durations = [HOLD, *[MILLISECONDS] * (PICTURES - 2), HOLD]
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=durations, loop=0)
