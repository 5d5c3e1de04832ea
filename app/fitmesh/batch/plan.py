"""From a command to its jobs: every swept value, times every row of a table, times every target."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import OmegaConf

from fitmesh.batch.compose import Composer
from fitmesh.batch.expansion import Expander
from fitmesh.batch.hydra_jobs import is_used
from fitmesh.batch.job import Job
from fitmesh.batch.naming import default_output, name_jobs
from fitmesh.batch.schema import PATH_KEYS, Settings, check_key
from fitmesh.batch.template import chosen_template, is_auto
from fitmesh.errors import InputError
from fitmesh.io.keys import REGION_KEYS
from fitmesh.io.paths import names_many, path_value
from fitmesh.io.regions import group_names
from fitmesh.io.terminal import complain, first_few
from fitmesh.runs.folder import PICKED, holds_pairs


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    folder: Path
    single: bool  # One fit, straight into the folder.
    config: Any  # With Hydra's own node, for the launcher.
    is_default: bool  # Whether the user left the folder to us.


def make_plan(settings: Settings, composer: Composer, multirun: bool = False, is_trial: bool = False) -> Plan:
    """A trial of a sweeper plugin is already inside a launcher and a job of Hydra's."""
    swept = None if is_trial else _swept_choices(settings, composer, multirun)
    choices, sweeping = swept or {key: [text] for key, text in settings.items()}, swept is not None
    first = {key: values[0] for key, values in choices.items()}
    config, values = composer.whole({} if is_trial else first), composer.values(first)
    single = not (sweeping or values["jobs"] or any(names_many(values[key] or "") for key in ("source", "target")))
    if single and config.hydra.runtime.choices["hydra/launcher"] != "basic":
        raise InputError("A launcher runs a batch or a sweep. Add -m to send this one fit through it.")
    if values["live"] and not single:
        raise InputError("live=true watches one fit. For a batch, run it and then use fit-mesh view.")
    named = values["output"] or _hydras_folder(composer, choices, single)
    shared = values | {"label": None} if len(choices.get("label", [])) > 1 else values
    folder = Path(named) if named else default_output(shared, sweeping, len(choices.get("target", [])) > 1)

    expander = Expander(composer, folder)
    if is_auto(values["source"]):
        scans = [job for one in _combinations(choices) for job in expander.jobs(one, choices)]
        choices = {**choices, "source": [chosen_template(scans, values["source_landmarks"], folder)]}
    jobs = [job for one in _combinations(choices) for job in expander.jobs(one, choices)]
    if all(job.refusal for job in jobs):
        raise InputError(jobs[0].refusal if jobs else "The only target is the only template. Name other scans.")
    if expander.left_out:
        complain(f"Left out, since they are not readable scans: {first_few([path.name for path in expander.left_out])}")
    for key, names in expander.without.items():
        complain(f"{key} has no file for these, which are fitted without: {first_few(list(names))}")
    if not single:
        if _is_set(config, "sweep", "subdir"):
            jobs = [_in_its_subdir(job, number, composer) for number, job in enumerate(jobs)]
        jobs = _with_picks(name_jobs(jobs), folder)
    if not is_used(config):
        jobs = [replace(job, hydra=None) for job in jobs]
    elif config.hydra.job.chdir:
        jobs = [replace(job, values={key: absolute(key, value) for key, value in job.values.items()}) for job in jobs]
        folder = folder.absolute()
    return Plan(jobs, folder, single, config, not named)


def absolute(key: str, value: Any) -> Any:
    """For a job that changes its working directory."""
    is_path = key in PATH_KEYS and value and not (key in REGION_KEYS and group_names(value) and not names_many(value))
    return os.path.abspath(value) if is_path else value


def _is_set(config: Any, group: str, name: str) -> bool:
    unresolved: Any = OmegaConf.to_container(config.hydra[group])
    return bool(unresolved[name])


def _hydras_folder(composer: Composer, choices: dict[str, list[str]], single: bool) -> str:
    """hydra.run.dir or hydra.sweep.dir, whichever is set, with its interpolations resolved."""
    first, last = ({key: values[end] for key, values in choices.items()} for end in (0, -1))
    ends = [first] if first == last else [first, last]
    for group in ("run", "sweep") if single else ("sweep", "run"):
        if _is_set(composer.whole(first), group, "dir"):
            names = {composer.resolved(one, f"hydra.{group}.dir") for one in ends}
            if len(names) > 1:
                raise InputError(f"hydra.{group}.dir differs from job to job. Put swept keys in hydra.sweep.subdir.")
            return names.pop()
    return ""


def _in_its_subdir(job: Job, number: int, composer: Composer) -> Job:
    if not job.hydra or "output" in job.labels:
        return job
    name = composer.resolved(job.hydra["settings"], "hydra.sweep.subdir", job.values, number)
    return replace(job, labels={**job.labels, "output": name})


def _with_picks(jobs: list[Job], folder: Path) -> list[Job]:
    """A run that was mended in the viewer keeps those landmarks, or running the batch again would undo the mending."""
    picked = {job.name: str(file) for job in jobs if holds_pairs(file := folder / job.name / PICKED)}
    if picked:
        complain(f"These take their landmarks from the {PICKED} in their run folder: {first_few(list(picked))}")

    def mended(job: Job) -> Job:
        lists = dict.fromkeys(("source_landmarks", "target_landmarks")) if job.values["target_landmarks"] else {}
        return replace(job, values={**job.values, **lists, "landmarks": picked[job.name]})

    return [mended(job) if job.name in picked else job for job in jobs]


def _swept_choices(settings: Settings, composer: Composer, multirun: bool) -> dict[str, list[str]] | None:
    """Each setting's values, an experiment's included. None if this is no sweep."""
    given = {key: composer.choices(key, text) for key, text in settings.items()}
    for key, values in given.items():
        if len(values) > 1 and key.lstrip("+").startswith("hydra"):
            raise InputError(f"{key} takes one value: Hydra's own settings cannot be swept.")
        if key.startswith("hydra.launcher.") and not given.keys() & {"hydra/launcher", "experiment"}:
            raise InputError(f"{key} needs a launcher: add hydra/launcher=joblib or hydra/launcher=slurm.")
    hydra = composer.whole({key: values[0] for key, values in given.items()}).hydra
    if multirun or hydra.mode == RunMode.MULTIRUN:
        ready = {str(key).lstrip("+"): str(text) for key, text in (hydra.sweeper.params or {}).items()}
        for key in ready:
            check_key(key)
        return {**{key: composer.choices(key, text) for key, text in ready.items()}, **given}
    for key, values in given.items():
        is_one_name = key in PATH_KEYS and not all(os.path.lexists(path_value(value) or "") for value in values)
        if len(values) > 1 and not is_one_name:
            point = ", or write a decimal point" if re.fullmatch(r"\d+,\d+", settings[key]) else ""
            raise InputError(f"{key}={settings[key]} lists several values. Add -m to sweep over them{point}.")
    return None


def _combinations(choices: dict[str, list[str]]) -> Iterator[Settings]:
    keys = sorted(choices, key=lambda key: key == "target")  # Targets change fastest, so a prepared source serves on.
    for values in itertools.product(*(choices[key] for key in keys)):
        yield dict(zip(keys, values))
