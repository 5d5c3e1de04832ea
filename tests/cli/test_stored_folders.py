"""Each folder in tests/stored was written by the release that it is named after. Never write one again."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fitmesh.io.meshes import read_file
from fitmesh.runs.apply import apply_file
from fitmesh.runs.config import read_config
from fitmesh.runs.folder import load_run
from fitmesh.runs.record import read_about
from fitmesh.runs.run import METHOD
from fitmesh.visuals.page import page
from fitmesh.visuals.scene import build_scene
from fitmesh.visuals.viewer.browsing import worst_first
from io_samples import tree
from quick_fits import STORED, quick_fits  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process", "quick_fits")
BATCHES = {
    "054d34f/batch": "source=fox.obj target=scans",
    "054d34f/sweep": "-m source=fox.obj target=scans/waving.obj rigidity.weight=0.5,2",
    "6b2cf5a/study": "source=head.ply target=heads source_landmarks=head.csv",
    "6b2cf5a/sequence": "source=fox.obj target=frames sequence=true",
}
RUNS = {"054d34f/run": 1, "6b2cf5a/rigged": 1, **dict(zip(BATCHES, (2, 2, 4, 3)))}


def opened(name):
    """A copy of the folder, among its inputs."""
    release = STORED / Path(name).parent
    shutil.copytree(release / "inputs" if (release / "inputs").exists() else release, ".", dirs_exist_ok=True)
    return Path(shutil.copytree(STORED / name, "out"))


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def holds(new, old):
    return len(new) == len(old) and all(a.items() <= b.items() for a, b in zip(old, new))


@pytest.mark.parametrize("name", RUNS)
def test_every_run_is_found_loaded_shown_and_applied_and_stays_as_it_is(name):
    before = tree(folder := opened(name))
    assert len(places := worst_first(folder)) == RUNS[name]
    for place in places:
        run, stored = load_run(place), json.loads((place / "report.json").read_bytes())
        assert stored.items() <= run.fit.report.items() and run.method == (1 if "054d34f" in name else 2)
        assert np.allclose(run.fit.vertices, read_file(next(place.glob("fitted.*"))).vertices, atol=1e-4)
        assert read_config(place)["rigidity"] == run.config["rigidity"] and not run.mirrored
        np.save("points.npy", run.source.vertices)
        assert np.allclose(np.load(apply_file(place, "points.npy", "moved.npy")[0]), run.fit.vertices, atol=1e-4)
    html = page(run, build_scene(run), place)
    assert ('value="doubt"' in html) == ("Confidence" in html) == (run.method == 2)
    assert tree(folder) == before and not list(folder.rglob(".fit-mesh"))


def test_a_runs_landmarks_are_kept():
    run = load_run(STORED / "054d34f/run")
    misses = np.linalg.norm(run.landmarks.on(run.fit.vertices) - run.landmarks.points, axis=1)
    assert np.allclose(misses, [pair["miss"] for pair in run.fit.report["landmarks"]["pairs"]], atol=1e-4)
    assert run.landmarks.names == ("nose", "left ear", "right paw", "tail tip")


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_is_summed_up_with_all_that_it_held(name, command):
    folder = opened(name)
    tables = {path: rows(path) for path in (folder / "summary.csv", *folder.glob("landmarks.csv"))}
    arrays = {path: np.load(path) for path in folder.glob("*.npy")}
    ending = command("summary", "out")
    assert ending.status == 0 and "outdated" not in ending.out and not (folder / ".fit-mesh.json").exists()
    assert all(holds(rows(path), old) for path, old in tables.items())
    assert all(np.array_equal(np.load(path), array) for path, array in arrays.items())
    assert (folder / "earlier/summary.csv").exists() == ("054d34f" in name)  # It kept no hashes.


@pytest.mark.parametrize("name, count", [("054d34f/batch", 2), ("6b2cf5a/study", 4), ("6b2cf5a/sequence", 3)])
def test_a_batch_gives_an_atlas_and_moves_a_file(name, count, command):
    run = load_run(worst_first(opened(name))[0])
    assert command("atlas", "out", "rounds=1").status == 0 and len(rows("out/atlas/scores.csv")) == count
    np.save("points.npy", run.source.vertices)
    assert command("apply", "out", "points.npy").status == 0 and len(tree(Path("out/points-moved"))) == count


@pytest.mark.parametrize("name", BATCHES)
def test_resuming_fits_every_run_again_and_loses_no_earlier_file(name, command, request):
    words, done = [*BATCHES[name].split(), "output=out", "visuals=none"], request.getfixturevalue("quick_fits")
    before = {place: tree(place) for place in worst_first(opened(name))}
    command(*words)
    assert len(done) == RUNS[name] and set(worst_first(Path("out"))) == set(before)
    assert all(tree(run / "earlier") == old and read_about(run).method == METHOD for run, old in before.items())
    assert Path("out/atlas/OUTDATED.txt").exists() == (name == "6b2cf5a/study")
    assert f"({RUNS[name]} done before)" in command(*words).out and len(done) == RUNS[name]


def test_a_refit_keeps_the_earlier_run_and_what_apply_wrote(command):
    before = tree(opened("6b2cf5a/rigged"))
    ending = command("source=fox.glb", "target=frames/frame1.ply", "output=out", "visuals=none")
    assert ending.status == 0 and f"set aside  {Path('out/earlier')}" in ending.out
    assert Path("out/fox-moved.obj").read_bytes() == before.pop("fox-moved.obj") and tree(Path("out/earlier")) == before


@pytest.mark.parametrize("action, name", [("summary", "slicer/s1.mrk.json"), ("atlas", "atlas/scores.csv")])
def test_a_file_that_was_edited_since_is_spared(action, name, command):
    path = opened("6b2cf5a/study") / name
    path.write_bytes(edited := path.read_bytes().replace(b"1", b"2"))
    assert "the result would overwrite it" in command(action, "out").err and path.read_bytes() == edited


def test_a_batch_of_two_methods_says_so_and_old_scratch_goes(command, touch):
    opened("6b2cf5a/study")
    touch("out/.atlas-x1/fits.npy")
    command("source=head.ply", "target=heads/s2.ply", "source_landmarks=head.csv", "output=out/s2", "visuals=none")
    for words in ["summary", "out"], ["atlas", "out", "rounds=0"]:
        assert "An older version of the method than the others' made s1, s3, s4." in command(*words).out
    assert not Path("out/.atlas-x1").exists()
    assert "(1 done before)" in command(*BATCHES["6b2cf5a/study"].split(), "output=out", "visuals=none").out
