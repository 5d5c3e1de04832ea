"""The command with one fit: what it writes, what it says, and how it refuses."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from examples import fox

from fitmesh.io.meshes import read_shape
from fitmesh.registration import pipeline

FIT = "source=fox.obj", "target=scans/a.obj", "visuals=none"


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_fit_writes_its_run_folder_and_nothing_else(studio, command):
    before = everything()
    ending = command("source=fox.obj", "target=scans/a.obj")
    assert (ending.status, ending.err) == (0, "")
    assert "fits/fox-to-a/fitted.obj" in ending.out and "fits/fox-to-a/report.html" in ending.out
    assert {str(Path(name).parent) for name in everything().keys() - before.keys()} == {
        ".",
        "fits",
        "fits/fox-to-a",
        "fits/fox-to-a/.fit-mesh",
    }
    assert sorted(os.listdir()) == ["fits", "fox.obj", "scans"]
    start, fitted, truth = (
        read_shape(name).vertices for name in ("fox.obj", "fits/fox-to-a/fitted.obj", "scans/a.obj")
    )
    assert np.abs(fitted - truth).mean() < 0.3 * np.abs(start - truth).mean()


def test_a_saved_config_repeats_the_run_from_anywhere_and_keys_change_it(write_fox, command, monkeypatch):
    write_fox("a, ${b}/fox.obj")
    write_fox("a, ${b}/it's [1].obj", 0.1)
    words = "source=a, ${b}/fox.obj", "target=a, ${b}/it's [1].obj", "visuals=none", "rigidity.weight=3"
    assert command(*words, "output=first, x=1").status == 0
    monkeypatch.chdir("a, ${b}")
    assert command("config=../first, x=1", "output=second").status == 0
    for name in "fitted.obj", "config.yaml":
        assert Path("second", name).read_bytes() == Path("../first, x=1", name).read_bytes()
    shown = command("config=second/config.yaml", "rigidity=k_ring", "visuals=default", "--cfg", "job").out
    assert "weight: 3.0" in shown and "neighbourhood: k_ring" in shown and "visuals: default" in shown


@pytest.mark.parametrize(
    "line", ["source: 5", "strict: maybe", "regions: {fixed: [1]}", "rigidity: {wieght: 2}", "texture_size: 1"]
)
def test_a_config_file_is_checked_as_the_keys_are(studio, command, line):
    Path("mine.yaml").write_text(line)
    ending = command("config=mine.yaml", "target=scans/a.obj")
    assert ending.status == 2 and "mine.yaml" in ending.err and line.partition(":")[0] in ending.err


def test_a_term_from_the_working_directory_changes_the_fit(studio, command, monkeypatch):
    Path("my_terms.py").write_text("def squash(state, axis):\n    return state.vertices[:, axis].var()\n")
    monkeypatch.delitem(sys.modules, "my_terms", raising=False)
    term = "+terms.flat._target_=my_terms.squash", "+terms.flat.axis=2", "+terms.flat.weight=10"
    assert command(*FIT, *term, "solver.iterations=5", "output=flat").status == 0
    assert read_shape("flat/fitted.obj").vertices[:, 2].std() < 0.9 * read_shape("scans/a.obj").vertices[:, 2].std()


def test_a_users_own_experiment_is_found_in_their_folder(command):
    Path("my, configs/experiment").mkdir(parents=True)
    Path("my, configs/experiment/stiff.yaml").write_text("# @package _global_\nrigidity:\n  weight: 7\n")
    assert "weight: 7.0" in command("--config-dir", "my, configs", "experiment=stiff", "--cfg", "job").out


@pytest.mark.parametrize(("strict", "status"), [("false", 0), ("true", 3)])
def test_a_poor_fit_is_written_with_a_warning(dust, command, strict, status):
    ending = command("source=fox.obj", f"target={dust}", "visuals=none", "output=out", f"strict={strict}")
    report = json.loads(Path("out/report.json").read_text())
    assert (ending.status, report["status"]) == (status, "poor")
    assert f"Warning: {report['warnings'][0]}" in ending.err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["rigidity.wieght=2"], "Did you mean 'rigidity.weight'"),
        (["+outptu=x"], "Did you mean 'output'"),
        (["stiffness=2"], "Did you mean 'rigidity.weight'"),
        (["terms.plain.weight=2"], "Did you mean 'terms.plane'"),
        (["--output=x"], "Write output=VALUE"),
        (["scans/b.obj"], "put a glob in quotes"),
        (["solver=newtn"], "one of adam, lbfgs, newton"),
        (["rigidity=2"], "use rigidity.weight"),
        (["rigidity.weight=soft"], "rigidity.weight=soft"),
        (["rigidity.weight=0,5"], "Add -m"),
        (["-m", "rigidity.weight=0.5,", "1"], "or after a comma"),
        (["align=maybe"], "one of auto, none"),
        (["threads=(2"], "threads=(2"),
        (["target=scans/a.obj,scans/b.obj"], "Add -m"),
        (["target=nowhere.ply"], "nowhere.ply"),
        (["source="], "There is no source"),
        (["output=fox.obj"], "fox.obj"),
        (["config=scans"], "config.yaml"),
        (["hydra/launcher=joblib"], "Add -m"),
        (["-m", "hydra.launcher.n_jobs=1,2"], "cannot be swept"),
        (["target=scans", "source=nowhere.obj"], "nowhere.obj"),
        (["target=scans", "output=fox.obj"], "fox.obj"),
        (["target=scans", "landmarks=marks/*.csv"], "marks/*.csv"),
    ],
    ids=str,
)
def test_bad_input_gets_one_message_and_changes_nothing(studio, command, words, said):
    before = everything()
    ending = command(*FIT, *words)
    assert (ending.status, ending.out, ending.err.count("\n")) == (2, "", 1)
    assert said in ending.err
    assert everything() == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["veiw", "x"], "Did you mean 'fit-mesh view'"),
        (["apply", "x"], "fit-mesh apply RUN FILE [OUT]"),
        (["apply", "scans", "fox.obj"], "scans"),
        (["apply", "scans", "fox.obj", "output=x.obj"], "takes only paths, and no output=x.obj"),
        (["apply", "scans", "fox.obj", "-o"], "takes only paths"),
        (["summary", "scans"], "scans holds no runs"),
        (["summary", "nowhere"], "nowhere"),
        (["view", "nowhere"], "nowhere"),
        (["pick", "fox.obj", "nowhere.ply"], "nowhere.ply"),
    ],
    ids=str,
)
def test_subcommands_refuse_in_the_same_way(studio, command, words, said):
    ending = command(*words)
    assert (ending.status, ending.err.count("\n")) == (2, 1)
    assert said in ending.err


def test_apply_moves_a_file_as_the_fit_moved_the_source(studio, command):
    command(*FIT, "output=run")
    assert command("apply", "run", "fox.obj", "moved.obj").status == 0
    np.testing.assert_allclose(read_shape("moved.obj").vertices, read_shape("run/fitted.obj").vertices, atol=1e-5)


def test_an_interrupt_leaves_nothing_behind(studio, command, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "register", interrupt)
    before = everything()
    assert command(*FIT).status == 130
    assert everything() == before


@pytest.mark.parametrize(("target", "bar"), [("scans/a.obj", "% |"), ("scans", "2/2 |")])
def test_a_terminal_gets_a_progress_bar(studio, command, in_process, monkeypatch, target, bar):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert bar in command(*FIT, f"target={target}").err


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"hydra", "numpy", "torch"}),
        (["sorce=a"], {"hydra", "numpy", "torch"}),
        (["source=a", "target=b"], {"torch"}),
    ],
    ids=["help", "typo", "missing file"],
)
def test_help_and_refusals_wait_for_no_heavy_import(words, unwanted):
    script = f"import sys; from fitmesh.cli.main import main; main({words}); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "fitmesh.cli.main" in imported
    assert not unwanted.intersection(imported)


def test_an_easy_fit_imports_no_more_of_scipy_than_its_sparse_matrices(studio):
    script = f"import sys; from fitmesh.cli.main import main; main({FIT}); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"scipy.sparse", "scipy.linalg", "scipy.spatial", "scipy.optimize"} & set(imported) == {"scipy.sparse"}


def test_default_fits_with_their_pictures_and_pages_never_import_torch(studio):
    Path("torch.py").write_text("raise RuntimeError('torch was imported')")  # Workers find this one first, too.
    np.save("cloud.npy", fox.mesh(2000)[0])
    script = """
import fitmesh, fitmesh.cli.main
fitmesh.fit("fox.obj", "cloud.npy", output="one").apply([0, 0, 0])
fitmesh.cli.main.main(["source=fox.obj", "target=scans/a*", "output=many"])
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": os.getcwd()}, check=True)
    for name in "one/report.html", "one/preview.png", "many/a/report.html", "many/summary.html":
        assert Path(name).exists()


def test_a_closed_pipe_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "fitmesh", "--help"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_only_an_interrupted_batch_speaks_of_going_on(studio, command, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("fitmesh.visuals.viewer.browsing.worst_first", interrupt)
    monkeypatch.setattr("fitmesh.cli.many.launch", interrupt)
    viewed, fitted = command("view", "run"), command(*FIT, "target=scans")
    assert (viewed.status, viewed.err) == (130, "fit-mesh: Interrupted.\n")
    assert fitted.status == 130 and "run the same command" in fitted.err


def test_the_closing_lines_name_the_coloured_file(studio, command):
    points = read_shape("scans/a.obj").vertices
    np.savetxt("painted.xyz", np.c_[points, np.full(points.shape, 200)])
    assert "fitted.obj, coloured.ply\n" in command(*FIT, "target=painted.xyz", "colours=true", "align=none").out
