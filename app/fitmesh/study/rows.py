"""The runs of a batch or sweep, as its folder holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.keys import KEYS_OF_A_TARGET, flatten
from fitmesh.io.paths import natural_order
from fitmesh.io.terminal import first_few
from fitmesh.runs.folder import is_finished
from fitmesh.runs.ownership import RUN, content, recorded
from fitmesh.runs.publishing import recover
from fitmesh.runs.record import read_about
from fitmesh.study.job_list import Entry, JobList
from fitmesh.visuals.summary_rows import Row


def read_rows(folder: Path) -> list[Row]:
    if is_finished(folder):
        raise InputError(f"{folder} holds a single fit. A batch or sweep has a folder of its own.")
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    recover(folder)
    entries = JobList(folder).entries() or _entries_from_configs(folder)
    if not entries:
        raise InputError(f"{folder} holds no runs. Name the output folder of a batch or sweep.")
    return [_row(folder, entry) for entry in entries]


def run_notes(folder: Path, rows: Sequence[Row]) -> list[str]:
    """Which runs are not as the others are."""
    done = [(row, row.report) for row in rows if row.report]
    newest = max((row.method for row, _ in done), default=0)
    notes = {
        "An older version of the method than the others' made {}. Fit them again.": [
            row.name for row, _ in done if row.method < newest
        ],
        "Fitted alone, so perhaps with other files or options than the batch's: {}.": [
            row.name for row, report in done if report.get("batch", {}).get("alone")
        ],
        "The fitted file was edited, and the edit is not used: {}.": [
            row.name for row, _ in done if _is_edited(folder / row.name)
        ],
    }
    return [note.format(first_few(names)) for note, names in notes.items() if names]


def _is_edited(run: Path) -> bool:
    fitted = ((run / name, digest) for name, digest in recorded(run, RUN).items() if name.startswith("fitted."))
    return any(digest and content(path) not in (digest, "") for path, digest in fitted)


def _entries_from_configs(folder: Path) -> list[Entry]:
    """For runs that were made one by one, or from Python. The keys that differ between them count as swept."""
    runs = sorted((run for run in folder.iterdir() if run.name[0] != "." and is_finished(run)), key=natural_order)
    configs = {run.name: flatten(read_about(run).config) for run in runs}
    keys = dict.fromkeys(
        key
        for config in configs.values()
        for key in config
        if key not in ("target", "source_landmarks", *KEYS_OF_A_TARGET)
    )
    swept = [key for key in keys if len({str(config.get(key)) for config in configs.values()}) > 1]
    return [
        Entry(name, c["source"], c["target"], {key: str(c.get(key, "")) for key in swept}, None)
        for name, c in configs.items()
    ]


def _row(folder: Path, entry: Entry) -> Row:
    def row(status: str, message: str) -> Row:
        return Row(entry.name, entry.source, entry.target, entry.labels, status, message)

    recover(run := folder / entry.name)
    if entry.outcome and entry.outcome.status == "failed":
        return row("failed", entry.outcome.message)  # Even if an earlier result is still there.
    if not is_finished(run) or (entry.outcome is None and (folder / "jobs.json").exists()):
        return row("unfinished", "Run the command again to finish it.")
    try:
        method, report, _ = read_about(run)
    except InputError as problem:
        return row("failed", str(problem))
    del report["history"]  # The bulk of a report, and of no use here.
    return replace(row(report["status"], " ".join(report["warnings"])), report=report, method=method)
