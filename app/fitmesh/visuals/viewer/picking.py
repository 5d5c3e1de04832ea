"""Pick mode: the source and the target side by side, a landmark pair for every two clicks, and curves."""

from __future__ import annotations

import colorsys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.io.landmarks.curves import controls, draped
from fitmesh.io.terminal import command_line, say
from fitmesh.runs.folder import PICKED
from fitmesh.runs.run import Run
from fitmesh.visuals.drawing import MUTED, POOR
from fitmesh.visuals.scene import SOURCE_COLOUR, TARGET_COLOUR
from fitmesh.visuals.viewer.orbit import MOUSE_KEYS, pins
from fitmesh.visuals.viewer.pairs import Pair, free_name, pairs_of, read_pairs, write_pairs
from fitmesh.visuals.viewer.panel import Panel
from fitmesh.visuals.viewer.subject import NEAR, Subject
from fitmesh.visuals.viewer.window import Click, Drag, Event, Key, Pane, Resize, Scroll, Window
from fitmesh.visuals.words import printable

WAITING_COLOUR = np.array([30, 30, 30])
BEADS = 300  # A curve is drawn as so many.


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
    csv, pairs = folder / PICKED, pairs_of(run.landmarks) if run.landmarks else []
    try:
        pairs = read_pairs(csv, len(run.source.vertices)) if csv.exists() else pairs
    except InputError as problem:
        return str(problem)
    if _Picker(window, run.source, run.target, rotation, csv, pairs).run() and csv.exists():
        settings = [f"config={folder}", f"landmarks={csv}", f"output={folder}"]
        settings += [
            f"{key}=null" for key in ("source_landmarks", "target_landmarks") if run.config.get("target_landmarks")
        ]
        settings += ["refine=null"] * bool(run.config.get("refine"))
        say(f"To move only what they ask for, run:\n  fit-mesh {command_line([f'refine={folder}'])}")
        say(f"To fit again with these landmarks, run:\n  fit-mesh {command_line(settings)}")
    return ""


class _Picker:
    def __init__(
        self, window: Window, source: Shape, target: Shape, rotation: np.ndarray | None, csv: Path, pairs: list[Pair]
    ) -> None:
        """`rotation` makes the target upright. Without one, it is taken to stand as the source does."""
        self._window, self._shapes, self._csv, self._pairs = window, (source, target), csv, pairs
        left = Subject(window, source, None, SOURCE_COLOUR)
        self._sides = [
            left,
            Subject(window, target, left.place.rotation if rotation is None else rotation, TARGET_COLOUR),
        ]
        self._waiting: dict[int, tuple[int, np.ndarray]] = {}  # The click that has no partner yet, by its side.
        self._clicks: list[int] | None = None  # While the last pair is a curve being drawn, the side of each click.
        self._lines: dict[tuple[Pair, int], np.ndarray] = {}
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
        return sum(bool(pair.vertices or pair.points) for pair in self._pairs)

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
        key = event.name if isinstance(event, Key) else ""
        if isinstance(event, Click) and event.at[0] >= 0 and (hit := side.hit(event.at - corner, camera)):
            self._click(index, hit)
        elif key in ("C", "O"):
            self._switch("open" if key == "C" else "closed")
        elif key == "Backspace":
            self._take_back()
        elif key in ("X", "Delete") and self._pairs and self._clicks is None:
            marks = (side.place(np.vstack([self._marks(pair, index), self._line(pair, index)])) for pair in self._pairs)
            offsets = (camera.pixels(points)[:, :2] + corner - event.at for points in marks)
            misses = np.array([np.linalg.norm(offset, axis=1).min(initial=np.inf) for offset in offsets])
            if misses.min() < 3 * NEAR:
                self._save([pair for k, pair in enumerate(self._pairs) if k != misses.argmin()])

    def _click(self, index: int, hit: tuple[int, np.ndarray]) -> None:
        if self._clicks is not None:
            *others, last = self._pairs
            point = tuple(hit[1].tolist())
            last = (
                replace(last, points=(*last.points, point))
                if index
                else replace(last, vertices=(*last.vertices, hit[0]))
            )
            self._clicks += [index] * self._save([*others, last])
            return
        self._waiting[index] = hit
        if len(self._waiting) == 2:
            sides = (self._waiting[0][0],), (tuple(self._waiting[1][1].tolist()),)
            self._save([*self._pairs, Pair(free_name(self._pairs, "pair"), *sides)])

    def _switch(self, kind: str) -> None:
        """Begins a curve, or ends the one being drawn as this kind."""
        if self._clicks is None:
            curve = Pair(free_name(self._pairs, "curve"), (), (), kind)
            self._pairs, self._waiting, self._clicks = [*self._pairs, curve], {}, []
        elif not self._clicks:
            self._pairs, self._clicks = self._pairs[:-1], None
        elif min(map(self._clicks.count, (0, 1))) < 2 + (kind == "closed"):
            self._problem = "An open curve needs two points on either side, and a closed one three."
        elif self._save([*self._pairs[:-1], replace(self._pairs[-1], curve=kind)]):
            self._clicks = None

    def _take_back(self) -> None:
        if self._clicks:
            *others, last = self._pairs
            last = (
                replace(last, points=last.points[:-1])
                if self._clicks[-1]
                else replace(last, vertices=last.vertices[:-1])
            )
            if self._save([*others, last]):
                self._clicks.pop()
        elif self._pairs and not self._waiting and self._save(self._pairs[:-1]):
            self._clicks = None
        self._waiting = {}

    def _save(self, pairs: list[Pair]) -> bool:
        """A change that cannot be saved is not made, so the window always shows what the file holds."""
        try:
            write_pairs(self._csv, pairs)
            self._pairs, self._waiting, self._problem = pairs, {}, ""
        except InputError as problem:
            self._problem = str(problem)
        return not self._problem

    def _marks(self, pair: Pair, index: int) -> np.ndarray:
        return np.reshape(pair.points, (-1, 3)) if index else self._shapes[0].vertices[list(pair.vertices)]

    def _line(self, pair: Pair, index: int) -> np.ndarray:
        """A curve as a fit lays it on the shape."""
        if (pair, index) not in self._lines:
            marks, closed = self._marks(pair, index), pair.curve == "closed"
            marks = marks[controls(marks, closed)]
            self._lines[pair, index] = draped(self._shapes[index], marks, closed, BEADS) if len(marks) else marks
        return self._lines[pair, index]

    def _pane(self, index: int) -> Pane:
        side = self._sides[index]
        camera = side.orbit.camera(self._half)
        # Golden-angle steps keep each new hue far from those before it.
        hues = [255 * np.array(colorsys.hsv_to_rgb(0.9 + 0.382 * k, 0.95, 0.9)) for k in range(len(self._pairs))]
        groups = [
            (points, hue, size)
            for pair, hue in zip(self._pairs, hues)
            for points, size in ((self._marks(pair, index), 0.6 if pair.curve else 1), (self._line(pair, index), 0.3))
        ]
        if index in self._waiting:
            vertex, point = self._waiting[index]
            groups.append(((point if index else self._shapes[0].vertices[vertex])[None], WAITING_COLOUR, 1))
        layers = [
            pins(side.place(at), side.place(at), hue, size * NEAR / camera.zoom) for at, hue, size in groups if len(at)
        ]
        return Pane([side.lit(camera), *layers], camera, index * self._half[0])

    def _panel(self) -> Panel:
        panel = Panel(self._window.area[1])
        panel.heading("Pick landmarks")
        if self._clicks is not None:
            panel.say("Click along the curve on both shapes, in any direction. C ends it open, and O closed.")
        elif self._waiting:
            panel.say(f"Now click the same spot on the {'target, right' if 0 in self._waiting else 'source, left'}.")
        else:
            panel.say("Click a spot on the source, left.")
        panel.gap()
        panel.say("Spread four or more pairs over the shape, and some where the fit went wrong.", MUTED)
        panel.gap()
        curves = sum(bool(pair.curve) for pair in self._pairs)
        panel.figures([("Pairs", str(len(self._pairs) - curves)), ("Curves", str(curves))])
        panel.name("Every change is saved to", MUTED)
        panel.name(printable(str(self._csv)))
        panel.say(self._problem, POOR, most=5)
        panel.gap()
        panel.keys([("Click", "mark a spot"), ("Backspace", "take back the last"), ("X", "remove the pair pointed at")])
        drawn = {"C" if self._pairs[-1].curve == "open" else "O": True} if self._clicks is not None else {}
        panel.keys([("C", "begin or end an open curve"), ("O", "the same, for a closed one")], drawn)
        panel.keys([*MOUSE_KEYS, ("Enter", "done"), ("Q", "quit")])
        return panel
