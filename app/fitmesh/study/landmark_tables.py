"""A batch's carried landmarks: one table, a TPS file, a list for each specimen, and which specimens to check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.landmarks import list_bytes, point_list
from fitmesh.io.landmarks.pairing import partner_rows
from fitmesh.io.landmarks.plain import new_specimens
from fitmesh.io.landmarks.point_list import PointList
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
_UNUSUAL = 2.0  # A specimen is flagged if its templates disagree this many times as much as is usual in the batch,
_GROSS = 0.1  # or, on any landmark, by this share of the landmarks' radius.


@dataclass(frozen=True)
class _Specimen:
    rows: list[Row]
    used: list[Row]  # The fits that are ok; or all, if none is.
    points: np.ndarray  # (K,3)
    spreads: np.ndarray  # (K,) NaN with one template
    errors: np.ndarray  # (K,) from the manual landmarks; NaN without

    @property
    def mirrored(self) -> bool:
        """Whether most of the fits that count are."""
        return 2 * sum(row.mirrored for row in self.used) > len(self.used)

    @property
    def shares(self) -> np.ndarray:
        """The spreads as shares of the landmarks' root mean square radius."""
        known = self.points[np.isfinite(self.points).all(axis=1)]
        return self.spreads / (np.sqrt(known.var(axis=0).sum()) or np.nan)


def landmark_files(folder: Path, rows: Sequence[Row]) -> tuple[dict[str, bytes], list[str]]:
    """The files by their paths in the batch's folder, and notes."""
    groups = _by_specimen(rows)
    first = next((row for row in rows if positions_in(row.report or {})), None)
    if first is None:
        return {}, []
    model, suffix = _own_list(folder, first)
    labels, notes = list(positions_in(first.report or {})), list[str]()
    found = {name: _specimen(group, first, notes) for name, group in groups.items()}
    specimens = {name: specimen for name, specimen in found.items() if specimen}
    if missing := [name for name in found if name not in specimens]:
        notes.append(f"Left out of the landmark tables, since they have no result: {first_few(missing, 100)}.")

    files = {LANDMARKS: new_specimens({name: (labels, one.points) for name, one in specimens.items()})}
    files[TPS] = new_tps({name: one.points for name, one in specimens.items()})
    for name, one in specimens.items():
        space = (one.used[0].report or {})["landmarks"]["space"]
        files[f"landmarks/{name}{suffix}"] = list_bytes(Path(name + suffix), model, one.points, space, suffix)
        if suffix not in (".mrk.json", ".fcsv"):
            named = replace(model, names=labels, system=None)
            files[f"slicer/{name}.mrk.json"] = list_bytes(Path("a.mrk.json"), named, one.points, space)
    if any(np.isfinite([*one.spreads, *one.errors]).any() for one in specimens.values()):
        lines = (
            [guarded(name), guarded(label), _cell(spread), _cell(error)]
            for name, one in specimens.items()
            for label, spread, error in zip(labels, one.spreads, one.errors)
        )
        files[UNCERTAINTY] = csv_bytes([["specimen", "name", "spread", "manual_error"], *lines])

    reasons = _reasons_to_check(specimens, labels)
    table: list[list[Any]] = [["specimen", "templates", "spread", "manual_error", "mirrored", "check"]]
    for name, one in specimens.items():
        means = _cell(_mean(one.spreads)), _cell(_mean(one.errors))
        table.append([guarded(name), len(one.used), *means, str(one.mirrored).lower(), reasons[name]])
    files[SPECIMENS] = csv_bytes([*table, *([guarded(name), 0, "", "", "", "it has no result"] for name in missing)])
    if flagged := [name for name in specimens if reasons[name]]:
        notes.append(f"Check the landmarks of {first_few(flagged)}. {SPECIMENS} says why.")
    if np.isfinite(error := _mean(np.array([_mean(one.errors) for one in specimens.values()]))):
        notes.append(f"The landmarks lie {error:.3g} from the manual ones on average, in the targets' units.")
    return files, notes


def _by_specimen(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The runs on one target are its templates, unless they differ in more than that."""
    stems, groups = name_files(row.target for row in rows), dict[tuple[str, str], list[Row]]()
    for row in rows:
        rest = {key: value for key, value in row.labels.items() if key not in ("source", "source_landmarks")}
        groups.setdefault((stems[row.target], repr(rest)), []).append(row)
    targets = [stem for stem, _ in groups]
    is_alone = {stem: targets.count(stem) == 1 for stem in set(targets)}
    return {stem if is_alone[stem] else group[0].name.replace("/", "_"): group for (stem, _), group in groups.items()}


def _specimen(rows: list[Row], first: Row, notes: list[str]) -> _Specimen | None:
    estimates, manual = {}, np.array(np.nan)
    for row in (row for row in rows if positions_in(row.report or {})):
        warnings: list[str] = []
        try:
            order = partner_rows(_as_list(first), _as_list(row), warnings)
        except InputError as problem:
            warnings.append(f"{problem} Its runs are left out.")
        else:
            estimates[row.name], manual = _as_list(row).values[order], _as_list(row, "manual").values[order]
        notes += [note for note in (f"{Path(row.source).name}: {w}" for w in warnings) if note not in notes]
    placed = [row for row in rows if row.name in estimates]
    used = [row for row in placed if row.status == "ok"] or placed
    if not used:
        return None
    points, spreads = combine([estimates[row.name] for row in used])
    return _Specimen(rows, used, points, spreads, np.linalg.norm(points - manual, axis=1))


def _as_list(row: Row, key: str = "position") -> PointList:
    points = positions_in(row.report or {}, key)
    return PointList(f"the list of {Path(row.source).name}", "position", np.array([*points.values()]), list(points))


def _own_list(folder: Path, row: Row) -> tuple[PointList, str]:
    """A run's list in the format of the source's, which the specimens' lists copy."""
    names = [name for name in run_files(folder / row.name) if name.startswith("landmarks.")]
    own = next((name for name in names if name != LANDMARKS), None)
    return (point_list(folder / row.name / own, ""), stem_and_suffix(own)[1]) if own else (_as_list(row), ".csv")


def _reasons_to_check(specimens: dict[str, _Specimen], labels: list[str]) -> dict[str, str]:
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
        reasons[name] = "; ".join(causes)
    return reasons


def _mean(values: np.ndarray) -> float:
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else np.nan


def _cell(value: float) -> str:
    return f"{value:.6g}" if np.isfinite(value) else ""
