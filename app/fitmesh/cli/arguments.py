"""The command line as flags and key=value settings."""

from __future__ import annotations

import argparse
import difflib
import os
from dataclasses import dataclass
from typing import NoReturn

from fitmesh.batch.schema import GROUPS, KEYS, Settings, check_key
from fitmesh.errors import InputError


@dataclass(frozen=True)
class Command:
    settings: Settings
    multirun: bool = False
    show: str | None = None  # The part of the config to print instead of fitting.
    config_dir: str | None = None
    resolve: bool = False
    package: str | None = None
    info: str | None = None


class Parser(argparse.ArgumentParser):
    """Refuses as the rest of the command does: one message and no usage dump."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See fit-mesh --help.")


def flag_parser() -> Parser:
    parser = Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"))
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-p", "--package")
    topics = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=topics)
    parser.add_argument("-cd", "--config-dir")
    return parser


def parse_command(words: list[str]) -> Command:
    flags, rest = flag_parser().parse_known_args(words)
    if flags.config_dir and not os.path.isdir(flags.config_dir):
        raise InputError(f"--config-dir {flags.config_dir} is not a folder.")
    if (flags.resolve or flags.package) and not flags.cfg:
        raise InputError("--resolve and --package go with --cfg job, --cfg hydra or --cfg all.")
    settings = dict(map(_setting, rest))
    return Command(settings, flags.multirun, flags.cfg, flags.config_dir, flags.resolve, flags.package, flags.info)


def _setting(word: str) -> tuple[str, str]:
    written, equals, value = word.partition("=")
    if word.startswith("-"):
        name = written.lstrip("-").replace("-", "_")
        hint = f"Write {name}=VALUE." if name in KEYS else "See fit-mesh --help."
        raise InputError(f"There is no flag {written}. {hint}")
    if word.startswith("~terms."):
        return written, value
    if not equals:
        raise InputError(f"'{word}' is not of the form key=value. {_hint_for(word)}")
    # Hydra wants "+" before a key that is new and refuses it before one that is not. We take both.
    key = written if written.startswith("+hydra") else written.lstrip("+")
    check_key(key.lstrip("+"))
    if not value and key in GROUPS:
        raise InputError(f"{key}= needs a value.")
    return key, value


def _hint_for(word: str) -> str:
    from fitmesh.cli.subcommands import SUBCOMMANDS

    if os.path.exists(word):
        return "Write fit-mesh source=FILE target=FILE, and put a glob in quotes: target='scans/*.ply'."
    nearest = difflib.get_close_matches(word, list(SUBCOMMANDS), n=1)
    spaces = "Leave no space around = or after a comma, and put a path with spaces in quotes."
    return f"Did you mean 'fit-mesh {nearest[0]}'?" if nearest else spaces
