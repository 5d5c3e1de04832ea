import errno
import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.meshes import read_file
from fitmesh.registration.options import parse_options
from fitmesh.runs import record, staging
from fitmesh.runs.apply import apply_file
from fitmesh.runs.folder import is_finished, load_run, read_config
from fitmesh.runs.staging import recover, staged
from fitmesh.visuals.write import write_visuals
from io_samples import MESHES, made_result, npy, obj, png, tree, write

FILES = {"fitted.obj", "report.json", "distance.ply", "config.yaml", "run.npz", "look.mtl", "maps/skin.png"}


@pytest.fixture
def result(tmp_path):
    write(tmp_path, "in/look.mtl", "newmtl skin\nmap_Kd maps/skin.png\n")
    write(tmp_path, "in/maps/skin.png", png())
    return made_result(write(tmp_path, "in/a.obj", obj("mtllib look.mtl\n")))


@pytest.fixture
def other(tmp_path):
    return made_result(write(tmp_path, "in/b.off", MESHES["tube.off"]), lambda points: points + 1)


def test_a_run_is_loaded_as_it_was_saved(tmp_path, result):
    result.report["remark"] = "näse \udcff"
    result.save(tmp_path / "deep/fit")
    assert set(tree(tmp_path / "deep/fit")) == FILES and os.listdir(tmp_path / "deep") == ["fit"]
    np.testing.assert_equal(asdict(load_run(tmp_path / "deep/fit")), asdict(result.run))
    assert json.loads((tmp_path / "deep/fit/report.json").read_bytes()) == result.report
    assert read_config(tmp_path / "deep/fit") == result.run.config
    assert b"property float distance\n" in (tmp_path / "deep/fit/distance.ply").read_bytes()


@pytest.mark.parametrize("notes", [{}, {"notes.txt": b"mine", "maps/mine.png": b"too"}])
def test_a_new_result_replaces_all_of_the_earlier_one_and_nothing_else(tmp_path, result, other, notes):
    result.save(tmp_path / "fit")
    for name, content in notes.items():
        write(tmp_path / "fit", name, content)
    other.save(tmp_path / "fit")
    other.save(tmp_path / "fresh")
    assert tree(tmp_path / "fit") == tree(tmp_path / "fresh") | notes
    assert sorted(os.listdir(tmp_path)) == ["fit", "fresh", "in"] and (tmp_path / "fit/maps").exists() == bool(notes)


def test_the_working_folder_can_be_the_output(tmp_path, result, other, monkeypatch):
    result.save(tmp_path / "fit")
    monkeypatch.chdir(tmp_path / "fit")
    assert other.save(".").exists()


def test_inputs_and_the_users_files_are_never_overwritten(tmp_path, result):
    fitted = result.save(tmp_path / "fit")
    (tmp_path / "link").symlink_to("fit")
    write(tmp_path, "project/config.yaml", "mine: true")
    before = tree(tmp_path)
    for attempt, folder, cause in [
        (made_result(fitted), "link", "fitted.obj: this is an input"),
        (made_result(tmp_path / "fit/distance.ply"), "fit", "distance.ply: this is an input"),
        (result, "project", "config.yaml: .*not as fit-mesh wrote it"),
        (result, "in/a.obj/fit", "a.obj: it is not a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt.save(tmp_path / folder)
    assert tree(tmp_path) == before


def failing_at(step, error):
    """Patches that make the step-th write, flush or rename fail."""
    calls = iter(range(10**6))

    def failing(real):
        def call(*arguments):
            if next(calls) == step:
                raise error
            return real(*arguments)

        return call

    places = (os, "replace"), (os, "rename"), (os, "fsync"), (Path, "write_bytes"), (Path, "write_text")
    return [(owner, name, failing(getattr(owner, name))) for owner, name in places]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
@pytest.mark.parametrize("folder", ["new", "earlier", "earlier with notes"])
def test_a_failure_at_any_step_changes_nothing(tmp_path, result, other, error, folder):
    if folder != "new":
        other.save(tmp_path / "fit")
    if "notes" in folder:
        write(tmp_path, "fit/notes.txt", "mine")
    before, entries = tree(tmp_path), set(tmp_path.rglob("*"))
    for step in range(100):
        with pytest.MonkeyPatch.context() as patch:
            for change in failing_at(step, error):
                patch.setattr(*change)
            try:
                result.save(tmp_path / "fit")
                break
            except (KeyboardInterrupt, InputError) as problem:
                assert problem is error or "No space left" in str(problem)
        assert tree(tmp_path) == before and set(tmp_path.rglob("*")) == entries, step
    assert step > 10 and set(tree(tmp_path / "fit")) - {"notes.txt"} == FILES


KILLED_AT_EACH_STEP = """
import os, shutil, sys
from io_samples import made_result
result = made_result("in/a.obj")
for step in range(100):
    shutil.copytree("fit", f"{step}/fit")
    if os.fork() == 0:
        calls = iter(range(1000))
        watched = ("os.rename", "os.remove", "os.mkdir", "ctypes.dlopen")
        sys.addaudithook(lambda event, _: event in watched and next(calls) == step and os.kill(os.getpid(), 9))
        result.save(f"{step}/fit")
        os._exit(0)
    if os.wait()[1] == 0:
        break
print(step)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and relies on the exchange of folders")
@pytest.mark.parametrize("notes", [{}, {"notes.txt": b"mine"}])
def test_a_kill_at_any_step_leaves_one_whole_result(tmp_path, result, other, notes):
    other.save(tmp_path / "fit")
    result.save(tmp_path / "fresh")
    for name, content in notes.items():
        write(tmp_path / "fit", name, content)
    old, new = tree(tmp_path / "fit"), tree(tmp_path / "fresh") | notes
    script = KILLED_AT_EACH_STEP.replace('"in/a.obj"', repr(str(tmp_path / "in/a.obj")))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    steps = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))
    assert 10 < steps < 99
    for folder in (tmp_path / f"{step}/fit" for step in range(steps)):
        assert notes or is_finished(folder)  # Among the user's files there is a moment with no report.json.
        load_run(folder)
        assert {name: data for name, data in tree(folder).items() if not name.startswith(".")} in (old, new)
        result.save(folder)
        assert tree(folder.parent) == {f"fit/{name}": data for name, data in new.items()}


def test_a_writer_at_work_is_not_taken_for_a_dead_one(tmp_path):
    with staging.staged(tmp_path / "fit", "done") as stage:
        (stage / "done").write_text("whole")
        staging.recover(tmp_path / "fit", "done")
    assert tree(tmp_path) == {"fit/done": b"whole"}


def test_a_forged_list_of_files_removes_nothing_outside(tmp_path, result):
    result.save(tmp_path / "fit")
    record.write_data(tmp_path / "fit/run.npz", result.run, [*FILES, "../in/b.txt", str(tmp_path / "in/b.txt")])
    theirs = write(tmp_path, "in/b.txt", "mine")
    result.save(tmp_path / "fit")
    assert theirs.exists()


def test_newer_versions_are_refused(tmp_path, result, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(record, "VERSION", 2)
        result.save(tmp_path / "data")
    result.report["version"] = 2
    result.save(tmp_path / "report")
    config = write(tmp_path, "config.yaml", "version: 2\nsource: a.obj\n")
    for read, path in (load_run, tmp_path / "data"), (load_run, tmp_path / "report"), (read_config, config):
        with pytest.raises(InputError, match="format version 2, and this release reads up to 1. Upgrade"):
            read(path)


def test_what_is_no_whole_run_is_refused(tmp_path, result):
    result.save(tmp_path / "fit")
    write(tmp_path, "fit/run.npz", (tmp_path / "fit/run.npz").read_bytes()[:-500])
    for name, cause in ("fit", "damaged"), ("in", "not the folder of a finished run"), ("gone", "no such folder"):
        with pytest.raises(InputError, match=cause):
            load_run(tmp_path / name)
    result.save(tmp_path / "fit")
    assert load_run(tmp_path / "fit").fit.report == result.report


def test_a_version_1_run_folder_still_opens(tmp_path):
    """The first release wrote this folder, for a small fox with four landmarks. Never write it again."""
    folder = Path(__file__).parents[1] / "stored" / "054d34f" / "run"
    run = load_run(folder)
    assert run.fit.report == json.loads((folder / "report.json").read_bytes())
    assert np.allclose(run.fit.vertices, read_file(folder / "fitted.obj").vertices)
    misses = np.linalg.norm(run.landmarks.on(run.fit.vertices) - run.landmarks.points, axis=1)
    assert np.allclose(misses, [pair["miss"] for pair in run.fit.report["landmarks"]["pairs"]], atol=1e-4)
    write_visuals(run, tmp_path, "default")
    assert "left ear" in (tmp_path / "report.html").read_text(encoding="utf-8")
    moved, _ = apply_file(folder, write(tmp_path, "points.npy", npy(run.source.vertices)), tmp_path / "moved.npy")
    assert np.allclose(np.load(moved), run.fit.vertices, atol=1e-5)
    config = read_config(folder)
    assert parse_options({key: config[key] for key in ("align", "rigidity", "solver", "terms")}).rigidity.weight == 0.5


def test_recovery_leaves_a_live_writers_folder_alone(tmp_path):
    with staged(tmp_path / "fit", "done") as stage:
        (stage / "done").write_text("whole")
        recover(tmp_path / "fit", "done")
    assert tree(tmp_path) == {"fit/done": b"whole"} and len(list(tmp_path.iterdir())) == 1
