"""The files that describe a batch or sweep. They are replaced together, and never at the cost of a user's file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.keys import INPUT_KEYS
from fitmesh.io.paths import name_files
from fitmesh.io.reading import as_path
from fitmesh.io.terminal import first_few
from fitmesh.runs.carried import positions_in
from fitmesh.runs.folder import is_finished, load_run
from fitmesh.runs.ownership import SUMMARY, check_replaceable, own_files, recorded
from fitmesh.runs.publishing import EARLIER, publishing, recover, write_files
from fitmesh.study.job_list import JobList
from fitmesh.study.landmark_tables import landmark_files
from fitmesh.study.mean_shape import MEAN, STACK, write_shapes
from fitmesh.study.outdated import check_atlas
from fitmesh.study.rows import read_rows, run_notes
from fitmesh.study.summary_csv import as_csv
from fitmesh.study.takes import write_takes
from fitmesh.study.unsupported import unsupported
from fitmesh.study.weights import weight_files
from fitmesh.visuals.summary_page import summary_page
from fitmesh.visuals.summary_rows import Row
from fitmesh.visuals.sweep import compete, misfit, ranking

TABLE, PAGE = "summary.csv", "summary.html"
FILES = (TABLE, PAGE, STACK, MEAN)


@dataclass(frozen=True)
class Written:
    page: Path
    beside: list[str]  # The files and folders next to the page.
    notes: list[str]  # What was left out, and what should be checked.
    mirrored: list[str]  # The runs whose fit is the source's mirror image.
    left_out: list[str]  # The runs that left out a part of their target, each with what that was.
    best: str  # Which value of a sweep won.

    def __str__(self) -> str:
        lines = [f"  summary    {self.page}", f"  beside it  {', '.join(self.beside)}"]
        lines += [f"  best       {self.best}"] * bool(self.best)
        lines += [f"  mirrored   {first_few(self.mirrored)}"] * bool(self.mirrored)
        lines += [f"  left out   {first_few(self.left_out)}"] * bool(self.left_out)
        return "\n".join([*lines, *(f"  note       {note}" for note in self.notes)])


def check_folder(folder: Path, inputs: Iterable[Path] = (), more: Iterable[str] = ()) -> None:
    """Refuses a folder in which a summary would replace something of the user's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    if is_finished(folder):
        raise InputError(f"{folder} holds a single fit. A batch or sweep has a folder of its own.")
    recover(folder)
    ours = own_files(folder, SUMMARY)
    replaced = {os.path.realpath(folder / name) for name in ("jobs.json", *FILES, *ours)}
    for given in inputs:
        if os.path.realpath(given) in replaced:
            raise InputError(f"The summary would overwrite the input {given}. Choose another output.")
    lists = [name for name in recorded(folder, SUMMARY) if "/" in name]  # Such as landmarks that were mended in Slicer.
    check_replaceable(folder, (*FILES, *more, *(lists if more else ())), ours)


def summarise(batch: str | os.PathLike[str], pictures: bool = True) -> Written:
    """Writes the table, the page, the mean shape, the takes and the landmark tables of a folder of runs."""
    check_folder(folder := as_path(batch))
    rows, page = _with_misfits(folder, read_rows(folder)), folder / PAGE
    outdated = check_atlas(folder, rows)
    if None in own_files(folder, SUMMARY).values():
        outdated.append(f"The files that may have been changed since the last summary are now in {EARLIER}/.")

    def draw(row: Row) -> bytes:
        from fitmesh.visuals.preview import thumbnail

        ready = JobList(folder).picture(row.name)
        return ready.read_bytes() if ready.exists() else thumbnail(load_run(folder / row.name))

    with publishing(folder, SUMMARY) as stage:
        stacked, notes = write_shapes(folder, rows, stage)
        good = (row.name for row in rows if row.status == "ok" and positions_in(row.report or {}))
        faults = {name: unsupported(load_run(folder / name)) for name in good}
        tables, remarks, doubts = landmark_files(folder, rows, faults)
        tables |= weight_files(rows)
        animations, on_takes, takes = write_takes(folder, rows, stage, play=pictures)
        notes += [*on_takes, *remarks, *run_notes(folder, rows)]
        write_files(stage, {TABLE: as_csv(rows, stacked), **tables})
        beside = [TABLE, *(name for name in (STACK, MEAN) if (stage / name).exists()), *animations]
        beside += dict.fromkeys("".join(name.partition("/")[:2]) for name in tables)
        earlier, shown = page.read_text("utf-8", "replace") if page.exists() else "", _with_short_paths(rows)
        html = summary_page(folder, shown, beside, draw if pictures else None, earlier, notes, doubts, takes)
        (stage / PAGE).write_bytes(html.encode())
    mirrored, ranked = [row.name for row in rows if row.mirrored], ranking(shown)
    parts = {row.name: " and ".join(row.report["left_out"]) for row in rows if row.report}
    left_out = [f"{what} in {name}" for name, what in parts.items() if what]
    return Written(page, beside, notes + outdated, mirrored, left_out, ranked.sentence if ranked else "")


def _with_misfits(folder: Path, rows: list[Row]) -> list[Row]:
    if not compete([(row.source, row.target) for row in rows]):
        return rows
    return [
        replace(row, report={**row.report, "misfit": misfit(load_run(folder / row.name))}) if row.report else row
        for row in rows
    ]


def _with_short_paths(rows: list[Row]) -> list[Row]:
    """Swept files by their names, since whole paths crowd the page's table and plots."""
    for key in rows[0].labels.keys() & INPUT_KEYS:
        names = name_files(filter(None, (row.labels[key] for row in rows)))
        rows = [replace(row, labels={**row.labels, key: names.get(row.labels[key], "")}) for row in rows]
    return rows
