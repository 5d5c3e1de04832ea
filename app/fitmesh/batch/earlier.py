"""The default folder is named after the files' stems, so it may hold the fit of other files. That fit is set aside."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from fitmesh.batch.fingerprint import digest, kept_status
from fitmesh.batch.job import Job
from fitmesh.errors import InputError
from fitmesh.runs.record import read_about
from fitmesh.study.job_list import JobList


def other_target(folder: Path, job: Job) -> Path | None:
    """The target of the run in the folder, if that run is of another source or target than the job's."""
    files = _files_of(folder)
    return None if files is None or files == _files(job) else files[1]


def set_aside_run(folder: Path, target: Path) -> str:
    return f"  set aside  {_set_aside(folder, target.parent.name)} is the earlier fit, to {target}"


def set_aside_in_batch(folder: Path, jobs: Sequence[Job]) -> list[str]:
    """The whole folder if it is of other templates or another folder of scans, else the runs that are in the way."""
    jobs = [job for job in jobs if not job.refusal]
    earlier = {files for entry in JobList(folder).entries() or [] if (files := _files_of(folder / entry.name))}
    others = {job.name: target for job in jobs if (target := other_target(folder / job.name, job))}
    moved = {job.name for job in jobs if job.name in others and kept_status(folder / job.name, job, digest(job))}
    places = [{(source, target.parent) for source, target in pairs} for pairs in (earlier, map(_files, jobs))]
    if earlier and not moved and not places[0] & places[1]:
        scans = min(earlier)[1].parent
        return [f"  set aside  {_set_aside(folder, scans.parent.name)} is the earlier batch, on {scans}"]
    return [set_aside_run(folder / name, target) for name, target in others.items() if name not in moved]


def _set_aside(folder: Path, hint: str) -> Path:
    """Renames a folder, and returns its new path."""
    names = (f"{folder.name}-{hint[:40] or 'earlier'}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    return folder.rename(next(path for path in map(folder.with_name, names) if not os.path.lexists(path)))


def _files(job: Job) -> tuple[Path, Path]:
    return Path(os.path.realpath(job.values["source"])), Path(os.path.realpath(job.values["target"]))


def _files_of(folder: Path) -> tuple[Path, Path] | None:
    try:
        return _files(Job(read_about(folder).config))
    except InputError:
        return None
