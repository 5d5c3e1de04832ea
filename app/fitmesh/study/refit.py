"""A run that is fitted alone into a batch's folder keeps its place there, and the summary follows."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fitmesh.errors import InputError
from fitmesh.io.reading import same_file
from fitmesh.runs.folder import PICKED, holds_pairs
from fitmesh.runs.ownership import SUMMARY, content, recorded
from fitmesh.runs.record import read_about
from fitmesh.runs.run import Run
from fitmesh.study.job_list import Entry, JobList, Outcome
from fitmesh.study.outdated import mark_outdated, note_obstacle
from fitmesh.study.summary import PAGE, summarise


def batch_of(folder: Path) -> tuple[Path, Entry | None] | None:
    """The batch that has a run in this folder, and its job. Runs that were summed up one by one have no job."""
    folder = Path(os.path.realpath(folder))
    for batch in folder.parents:
        with suppress(InputError, OSError):
            entries, name = JobList(batch).entries(), folder.relative_to(batch).as_posix()
            if entry := next((entry for entry in entries or () if entry.name == name), None):
                return batch, entry
            if entries is None and batch == folder.parent and recorded(batch, SUMMARY):
                return batch, None
    return None


@contextmanager
def in_its_batch(folder: Path, run: Run) -> Iterator[Run]:
    """Yields the run that is to be saved in the folder."""
    if "batch" in run.fit.report:  # The batch's own job. Its command may be killed before it writes the summary.
        yield run
        mark_outdated(Path(os.path.normpath(folder / run.fit.report["batch"]["summary"])).parent)
        return
    if not (place := batch_of(folder)):
        yield run
        return
    batch, entry = place
    page = Path(os.path.relpath(batch / PAGE, os.path.realpath(folder))).as_posix()
    report = run.fit.report | {"batch": {"summary": page, "swept": entry.labels if entry else {}, "alone": bool(entry)}}
    # Resuming keeps this fit as long as it would have kept the one before or, without one, while the files stay.
    report["fingerprint"] = {"mends": [content(run.config[key]) for key in ("source", "target")]}
    real: dict[str, Any] = {
        key: _as_listed(getattr(entry, key), run.config[key]) for key in ("source", "target") if entry
    }
    with suppress(InputError, KeyError):
        is_the_jobs = entry and (entry.source, entry.target) == tuple(real.values())
        has_result = entry and entry.outcome and entry.outcome.status != "failed"
        # Resuming would fit a run anew with its picks, and so undo their refinement.
        is_picked = run.config.get("refine") and holds_pairs(folder / PICKED)
        if is_the_jobs and has_result and not is_picked and (earlier := read_about(folder)).method == run.method:
            report["fingerprint"] = {key: earlier.report["fingerprint"][key] for key in ("digest", "referred")}
    yield replace(run, fit=replace(run.fit, report=report))
    mark_outdated(batch)
    try:
        if entry:
            JobList(batch).mark(replace(entry, **real, outcome=Outcome(run.fit.report["status"])))
        summarise(batch, pictures=run.config["visuals"] != "none")
    except InputError as problem:  # As when the user has edited the summary, which then stays marked.
        note_obstacle(batch, problem)


def _as_listed(listed: str, fitted: str) -> str:
    """A job's file if that was fitted, else the one that was. The job's path starts where its batch was run."""
    ending = tuple(part for part in Path(listed).parts if part != "..")
    if same_file(Path(listed), Path(fitted)) or Path(fitted).parts[-len(ending) :] == ending:
        return listed
    return os.path.relpath(fitted) if Path.cwd() in Path(fitted).parents and not os.path.isabs(listed) else fitted
