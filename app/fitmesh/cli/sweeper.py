"""A sweep that a sweeper plugin such as Optuna's steers. Each trial is a command of its own, and returns its error."""

from __future__ import annotations

import functools
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException

from fitmesh.batch.compose import Composer, escaped, quoted
from fitmesh.batch.naming import default_output
from fitmesh.batch.plan import Plan, absolute, make_plan
from fitmesh.batch.schema import PATH_KEYS, Settings
from fitmesh.cli.arguments import Command, parse_command
from fitmesh.cli.console import Exit
from fitmesh.errors import InputError
from fitmesh.io.terminal import say
from fitmesh.runs.folder import is_finished, load_run
from fitmesh.study import summarise


def is_steered(command: Command, composer: Composer) -> bool:
    own = {key: text for key, text in command.settings.items() if key in ("experiment", "hydra/sweeper")}
    if "," in own.get("experiment", ""):
        del own["experiment"]
    return bool(own) and composer.whole(own).hydra.runtime.choices["hydra/sweeper"] != "basic"


def sweep(command: Command, composer: Composer, carry_out: Callable[[Plan], Exit]) -> Exit:
    paths = {key: text for key, text in command.settings.items() if key in PATH_KEYS}
    values = composer.values(paths)
    config = composer.config(command.settings, values, 0)
    if not command.multirun and "experiment" not in command.settings:
        raise InputError("A sweeper runs a sweep. Add -m.")
    named = values["output"] or composer.resolved(command.settings, "hydra.sweep.dir", values, 0)
    folder = Path(named or default_output(values, True, False)).absolute()
    lines = composer.overrides({key: text for key, text in command.settings.items() if key != "hydra.sweep.dir"})
    lines.append(f"hydra.sweep.dir={quoted(escaped(str(folder)))}")
    lines += ["hydra.sweep.subdir=${hydra.job.num}"] * ("hydra.sweep.subdir" not in command.settings)
    paths = {key: absolute(key, values.get(key) or text) for key, text in paths.items()}
    trial = functools.partial(_trial, paths, composer.config_dir, carry_out)
    try:
        composer.application.multirun("fit", trial, lines)
    except HydraException as problem:
        raise InputError(f"The sweeper stopped: {str(problem).splitlines()[0]}") from None
    if any(map(is_finished, folder.iterdir())):
        say(str(summarise(folder, pictures=config.visuals != "none")))
    return Exit.OK


def _trial(paths: Settings, config_dir: str | None, carry_out: Callable[[Plan], Exit], config: Any) -> float:
    """The mean distance from the manual landmarks if there are any, else from the targets."""
    hydra = HydraConfig.get()
    chosen = parse_command(list(hydra.overrides.task))
    settings = {**chosen.settings, **paths, "output": os.path.join(hydra.sweep.dir, str(hydra.sweep.subdir))}
    plan = make_plan(settings, Composer(config_dir), is_trial=True)
    if carry_out(plan) == Exit.JOBS_FAILED:
        return float("inf")
    reports = [load_run(plan.folder / job.name).fit.report for job in plan.jobs]
    return statistics.fmean(report["landmarks"].get("manual_error") or report["distance"]["mean"] for report in reports)
