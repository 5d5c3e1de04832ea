"""Hydra's job machinery: output_subdir, chdir, env_set, logging and callbacks. It runs only where one is set."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, run_job
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode

from fitmesh.batch.compose import Composer, escaped
from fitmesh.batch.job import Job
from fitmesh.errors import InputError
from fitmesh.io.reading import refusal

Outcome = TypeVar("Outcome")


def is_used(config: Any) -> bool:
    hydra = config.hydra
    logs = hydra.verbose or hydra.runtime.choices["hydra/job_logging"] != "none"
    return bool(hydra.output_subdir is not None or hydra.job.chdir or hydra.job.env_set or hydra.callbacks or logs)


def without(config: Any) -> Any:
    """For a launcher, whose tasks are not the jobs."""
    config = copy.deepcopy(config)
    hydra = config.hydra
    hydra.output_subdir, hydra.job.chdir, hydra.job.env_set, hydra.callbacks = None, False, {}, {}
    hydra.job_logging, hydra.sweep.subdir = {"version": 1, "root": None}, ""
    return config


def as_hydra_job(job: Job, folder: Path, task: Callable[[], Outcome], single: bool = False) -> Outcome:
    if job.hydra is None:
        return task()
    composer = _composer(job.hydra["config_dir"])
    config = composer.config(job.hydra["settings"], job.values, RunMode.RUN if single else RunMode.MULTIRUN)
    config.hydra.run.dir = escaped(str(folder))
    config.hydra.job.num, config.hydra.job.id = job.number, str(job.number)
    if config.hydra.output_subdir is not None:
        saved = folder / config.hydra.output_subdir
        if saved.resolve() == folder.resolve():
            raise InputError("hydra.output_subdir must name a folder of its own, since a run has a config.yaml too.")
        if (saved / "config.yaml").exists() and not (saved / "hydra.yaml").exists():
            raise refusal(saved / "config.yaml", "Hydra would overwrite it. Choose another hydra.output_subdir.")
    callbacks = _callbacks(config)
    if single:
        callbacks.on_run_start(config=config, config_name="fit")
    try:
        ended: JobReturn = run_job(
            lambda _: task(), config, "hydra.run.dir", None, HydraContext(composer.loader, callbacks)
        )
    except OSError as problem:
        raise refusal(folder, f"Hydra cannot write there ({problem.strerror or problem}).") from None
    if single:
        callbacks.on_run_end(config=config, config_name="fit", job_return=ended)
    return ended.return_value


@contextlib.contextmanager
def as_multirun(config: Any) -> Iterator[None]:
    callbacks = _callbacks(config)
    callbacks.on_multirun_start(config=config, config_name="fit")
    yield
    callbacks.on_multirun_end(config=config, config_name="fit")


def _callbacks(config: Any) -> Callbacks:
    try:
        return Callbacks(config)
    except HydraException as problem:
        raise InputError(f"hydra.callbacks cannot be used: {str(problem).splitlines()[0]}") from None


_composer = functools.lru_cache(1)(Composer)
