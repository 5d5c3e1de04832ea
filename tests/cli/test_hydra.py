"""What Hydra's users expect of its keys, flags and plugins."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from fitmesh.registration import pipeline

pytestmark = pytest.mark.usefixtures("studio", "in_process")
ONE = "source=fox.obj", "target=scans/a.obj", "visuals=none"
CALLBACK = """
import os
from hydra.experimental.callback import Callback

class Diary(Callback):
    def __init__(self, path):
        self.path = path

for event in "run_start", "run_end", "multirun_start", "multirun_end", "job_start", "job_end":
    def note(self, config, event=event, **rest):
        with open(self.path, "a") as file:
            print(event, config.rigidity.weight, os.environ.get("COLOUR"), os.path.basename(os.getcwd()), file=file)
    setattr(Diary, f"on_{event}", note)
"""
SWEEPER = """
from dataclasses import dataclass
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

class Ends(Sweeper):
    def setup(self, *, hydra_context, task_function, config):
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments):
        assert "rigidity.weight=interval(0.1,100)" in arguments
        rest = [argument for argument in arguments if "interval" not in argument]
        trials = self.launcher.launch([[*rest, f"rigidity.weight={weight}"] for weight in (0.1, 100)], 0)
        print("errors", *(trial.return_value for trial in trials))

@dataclass
class Settings:
    _target_: str = "hydra_plugins.ends.Ends"

ConfigStore.instance().store(group="hydra/sweeper", name="ends", node=Settings)
"""


def test_folders_are_named_after_the_command_line(plan, touch):
    touch("${odd}.obj")
    assert plan(*ONE, "rigidity.weight=3", "hydra.run.dir=out/w${rigidity.weight}").folder == Path("out/w3.0")
    assert plan(*ONE, "source=${odd}.obj", "hydra.run.dir=out/${source}").folder == Path("out/${odd}.obj")
    assert (
        plan(*ONE, "align=none", "hydra.run.dir=${hydra.job.override_dirname}").folder.name == "align=none,visuals=none"
    )
    made = plan("-m", *ONE, "rigidity.weight=1,2", "hydra.sweep.subdir=${hydra.job.num}-w${rigidity.weight}")
    assert [job.name for job in made.jobs] == ["0-w1.0", "1-w2.0"]


def test_now_is_one_moment_for_a_whole_sweep(plan):
    folders = "hydra.sweep.dir=${now:%f}", "hydra.sweep.subdir=${now:%f}-${hydra.job.num}"
    made = plan("-m", *ONE, "rigidity.weight=1,2", *folders)
    assert [job.name for job in made.jobs] == [f"{made.folder}-0", f"{made.folder}-1"]


def test_a_callback_that_fails_is_named_and_stops_nothing(command):
    Path("failing.py").write_text(f"{CALLBACK}\nclass Failing(Callback):\n    on_job_start = None\n")
    ending = command(*ONE, "+hydra.callbacks.mine._target_=failing.Failing")
    assert ending.status == 0 and "Failing.on_job_start raised TypeError" in ending.err


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-m", "rigidity.weight=1,2", "hydra.sweep.dir=w${rigidity.weight}"], "differs from job to job"),
        (["-m", "rigidity.weight=1,2", "hydra.sweep.subdir=same"], "Tell them apart"),
        (["hydra.run.dir=${nothing}"], "hydra.run.dir cannot be used"),
        (["hydra.output_subdir=."], "a folder of its own"),
        (["+hydra.callbacks.mine._target_=no.Such"], "hydra.callbacks cannot be used"),
        (["--resolve"], "go with --cfg"),
    ],
)
def test_what_cannot_work_is_refused(command, words, cause):
    ending = command(*ONE, *words)
    assert ending.status == 2 and cause in ending.err


def test_a_jobs_folder_environment_saved_config_and_callbacks(command):
    Path("diary.py").write_text(CALLBACK)
    words = "hydra.job.chdir=true", "+hydra.job.env_set.COLOUR=red", "hydra.output_subdir=.hydra"
    words += "+hydra.callbacks.mine._target_=diary.Diary", f"+hydra.callbacks.mine.path='{Path.cwd()}/log'"
    assert command(*ONE, *words, "rigidity.weight=3", "output=one").status == 0
    assert (
        command("-m", *ONE, *words, "rigidity.weight=4,5", "output=two", "hydra.sweep.subdir=${hydra.job.num}").status
        == 0
    )
    lines = [line.split() for line in Path("log").read_text().splitlines()]
    jobs = ["job_start", "job_end"]
    assert [line[0] for line in lines] == ["run_start", *jobs, "run_end", "multirun_start", *jobs * 2, "multirun_end"]
    started = [line[1:] for line in lines if line[0] == "job_start"]
    assert started == [["3.0", "red", "one"], ["4.0", "red", "0"], ["5.0", "red", "1"]] and "COLOUR" not in os.environ
    assert yaml.safe_load(Path("two/1/.hydra/config.yaml").read_text())["rigidity"]["weight"] == 5
    assert Path("one/fitted.obj").exists() and Path("two/1/fitted.obj").exists()


def test_the_config_is_shown_resolved_in_part_and_with_its_origins(command):
    words = *ONE, "rigidity.weight=3", "hydra.run.dir=w${rigidity.weight}"
    assert command(*words, "--cfg", "hydra", "-p", "hydra.run").out.strip() == "dir: w${rigidity.weight}"
    assert command(*words, "--cfg", "hydra", "-p", "hydra.run", "--resolve").out.strip() == "dir: w3.0"
    assert {"hydra", "rigidity"} <= yaml.safe_load(command(*words, "--cfg", "all").out).keys()
    shown = subprocess.run([sys.executable, "-m", "fitmesh", "solver=adam", "--info", "defaults"], capture_output=True)
    assert b"solver/adam" in shown.stdout


def test_a_sweeper_plugin_gets_each_trials_error():
    Path("plugins/hydra_plugins").mkdir(parents=True)
    Path("plugins/hydra_plugins/ends.py").write_text(SWEEPER)
    words = "-m", *ONE, "hydra/sweeper=ends", "rigidity.weight=interval(0.1,100)", "output=out, [1]"
    settings = {**os.environ, "PYTHONPATH": "plugins"}
    ended = subprocess.run([sys.executable, "-m", "fitmesh", *words], env=settings, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    soft, stiff = map(float, ended.stdout.partition("errors")[2].split()[:2])
    assert 0 < soft < stiff and "rigidity.weight" in Path("out, [1]/summary.csv").read_text()


def test_running_out_of_memory_is_one_sentence(command, monkeypatch):
    def exhausted(*_, **__):
        np.empty(2**60, np.uint8)

    monkeypatch.setattr(pipeline, "register", exhausted)
    for target, status in ("scans/a.obj", 2), ("scans", 1):
        ending = command(*ONE, f"target={target}")
        assert ending.status == status and "not enough memory" in ending.err and "MemoryError" not in ending.err
