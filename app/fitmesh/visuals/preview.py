"""preview.png: before, after, distance and stretch, each from three sides. Also thumbnails."""

from __future__ import annotations

import io
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from PIL import Image

from fitmesh.geometry.shape import Shape
from fitmesh.io.heat import heat_colours
from fitmesh.runs.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.drawing import MUTED, Sheet, shortened, warning_lines
from fitmesh.visuals.render import NO_FACES, Layer, frame, render, render_with_coats, turn
from fitmesh.visuals.scene import (
    FIT_COLOUR,
    LANDMARK_COLOUR,
    NEUTRAL_COLOUR,
    SOURCE_COLOUR,
    STRETCH_TOP,
    TARGET_COLOUR,
    Scene,
    build_scene,
    main_view,
)

COLUMN, BORDER = 390, 20  # Pixels.
WIDTH = 4 * COLUMN + 2 * BORDER
TALLEST = 470  # The large pictures; those of a wide shape are lower.
OTHER_SIDES = (turn(-80, 8), turn(165, 8))
GHOST = 0.5  # The target's opacity.
CLOSE = 0.004  # A target mesh shows only where it lies this share of the diagonal in front of the fit.


def target_layer(target: Shape, beside_heat: bool = False) -> Layer:
    """Beside a heat map the target is grey, because its own colour would read as a distance."""
    colour = NEUTRAL_COLOUR if beside_heat else TARGET_COLOUR
    if len(target.faces):
        return Layer(target.vertices, target.faces, colour, GHOST, lift=-CLOSE)
    radius = np.clip(0.2 / np.sqrt(len(target.vertices)), 0.0012, 0.005)  # Small enough to see the fit through.
    return Layer(target.vertices, NO_FACES, colour, radius=float(radius))


def against_target(scene: Scene, time: float) -> list[Layer]:
    """The source at a time with its landmarks, and the target wherever the source does not hide it."""
    vertices, spots = scene.at(time)
    colour = SOURCE_COLOUR + time * (FIT_COLOUR - SOURCE_COLOUR)
    marks = Layer(spots, NO_FACES, LANDMARK_COLOUR, radius=0.007, lift=0.004)
    curves = replace(marks, points=scene.along(scene.curves, time), radius=0.002)
    return [
        Layer(vertices, scene.faces, colour),
        *(one for one in (marks, curves) if len(one.points)),
        target_layer(scene.target),
    ]


def preview(run: Run, scene: Scene, pool: Executor) -> Image.Image:
    report, view = run.fit.report, main_view(scene.steps[-1])
    across, up, _ = np.ptp(view @ scene.outline.T, axis=1)
    height = int(np.clip(COLUMN * up / max(across, 1e-9), TALLEST // 2, TALLEST))
    cameras = [
        *frame(scene.outline, [view], (COLUMN, height)),
        *frame(scene.outline, OTHER_SIDES, (COLUMN // 2 - 8, height // 2)),
    ]
    heat = heat_colours(scene.distances, scene.distance_top), heat_colours(scene.stretch, STRETCH_TOP)
    after = [pool.submit(render_with_coats, against_target(scene, 1), heat, camera) for camera in cameras]
    before = [pool.submit(render, against_target(scene, 0), camera) for camera in cameras]

    warnings = warning_lines(report, 19, WIDTH - 4 * BORDER, most=5)
    top = 150 + 27 * len(warnings)
    foot = top + height + height // 2 + 24
    sheet = Sheet(WIDTH, foot + 70)
    indent = 2 * BORDER + sheet.badge(report, 2 * BORDER, 42, 22) + 18
    sheet.write(shortened(words.title(run.source, run.target), 26, WIDTH - indent - BORDER), indent, 42, 26)
    for row, (line, colour) in enumerate(warnings):
        sheet.write(line, 2 * BORDER, 84 + 27 * row, 19, colour)
    measures = "      ".join(f"{label}: {value}" for label, value in words.figures(report))
    sheet.write(measures, 2 * BORDER, top - 64, 18, MUTED)

    for column, heading in enumerate(("Before", "After", "Distance", "Stretch")):
        sheet.write(heading, BORDER + (column + 0.5) * COLUMN, top - 16, 23, align="m")
    marks = [("landmark", LANDMARK_COLOUR)] * bool(len(scene.goals))
    missed = "target, where missed" if len(scene.target.faces) else "target"
    sheet.key([("source", SOURCE_COLOUR), ("target", TARGET_COLOUR), *marks], BORDER + COLUMN / 2, foot + 20, 17)
    sheet.key([("fit", FIT_COLOUR), (missed, TARGET_COLOUR)], BORDER + 1.5 * COLUMN, foot + 20, 17)
    for column, scale in ((2, words.distance_scale(scene.distance_top)), (3, words.stretch_scale())):
        sheet.colour_bar(scale, BORDER + column * COLUMN + 45, foot, COLUMN - 90, 17)
    for first, others, (x, y) in zip(before, after, [(0, 0), (8, height), (COLUMN // 2, height)]):
        for column, picture in enumerate([first.result(), *others.result()]):
            sheet.paste(picture, BORDER + column * COLUMN + x, top + y)
    return sheet.image


def glance(scene: Scene, size: int) -> bytes:
    """A square JPEG of the distance heat map, and of the target where the fit misses it."""
    layers = [Layer(scene.steps[-1], scene.faces, heat_colours(scene.distances, scene.distance_top))]
    if len(scene.target.faces):  # A cloud would bury so small a heat map.
        layers.append(target_layer(scene.target, beside_heat=True))
    pixels = render(layers, *frame(scene.outline, [main_view(scene.steps[-1])], (size, size)))
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return file.getvalue()


def thumbnail(run: Run, size: int = 160) -> bytes:
    return glance(build_scene(run), size)
