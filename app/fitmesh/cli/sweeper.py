"""A sweep that a sweeper plugin such as Optuna's steers. Each trial is a command of its own, and returns its error."""

from __future__ import annotations

import functools
import os
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode

from fitmesh.batch.compose import Composer, escaped
from fitmesh.batch.naming import default_output
from fitmesh.batch.schema import PATH_KEYS
from fitmesh.cli.arguments import Command, parse_command
from fitmesh.cli.console import Exit
from fitmesh.cli.plan import Plan, absolute, make_plan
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
    config = composer.config(command.settings, values, RunMode.MULTIRUN)
    if not command.multirun and "experiment" not in command.settings:
        raise InputError("A sweeper runs a sweep. Add -m.")
    named = values["output"] or composer.resolved(config, "hydra.sweep.dir")
    folder = Path(named or default_output(values, True, False)).absolute()
    lines = composer.overrides({key: text for key, text in command.settings.items() if key != "hydra.sweep.dir"})
    lines.append(f"hydra.sweep.dir={QuotedString(escaped(str(folder)), Quote.single).with_quotes()}")
    lines += ["hydra.sweep.subdir=${hydra.job.num}"] * ("hydra.sweep.subdir" not in command.settings)
    paths = {key: absolute(key, values.get(key) or text) for key, text in paths.items()}
    trial = functools.partial(
        _trial, replace(command, settings=paths, multirun=False, config_dir=composer.config_dir), carry_out
    )
    try:
        composer.application.multirun("fit", trial, lines)
    except HydraException as problem:
        raise InputError(f"The sweeper stopped: {str(problem).splitlines()[0]}") from None
    if any(map(is_finished, folder.iterdir())):
        say(str(summarise(folder, pictures=config.visuals != "none")))
    return Exit.OK


def _trial(command: Command, carry_out: Callable[[Plan], Exit], config: Any) -> float:
    """The mean distance from the manual landmarks if there are any, else from the targets."""
    hydra = HydraConfig.get()
    chosen = parse_command(list(hydra.overrides.task))
    settings = {**chosen.settings, **command.settings, "output": os.path.join(hydra.sweep.dir, str(hydra.sweep.subdir))}
    plan = make_plan(replace(command, settings=settings), Composer(command.config_dir), is_trial=True)
    if carry_out(plan) == Exit.JOBS_FAILED:
        return float("inf")
    reports = [load_run(plan.folder / job.name).fit.report for job in plan.jobs]
    return statistics.fmean(report["landmarks"].get("manual_error") or report["distance"]["mean"] for report in reports)
