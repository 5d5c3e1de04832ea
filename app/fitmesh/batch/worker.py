"""Doing a batch's jobs, in a process apart from the command's own."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fitmesh.api import Fitter
from fitmesh.batch.fingerprint import content, digest, fingerprint, kept_status
from fitmesh.batch.hydra_jobs import as_hydra_job
from fitmesh.batch.job import Job
from fitmesh.batch.ledger import Chain, Ledger
from fitmesh.errors import OUT_OF_MEMORY, InputError
from fitmesh.runs.folder import load_run
from fitmesh.study.job_list import Outcome

_prepared: list[tuple[Any, Fitter]] = []  # Only the last source, so that memory stays flat.


def due(chain: Chain, ledger: Ledger) -> Iterator[tuple[Job, str, Path | None]]:
    """Ends the jobs that are up to date, and yields each other with its digest and the run that it starts from.

    The caller ends a job before it asks for the next. A frame starts from the last that did not fail.
    """
    previous, before = None, ""
    for job in chain:
        folder, job_digest = ledger.folder / job.name, digest(job, before)
        if ledger.outcome(job.number) is None:
            if status := kept_status(folder, job, job_digest):
                ledger.end(job, Outcome(status, kept=True))
            else:
                yield job, job_digest, previous
        if (outcome := ledger.outcome(job.number)) and outcome.status != "failed":
            previous, before = folder, job_digest


def run_chain(chain: Chain, ledger: Ledger) -> None:
    for job, job_digest, previous in due(chain, ledger):
        ledger.end(job, _attempt(job, ledger, job_digest, previous))


def _attempt(job: Job, ledger: Ledger, job_digest: str, previous: Path | None) -> Outcome:
    folder = ledger.folder / job.name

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
        return Outcome(as_hydra_job(job, folder, fit))
    except InputError as refusal:
        return Outcome("failed", str(refusal))
    except MemoryError:
        return Outcome("failed", OUT_OF_MEMORY)
    except Exception as problem:  # A bug, ours or in a user's term, must stop no other job.
        place = traceback.extract_tb(problem.__traceback__)[-1]
        return Outcome("failed", f"{type(problem).__name__} in {place.filename}, line {place.lineno}: {problem}")


def _fitter(job: Job) -> Fitter:
    source = job.values["source"]
    key = source, job.options, [content(path) for path in (source, *job.options["regions"].values()) if path]
    if not _prepared or _prepared[0][0] != key:
        _prepared.clear()
        _prepared.append((key, Fitter(source, **job.options)))
    return _prepared[0][1]


@functools.cache  # A worker of joblib calls this for each task.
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

    threading.Thread(target=follow, daemon=True).start()
