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
from fitmesh.runs import ownership, record
from fitmesh.runs.config import read_config
from fitmesh.runs.folder import is_finished, load_run
from fitmesh.runs.publishing import publishing, recover
from io_samples import MESHES, bend, made_result, obj, png, tree, write

FILES = {"fitted.obj", "report.json", "distance.ply", "config.yaml", "run.npz", "look.mtl", "maps/skin.png"}
SINGLE = (
    b"ply\nformat binary_little_endian 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    b"element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
) + b"".join([np.eye(4, 3, dtype="<f4").tobytes(), bytes([3, 0, 1, 2, 3, 0, 3, 1])])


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


@pytest.mark.parametrize("name", sorted(FILES - {"look.mtl", "maps/skin.png"}))
def test_a_changed_file_of_the_earlier_result_is_not_replaced(tmp_path, result, name):
    result.save(tmp_path / "fit")
    write(tmp_path / "fit", name, (tmp_path / "fit" / name).read_bytes()[::-1])
    before = tree(tmp_path)
    with pytest.raises(InputError, match=f"{name}: the result would overwrite it"):
        result.save(tmp_path / "fit")
    assert tree(tmp_path) == before


def test_a_changed_file_is_not_removed_and_a_change_in_the_middle_of_a_large_one_shows(tmp_path, result, other):
    write(tmp_path, "in/maps/skin.png", texture := png() + bytes(3 * 2**20))
    made_result(tmp_path / "in/a.obj").save(tmp_path / "fit")
    mine = write(tmp_path, "fit/maps/skin.png", retouched := texture[: 3 * 2**19] + b"!" + texture[3 * 2**19 + 1 :])
    other.save(tmp_path / "fit")
    assert mine.read_bytes() == retouched and not (tmp_path / "fit/look.mtl").exists()


def test_a_config_that_was_edited_to_fit_again_stays(tmp_path, result):
    result.save(tmp_path / "fit")
    config = tmp_path / "fit/config.yaml"
    config.write_text(text := "# Stiffer.\n" + config.read_text().replace("rings: 2", "rings: 3"))
    result.run.config["rigidity"]["rings"] = 3
    result.save(tmp_path / "fit")
    assert config.read_text() == text and load_run(tmp_path / "fit").config["rigidity"]["rings"] == 3


def test_a_file_of_the_earlier_result_that_is_an_input_stays(tmp_path, result, other):
    result.save(tmp_path / "fit")
    other.inputs += (tmp_path / "fit/maps/skin.png",)
    other.save(tmp_path / "fit")
    assert (tmp_path / "fit/maps/skin.png").exists() and not (tmp_path / "fit/look.mtl").exists()


def test_a_fit_far_from_the_origin_loses_nothing_in_any_file(tmp_path):
    far = made_result(write(tmp_path, "a.ply", SINGLE), lambda points: bend(points) + (5e5, 5.4e6, 300))
    far.save(tmp_path / "fit")
    for path in tmp_path / "fit/fitted.ply", tmp_path / "fit/distance.ply", far.apply(tmp_path / "a.ply", tmp_path):
        assert np.abs(read_file(path).vertices - far.vertices).max() < 1e-5, path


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
@pytest.mark.parametrize("folder", ["new", "earlier with notes"])
def test_a_failure_changes_nothing_until_all_is_written_and_then_leaves_the_new_result(
    tmp_path, result, other, error, folder
):
    if folder != "new":
        other.save(tmp_path / "fit")
        write(tmp_path, "fit/notes.txt", "mine")
    before, entries = tree(tmp_path), set(tmp_path.rglob("*"))
    for step in range(100):
        with pytest.MonkeyPatch.context() as patch:
            for change in failing_at(step, error):
                patch.setattr(*change)
            with pytest.raises((KeyboardInterrupt, InputError)) as problem:
                result.save(tmp_path / "fit")
        if tree(tmp_path) != before:
            break
        assert set(tmp_path.rglob("*")) == entries, step
        assert problem.value is error or "(No space left on device). Nothing there was changed" in str(problem.value)
    assert "Nothing there" not in str(problem.value)
    assert step > 2 * len(FILES) and set(tree(tmp_path / "fit")) - {"notes.txt"} == FILES
    assert set(ownership.own_files(tmp_path / "fit", "run")) == FILES


KILLED_AT_EACH_STEP = """
import os, shutil, sys
import filelock
from io_samples import made_result
result = made_result("in/a.obj")
for step in range(100):
    shutil.copytree("fit", f"{step}/fit")
    if os.fork() == 0:
        calls = iter(range(1000))
        watched = ("os.rename", "os.remove", "os.rmdir")
        sys.addaudithook(lambda event, _: event in watched and next(calls) == step and os.kill(os.getpid(), 9))
        result.save(f"{step}/fit")
        os._exit(0)
    if os.wait()[1] == 0:
        break
print(step)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_kill_at_any_step_leaves_one_whole_result_and_no_scratch(tmp_path, result, other):
    other.save(tmp_path / "fit")
    result.save(tmp_path / "fresh/fit")  # As deep as the killed ones, since a run records the way to its inputs.
    write(tmp_path, "fit/notes.txt", "mine")
    old, new = tree(tmp_path / "fit"), tree(tmp_path / "fresh/fit") | {"notes.txt": b"mine"}
    script = KILLED_AT_EACH_STEP.replace('"in/a.obj"', repr(str(tmp_path / "in/a.obj")))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    steps = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))
    assert 10 < steps < 99
    for folder in (tmp_path / f"{step}/fit" for step in range(steps)):
        seen = {name: data for name, data in tree(folder).items() if not name.startswith(".")}
        assert seen in (old, new) or not is_finished(folder)
        load_run(folder)
        assert tree(folder) in (old, new) and os.listdir(folder / ".fit-mesh") == ["run.json"]
        assert set(ownership.own_files(folder, "run")) == set(tree(folder)) - {"notes.txt"}


def test_a_writer_at_work_is_neither_taken_for_a_dead_one_nor_joined(tmp_path, result):
    with publishing(tmp_path / "fit", "run") as stage:
        (stage / "done").write_text("whole")
        recover(tmp_path / "fit")
        with pytest.raises(InputError, match="another fit-mesh is writing there"):
            result.save(tmp_path / "fit")
    assert tree(tmp_path / "fit") == {"done": b"whole"}


def test_a_record_that_names_files_outside_removes_none(tmp_path, result):
    result.save(tmp_path / "fit")
    theirs = write(tmp_path, "in/b.txt", "mine")
    files = dict.fromkeys(["../in/b.txt", str(theirs)], ownership.content(theirs))
    ownership.write_record(tmp_path / "fit/.fit-mesh/run.json", ownership.recorded(tmp_path / "fit", "run") | files)
    result.save(tmp_path / "fit")
    assert theirs.exists()


def test_newer_versions_are_refused(tmp_path, result, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(record, "VERSION", 3)
        result.save(tmp_path / "data")
    result.report["version"] = 2
    result.save(tmp_path / "report")
    config = write(tmp_path, "config.yaml", "version: 2\nsource: a.obj\n")
    for read, path in (load_run, tmp_path / "data"), (load_run, tmp_path / "report"), (read_config, config):
        with pytest.raises(InputError, match=r"format version (2.*up to 1|3.*up to 2)\. Upgrade"):
            read(path)


def test_what_is_no_whole_run_is_refused(tmp_path, result):
    result.save(tmp_path / "fit")
    write(tmp_path, "fit/run.npz", (tmp_path / "fit/run.npz").read_bytes()[:-500])
    for name, cause in ("fit", "damaged"), ("in", "not the folder of a finished run"), ("gone", "no such folder"):
        with pytest.raises(InputError, match=cause):
            load_run(tmp_path / name)
    (tmp_path / "fit/run.npz").unlink()
    result.save(tmp_path / "fit")
    assert load_run(tmp_path / "fit").fit.report == result.report
