"""The runs of a batch or sweep, as its folder holds them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from fitmesh.errors import InputError
from fitmesh.io.keys import KEYS_OF_A_TARGET, flatten
from fitmesh.io.paths import natural_order
from fitmesh.runs.folder import is_finished
from fitmesh.runs.ownership import DATA
from fitmesh.runs.record import read_about
from fitmesh.study.job_list import Entry, JobList
from fitmesh.visuals.summary_rows import MEASURES, Row


def read_rows(folder: Path) -> list[Row]:
    if is_finished(folder):
        raise InputError(f"{folder} holds a single fit. A batch or sweep has a folder of its own.")
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    entries = JobList(folder).entries() or _entries_from_configs(folder)
    if not entries:
        raise InputError(f"{folder} holds no runs. Name the output folder of a batch or sweep.")
    return [_row(folder, entry) for entry in entries]


def _entries_from_configs(folder: Path) -> list[Entry]:
    """For runs that were made one by one, or from Python. The keys that differ between them count as swept."""
    runs = sorted((run for run in folder.iterdir() if run.name[0] != "." and is_finished(run)), key=natural_order)
    configs = {run.name: flatten(read_about(run / DATA)["config"]) for run in runs}
    keys = dict.fromkeys(
        key
        for config in configs.values()
        for key in config
        if key not in ("target", "source_landmarks", *KEYS_OF_A_TARGET)
    )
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
