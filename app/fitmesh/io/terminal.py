"""Lines for the user, which may have nowhere to go."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TextIO


def say(message: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    try:
        print(message, file=stream, flush=True)
    except OSError:  # As after `| head`, or with a log on a full disk. The work and the exit status stand.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: str) -> None:
    say(message, sys.stderr)


def first_few(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def command_line(words: Iterable[object]) -> str:
    """Quoted for this system's shell."""
    import shlex
    import subprocess

    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([str(word) for word in words])
