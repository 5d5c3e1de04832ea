"""The names of output folders. The same command always gives the same names, which is what lets it resume."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fitmesh.cli.job import Job
from fitmesh.cli.paths import names_many, split_pattern
from fitmesh.cli.schema import LANDMARK_KEYS, PATH_KEYS
from fitmesh.cli.targets import name_targets
from fitmesh.errors import InputError

_LONGEST_NAME = 180  # Bytes. File systems allow 255, and a staging folder's name is longer than the run's.


def default_output(values: dict[str, Any], sweeping: bool, several_targets: bool) -> Path:
    if values["jobs"]:
        name = Path(values["jobs"]).stem
    else:
        target = values["target"] or ""
        if names_many(target):
            onto = Path(os.path.abspath(split_pattern(target)[0])).name
        else:
            onto = "several" if several_targets else Path(target).stem
        name = f"{Path(values['source'] or '').stem}-to-{onto}"
    return Path("fits", _shortened(name) + ("-sweep" if sweeping else ""))


def name_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Each job named after its target, and after whatever tells it from other jobs on that target."""
    stems = name_targets(job.values["target"] for job in jobs if job.values["target"])
    by_stem: dict[str, list[Job]] = {}
    for job in jobs:
        by_stem.setdefault(stems.get(job.values["target"], "job"), []).append(job)
    telling = {stem: _varying(group) for stem, group in by_stem.items()}
    # Landmark files differ from target to target as a matter of course, and so are no column of the summary.
    shown = [key for key in _varying(jobs) if key not in LANDMARK_KEYS or any(key in keys for keys in telling.values())]

    named, taken = [], set()
    for number, job in enumerate(jobs):
        stem = stems.get(job.values["target"], "job")
        parts = [f"{key}={_in_a_name(key, _label(job, key))}" for key in telling[stem]]
        name = wanted = job.labels.get("output") or _shortened("_".join([stem, *parts]))
        copy = 1
        while os.path.normpath(name).casefold() in taken:
            if "output" in job.labels:
                raise InputError(f"Two jobs of {job.values['jobs']} would write to {name}. Give each its own output.")
            copy += 1
            name = f"{wanted}_{copy}"
        taken.add(os.path.normpath(name).casefold())
        named.append(replace(job, name=name, number=number, labels={key: _label(job, key) for key in shown}))
    return named


def _varying(jobs: Sequence[Job]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.labels if key not in ("target", "output"))
    return [key for key in keys if len({_label(job, key) for job in jobs}) > 1]


def _label(job: Job, key: str) -> str:
    """The setting as written or, where a table's cell was empty, the value that it got."""
    value = job.labels.get(key, job.values.get(key, job.values.get(f"{key}.name")))
    if isinstance(value, (bool, float)):  # As people write it, so that an empty cell equals 1 or false.
        return str(value).lower().removesuffix(".0")
    return "" if value is None else str(value)


def _in_a_name(key: str, text: str) -> str:
    return re.sub(r'[/\\:*?"<>|]', "-", Path(text).stem if key in PATH_KEYS else text)


def _shortened(name: str) -> str:
    whole = os.fsencode(name)
    return name if len(whole) <= _LONGEST_NAME else whole[:_LONGEST_NAME].decode(errors="ignore")
