"""Pick mode: the source and the target side by side, and a landmark pair for every two clicks."""

from __future__ import annotations

import colorsys
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.io.terminal import command_line, say
from fitmesh.runs.folder import PICKED
from fitmesh.runs.run import Run
from fitmesh.visuals.drawing import MUTED, POOR
from fitmesh.visuals.scene import SOURCE_COLOUR, TARGET_COLOUR
from fitmesh.visuals.viewer.orbit import MOUSE_KEYS, pins
from fitmesh.visuals.viewer.pairs import Pair, free_name, read_pairs, write_pairs
from fitmesh.visuals.viewer.panel import Panel
from fitmesh.visuals.viewer.subject import NEAR, Subject
from fitmesh.visuals.viewer.window import Click, Drag, Event, Key, Pane, Resize, Scroll, Window
from fitmesh.visuals.words import printable

WAITING_COLOUR = np.array([30, 30, 30])


def pick(source: Shape, target: Shape, csv: Path) -> int:
    """Lets the user add pairs to a landmark file, which is saved at every change. Returns how many it holds."""
    if not len(source.faces):
        raise InputError(f"{source.name}: it has no faces, and a source must be a mesh.")
    pairs = read_pairs(csv, len(source.vertices)) if csv.exists() else []
    window = Window()
    try:
        return _Picker(window, source, target, None, csv, pairs).run()
    finally:
        window.close()


def mend(window: Window, run: Run, rotation: np.ndarray, folder: Path) -> str:
    """Picks for a finished run, starting from its landmarks. Returns what went wrong, if anything did."""
    csv, given, pairs = folder / PICKED, run.landmarks, []
    if given is not None:
        vertices = given.corners[np.arange(len(given.names)), given.weights.argmax(axis=1)]
        pairs = [Pair(name, int(vertex), point) for name, vertex, point in zip(given.names, vertices, given.points)]
    try:
        pairs = read_pairs(csv, len(run.source.vertices)) if csv.exists() else pairs
    except InputError as problem:
        return str(problem)
    if _Picker(window, run.source, run.target, rotation, csv, pairs).run() and csv.exists():
        settings = [f"config={folder}", f"landmarks={csv}", f"output={folder}"]
        settings += [
            f"{key}=null" for key in ("source_landmarks", "target_landmarks") if run.config.get("target_landmarks")
        ]
        say(f"To fit again with these landmarks, run:\n  fit-mesh {command_line(settings)}")
    return ""


class _Picker:
    def __init__(
        self, window: Window, source: Shape, target: Shape, rotation: np.ndarray | None, csv: Path, pairs: list[Pair]
    ) -> None:
        """`rotation` makes the target upright. Without one, it is taken to stand as the source does."""
        self._window, self._source, self._csv, self._pairs = window, source, csv, pairs
        left = Subject(window, source, None, SOURCE_COLOUR)
        self._sides = [
            left,
            Subject(window, target, left.place.rotation if rotation is None else rotation, TARGET_COLOUR),
        ]
        self._waiting: dict[int, tuple[int, np.ndarray]] = {}  # The click that has no partner yet, by its side.
        self._problem = ""

    def run(self) -> int:
        """Until Enter, or until the window is closed. Returns the number of pairs."""
        events: list[Event] = [Resize()]
        while self._window.is_open and not any(isinstance(event, Key) and event.name == "Enter" for event in events):
            if any(not isinstance(event, (Drag, Scroll)) for event in events):
                self._window.show_panel(self._panel().sheet.image)
            if events:
                left, right = self._pane(0), self._pane(1)
                gapless = 0.7 * right.camera.zoom / np.sqrt(len(self._sides[1].vertices))  # For a cloud's points.
                self._window.show(left, right, point_size=float(np.clip(gapless, 2, 2 * NEAR)))
            events = self._window.events()
            for event in events:
                self._handle(event)
        return len(self._pairs)

    @property
    def _half(self) -> tuple[int, int]:
        return self._window.area[0] // 2, self._window.area[1]

    def _handle(self, event: Event) -> None:
        if isinstance(event, Resize):
            return
        index = int(event.at[0] >= self._half[0])
        side, corner = self._sides[index], np.array([index * self._half[0], 0])
        side.orbit.follow(event, corner + np.divide(self._half, 2))
        camera = side.orbit.camera(self._half)
        if isinstance(event, Click) and event.at[0] >= 0 and (hit := side.hit(event.at - corner, camera)):
            self._waiting[index] = hit
            if len(self._waiting) == 2:
                self._save([*self._pairs, Pair(free_name(self._pairs), self._waiting[0][0], self._waiting[1][1])])
        elif isinstance(event, Key) and event.name == "Backspace":
            if self._pairs and not self._waiting:
                self._save(self._pairs[:-1])
            self._waiting = {}
        elif isinstance(event, Key) and event.name in ("X", "Delete") and self._pairs:
            misses = np.linalg.norm(camera.pixels(self._marks(index))[:, :2] + corner - event.at, axis=1)
            if misses.min() < 3 * NEAR:
                self._save([pair for k, pair in enumerate(self._pairs) if k != misses.argmin()])

    def _save(self, pairs: list[Pair]) -> None:
        """A change that cannot be saved is not made, so the window always shows what the file holds."""
        try:
            write_pairs(self._csv, pairs)
            self._pairs, self._waiting, self._problem = pairs, {}, ""
        except InputError as problem:
            self._problem = str(problem)

    def _marks(self, index: int) -> np.ndarray:
        points = [pair.point if index else self._source.vertices[pair.vertex] for pair in self._pairs]
        return self._sides[index].place(np.reshape(points, (-1, 3)))

    def _pane(self, index: int) -> Pane:
        side, marks = self._sides[index], self._marks(index)
        camera = side.orbit.camera(self._half)
        # Golden-angle steps keep each new hue far from those before it.
        colours = 255 * np.reshape(
            [colorsys.hsv_to_rgb(0.9 + 0.382 * k, 0.95, 0.9) for k in range(len(marks))], (-1, 3)
        )
        if index in self._waiting:
            vertex, point = self._waiting[index]
            marks = np.vstack([marks, side.place(point if index else self._source.vertices[vertex])])
            colours = np.vstack([colours, WAITING_COLOUR])
        return Pane([side.lit(camera), pins(marks, marks, colours, NEAR / camera.zoom)], camera, index * self._half[0])

    def _panel(self) -> Panel:
        panel = Panel(self._window.area[1])
        panel.heading("Pick landmarks")
        if self._waiting:
            panel.say(f"Now click the same spot on the {'target, right' if 0 in self._waiting else 'source, left'}.")
        else:
            panel.say("Click a spot on the source, left.")
        panel.gap()
        panel.say("Spread four or more pairs over the shape, and some where the fit went wrong.", MUTED)
        panel.gap()
        panel.figures([("Pairs", str(len(self._pairs)))])
        panel.name("Every change is saved to", MUTED)
        panel.name(printable(str(self._csv)))
        panel.say(self._problem, POOR, most=5)
        panel.gap()
        panel.keys([("Click", "mark a spot"), ("Backspace", "take back the last"), ("X", "remove the pair pointed at")])
        panel.keys([*MOUSE_KEYS, ("Enter", "done"), ("Q", "quit")])
        return panel
