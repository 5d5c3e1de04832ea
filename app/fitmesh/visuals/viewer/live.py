"""`live=true`: watches a fit as it runs."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.registration.records import Progress
from fitmesh.runs.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.preview import target_layer
from fitmesh.visuals.render import Layer
from fitmesh.visuals.scene import FIT_COLOUR, Placement, core, lighten, main_view
from fitmesh.visuals.upright import carried, upright
from fitmesh.visuals.viewer.browsing import Browser
from fitmesh.visuals.viewer.orbit import MOUSE_KEYS, Orbit
from fitmesh.visuals.viewer.panel import Panel
from fitmesh.visuals.viewer.window import Key, Pane, Window

DRAWING_SHARE = 0.5  # The most of the time that goes into drawing; steps in between are skipped.
TURNED = 2.5  # The trace of a rotation by about 40 degrees. A start that turns the source further turns the view.
TOO_LARGE = 5.0  # Times the target's diagonal.


class Live:
    """A `Watcher` with a window. Closing the window does not stop the fit."""

    def __init__(self, source: Shape, target: Shape) -> None:
        self._window = Window()
        self._title = words.title(source, target)
        self._source, light = lighten(source), lighten(target)
        self._rest = source.vertices[self._source.kept]
        self._upright = upright(self._rest, self._source.faces)
        self._whole_target = Shape(target.vertices[light.kept], light.faces)
        self._aim(self._upright)
        self._fit: list[Layer] = []
        self._stage, self._done, self._held, self._due = "preparing", 0.0, False, 0.0
        self._draw()

    def __call__(self, progress: Progress) -> None:
        began = time.monotonic()
        if not self._window.is_open or began < self._due:
            return
        vertices = progress.vertices()[self._source.kept]
        rotation = carried(self._upright, self._rest, vertices)
        if np.trace(rotation @ self._place.rotation.T) < TURNED:
            self._aim(rotation)
        points = self._place(vertices)  # Until a start is found, the source may be in other units and fill the window.
        self._fit = [Layer(points, self._source.faces, FIT_COLOUR)] if np.ptp(points) < TOO_LARGE else []
        self._stage, self._done = progress.stage, progress.done
        self._draw()
        self._due = began + (time.monotonic() - began) / DRAWING_SHARE
        while self._held and self._window.is_open:
            if self._follow():
                self._draw()

    def finish(self, run: Run, folder: Path) -> None:
        """Shows the result, as `view` does, until the window is closed."""
        try:
            self._follow()
            if self._window.is_open:
                Browser(self._window, [folder], run).browse()
        finally:
            self._window.close()

    def _aim(self, rotation: np.ndarray) -> None:
        subject = core(self._whole_target.vertices)
        self._place = Placement.around(subject, rotation)
        self._target = Shape(self._place(self._whole_target.vertices), self._whole_target.faces)
        self._orbit = Orbit(1.15 * self._place(subject), main_view(self._place(subject)))

    def _draw(self) -> None:
        panel = Panel(self._window.area[1])
        panel.heading("Held" if self._held else "Fitting")
        panel.name(self._title)
        panel.figures([(self._stage, f"{self._done:.0%}")])
        panel.bar(self._done)
        panel.keys([("Space", "hold the fit"), *MOUSE_KEYS, ("Q", "close; the fit goes on")], {"Space": self._held})
        self._window.show_panel(panel.sheet.image)
        self._window.show(Pane([*self._fit, target_layer(self._target)], self._orbit.camera(self._window.area)))
        if self._follow() and self._held:
            self._draw()

    def _follow(self) -> bool:
        """Whether the user did anything."""
        events = self._window.events(wait=self._held)
        for event in events:
            self._orbit.follow(event, np.divide(self._window.area, 2))
            self._held ^= isinstance(event, Key) and event.name == "Space"
        return bool(events)
