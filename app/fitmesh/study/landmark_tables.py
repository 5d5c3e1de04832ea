"""A batch's carried landmarks: one table, a TPS file, a list for each specimen, and which specimens to check."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.landmarks import list_bytes, point_list
from fitmesh.io.landmarks.plain import table_rows
from fitmesh.io.landmarks.point_list import PointList, folded
from fitmesh.io.landmarks.specimens import lined_up
from fitmesh.io.landmarks.tps import new_tps
from fitmesh.io.paths import name_files
from fitmesh.io.reading import stem_and_suffix
from fitmesh.io.tables.spreadsheet import csv_bytes, guarded
from fitmesh.io.terminal import first_few
from fitmesh.runs.carried import LANDMARKS, positions_in
from fitmesh.runs.ownership import run_files
from fitmesh.study.consensus import combine
from fitmesh.visuals.summary_rows import Row

TPS, SPECIMENS, UNCERTAINTY = "landmarks.tps", "specimens.csv", "landmark_uncertainty.csv"
TABLES = (LANDMARKS, TPS, SPECIMENS, UNCERTAINTY)
_KEYS = "position", "manual", "uncertainty"
_UNUSUAL = 2.0  # A specimen is flagged if its templates disagree this many times as much as is usual in the batch,
_GROSS = 0.1  # or, on any landmark, by this share of the landmarks' radius.
Unsupported = Mapping[str, Sequence[tuple[str, str]]]  # For a run, causes to check and the landmarks that have them.


class Placed(NamedTuple):
    runs: list[Row]  # Those that placed them.
    marks: PointList


@dataclass(frozen=True)
class _Specimen:
    rows: list[Row]
    used: list[Row]  # The fits that are ok; or all, if none is.
    marks: PointList  # In the scan's own frame.
    spreads: np.ndarray  # (K,) NaN with one template
    errors: np.ndarray  # (K,) from the manual landmarks; NaN without
    uncertainties: np.ndarray  # (K,) the mean of the fits' own; NaN from an older version

    @property
    def shares(self) -> np.ndarray:
        """The spreads as shares of the landmarks' root mean square radius."""
        known = self.marks.values[self.marks.defined()]
        return self.spreads / (np.sqrt(known.var(axis=0).sum()) or np.nan)


def landmark_files(
    folder: Path, rows: Sequence[Row], unsupported: Unsupported
) -> tuple[dict[str, bytes], list[str], dict[str, tuple[str, str]]]:
    """The files by their paths in the batch's folder; notes; and for each specimen, a run and why to check it."""
    carrying, notes = [row for row in rows if positions_in(row.report or {})], list[str]()
    if not carrying:
        return {}, [], {}
    lists = _lined_up_runs(carrying, notes)
    placed, labels = [row for row in rows if row.name in lists], next(iter(lists.values()))[0].labels()
    sides = _sides([row for row in placed if row.status == "ok"] or placed)
    found = {name: _specimen(group, lists, sides) for name, group in _by_specimen(rows).items()}
    specimens = {name: specimen for name, specimen in found.items() if specimen}
    if missing := [name for name in found if name not in specimens]:
        notes.append(f"Left out of the landmark tables, since they have no result: {first_few(missing, 100)}.")
    if bare := [row.name for row in rows if row.report and not positions_in(row.report)]:
        notes.append(f"These were fitted without source_landmarks to place: {first_few(bare, 100)}.")

    files = {LANDMARKS: csv_bytes(table_rows({name: one.marks for name, one in specimens.items()}, long=True))}
    if good := {name: one.marks for name, one in specimens.items() if one.used[0].status == "ok"}:
        files[TPS] = new_tps(good)
    if poor := [name for name in specimens if name not in good]:
        notes.append(f"Left out of {TPS}, since their fits are poor: {first_few(poor, len(poor))}.")
    form, suffix = _own_form(folder / placed[0].name)
    for name, one in specimens.items():
        files[f"landmarks/{name}{suffix}"] = _in_own_form(Path(name + suffix), one.marks, form)
        if suffix not in (".mrk.json", ".fcsv"):
            files[f"slicer/{name}.mrk.json"] = _in_own_form(Path(f"{name}.mrk.json"), one.marks, None)
    if any(np.isfinite([*one.spreads, *one.errors, *one.uncertainties]).any() for one in specimens.values()):
        lines = (
            [guarded(name), guarded(label), *map(_cell, figures)]
            for name, one in specimens.items()
            for label, *figures in zip(labels, one.spreads, one.errors, one.uncertainties)
        )
        files[UNCERTAINTY] = csv_bytes([["specimen", "name", "spread", "manual_error", "uncertainty"], *lines])

    reasons = _reasons_to_check(specimens, labels, unsupported)
    table: list[list[Any]] = [["specimen", "templates", "spread", "manual_error", "mirrored", "check"]]
    for name, one in specimens.items():
        means = _cell(_mean(one.spreads)), _cell(_mean(one.errors))
        table.append([guarded(name), len(one.used), *means, str(one.marks.mirrored).lower(), reasons[name]])
    files[SPECIMENS] = csv_bytes([*table, *([guarded(name), 0, "", "", "", "it has no result"] for name in missing)])
    if flagged := [name for name in specimens if reasons[name]]:
        notes.append(f"Check the landmarks of {first_few(flagged)}. {SPECIMENS} says why.")
    if np.isfinite(error := _mean(np.array([_mean(one.errors) for one in specimens.values()]))):
        notes.append(f"The landmarks lie {error:.3g} from the manual ones on average, in the targets' units.")
    return files, notes, {name: (one.used[0].name, reasons[name]) for name, one in specimens.items()}


def placed_landmarks(rows: Sequence[Row]) -> dict[str, Placed]:
    """Those of each specimen in the table."""
    if not (carrying := [row for row in rows if positions_in(row.report or {})]):
        return {}
    lists = _lined_up_runs(carrying, [])
    placed = [row for row in rows if row.name in lists]
    sides = _sides([row for row in placed if row.status == "ok"] or placed)
    found = {name: _specimen(group, lists, sides) for name, group in _by_specimen(rows).items()}
    return {name: Placed(one.used, one.marks) for name, one in found.items() if one}


def _by_specimen(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The runs on one target are its templates, unless they differ in more than that."""
    stems, groups = name_files(row.target for row in rows), dict[tuple[str, str], list[Row]]()
    for row in rows:
        rest = {key: value for key, value in row.labels.items() if key not in ("source", "source_landmarks")}
        groups.setdefault((stems[row.target], repr(rest)), []).append(row)
    targets = [stem for stem, _ in groups]
    is_alone = {stem: targets.count(stem) == 1 for stem in set(targets)}
    return {stem if is_alone[stem] else group[0].name.replace("/", "_"): group for (stem, _), group in groups.items()}


def _lined_up_runs(rows: list[Row], notes: list[str]) -> dict[str, list[PointList]]:
    """Each run's carried and manual landmarks, and their uncertainties. A row is one landmark whatever the template."""
    kept, first = dict[str, list[PointList]](), max(map(_as_list, rows), key=lambda one: bool(one.names))
    for row in rows:
        own = [_as_list(row, key) for key in _KEYS]
        is_stranger = not {*map(folded, first.names or [])} & {*map(folded, own[0].names or [])}
        if is_stranger and len(own[0].values) == len(first.values):  # Lists that share no name pair by order.
            own = [replace(one, names=first.names) for one in own]
        try:
            lined_up([first, own[0]])
            kept[row.name] = own
        except InputError as problem:
            notes += {f"{problem} Its runs are left out."} - set(notes)
    lined = lined_up(sum(kept.values(), []))
    return {name: lined[len(_KEYS) * k : len(_KEYS) * (k + 1)] for k, name in enumerate(kept)}


def _sides(rows: list[Row]) -> dict[str, bool]:
    """Which files are mirror images of the first template. Templates too may be of either side."""
    fits = [(os.path.abspath(row.source), os.path.abspath(row.target), row.mirrored) for row in rows]
    sides, votes = dict[str, bool](), Counter({fits[0][0]: -1})
    while votes:
        sides |= {file: count > 0 for file, count in votes.items()}
        votes = Counter()
        for source, target, mirrored in fits:
            for known, other in (source, target), (target, source):
                if known in sides and other not in sides:
                    votes[other] += 1 if sides[known] != mirrored else -1
    return sides


def _specimen(rows: list[Row], lists: dict[str, list[PointList]], sides: dict[str, bool]) -> _Specimen | None:
    placed = [row for row in rows if row.name in lists]
    used = [row for row in placed if row.status == "ok"] or placed
    if not used:
        return None
    points, spreads = combine([lists[row.name][0].values for row in used])
    manual = np.fmax.reduce([lists[row.name][1].values for row in placed])  # A run holds only its template's.
    mirrored = 2 * sum(row.mirrored != sides.get(os.path.abspath(row.source), False) for row in used) > len(used)
    first, space = lists[used[0].name][0], (used[0].report or {})["landmarks"]["space"]
    marks = first.at(points, space, names=first.labels(), mirrored=mirrored)
    uncertainties = np.array([*map(_mean, np.transpose([lists[row.name][2].values[:, 0] for row in used]))])
    return _Specimen(rows, used, marks, spreads, np.linalg.norm(points - manual, axis=1), uncertainties)


def _as_list(row: Row, key: str = "position") -> PointList:
    points = positions_in(row.report or {}, key)
    names = None if list(points) == [str(place + 1) for place in range(len(points))] else list(points)
    return PointList(f"The list of {Path(row.source).name}", "position", np.array([*points.values()]), names)


def _own_form(run: Path) -> tuple[PointList | None, str]:
    """A run's list in the format of the source's, and its suffix."""
    for name in run_files(run):
        if name.startswith("landmarks.") and name != LANDMARKS:
            with suppress(InputError):
                return point_list(run / name, ""), stem_and_suffix(name)[1]
    return None, ".csv"


def _in_own_form(out: Path, marks: PointList, form: PointList | None) -> bytes:
    """A copy of `form`, if that has the same landmarks and would hide neither side nor system. Otherwise a new list."""
    suffix, space = stem_and_suffix(out)[1], marks.system or "LPS"
    is_alike = form and form.labels() == marks.labels() and np.array_equal(form.defined(), marks.defined())
    hides_side = marks.mirrored and not (suffix == ".json" and form and form.rewrite)  # Scalismo reads no other form.
    if form and is_alike and not hides_side and (form.from_slicer or (form.system or "LPS") == space):
        return list_bytes(out, form, marks.values, space, suffix)
    return list_bytes(out, marks, marks.values, space)


def _reasons_to_check(specimens: dict[str, _Specimen], labels: list[str], unsupported: Unsupported) -> dict[str, str]:
    means = np.array([_mean(one.shares) for one in specimens.values()])
    usual = np.median(means[np.isfinite(means)]) if np.isfinite(means).any() else np.inf
    reasons = {}
    for (name, one), mean in zip(specimens.items(), means):
        bad = sum(row.status != "ok" for row in one.rows)
        causes = ["its fit is poor" if len(one.rows) == 1 else f"{bad} of its {len(one.rows)} fits are not ok"] * bool(
            bad
        )
        if mean > max(_UNUSUAL * usual, _GROSS / 10):
            causes.append(f"its templates disagree {mean / max(usual, 1e-9):.1f} times as much as usual")
        if (gross := one.shares > _GROSS).any():
            causes.append(f"its templates disagree on {first_few([labels[k] for k in np.flatnonzero(gross)])}")
        votes = Counter(pair for row in one.used for pair in unsupported.get(row.name, ()))
        agreed = [pair for pair, count in votes.items() if 2 * count > len(one.used)]
        causes += [f"{cause} {first_few([mark for own, mark in agreed if own == cause])}" for cause in dict(agreed)]
        reasons[name] = "; ".join(causes)
    return reasons


def _mean(values: np.ndarray) -> float:
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else np.nan


def _cell(value: float) -> str:
    return f"{value:.6g}" if np.isfinite(value) else ""
