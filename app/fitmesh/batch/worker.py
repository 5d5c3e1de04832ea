"""Doing a batch's jobs, in a process apart from the command's own."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fitmesh.api import Fitter
from fitmesh.batch.fingerprint import content, digest, fingerprint, kept_status
from fitmesh.batch.hydra_jobs import as_hydra_job
from fitmesh.batch.job import Job
from fitmesh.batch.ledger import Chain, Ledger
from fitmesh.errors import OUT_OF_MEMORY, InputError
from fitmesh.runs.folder import load_run
from fitmesh.study.job_list import Outcome

_prepared: list[tuple[Any, Fitter]] = []  # Only the last source, so that memory stays flat.


class Origin(NamedTuple):
    """What a frame is fitted from."""

    previous: Path | None = None  # The run of its neighbour,
    reference: Path | None = None  # and that of the first frame that is not poor.
    digest: str = ""  # Of both.


def due(chain: Chain, ledger: Ledger) -> Iterator[tuple[Job, str, Origin]]:
    """Ends the jobs that are up to date, and yields each other with its digest and its origin.

    The caller ends a job before it asks for the next. A frame that failed is passed over, and so is a poor one once
    there is a reference.
    """
    first, after = Origin(), dict[int, Origin]()
    for place, neighbour in frame_order([job.is_guided for job in chain]):
        job, origin = chain[place], first if neighbour is None else after[neighbour]
        origin = origin if origin.reference or not first.reference else first
        folder, job_digest = ledger.folder / job.name, digest(job, origin.digest)
        if ledger.outcome(job.number) is None:
            if status := kept_status(folder, job, job_digest):
                ledger.end(job, Outcome(status, kept=True))
            else:
                yield job, job_digest, origin
        status = outcome.status if (outcome := ledger.outcome(job.number)) else "failed"
        if status == "ok" and not first.reference:
            first = Origin(None, folder, job_digest)
        is_sound = status == "ok" or (status == "poor" and not first.reference)
        after[place] = Origin(folder, first.reference, job_digest) if is_sound else origin


def frame_order(guided: Sequence[bool]) -> Iterator[tuple[int, int | None]]:
    """Each frame, with the neighbour that it starts from. A frame with landmarks of its own starts afresh, and the
    take is followed from there both ways: backwards, half way to the last such frame."""
    done = 0
    for key in (place for place in range(1, len(guided)) if guided[place] and not guided[place - 1]):
        middle = (max(place for place in range(key) if guided[place] or not place) + key) // 2 + 1
        yield from ((place, place - 1 if place else None) for place in range(done, middle))
        yield key, None
        yield from ((place, place + 1) for place in range(key - 1, middle - 1, -1))
        done = key + 1
    yield from ((place, place - 1 if place else None) for place in range(done, len(guided)))


def run_chain(chain: Chain, ledger: Ledger) -> None:
    for job, job_digest, origin in due(chain, ledger):
        ledger.end(job, _attempt(job, ledger, job_digest, origin))


def _attempt(job: Job, ledger: Ledger, job_digest: str, origin: Origin) -> Outcome:
    folder = ledger.folder / job.name

    def fit() -> str:
        start = load_run(origin.previous).fit.vertices if origin.previous else None
        fit_frame = functools.partial(_fitter(job).fit, job.values["target"], **job.marks)
        result = fit_frame(start=start, reference=origin.reference)
        if job.values["sequence"] and not origin.reference and result.report["status"] == "ok":
            # The reference is tracked too, so that its skin and its blendshape weights run on into the next frame's.
            result = fit_frame(start=result.vertices, reference=result)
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
