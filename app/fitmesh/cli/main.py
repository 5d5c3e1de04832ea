"""The entry point: picks what to do, and turns every ending into a message and an exit status.

Imports are late throughout, so that --help and refusals do not wait for Hydra or NumPy.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from fitmesh.cli.console import Exit
from fitmesh.cli.usage import USAGE
from fitmesh.errors import OUT_OF_MEMORY, InputError, SetupError
from fitmesh.io.terminal import complain, say

if TYPE_CHECKING:
    from fitmesh.batch.plan import Plan


def run() -> NoReturn:
    """The command as a process of its own."""
    sys.exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A file name may hold what the terminal cannot show.
    try:
        return int(_dispatch(words))
    except (InputError, SetupError) as refusal:
        complain(f"fit-mesh: {refusal}")
        return int(Exit.REFUSED)
    except MemoryError:
        complain(f"fit-mesh: {OUT_OF_MEMORY}")
        return int(Exit.REFUSED)
    except KeyboardInterrupt as advice:
        complain(f"fit-mesh: Interrupted. {advice}".rstrip())
        return int(Exit.INTERRUPTED)


def _dispatch(words: list[str]) -> Exit:
    if not words or words == ["help"] or {"-h", "--help"} & set(words):
        say(USAGE)
        return Exit.OK if words else Exit.REFUSED
    if "--version" in words:
        from importlib.metadata import distributions

        say("fit-mesh " + next((found.version for found in distributions(name="fit-mesh")), "(not installed)"))
        return Exit.OK

    if words[0].isalpha():
        from fitmesh.cli.subcommands import SUBCOMMANDS, run_subcommand

        if words[0] in SUBCOMMANDS:
            return run_subcommand(words[0], words[1:])
    return _fit(words)


def _fit(words: list[str]) -> Exit:
    from fitmesh.cli.arguments import parse_command

    command = parse_command(words)  # Refuses a mistyped key before Hydra is imported.

    from fitmesh.batch.compose import Composer

    composer = Composer(command.config_dir)
    if command.show:
        say(composer.as_yaml(command.settings, command.show, command.resolve, command.package).rstrip())
        return Exit.OK
    if command.info:
        composer.show_info(command.settings, command.info)
        return Exit.OK

    from fitmesh.batch.plan import make_plan

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For a user's own terms. Last, so that their files shadow no library.
    if command.settings.keys() & {"experiment", "hydra/sweeper"}:
        from fitmesh.cli.sweeper import is_steered, sweep

        if is_steered(command, composer):
            return sweep(command, composer, _carry_out)
    return _carry_out(make_plan(command.settings, composer, command.multirun))


def _carry_out(plan: Plan) -> Exit:
    if plan.single:
        from fitmesh.cli.single import fit_one

        return fit_one(plan.jobs[0], plan.folder, plan.is_default)

    from fitmesh.cli.many import fit_many

    return fit_many(plan)
