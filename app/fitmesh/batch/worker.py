"""Doing a batch's jobs, in a process apart from the command's own."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from fitmesh.api import Fitter
from fitmesh.batch.fingerprint import content, digest, fingerprint, kept_status
from fitmesh.batch.job import Job
from fitmesh.batch.ledger import Chain, Ledger
from fitmesh.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from fitmesh.runs.folder import load_run
from fitmesh.study.job_list import Outcome

_prepared: list[tuple[Any, Fitter]] = []  # Only the last source, so that memory stays flat.
_following = threading.Event()


def run_chain(chain: Chain, ledger: Ledger) -> None:
    """Ends every job that has not ended yet. In a sequence, a frame starts from the last that did not fail."""
    previous, before = None, ""
    for job in chain:
        outcome = ledger.outcome(job.number)
        if outcome is None:
            ledger.start(job)
        folder, job_digest = ledger.folder / job.name, digest(job, before)
        if outcome is None:
            outcome = _attempt(job, ledger, job_digest, previous)
            ledger.end(job, outcome)
        if outcome.status != "failed":
            previous, before = folder, job_digest


def _attempt(job: Job, ledger: Ledger, job_digest: str, previous: Path | None) -> Outcome:
    folder = ledger.folder / job.name
    if status := kept_status(folder, job_digest):
        return Outcome(status, kept=True)

    def fit() -> str:
        start = load_run(previous).fit.vertices if previous else None
        result = _fitter(job).fit(job.values["target"], **job.marks, start=start)
        result.report["fingerprint"] = fingerprint(job, job_digest, result.inputs)  # Lands with the run, or not at all.
        summary = Path(os.path.relpath(ledger.folder / "summary.html", folder)).as_posix()
        result.report["batch"] = {"summary": summary, "swept": job.labels}
        result.save(folder)
        if job.values["visuals"] != "none":
            from fitmesh.visuals.preview import thumbnail

            ledger.picture(job.name).write_bytes(thumbnail(result.run))
        return str(result.report["status"])

    try:
        if job.hydra is None:
            return Outcome(fit())
        from fitmesh.batch.hydra_jobs import as_hydra_job  # A worker seldom needs Hydra.

        return Outcome(as_hydra_job(job, folder, fit))
    except InputError as refusal:
        return Outcome("failed", str(refusal))
    except Exception as problem:  # A bug, ours or in a user's term, must stop no other job.
        if is_out_of_memory(problem):
            return Outcome("failed", OUT_OF_MEMORY)
        place = traceback.extract_tb(problem.__traceback__)[-1]
        return Outcome("failed", f"{type(problem).__name__} in {place.filename}, line {place.lineno}: {problem}")


def _fitter(job: Job) -> Fitter:
    source = job.values["source"]
    key = source, job.options, [content(path) for path in (source, *job.options["regions"].values()) if path]
    if not _prepared or _prepared[0][0] != key:
        _prepared.clear()
        _prepared.append((key, Fitter(source, **job.options)))
    return _prepared[0][1]


def end_with(command: int) -> None:
    """Ends this process once the command's is gone, so that a killed batch does not work on unseen."""

    def follow() -> None:
        if sys.platform == "win32":  # There, a process keeps its parent's number after that has ended.
            import _winapi

            with contextlib.suppress(OSError):
                _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, command), _winapi.INFINITE)
        else:
            while os.getppid() == command:
                time.sleep(0.1)
        os._exit(1)

    if not _following.is_set():
        _following.set()
        threading.Thread(target=follow, daemon=True).start()
