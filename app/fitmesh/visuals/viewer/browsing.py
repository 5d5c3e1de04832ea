"""`fit-mesh view`: one run, or the runs of a batch or sweep, worst first."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.heat import heat_colours
from fitmesh.io.terminal import say
from fitmesh.runs.folder import is_finished, load_run
from fitmesh.runs.record import read_about
from fitmesh.runs.run import Run
from fitmesh.visuals import words
from fitmesh.visuals.drawing import MUTED, POOR
from fitmesh.visuals.preview import target_layer
from fitmesh.visuals.render import Layer
from fitmesh.visuals.scene import FIT_COLOUR, LANDMARK_COLOUR, SOURCE_COLOUR, STRETCH_TOP, build_scene, main_view
from fitmesh.visuals.sweep import compete, misfit
from fitmesh.visuals.viewer.orbit import MOUSE_KEYS, Orbit, pins
from fitmesh.visuals.viewer.panel import Panel
from fitmesh.visuals.viewer.picking import mend
from fitmesh.visuals.viewer.window import Key, Pane, Resize, Window

SWITCHES = {
    "S": "source",
    "T": "target",
    "F": "fit",
    "L": "landmarks",
    "D": "distance heat map",
    "E": "stretch heat map",
}
PLAY_SECONDS = 3.0


def view(folder: Path) -> None:
    """Shows a run, or all runs under a folder, until the window is closed."""
    folders = worst_first(Path(folder))
    run = load_run(folders[0]) if len(folders) == 1 else None
    window = Window()
    try:
        Browser(window, folders, run).browse()
    finally:
        window.close()


def worst_first(folder: Path) -> list[Path]:
    """The finished runs in and under a folder."""
    if not folder.is_dir():
        cause = "it is not a folder" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder}: {cause}. Name the output folder of a fit, a batch or a sweep.")
    if is_finished(folder):
        return [folder]
    runs = []
    for parent, children, _ in os.walk(folder):
        runs += [Path(parent)] * (is_run := is_finished(parent))
        children[:] = [] if is_run else sorted(name for name in children if not name.startswith("."))
    if not runs:
        raise InputError(f"{folder}: there is no finished run in it.")
    pairs = []
    for run in runs:
        with suppress(InputError):
            config = read_about(run).config
            pairs.append((config["source"], config["target"]))
    is_sweep = compete(pairs)
    return sorted(runs, key=lambda run: _badness(run, is_sweep), reverse=True)


def _badness(folder: Path, is_sweep: bool) -> tuple[bool, float]:
    try:
        report = read_about(folder).report
        return report["status"] != "ok", misfit(load_run(folder)) if is_sweep else float(report["distance"]["mean"])
    except InputError:
        return False, -np.inf


class Browser:
    def __init__(self, window: Window, folders: list[Path], run: Run | None = None) -> None:
        """`run` is the first folder's, where it is in memory already."""
        self._window, self._folders = window, folders
        self._on = {key: key != "S" and key != "E" for key in SWITCHES}
        self._open(0, run)

    def browse(self) -> None:
        panel_is_stale = shapes_are_stale = True
        while self._window.is_open:
            if panel_is_stale:
                self._window.show_panel(self._panel().sheet.image)
            if shapes_are_stale:
                self._window.show(*self._panes())
            events = self._window.events(wait=self._played_at is None)
            shapes_are_stale = bool(events) or self._played_at is not None
            panel_is_stale = self._played_at is not None or any(isinstance(event, (Key, Resize)) for event in events)
            self._advance()
            for event in events:
                if self._run:
                    self._orbit.follow(event, np.divide(self._window.area, 2))
                if isinstance(event, Key):
                    self._press(event.name)

    def _open(self, index: int, run: Run | None = None) -> None:
        """A damaged run is named in the panel, and does not keep the user from the others."""
        self._index, self._run, self._problem = index, None, ""
        self._played_at: float | None = None
        try:
            self._run = run or load_run(self._folders[index])
        except InputError as problem:
            self._problem = str(problem)
            return
        self._scene = build_scene(self._run)
        self._orbit = Orbit(self._scene.outline, main_view(self._scene.steps[-1]))
        self._time = 1.0
        if len(self._folders) > 1:
            name = words.printable(str(self._folders[index]))
            say(f"{index + 1} of {len(self._folders)}: {name} ({self._run.fit.report['status']})")

    def _press(self, key: str) -> None:
        if key in ("Up", "Down") and len(self._folders) > 1:
            self._open((self._index + (1 if key == "Down" else -1)) % len(self._folders))
        elif key in SWITCHES:
            self._on[key] = not self._on[key]
            if key in "DE":  # One heat map at a time, and on a fit that shows.
                self._on.update({"DE".replace(key, ""): False, "F": True})
        elif self._run and key in ("Left", "Right"):
            self._played_at, self._on["F"] = None, True
            step = round(self._scene.step(self._time)) + (1 if key == "Right" else -1)
            self._time = float(self._scene.times.take(step, mode="clip"))
        elif self._run and key == "Space":
            self._played_at, self._on["F"] = time.monotonic() if self._played_at is None else None, True
            self._time %= 1
        elif self._run and key == "P":
            self._played_at = None
            self._problem = mend(self._window, self._run, self._scene.placement.rotation, self._folders[self._index])

    def _advance(self) -> None:
        if self._played_at is not None:
            now = time.monotonic()
            self._time = min(self._time + (now - self._played_at) / PLAY_SECONDS, 1)
            self._played_at = now if self._time < 1 else None

    def _panes(self) -> list[Pane]:
        if not self._run:
            return []
        scene, on, camera = self._scene, self._on, self._orbit.camera(self._window.area)
        vertices, spots = scene.at(self._time)
        heat = on["F"] and (on["D"] or on["E"]) and self._time == 1  # It describes the finished fit only.
        layers = []
        if on["S"]:
            layers.append(Layer(scene.steps[0], scene.faces, SOURCE_COLOUR))
        if on["F"]:
            values = (scene.distances, scene.distance_top) if on["D"] else (scene.stretch, STRETCH_TOP)
            layers.append(Layer(vertices, scene.faces, heat_colours(*values) if heat else FIT_COLOUR))
        if on["T"]:
            layers.append(target_layer(scene.target, beside_heat=heat and not on["S"]))
        if on["L"]:
            layers.append(pins(spots, scene.goals, LANDMARK_COLOUR, radius=6 / camera.zoom))
            layers.append(
                pins(scene.along(scene.curves, self._time), scene.curve_goals, LANDMARK_COLOUR, 2.5 / camera.zoom)
            )
        return [Pane(layers, camera)]

    def _panel(self) -> Panel:
        panel, many = Panel(self._window.area[1]), len(self._folders) > 1
        place = f"{self._index + 1} of {len(self._folders)}, worst first" * many
        if self._run:
            report = self._run.fit.report
            panel.verdict(report, place)
            panel.name(words.title(self._run.source, self._run.target))
            panel.name(words.printable(str(self._folders[self._index])), MUTED)
            panel.warnings(report)
        else:
            panel.heading(f"Run {place}")
        panel.say(self._problem, POOR, most=5)
        panel.gap()
        if self._run:
            panel.figures(words.figures(self._run.fit.report)[::3])
            step, stages = round(self._scene.step(self._time)), self._scene.stages
            panel.figures([(f"Step {step} of {len(stages) - 1}", stages[step])])
            panel.bar(self._time)
            if self._on["D"] or self._on["E"]:
                panel.scale(words.distance_scale(self._scene.distance_top) if self._on["D"] else words.stretch_scale())
        panel.gap()
        panel.keys([*SWITCHES.items(), ("Space", "play the fit")], {**self._on, "Space": self._played_at is not None})
        panel.keys([("Left, Right", "one step back or on"), *[("Up, Down", "previous or next run")] * many])
        panel.keys([("P", "pick landmarks"), *MOUSE_KEYS, ("Q", "quit")])
        return panel
