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
_CORE = 0.3  # A soft brush fades from this share of its radius on.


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
        self._tenths, self._is_soft = 10, False  # The brush's weight, and whether that fades towards its rim.
        self._before: list[tuple[np.ndarray, np.ndarray]] = []  # The vertices and their weights before each stroke.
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
        return int(np.count_nonzero(saved))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Resize):
            return
        if self._tool != "T" and isinstance(event, Drag) and event.turning:
            if self._stroke is None or self._stroke[0] is not event.at:
                self._stroke = event.at, event.at
                self._remember()
            start, dabs = self._stroke[1], int(2 * np.linalg.norm(event.by) / self._radius) + 2
            self._stroke = event.at, start + event.by
            for at in np.linspace(start, start + event.by, dabs):
                self._dab(at)
        elif self._tool != "T" and isinstance(event, Click):
            self._remember()
            self._dab(event.at)
        elif isinstance(event, Key) and event.name in _TOOLS:
            self._tool = event.name
        elif isinstance(event, Key) and event.name in ("Left", "Right"):
            self._radius = float(np.clip(self._radius * _STEP ** (1 if event.name == "Right" else -1), 3, 600))
        elif isinstance(event, Key) and event.name in ("Up", "Down"):
            self._tenths = int(np.clip(self._tenths + (1 if event.name == "Up" else -1), 1, 10))
        elif isinstance(event, Key) and event.name == "S":
            self._is_soft = not self._is_soft
        elif isinstance(event, Key) and event.name == "Backspace" and self._before:
            self._region = np.bincount(*self._before.pop(), len(self._region)).astype(float)
        else:
            self._subject.orbit.follow(event, np.divide(self._window.area, 2))

    def _remember(self) -> None:
        self._before.append((vertices := np.flatnonzero(self._region), self._region[vertices]))

    def _dab(self, at: np.ndarray) -> None:
        """A ball around the spot under the pointer. It takes every vertex of the file, also those not drawn."""
        camera = self._subject.orbit.camera(self._window.area)
        if hit := self._subject.hit(at, camera):
            reach = lengths(self._file.vertices - hit[1]) / (self._radius / camera.zoom * self._subject.place.diagonal)
            inside, weight = np.flatnonzero(reach < 1), self._tenths / 10 * (self._tool == "B")
            ramp = ((1 - reach[inside]) / (1 - _CORE)).clip(max=1) if self._is_soft else np.ones(len(inside))
            cover, self._region = ramp**2 * (3 - 2 * ramp), self._region.copy()
            # A weight moves towards the brush's only as far as one dab can take it, so a stroke's rim stays soft.
            self._region[inside] = self._region[inside].clip(cover * weight, 1 - cover * (1 - weight)).round(2)

    def _draw(self) -> None:
        subject, camera = self._subject, self._subject.orbit.camera(self._window.area)
        painted = self._region[self._file.usable][subject.light.kept]
        subject.layer = replace(
            subject.layer, colours=SOURCE_COLOUR + painted[:, None] * (LANDMARK_COLOUR - SOURCE_COLOUR)
        )
        gapless = 0.7 * camera.zoom / np.sqrt(len(subject.vertices))  # For a cloud's points.
        self._window.show(Pane([subject.lit(camera)], camera, 0), point_size=float(np.clip(gapless, 2, 2 * NEAR)))

        panel = Panel(self._window.area[1])
        panel.heading("Paint a region")
        panel.say("Click or drag to paint. Press T to turn the shape, and B to paint again.")
        panel.gap()
        panel.figures(
            [("Vertices", f"{np.count_nonzero(self._region):,}"), ("Brush radius, pixels", f"{self._radius:.0f}")]
        )
        panel.figures([("Brush weight", f"{self._tenths / 10:g}")])
        panel.name("Every change is saved to", MUTED)
        panel.name(printable(str(self._out)))
        panel.say(self._problem, POOR, most=5)
        panel.gap()
        panel.keys(_TOOLS.items(), {key: key == self._tool for key in _TOOLS})
        panel.keys([("S", "soft rim"), ("Up, Down", "more or less weight")], {"S": self._is_soft})
        panel.keys([("Left", "smaller brush"), ("Right", "larger brush"), ("Backspace", "take back a stroke")])
        panel.keys([*MOUSE_KEYS, ("Enter", "done")])
        self._window.show_panel(panel.sheet.image)
