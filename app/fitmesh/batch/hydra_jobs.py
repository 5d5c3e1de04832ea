"""Hydra's job machinery: output_subdir, chdir, env_set, logging and callbacks. It runs only where one is set."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from hydra.core.utils import run_job
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from hydra.utils import instantiate

from fitmesh.batch.compose import Composer, escaped
from fitmesh.batch.job import Job
from fitmesh.errors import InputError
from fitmesh.io.reading import refusal
from fitmesh.io.terminal import complain

Outcome = TypeVar("Outcome")


def is_used(config: Any) -> bool:
    hydra = config.hydra
    logs = hydra.verbose or hydra.runtime.choices["hydra/job_logging"] != "none"
    return bool(hydra.output_subdir is not None or hydra.job.chdir or hydra.job.env_set or hydra.callbacks or logs)


def as_hydra_job(job: Job, folder: Path, task: Callable[[], Outcome], single: bool = False) -> Outcome:
    if job.hydra is None:
        return task()
    composer = _composer(job.hydra["config_dir"])
    config = composer.config(job.hydra["settings"], job.values, None if single else job.number)
    config.hydra.run.dir = escaped(str(folder))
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
        ended = run_job(lambda _: task(), config, "hydra.run.dir", None, HydraContext(composer.loader, callbacks))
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


def _callbacks(config: Any) -> Any:
    """The user's callbacks as one. As in Hydra, they end in reverse order, and one that fails stops nothing."""
    try:
        callbacks = [instantiate(settings) for settings in config.hydra.callbacks.values()]
    except HydraException as problem:
        raise InputError(f"hydra.callbacks cannot be used: {str(problem).splitlines()[0]}") from None

    def notify(event: str, **details: Any) -> None:
        for callback in reversed(callbacks) if event.endswith("end") else callbacks:
            try:
                getattr(callback, event)(**details)
            except Exception as problem:
                complain(f"Warning: {type(callback).__name__}.{event} raised {problem!r}")

    return SimpleNamespace(**{name: functools.partial(notify, name) for name in vars(Callback) if name[:3] == "on_"})


_composer = functools.lru_cache(1)(Composer)
