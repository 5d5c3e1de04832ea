"""A small studio of files in the working directory, and ways to run the command in it."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from examples import fox

from fitmesh.batch import worker
from fitmesh.batch.compose import Composer
from fitmesh.batch.plan import make_plan
from fitmesh.cli import many
from fitmesh.cli.arguments import parse_command
from fitmesh.cli.main import main
from fitmesh.registration import pipeline


@dataclass
class Ending:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def write_fox():
    """Writes the fox as OBJ, some way into a wave, and returns its vertices."""

    def write(name, amount=0.0, scale=1.0):
        vertices, faces = fox.mesh(500)
        vertices = scale * fox.posed(vertices, "waving", amount)
        lines = [f"v {x} {y} {z}" for x, y, z in vertices] + [f"f {a} {b} {c}" for a, b, c in faces + 1]
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("\n".join(lines) + "\n")
        return vertices

    return write


@pytest.fixture
def studio(write_fox):
    """fox.obj, and scans/a.obj and scans/b.obj to fit it to."""
    write_fox("fox.obj")
    write_fox("scans/a.obj", 0.1)
    write_fox("scans/b.obj", 0.2)


@pytest.fixture
def touch():
    def make(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(b"1 2 3\n")

    return make


@pytest.fixture
def command(capsys):
    def run(*words):
        return Ending(main(words), *capsys.readouterr())

    return run


@pytest.fixture
def in_process(monkeypatch):
    """Runs a batch's jobs here. A worker process would spend a second on its imports."""
    monkeypatch.setattr(worker, "_prepared", [])  # As in a new process.
    monkeypatch.setattr(many, "launch", lambda chains, ledger, config: [worker.run_chain(c, ledger) for c in chains])


@pytest.fixture
def dust(studio, monkeypatch):
    """A target whose fit is poor. The verdict is set here, since these tests are about what the command makes of it."""
    register = pipeline.register

    def judged(template, target, *arguments, **options):
        if "dust" not in target.name:
            return register(template, target, *arguments, **options)
        fit = register(template, template.shape, *arguments, **options)  # A search among the dust would take long.
        fit.report.update(status="poor", warnings=["This is dust."])
        return replace(fit, vertices=target.vertices[: len(fit.vertices)])

    monkeypatch.setattr(pipeline, "register", judged)
    np.save("scans/dust.npy", np.random.default_rng(0).random((2000, 3)))
    return "scans/dust.npy"


@pytest.fixture(scope="session")
def composer():
    return Composer()


@pytest.fixture
def plan(composer):
    def make(*words):
        command = parse_command(list(words))
        return make_plan(command.settings, composer, command.multirun)

    return make
