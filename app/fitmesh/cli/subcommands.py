"""fit-mesh view, pick, apply and summary. Each takes plain paths."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from fitmesh.cli.console import Exit
from fitmesh.errors import InputError
from fitmesh.io.terminal import complain, say

_SETTING = re.compile(r"-|(run|file|out|output|source|target|csv|landmarks|sweep)=")


def _view(run: Path) -> None:
    from fitmesh.visuals.viewer import view

    view(run)


def _pick(source: Path, target: Path, csv: Path = Path("landmarks.csv")) -> None:
    from fitmesh.io.formats import read_shape
    from fitmesh.io.reading import counted
    from fitmesh.visuals.viewer import pick

    pairs = pick(read_shape(source), read_shape(target), csv)
    setting = shlex.quote(f"landmarks={csv}")
    say(f"Saved {counted(pairs, 'pair')}. Fit again with {setting}" if pairs else "No pairs were saved.")


def _apply(run: Path, file: Path, out: Path | None = None) -> None:
    from fitmesh.io.apply import apply_file

    written, warnings = apply_file(run, file, out)
    say(f"Wrote {written}")
    for warning in warnings:
        complain(f"Warning: {warning}")


def _summary(sweep: Path) -> None:
    from fitmesh.cli.summary import write_summary

    say(write_summary(sweep))


SUBCOMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "view": (_view, "RUN"),
    "pick": (_pick, "SOURCE TARGET [CSV]"),
    "apply": (_apply, "RUN FILE [OUT]"),
    "summary": (_summary, "SWEEP"),
}


def run_subcommand(name: str, words: list[str]) -> Exit:
    action, form = SUBCOMMANDS[name]
    most = len(form.split())
    for word in words:
        if _SETTING.match(word) and not os.path.lexists(word):
            raise InputError(f"{name} takes only paths, and no {word}. Write fit-mesh {name} {form}.")
    if not most - form.count("[") <= len(words) <= most:
        raise InputError(f"Write fit-mesh {name} {form}. Put a path with spaces in quotes.")
    try:
        action(*(Path(word).expanduser() if word.startswith("~/") else Path(word) for word in words))
    except OSError as problem:
        raise InputError(f"{problem.filename or words[0]}: {problem.strerror or problem}.") from None
    return Exit.OK
