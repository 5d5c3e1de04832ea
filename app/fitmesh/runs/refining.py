"""What `refine=RUN` takes from that run: its settings, its landmarks and its fit."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.curves import CurveRows
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import bounds, lengths
from fitmesh.io.keys import flatten
from fitmesh.io.reading import as_path, refusal
from fitmesh.registration.records import Fit, Landmarks
from fitmesh.runs.config import FROM_PYTHON, origin
from fitmesh.runs.folder import PICKED, holds_pairs, load_run
from fitmesh.runs.run import Run

SAME = 1e-5  # Two points are one within this share of their mesh's diagonal, which allows for a file's rounding.
KEPT = "A refinement keeps the earlier fit, whatever"
_LISTS = "source_landmarks", "target_landmarks"
_OF_THE_FIT = "align", "mirror", "model", "rigidity", "solver", "terms", "features"
_NUMBERED = re.compile(r"(#|pair |curve )\d+")  # Names that we make up, which mean nothing in another file.


@dataclass(frozen=True)
class Earlier:
    run: Run
    folder: Path | None

    @classmethod
    def of(cls, given: Any) -> Earlier:
        """From a run's folder, a `Result`, or itself."""
        if isinstance(given, Earlier):
            return given
        if isinstance(given, (str, os.PathLike)):
            return cls(load_run(given), as_path(given))
        if not isinstance(run := getattr(given, "run", None), Run):
            raise InputError(f"refine must be a run's folder or the result of a fit, not {given!r:.60}.")
        return cls(run, None)

    @property
    def origin(self) -> str | None:
        return origin(self.folder or self.run)

    @property
    def name(self) -> str:
        return str(self.folder or "the fit to refine")

    @property
    def fit(self) -> Fit:
        """Without its place in a batch."""
        report = {key: value for key, value in self.run.fit.report.items() if key not in ("batch", "fingerprint")}
        report["warnings"] = [warning for warning in report["warnings"] if not warning.startswith(KEPT)]
        return replace(self.run.fit, report=copy.deepcopy(report))

    def defaults(self, given: Collection[str], in_python: bool = False) -> dict[str, Any]:
        """The run's values of the dotted keys that are not `given`. Its own landmarks need no file."""
        values = flatten(self.run.config) | {"refine": None}
        pairing = {"landmarks", *(_LISTS if values["target_landmarks"] else _LISTS[1:])}
        is_lost = any(values[key] and not os.path.exists(str(values[key])) for key in pairing - {*given})
        is_picked = self.folder and holds_pairs(self.folder / PICKED) and not {"landmarks", *_LISTS} & {*given}
        if is_lost or is_picked or "landmarks" in given:
            values |= dict.fromkeys(pairing - {"source_landmarks"} if "target_landmarks" in given else pairing)
        if is_picked:
            values["landmarks"] = str(Path(self.name, PICKED))
        if "target_landmarks" in given:
            values |= {"landmarks": None, "manual_landmarks": None}
        if in_python and values["source"] == FROM_PYTHON:
            values["source"] = self.run.source.vertices, self.run.source.faces
        if in_python and values["target"] == FROM_PYTHON and "target" not in given:
            target = self.run.target  # What was to be ignored is gone from it.
            values |= {"target": (target.vertices, target.faces) if len(target.faces) else target.vertices}
            values |= {"regions.target_ignore": None, "label": None}
        values = {key: value for key, value in values.items() if not any(_is_within(key, one) for one in given)}
        for key in (key for key, value in values.items() if isinstance(value, str) and value == FROM_PYTHON):
            raise refusal(self.name, f"its {key} was an array or an object, which a run does not keep. Give it again.")
        return values

    def check(self, source: Shape) -> None:
        if not _coincide(self.run.source.vertices, source.vertices, _size(source)):
            raise refusal(source.name, f"it is not the source of {self.name}, or it has changed since that fit.")

    def notes(self, config: dict[str, Any]) -> list[str]:
        """On settings that are not the run's, and would change a fit from nothing."""
        old = flatten(self.run.config)
        keys = [key for key, value in flatten(config).items() if old.get(key, value) != value]
        keys = [key for key in keys if key.partition(".")[0] in _OF_THE_FIT]
        return [f"{KEPT} {key} is. Set refine=null to fit anew." for key in keys]

    def with_landmarks(self, given: Landmarks | None) -> tuple[Landmarks | None, np.ndarray]:
        """The run's landmarks and the given ones, and which rows are new. A point or a curve takes the place of an
        earlier one that has its name or one of its sides."""
        kept, new = (_each(one, self.run.source) for one in (self.run.landmarks, given))
        source, target = _size(self.run.source), _size(self.run.target)

        def alike(one: _Mark, other: _Mark) -> tuple[bool, bool]:
            """On the source, where the viewer moves a spot to its nearest vertex, and on the target."""
            if one.closed is not other.closed:
                return False, False
            here = _coincide(one.spots, other.spots, source) or _coincide(one.spots, other.vertices, source)
            return here, _coincide(one.goals, other.goals, target)

        def replaces(one: _Mark, other: _Mark) -> bool:
            return any(alike(one, other)) or (one.name == other.name and not _NUMBERED.fullmatch(one.name))

        repeats = {one: other for one in new for other in kept if all(alike(one, other))}
        new = [one for one in new if one not in repeats]
        kept = [other for other in kept if other in repeats.values() or not any(replaces(one, other) for one in new)]
        marks = sorted(kept + new, key=lambda mark: mark.closed is not None)
        return _joined(marks), np.array([mark in new for mark in marks for _ in mark.points], bool)


@dataclass(frozen=True, eq=False)
class _Mark:
    """A point or a curve, with its rows."""

    name: str
    corners: np.ndarray
    weights: np.ndarray
    points: np.ndarray
    spots: np.ndarray  # Where it was picked on the source,
    vertices: np.ndarray  # the vertices nearest to that,
    goals: np.ndarray  # and where on the target.
    closed: bool | None = None  # Of a curve.
    controls: Any = None


def _each(marks: Landmarks | None, source: Shape) -> list[_Mark]:
    if not marks:
        return []
    spots, found = marks.on(source.vertices), []
    nearest = source.vertices[marks.corners[np.arange(len(spots)), marks.weights.argmax(1)]]
    for row in range(len(marks.labels) - len(marks.curves)):
        parts: Any = marks.corners, marks.weights, marks.points, spots, nearest, marks.points
        found.append(_Mark(marks.names[row], *(part[row : row + 1] for part in parts)))
    for curve, (own, other) in zip(marks.curves, marks.controls):
        corners, weights, points = (part[curve.rows] for part in (marks.corners, marks.weights, marks.points))
        sides = source.vertices[own], source.vertices[own], np.array(other)
        found.append(
            _Mark(marks.names[curve.first], corners, weights, points, *sides, bool(curve.closed), (own, other))
        )
    return found


def _joined(marks: list[_Mark]) -> Landmarks | None:
    if not marks:
        return None
    stops = np.cumsum([len(mark.points) for mark in marks]).tolist()
    curves = [(mark, stop) for mark, stop in zip(marks, stops) if mark.closed is not None]
    corners, weights, points = (
        np.vstack([getattr(mark, part) for mark in marks]) for part in ("corners", "weights", "points")
    )
    return Landmarks(
        tuple(mark.name for mark in marks for _ in mark.points),
        corners,
        weights,
        points,
        tuple(CurveRows(stop - len(mark.points), stop, bool(mark.closed)) for mark, stop in curves),
        tuple(mark.controls for mark, _ in curves),
    )


def _coincide(one: np.ndarray, other: np.ndarray, size: float) -> bool:
    return one.shape == other.shape and bool(np.abs(one - other).max() <= SAME * size)


def _size(mesh: Shape) -> float:
    return float(lengths(np.ptp(bounds(mesh.vertices), axis=0)))


def _is_within(key: str, group: str) -> bool:
    return f"{key}.".startswith(f"{group}.")
