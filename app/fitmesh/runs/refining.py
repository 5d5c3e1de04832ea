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
_NUMBERED = re.compile(r"(#|pair )\d+")  # Names that we make up, which mean nothing in another file.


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
        old = self.run.source.vertices
        if old.shape != source.vertices.shape or not _coincide(old, source.vertices, source).all():
            raise refusal(source.name, f"it is not the source of {self.name}, or it has changed since that fit.")

    def notes(self, config: dict[str, Any]) -> list[str]:
        """On settings that are not the run's, and would change a fit from nothing."""
        old = flatten(self.run.config)
        keys = [key for key, value in flatten(config).items() if old.get(key, value) != value]
        keys = [key for key in keys if key.partition(".")[0] in _OF_THE_FIT]
        return [f"{KEPT} {key} is. Set refine=null to fit anew." for key in keys]

    def with_landmarks(self, given: Landmarks | None) -> tuple[Landmarks | None, np.ndarray]:
        """The run's landmarks and the given ones, and which of those are new. One takes the place of an earlier one
        that has its name or one of its ends."""
        old, source = self.run.landmarks, self.run.source
        if not old or not given:
            return old or given, np.full(len(both.names) if (both := old or given) else 0, not old)
        spots, rest = given.on(source.vertices)[:, None], old.on(source.vertices)
        # The viewer moves a spot to its nearest vertex.
        nearest = source.vertices[old.corners[np.arange(len(rest)), old.weights.argmax(1)]]
        here = _coincide(spots, rest, source) | _coincide(spots, nearest, source)
        there = _coincide(given.points[:, None], old.points, self.run.target)
        named = np.array(
            [[name == other and not _NUMBERED.fullmatch(name) for other in old.names] for name in given.names]
        )
        is_new = ~(here & there).any(1)
        stays = (here & there).any(0) | ~(here | there | named)[is_new].any(0)
        names, *arrays = (
            np.concatenate([np.asarray(getattr(old, part))[stays], np.asarray(getattr(given, part))[is_new]])
            for part in ("names", "corners", "weights", "points")
        )
        return Landmarks(tuple(map(str, names)), *arrays), np.arange(len(names)) >= stays.sum()


def _coincide(one: np.ndarray, other: np.ndarray, mesh: Shape) -> np.ndarray:
    return lengths(one - other) <= SAME * lengths(np.ptp(bounds(mesh.vertices), axis=0))


def _is_within(key: str, group: str) -> bool:
    return f"{key}.".startswith(f"{group}.")
