"""The names of output folders. The same command always gives the same names, which is what lets it resume."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fitmesh.batch.job import Job
from fitmesh.batch.schema import PATH_KEYS
from fitmesh.errors import InputError
from fitmesh.io.keys import KEYS_OF_A_TARGET
from fitmesh.io.paths import name_files, names_many, split_pattern
from fitmesh.io.reading import stem_and_suffix

_LONGEST_NAME = 180  # Bytes. File systems allow 255, and a staging folder's name is longer than the run's.


def default_output(values: dict[str, Any], sweeping: bool, several_targets: bool) -> Path:
    if values["refine"] and not (values["jobs"] or sweeping):  # Beside the run, which stays to go back to.
        run = Path(os.path.abspath(values["refine"]))
        return Path(os.path.relpath(run.with_name(f"{_shortened(run.name)}-refined")))
    if values["jobs"]:
        name = Path(values["jobs"]).stem
    else:
        onto = "several" if several_targets else _stem(values["target"] or "")
        name = f"{_stem(values['source'] or '')}-to-{onto}"
        if values["label"] is not None:  # Another label is another target, whose fit must not replace this one.
            name += "-" + re.sub(r"\W+", "-", str(values["label"])).strip("-")
    return Path("fits", _shortened(name) + ("-sweep" if sweeping else ""))


def name_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Each job named after its target, and after whatever tells it from other jobs on that target."""
    stems = name_files(job.values["target"] for job in jobs if job.values["target"])
    by_stem: dict[str, list[Job]] = {}
    for job in jobs:
        by_stem.setdefault(stems.get(job.values["target"], "job"), []).append(job)
    telling = {stem: _varying(group) for stem, group in by_stem.items()}
    # Landmark files differ from target to target as a matter of course, and so are no column of the summary.
    shown = [
        key
        for key in _varying(jobs)
        if key not in (*KEYS_OF_A_TARGET, "source_landmarks") or any(key in keys for keys in telling.values())
    ]

    named, taken = [], set()
    for number, job in enumerate(jobs):
        stem = stems.get(job.values["target"], "job")
        parts = [f"{key}={_in_a_name(key, _label(job, key))}" for key in telling[stem]]
        name = wanted = job.labels.get("output") or _shortened("_".join([stem, *parts]))
        copy = 1
        while os.path.normpath(name).casefold() in taken:
            if "output" in job.labels:
                cure = "Give each its own output" if job.values["jobs"] else "Tell them apart in hydra.sweep.subdir"
                raise InputError(f"Two jobs of {job.values['jobs'] or 'this sweep'} would write to {name}. {cure}.")
            copy += 1
            name = f"{wanted}_{copy}"
        taken.add(os.path.normpath(name).casefold())
        named.append(replace(job, name=name, number=number, labels={key: _label(job, key) for key in shown}))
    return named


def _stem(path: str) -> str:
    return Path(os.path.abspath(split_pattern(path)[0])).name if names_many(path) else stem_and_suffix(path)[0]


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
