"""Paint mode: a brush marks a region of a source or a scan."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.surface import lengths
from fitmesh.io.shape_file import ShapeFile
from fitmesh.runs.painted import read_painted, write_painted
from fitmesh.visuals.drawing import MUTED, POOR
from fitmesh.visuals.scene import LANDMARK_COLOUR, SOURCE_COLOUR
from fitmesh.visuals.viewer.orbit import MOUSE_KEYS
from fitmesh.visuals.viewer.panel import Panel
from fitmesh.visuals.viewer.subject import NEAR, Subject
from fitmesh.visuals.viewer.window import Click, Drag, Event, Key, Pane, Resize, Window
from fitmesh.visuals.words import printable

_TOOLS = {"B": "brush", "E": "eraser", "T": "turn"}
_FIRST_RADIUS, _STEP = 30.0, 1.3  # Pixels, and the factor of one key press.


def paint(file: ShapeFile, out: Path) -> int:
    """Lets the user paint a region, which is saved at every change. Returns how many vertices it holds."""
    region = read_painted(out, len(file.vertices))
    window = Window()
    try:
        return _Painter(window, file, out, region).run()
    finally:
        window.close()


class _Painter:
    def __init__(self, window: Window, file: ShapeFile, out: Path, region: np.ndarray) -> None:
        self._window, self._file, self._out, self._region = window, file, out, region
        self._subject = Subject(window, file.shape, None, SOURCE_COLOUR)
        self._tool, self._radius, self._problem = "B", _FIRST_RADIUS, ""
        self._before: list[np.ndarray] = []  # The region before each stroke.
        self._stroke: tuple[np.ndarray, np.ndarray] | None = None  # Where the drag began, and where it is.

    def run(self) -> int:
        events: list[Event] = [Resize()]
        saved = self._region
        while self._window.is_open and not any(isinstance(event, Key) and event.name == "Enter" for event in events):
            if events:
                self._draw()
            events = self._window.events()
            for event in events:
                self._handle(event)
            if self._region is not saved:
                try:
                    write_painted(self._out, self._region)
                    saved, self._problem = self._region, ""
                except InputError as problem:  # The window always shows what the file holds.
                    self._region, self._problem = saved, str(problem)
        return int(saved.sum())

    def _handle(self, event: Event) -> None:
        if isinstance(event, Resize):
            return
        if self._tool != "T" and isinstance(event, Drag) and event.turning:
            if self._stroke is None or self._stroke[0] is not event.at:
                self._stroke = event.at, event.at
                self._before.append(np.packbits(self._region))
            start, dabs = self._stroke[1], int(2 * np.linalg.norm(event.by) / self._radius) + 2
            self._stroke = event.at, start + event.by
            for at in np.linspace(start, start + event.by, dabs):
                self._dab(at)
        elif self._tool != "T" and isinstance(event, Click):
            self._before.append(np.packbits(self._region))
            self._dab(event.at)
        elif isinstance(event, Key) and event.name in _TOOLS:
            self._tool = event.name
        elif isinstance(event, Key) and event.name in ("Left", "Right"):
            self._radius = float(np.clip(self._radius * _STEP ** (1 if event.name == "Right" else -1), 3, 600))
        elif isinstance(event, Key) and event.name == "Backspace" and self._before:
            self._region = np.unpackbits(self._before.pop(), count=len(self._region)).astype(bool)
        else:
            self._subject.orbit.follow(event, np.divide(self._window.area, 2))

    def _dab(self, at: np.ndarray) -> None:
        """A ball around the spot under the pointer. It takes every vertex of the file, also those not drawn."""
        camera = self._subject.orbit.camera(self._window.area)
        if hit := self._subject.hit(at, camera):
            inside = lengths(self._file.vertices - hit[1]) < self._radius / camera.zoom * self._subject.place.diagonal
            self._region = self._region | inside if self._tool == "B" else self._region & ~inside

    def _draw(self) -> None:
        subject, camera = self._subject, self._subject.orbit.camera(self._window.area)
        painted = self._region[self._file.usable][subject.light.kept]
        subject.layer = replace(subject.layer, colours=np.where(painted[:, None], LANDMARK_COLOUR, SOURCE_COLOUR))
        gapless = 0.7 * camera.zoom / np.sqrt(len(subject.vertices))  # For a cloud's points.
        self._window.show(Pane([subject.lit(camera)], camera, 0), point_size=float(np.clip(gapless, 2, 2 * NEAR)))

        panel = Panel(self._window.area[1])
        panel.heading("Paint a region")
        panel.say("Click or drag to paint. Press T to turn the shape, and B to paint again.")
        panel.gap()
        panel.figures([("Vertices", f"{self._region.sum():,}"), ("Brush radius, pixels", f"{self._radius:.0f}")])
        panel.name("Every change is saved to", MUTED)
        panel.name(printable(str(self._out)))
        panel.say(self._problem, POOR, most=5)
        panel.gap()
        panel.keys(_TOOLS.items(), {key: key == self._tool for key in _TOOLS})
        panel.keys([("Left", "smaller brush"), ("Right", "larger brush"), ("Backspace", "take back a stroke")])
        panel.keys([*MOUSE_KEYS, ("Enter", "done")])
        self._window.show_panel(panel.sheet.image)
