"""Each specimen's latest fit while an atlas refines them. They are on the disk, so that a killed atlas resumes."""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.regions import KINDS, read_regions
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.options import Options, parse_options
from fitmesh.registration.records import Regions
from fitmesh.runs.folder import load_run
from fitmesh.runs.publishing import locked, rewrite
from fitmesh.runs.run import Run
from fitmesh.study.shape_model import distinct

SCRATCH = ".refining"


def hand(mirrored: bool) -> int:
    """A mirrored specimen is reflected back, through the origin."""
    return -1 if mirrored else 1


@dataclass(frozen=True)
class Estimate:
    """A fit of the template's vertices to one specimen."""

    vertices: np.ndarray  # (N,3) in the scan's frame
    distances: np.ndarray  # (N,) from the scan
    mirrored: bool
    status: str
    finding: str = ""  # What the refinement has to say of it.
    round: int = -1  # The last that it has been through. Round 0 is the review.

    @property
    def unmirrored(self) -> np.ndarray:
        return hand(self.mirrored) * self.vertices


class Workshop:
    """`names` are the runs of one template, `first` is one of them, and `file` is that template's."""

    def __init__(
        self, batch: Path, names: list[str], first: Run, file: ShapeFile | None, watch: Callable[[], object]
    ) -> None:
        self.batch, self.names, self.source, self._watch = batch, names, first.source, watch
        self.firsts, self.places = distinct(first.source.vertices)
        keys = {entry.name for entry in fields(Options)} & first.config.keys()
        self.options = parse_options({key: first.config[key] for key in keys})
        given = {kind: first.config["regions"][kind] for kind in KINDS}
        try:
            self._regions, self.notes = read_regions(given, len(self.places), file)
        except InputError as problem:
            self._regions, self.notes = Regions(), [f"The mean was fitted without the batch's regions: {problem}"]

    @contextmanager
    def opened(self, made_of: Any) -> Iterator[None]:
        """Keeps what a killed atlas left, if that was `made_of` the same."""
        folder, stamp = self.batch / SCRATCH, json.dumps(made_of)
        with locked(folder, self.batch):
            if str(self.stored("made_of").get("stamp")) != stamp:
                self._clear()
                self.store("made_of", stamp=stamp)
            yield

    def tidy(self) -> None:
        """Removes the stored fits, unless another atlas is at work on them."""
        if (folder := self.batch / SCRATCH).is_dir():
            with suppress(InputError):
                with locked(folder, self.batch):
                    self._clear()
                shutil.rmtree(folder, ignore_errors=True)

    def __getitem__(self, number: int) -> Estimate:
        if arrays := self.stored(str(number)):
            return Estimate(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
        return self.first_fit(number)

    def first_fit(self, number: int) -> Estimate:
        run = load_run(self.batch / self.names[number])
        if not np.array_equal(run.source.vertices, self.source.vertices):
            raise InputError(f"The source changed between {self.names[number]} and other runs. Run the batch again.")
        return Estimate(run.fit.vertices, run.fit.distances, run.mirrored, run.fit.report["status"])

    def __setitem__(self, number: int, estimate: Estimate) -> None:
        self.store(str(number), **vars(estimate))

    def stored(self, name: str) -> dict[str, Any]:
        if not (path := self.batch / SCRATCH / f"{name}.npz").exists():
            return {}
        with np.load(path) as arrays:
            return dict(arrays)

    def store(self, name: str, **arrays: Any) -> None:
        np.savez(content := io.BytesIO(), **arrays)
        rewrite(self.batch / SCRATCH / f"{name}.npz", content.getvalue())

    def fitter(self, shape: np.ndarray) -> Callable[..., Estimate]:
        """Fits this shape of the template's distinct vertices: to a specimen, on the side of an earlier estimate."""
        from fitmesh.registration.pipeline import register
        from fitmesh.registration.preprocess.source import prepare_template

        source, fixed = self.source, self._regions.fixed
        rest = superimposed(shape, source.vertices[self.firsts])[self.places]
        rest[fixed] = source.vertices[fixed]
        template = prepare_template(replace(source, vertices=rest), self._regions, replace(self.options, mirror=False))

        def fit(number: int, earlier: Estimate, may_mirror: bool, **aids: Any) -> Estimate:
            run, sign = load_run(self.batch / self.names[number]), hand(earlier.mirrored)
            target = replace(run.target, vertices=sign * run.target.vertices, faces=run.target.faces[:, ::sign])
            marks = run.landmarks and replace(run.landmarks, points=sign * run.landmarks.points)
            found = register(template, target, marks, replace(self.options, mirror=may_mirror and "auto"), **aids)
            self._watch()
            mirrored, status = earlier.mirrored != found.report["mirrored"], found.report["status"]
            return Estimate(sign * found.vertices, found.distances, mirrored, status, earlier.finding)

        return fit

    def _clear(self) -> None:
        for path in sorted((self.batch / SCRATCH).glob("*.npz*"), key=lambda path: path.stem != "made_of"):
            path.unlink()
