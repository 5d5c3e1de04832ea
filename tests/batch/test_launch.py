"""Real worker processes: launchers, and jobs and commands that are killed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import joblib
import pytest
import submitit

from fitmesh.cli.main import main

pytestmark = pytest.mark.usefixtures("studio")
BATCH = "source=fox.obj", "output=out", "visuals=none"


def report(name):
    return json.loads(Path("out", name, "report.json").read_text())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        ([], "killed by SIGKILL"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], "killed by SIGKILL"),
        (["hydra/launcher=submitit_local"], "out/.submitit"),
    ],
    ids=["worker", "joblib", "submitit"],
)
def test_a_killed_job_stops_no_other(command, monkeypatch, launcher, cause):
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)  # It would wait 15 s for a slow file system.
    Path("fatal.py").write_text("import os\n\nos.kill(os.getpid(), 9)\n")
    Path("jobs.csv").write_text("target,terms.x._target_\nscans/a.obj,fatal.term\nscans/b.obj,\n")
    ending = command(*BATCH, "jobs=jobs.csv", *launcher)
    assert ending.status == 1 and "1 ok, 1 failed" in ending.out
    assert ending.err.splitlines()[-1].startswith("Failed: a:") and cause in ending.err.splitlines()[-1]
    assert report("b")["status"] == "ok"
    assert set(os.listdir()) - {"__pycache__"} == {"fatal.py", "fox.obj", "jobs.csv", "out", "scans"}


def test_a_worker_that_is_slow_to_exit_loses_nothing_and_prints_no_traceback(capfd):
    Path("noting.py").write_text(
        "import atexit, time\nnotes = open('notes.txt', 'w')\nnotes.write('begun ')\n"
        "atexit.register(lambda: (time.sleep(0.5), notes.write('ended'), notes.close()))\n"
        "def term(state):\n    return 0 * state.vertices.sum()\n"
    )
    words = *BATCH, "target=scans/a*", "+terms.own._target_=noting.term"
    assert (main(words), capfd.readouterr().err) == (0, "[1/1] a: ok\n")
    assert Path("notes.txt").read_text() == "begun ended"


def test_joblib_shares_out_the_threads(command, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    words = "-m", "target=scans/a.obj,scans/b.obj", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    assert command(*BATCH, *words).status == 0
    assert [report(name)["path"]["threads"] for name in "ab"] == [3, 3]


def test_the_slurm_config_asks_for_an_array_and_a_refused_one_is_explained(command, monkeypatch):
    Path("bin").mkdir()
    for name in "sbatch", "srun":
        Path("bin", name).write_text('#!/bin/sh\ncp "$1" asked\necho "invalid partition" >&2\nexit 1\n')
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    ending = command(*BATCH, "target=scans", "hydra/launcher=slurm", "hydra.launcher.partition=short")
    assert ending.status == 2 and "invalid partition" in ending.err
    for wish in "--array=0-1", "--cpus-per-task=2", "--mem=8GB", "--partition=short", "--time=20":
        assert f"#SBATCH {wish}" in Path("asked").read_text()


def test_a_killed_command_takes_its_worker_along_and_can_go_on(command, in_process):
    Path("stall.py").write_text(
        "import os, pathlib, time\n"
        "if os.environ.get('STALL'):\n"
        "    pathlib.Path('stalled').touch()\n"
        "    time.sleep(300)\n"
        "def term(state):\n"
        "    return 0 * state.vertices.sum()\n"
    )
    Path("jobs.csv").write_text("target,terms.x._target_\nscans/a.obj,\nscans/b.obj,stall.term\n")
    words = *BATCH, "jobs=jobs.csv"
    killed = subprocess.Popen(
        [sys.executable, "-m", "fitmesh", *words], env={**os.environ, "STALL": "1"}, stderr=subprocess.PIPE
    )
    try:
        wait_for(Path("stalled").exists)
    finally:
        killed.kill()
    killed.communicate(timeout=60)  # The pipe closes only once the worker, which shares it, is gone too.

    assert command("summary", "out").status == 0
    assert "b,unfinished" in Path("out/summary.csv").read_text()
    first = os.stat("out/a/fitted.obj").st_ino
    assert "2 ok (1 done before)" in command(*words).out
    assert os.stat("out/a/fitted.obj").st_ino == first
