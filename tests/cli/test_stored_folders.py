"""Each folder in tests/stored was written by the release that it is named after. Never write one again."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from fitmesh.runs.folder import load_run
from fitmesh.visuals.viewer.browsing import worst_first

STORED = Path(__file__).parents[1] / "stored" / "054d34f"
COMMANDS = {
    "batch": ("source=fox.obj", "target=scans", "visuals=none"),
    "sweep": ("-m", "source=fox.obj", "target=scans/waving.obj", "visuals=none", "rigidity.weight=0.5,2"),
}


@pytest.fixture(params=COMMANDS)
def folder(request):
    shutil.copytree(STORED / "inputs", ".", dirs_exist_ok=True)
    return Path(shutil.copytree(STORED / request.param, request.param))


def rows(folder):
    with open(folder / "summary.csv", encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_a_version_1_folder_is_summed_up_with_all_that_it_held(folder, command):
    before, arrays = rows(folder), {path: np.load(path) for path in folder.glob("*.npy")}
    assert command("summary", str(folder)).status == 0
    assert len(rows(folder)) == len(before)
    assert all(old.items() <= new.items() for old, new in zip(before, rows(folder)))
    assert all(np.array_equal(np.load(path), array) for path, array in arrays.items())


def test_the_viewer_finds_and_opens_each_run_of_a_version_1_folder(folder):
    runs = [load_run(run) for run in worst_first(folder)]
    assert [run.fit.report["status"] for run in runs] == ["ok", "ok"]


def test_a_version_1_folder_is_fitted_again_and_keeps_its_earlier_files(folder, command, in_process):
    fitted = {path.parent: path.read_bytes() for path in folder.glob("*/fitted.obj")}
    assert "done before" not in command(*COMMANDS[folder.name], f"output={folder}").out
    assert all((run / "earlier/fitted.obj").read_bytes() == content for run, content in fitted.items())
