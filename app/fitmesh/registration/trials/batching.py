"""Runs trials side by side. A trial is a generator that yields a job whenever it needs a kernel, and goes on when the
job's outputs are filled in."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from concurrent.futures import Executor
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from fitmesh.geometry.devices import CPU, Device

Result = TypeVar("Result")


class Job(NamedTuple):
    kernel: str
    fields: SimpleNamespace  # As that kernel's `Job` names them.


Trial = Generator[Job, None, Result]


def alone(trial: Trial[Result]) -> Result:
    """On this thread."""
    while isinstance(job := _advanced(trial), Job):
        CPU.trials.run(job.kernel, jobs=[job.fields])
    return job  # type: ignore[no-any-return]


def side_by_side(trials: Iterable[Trial[Result]], pool: Executor, device: Device = CPU) -> list[Result]:
    """A CPU's threads each take whole trials. A GPU takes the next job of all of them at once."""
    if device.trials is CPU.trials:
        return list(pool.map(alone, trials))
    trials = list(trials)
    states = dict(zip(trials, pool.map(_advanced, trials)))
    while jobs := {trial: job for trial, job in states.items() if isinstance(job, Job)}:
        # A score ends a trial, so it waits until all trials are that far.
        kernel = min((job.kernel for job in jobs.values()), key=lambda name: name == "score")
        batch = [trial for trial, job in jobs.items() if job.kernel == kernel]
        device.trials.run(kernel, device.place, jobs=[jobs[trial].fields for trial in batch])
        states.update(zip(batch, pool.map(_advanced, batch)))
    return list(states.values())


def _advanced(trial: Trial[Any]) -> Any:
    """Its next job, or its result."""
    try:
        return next(trial)
    except StopIteration as end:
        return end.value
