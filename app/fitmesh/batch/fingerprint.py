"""Whether a run folder still holds what a job would write. Files count by content, so copying them redoes nothing."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from fitmesh.batch.job import COMMAND_KEYS, Job
from fitmesh.errors import InputError
from fitmesh.io.keys import INPUT_KEYS, REGION_KEYS
from fitmesh.io.regions import group_names
from fitmesh.runs.carried import blendshape_files
from fitmesh.runs.folder import is_finished
from fitmesh.runs.ownership import content
from fitmesh.runs.record import DATA, read_about
from fitmesh.runs.run import METHOD
from fitmesh.study.prior import model_files

_MESHES = "source", "target"
# These keys name several files each.
_SETS = {"blendshapes": blendshape_files, "model": model_files, "refine": lambda run: [Path(run, DATA)]}


def digest(job: Job, before: str = "") -> str:
    """Of all that decides the result. `before` is the digest of the fit that this one starts from."""
    values = {key: value for key, value in job.values.items() if key not in (*COMMAND_KEYS, "threads")}
    for key, value in values.items():
        if key in _SETS and value:
            values[key] = [(path.name, content(path)) for path in _SETS[key](value)]
        elif key in INPUT_KEYS and value and not (key in REGION_KEYS and group_names(value)):
            values[key] = Path(value).suffix.lower(), content(value)
        elif key.endswith("._target_"):
            values[key] = value, content(_module_file(str(value)))
    return hashlib.sha256(json.dumps([METHOD, values, before], sort_keys=True).encode()).hexdigest()


def fingerprint(job: Job, job_digest: str, files_read: Iterable[Path]) -> dict[str, Any]:
    """For report.json. The files that the inputs refer to (materials, buffers) are known only once they were read."""
    given = [job.values[key] for key in INPUT_KEYS if job.values[key]]
    given += [path for key, files in _SETS.items() if job.values[key] for path in files(job.values[key])]
    named = set(map(os.path.realpath, given))
    referred = [os.path.abspath(path) for path in files_read if os.path.realpath(path) not in named]
    return {"digest": job_digest, "referred": {path: content(path) for path in referred}}


def kept_status(folder: Path, job: Job, job_digest: str = "") -> str | None:
    """The verdict of the run in the folder, if that run is whole and up to date."""
    if not is_finished(folder) or not any(folder.glob("fitted.*")):
        return None
    with suppress(InputError, KeyError):  # A single fit has no fingerprint.
        method, report, _ = read_about(folder)
        stored = report["fingerprint"]
        if "mends" in stored:  # It was fitted alone, where the job had no result.
            is_kept = all(stored["mends"]) and stored["mends"] == [content(job.values[key] or "") for key in _MESHES]
        else:
            is_kept = stored["digest"] == job_digest and all(content(p) == old for p, old in stored["referred"].items())
        is_whole = "carried" in report["landmarks"] or not job.carries
        return str(report["status"]) if is_kept and is_whole and method == METHOD else None
    return None


def is_of_another_method(folder: Path) -> bool:
    with suppress(InputError):
        return read_about(folder).method != METHOD
    return False


def _module_file(dotted: str) -> str:
    """Where a user's own term is written, found without running it."""
    file, places = "", sys.path
    for name in dotted.split("."):
        spec = PathFinder.find_spec(name, places)
        if spec is None:
            break
        file, places = spec.origin or "", list(spec.submodule_search_locations or [])
    return file
