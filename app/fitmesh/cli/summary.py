"""The summary of a batch or sweep: which runs it holds, and the files that describe them."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fitmesh.cli.job import Job
from fitmesh.cli.ledger import Entry, Ledger, replacing
from fitmesh.cli.mean_shape import write_shapes
from fitmesh.cli.paths import natural_order
from fitmesh.cli.schema import INPUT_KEYS, LANDMARK_KEYS, flatten
from fitmesh.cli.summary_csv import as_csv, is_summary_csv
from fitmesh.cli.targets import is_summary_file, name_targets
from fitmesh.errors import InputError
from fitmesh.io.run_folder import is_finished, load_run, read_config
from fitmesh.visuals.summary_page import summary_page
from fitmesh.visuals.summary_rows import MEASURES, Row


def check_folder(folder: Path, jobs: Sequence[Job] = ()) -> None:
    """Refuses a folder in which a summary would replace something of the user's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    if is_finished(folder):
        raise InputError(f"{folder} holds a single fit. A batch or sweep has a folder of its own.")
    table, place = folder / "summary.csv", os.path.realpath(folder)
    if table.exists() and not is_summary_csv(table):
        raise InputError(f"{table} is not as fit-mesh wrote it, and would be replaced. Move it away.")
    for given in {job.values[key] for job in jobs for key in (*INPUT_KEYS, "jobs")} - {None}:
        if is_summary_file(Path(os.path.realpath(given)), Path(place)):
            raise InputError(f"The summary would overwrite the input {given}. Choose another output.")


def write_summary(folder: Path, pictures: bool = True) -> str:
    """Returns lines that say what was written."""
    check_folder(folder)
    rows = _rows(folder)
    stacked, shapes = write_shapes(folder, rows)
    with replacing(folder / "summary.csv") as file:
        file.write(as_csv(rows, stacked))

    def draw(row: Row) -> bytes:
        from fitmesh.visuals.preview import thumbnail

        ready = Ledger(folder).picture(row.name)
        return ready.read_bytes() if ready.exists() else thumbnail(load_run(folder / row.name))

    page = folder / "summary.html"
    earlier = page.read_text("utf-8", "replace") if page.exists() else ""
    html = summary_page(folder, _with_short_paths(rows), ["summary.csv", *shapes], draw if pictures else None, earlier)
    with replacing(page) as file:
        file.write(html.encode())
    return f"  summary    {page}\n  beside it  {', '.join(['summary.csv', *shapes])}"


def _with_short_paths(rows: list[Row]) -> list[Row]:
    """Swept files by their names, since whole paths crowd the page's table and plots."""
    for key in rows[0].labels.keys() & INPUT_KEYS:
        names = name_targets(filter(None, (row.labels[key] for row in rows)))
        rows = [replace(row, labels={**row.labels, key: names.get(row.labels[key], "")}) for row in rows]
    return rows


def _rows(folder: Path) -> list[Row]:
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    entries = Ledger(folder).entries() or _entries_from_configs(folder)
    if not entries:
        raise InputError(f"{folder} holds no runs. Name the output folder of a batch or sweep.")
    return [_row(folder, entry) for entry in entries]


def _entries_from_configs(folder: Path) -> list[Entry]:
    """For runs that were made one by one, or from Python. The keys that differ between them count as swept."""
    runs = sorted((run for run in folder.iterdir() if run.name[0] != "." and is_finished(run)), key=natural_order)
    configs = {run.name: flatten(read_config(run)) for run in runs}
    keys = dict.fromkeys(key for config in configs.values() for key in config if key not in ("target", *LANDMARK_KEYS))
    swept = [key for key in keys if len({str(config.get(key)) for config in configs.values()}) > 1]
    return [
        Entry(name, c.get("source") or "", c.get("target") or name, {key: str(c.get(key, "")) for key in swept}, None)
        for name, c in configs.items()
    ]


def _row(folder: Path, entry: Entry) -> Row:
    def row(status: str, message: str, report: dict[str, Any] | None = None) -> Row:
        return Row(entry.name, entry.source, entry.target, entry.labels, status, message, report)

    run = folder / entry.name
    if entry.outcome and entry.outcome.status == "failed":
        return row("failed", entry.outcome.message)  # Even if an earlier result is still there.
    if not is_finished(run) or (entry.outcome is None and (folder / "jobs.json").exists()):
        return row("unfinished", "Run the command again to finish it.")
    try:
        report = json.loads((run / "report.json").read_bytes())
        report.pop("history", None)  # The bulk of a report, and of no use here.
        for measure in MEASURES:
            measure.read(report)
        return row(report["status"], " ".join(report["warnings"]), report)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return row("failed", f"{run / 'report.json'} is damaged.")
