"""Whether a run folder still holds what a job would write. Files count by content, so copying them redoes nothing."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from fitmesh.batch.job import COMMAND_KEYS, Job
from fitmesh.batch.schema import DEFAULTS
from fitmesh.io.keys import INPUT_KEYS, REGION_KEYS
from fitmesh.io.regions import group_names
from fitmesh.runs.carried import blendshape_files
from fitmesh.runs.folder import is_finished

# A batch that was fitted before these keys existed is still up to date.
_LATER_KEYS: tuple[str, ...] = (
    "mirror",
    "features.curvature",
    "features.colour",
    "manual_landmarks",
    "blendshapes",
    "rig",
)
_LATER_KEYS += ("texture_size", "regions.target_ignore")


def digest(job: Job, before: str = "") -> str:
    """Of all that decides the result. `before` is the digest of the fit that this one starts from."""
    values = {key: value for key, value in job.values.items() if key not in (*COMMAND_KEYS, "threads")}
    for key in _LATER_KEYS:
        if values.get(key) == DEFAULTS[key]:
            del values[key]
    for key, value in values.items():
        if key == "blendshapes" and value:
            values[key] = [(path.name, content(str(path))) for path in blendshape_files(value)]
        elif key in INPUT_KEYS and value and not (key in REGION_KEYS and group_names(value)):
            values[key] = Path(value).suffix.lower(), content(value)
        elif key.endswith("._target_"):
            values[key] = value, content(_module_file(str(value)))
    return hashlib.sha256(json.dumps([values, before], sort_keys=True).encode()).hexdigest()


def fingerprint(job: Job, job_digest: str, files_read: Iterable[Path]) -> dict[str, Any]:
    """For report.json. The files that the inputs refer to (materials, buffers) are known only once they were read."""
    named = {os.path.realpath(job.values[key]) for key in INPUT_KEYS if job.values[key]}
    named |= set(
        map(os.path.realpath, blendshape_files(job.values["blendshapes"]) if job.values["blendshapes"] else ())
    )
    referred = [os.path.abspath(path) for path in files_read if os.path.realpath(path) not in named]
    return {"digest": job_digest, "referred": {path: content(path) for path in referred}}


def kept_status(folder: Path, job_digest: str) -> str | None:
    """The verdict of the run in the folder, if that run is whole and up to date."""
    if not is_finished(folder) or not any(folder.glob("fitted.*")):
        return None
    try:
        report = json.loads((folder / "report.json").read_bytes())
        stored = report["fingerprint"]
        same = stored["digest"] == job_digest and all(content(p) == old for p, old in stored["referred"].items())
        return str(report["status"]) if same else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def content(path: str) -> str:
    """A file's hash; empty if it cannot be read, which the fit will then explain."""
    try:
        state = os.stat(path)
        return (
            _hash(path, state.st_ino, state.st_size, state.st_ctime_ns, state.st_mtime_ns)
            if os.path.isfile(path)
            else ""
        )
    except OSError:
        return ""


@functools.lru_cache(64)  # The source is the same for every job.
def _hash(path: str, *state: int) -> str:
    total = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            total.update(block)
    return total.hexdigest()


def _module_file(dotted: str) -> str:
    """Where a user's own term is written, found without running it."""
    file, places = "", sys.path
    for name in dotted.split("."):
        spec = PathFinder.find_spec(name, places)
        if spec is None:
            break
        file, places = spec.origin or "", list(spec.submodule_search_locations or [])
    return file
