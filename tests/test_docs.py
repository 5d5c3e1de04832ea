"""The commands in the README and docs/ work as written.

A page's `sh` and `python` blocks are run in order, in a folder that holds the examples. A `bash` or `py` block is one
that cannot run here: it needs a display, a cluster or the reader's files. Its keys are still checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fitmesh.batch.compose import Composer
from fitmesh.batch.schema import Config
from fitmesh.cli.arguments import parse_command
from fitmesh.cli.main import main
from fitmesh.cli.subcommands import SUBCOMMANDS
from fitmesh.registration.options import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SETTING_UP = re.compile(r"(pip|git|cd|sudo|source|\.|python3? -m (pip|pytest|venv))( |$)")  # .ci/run does these.


def blocks(page, *languages):
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, re.sub(f"(?m)^{indent}", "", text)) for indent, language, text in found if language in languages]


def without_setting_up(script):
    lines = script.replace("\\\n", " ").splitlines()
    return "\n".join(" && ".join(part for part in line.split(" && ") if not SETTING_UP.match(part)) for line in lines)


def bash(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def run_here(script):
    """The shell splits each fit-mesh command into words, which then run in this process to save their imports."""
    for number, part in enumerate(re.split(r"(?m)^fit-mesh (.+)", script)):
        if number % 2:
            assert main(bash(f"printf '%s\\0' {part}").split("\0")[:-1]) == 0, part
        else:
            bash(part)


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.mark.slow
@named([page for page in PAGES if blocks(page, "sh", "python")])
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_terms", raising=False)
    run = bash if page == ROOT / "README.md" else run_here
    names = {"__name__": "__main__"}
    for language, text in blocks(page, "sh", "python"):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        else:
            run(without_setting_up(text))


@named([page for page in PAGES if blocks(page, "bash")])
def test_commands_that_are_not_run_use_real_keys(page):
    for _, text in blocks(page, "bash"):
        for line in re.findall(r"^fit-mesh (.+)", text.replace("\\\n", " "), re.MULTILINE):
            words = shlex.split(line, comments=True)
            if words[0] not in (*SUBCOMMANDS, "--help", "--version"):
                composer, settings = Composer(), parse_command(words).settings
                first = {key: composer.choices(key, text)[0] for key, text in settings.items() if key != "config"}
                parse(Config, composer.values(first))


@named(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        place = page.parent / name if name else page
        assert place.exists(), link
        if anchor and place.suffix == ".md":
            headings = re.findall(r"^#+ (.+)", place.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link
