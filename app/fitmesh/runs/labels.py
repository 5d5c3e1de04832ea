"""Carrying labels and values between the source's vertices and the target's own."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import weld
from fitmesh.io.meshes import read_file
from fitmesh.io.objects import as_array, read_object
from fitmesh.io.reading import as_path, refusal, stem_and_suffix
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.values import Values, read_values
from fitmesh.runs.apply import check_unreserved, doubts_about, inputs_of
from fitmesh.runs.config import files_among
from fitmesh.runs.folder import load_run
from fitmesh.runs.publishing import publish_files
from fitmesh.runs.run import Run
from fitmesh.transfer.labels import Counterparts, counterparts, no_value


def label_file(
    folder: Path, file: Path, out: str | os.PathLike[str] | None = None, inverse: bool | None = None
) -> tuple[Path, list[str]]:
    """Writes `file` for the other side of the run in `folder`. Returns the new file, and warnings."""
    run = load_run(folder)
    written, warnings = Labeller(run, inverse).write(file, as_path(folder if out is None else out), inputs_of(run))
    return written, [*doubts_about(run), *warnings]


class Labeller:
    """`inverse` is from the target to the source; None leaves that to the number of rows.

    `target` is the scan again, for a run that holds only a part of it and cannot find its file.
    """

    def __init__(self, run: Run, inverse: bool | None = None, target: Any = None) -> None:
        self._run, self._inverse, self._given = run, inverse, target
        self._warnings: list[str] = []

    def value(self, given: Any) -> tuple[np.ndarray, list[str]]:
        """From an array or a file, an array with a row for each of the other side's vertices. Also returns warnings."""
        if isinstance(given, (str, os.PathLike)):
            values = self._read(as_path(given))
        else:
            is_text = isinstance(given, (list, tuple, np.ndarray)) and np.size(given) and _starts_with_text(given)
            values = Values(Path("the values"), [np.atleast_1d(given if is_text else as_array(given, "the values"))])
        columns = self._carried(values, self._is_inverse(values)).columns
        return columns[0] if len(columns) == 1 else np.column_stack(columns), self._warnings

    def write(self, path: Path, out: Path, inputs: tuple[Path, ...]) -> tuple[Path, list[str]]:
        """`out` is a file or a folder."""
        inverse = self._is_inverse(values := self._read(path))
        if os.path.isdir(out) or not out.suffix:
            out = out / default_name(path, inverse)
        check_unreserved(out)
        mesh = (
            self._run.source
            if inverse
            else replace(self._run.target, vertices=self._scan.vertices, faces=self._scan.faces)
        )
        publish_files(out, {out.name: self._carried(values, inverse).encode(out, mesh)}, (path, *inputs))
        return out, self._warnings

    def _read(self, path: Path) -> Values:
        return read_values(path, (len(self._run.source.vertices), len(self._scan.vertices)))

    def _is_inverse(self, values: Values) -> bool:
        counts = {False: len(self._run.source.vertices), True: len(self._scan.vertices)}
        sides = [side for side, count in counts.items() if count == len(values) and self._inverse in (None, side)]
        if not sides:
            whose = {None: "one of them", False: "the source", True: "the target"}[self._inverse]
            have = f"The source has {counts[False]:,} vertices and the target {counts[True]:,}"
            raise refusal(values.path, f"it has {len(values):,} rows. {have}. Give one for each vertex of {whose}.")
        if len(sides) == 1:
            return sides[0]
        if values.positions is not None:
            off = [np.nansum(np.abs(values.positions - shape.vertices)) for shape in (self._run.source, self._scan)]
            return bool(off[1] < off[0])
        self._warnings.append(
            f"{values.path}: both sides have {len(values):,} vertices, and it was taken to be the source's. "
            "Set inverse to true for the target's, or to false to say so."
        )
        return False

    def _carried(self, values: Values, inverse: bool) -> Values:
        fit, scan = Shape(self._run.fit.vertices, self._run.source.faces), self._scan
        rows = np.flatnonzero(scan.usable)
        if inverse:
            spots = counterparts(fit, scan.shape, fit)
            spots = replace(spots, corners=rows[spots.corners])
        else:
            spots, own = counterparts(scan.shape, fit, fit), np.cumsum(scan.usable) - 1
            spots = Counterparts(spots.corners[own], spots.weights[own], spots.found[own] & scan.usable)
        if lacking := int((~spots.found).sum()):
            marks = " or ".join(dict.fromkeys(str(no_value(column)) or "an empty cell" for column in values.columns))
            side, other = ("source", "target") if inverse else ("target", "fit")
            self._warnings.append(
                f"Far from the {other}, so given {marks}: {lacking:,} of the {side}'s {len(spots.found):,} vertices."
            )
        return values.mapped(spots.carry)

    @cached_property
    def _scan(self) -> ShapeFile:
        """The target with all its vertices. A run leaves out ignored and invalid ones, and thins a large scan."""
        run, given = self._run, self._given
        if given is None and run.target_count != len(run.target.vertices):
            given = next((path for path in files_among({"": run.config["target"]}) if path.is_file()), None)
            if given is None and run.target_count:
                cause = "the run holds only a part of its vertices. Put the file back; in Python, pass it as target="
                raise refusal(run.target.name, f"{cause}.")
            if given is None:
                self._warnings.append(f"{run.target.name} is gone. If the fit left vertices out, they are not counted.")
        if given is None:
            scan = ShapeFile(Path(run.target.name))
            scan.vertices, scan.faces = run.target.vertices, run.target.faces
            return scan
        is_file = isinstance(given, (str, os.PathLike))
        scan = (
            read_file(given, True, run.config.get("label"))
            if is_file
            else read_object(given, "the target", is_scan=True)
        )
        number = weld(np.vstack([scan.shape.vertices, run.target.vertices]).astype(np.float64))[1]
        is_stored = np.isin(number[len(scan.shape.vertices) :], number[: len(scan.shape.vertices)])
        if not is_stored.all() or run.target_count not in (None, len(scan.vertices)):
            raise refusal(scan.path, "it is not the target as it was fitted. Fit it again.")
        return scan


def default_name(path: Path, inverse: bool) -> str:
    stem, suffix = stem_and_suffix(path)
    return f"{stem}-on-{'source' if inverse else 'target'}{suffix}"


def _starts_with_text(given: Any) -> bool:
    return isinstance(np.asarray(given, object).flat[0], str)
