"""docs/reference.md and --help say what the command does, and leave nothing out."""

import json
import re
from dataclasses import fields
from pathlib import Path

from fitmesh.batch.schema import DEFAULTS, GROUPS, KEYS
from fitmesh.cli.arguments import flag_parser, parse_command
from fitmesh.cli.console import Exit
from fitmesh.cli.subcommands import SUBCOMMANDS
from fitmesh.cli.usage import USAGE
from fitmesh.registration.options import FitOptions, RigidityOptions, SolverOptions, TermOptions
from fitmesh.runs.folder import RESERVED, VISUALS

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")


def section(heading):
    return REFERENCE.partition(f"# {heading}\n")[2].partition("\n## ")[0]


def test_every_key_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `([\w./]+)` \| *`?(.*?)`? *\|", section("Keys"), re.MULTILINE))
    assert listed.keys() == {*KEYS, "hydra/launcher"}
    for key, default in DEFAULTS.items():
        assert listed[key] == ("" if default is None else str(default).lower())


def test_every_choice_is_listed():
    files = [path.stem for group in (*GROUPS, "hydra/launcher") for path in (ROOT / "configs" / group).glob("*.yaml")]
    groups = FitOptions, RigidityOptions, SolverOptions, TermOptions
    rules = {entry.name: entry.metadata.get("wanted", "") for group in groups for entry in fields(group)}
    choices = {name: rule.removeprefix("one of ").split(", ") for name, rule in rules.items() if "one of" in rule}
    assert set(choices["visuals"]) == set(VISUALS)
    for choice in (*files, *(choice for listed in choices.values() for choice in listed)):
        assert f"`{choice}`" in section("Keys")


def test_every_subcommand_flag_and_exit_status_is_listed():
    for name, (_, form) in SUBCOMMANDS.items():
        assert f"`fit-mesh {name} {form}`" in REFERENCE and f"fit-mesh {name} {form}" in " ".join(USAGE.split())
    for flag in flag_parser()._option_string_actions:
        assert f"`{flag}`" in section("Commands")
    assert set(map(int, re.findall(r"^\| (\d+) \|", section("Exit status"), re.MULTILINE))) == set(Exit)


def test_every_file_and_every_key_of_a_report_is_listed(studio, command, in_process):
    command("source=fox.obj", "target=scans/a*", "output=out", "visuals=none")
    files = [name for name in RESERVED if not name.startswith("fitted.")]
    for name in (*files, *json.loads(Path("out/a/report.json").read_text())):
        assert f"`{name}`" in section("A run folder")


def test_help_fits_a_terminal_and_shows_only_real_keys(command):
    ending = command("--help")
    assert ending.status == 0 and max(map(len, ending.out.splitlines())) <= 80
    of_a_fit = re.sub(r"\[\w+=\w+\]", "", ending.out)  # Subcommands have their settings in brackets.
    assert len(parse_command(re.findall(r"[\w./]+=\w+", of_a_fit)).settings) > 15
