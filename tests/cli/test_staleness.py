"""A summary or an atlas follows its runs, or says that it does not."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import fitmesh
from fitmesh.io.meshes import read_file
from fitmesh.study import build_atlas
from quick_fits import STORED, quick_fits  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process", "quick_fits")
BATCH = "source=head.ply", "target=heads", "output=out", "visuals=none"
ALONE = "config=out/s2", "output=out/s2", "rigidity.weight=2"


@pytest.fixture(autouse=True)
def heads(scratch):
    shutil.copytree(STORED / "6b2cf5a/heads", "heads")
    shutil.copy(STORED / "6b2cf5a/head.ply", ".")


def column(path, name):
    with open(path, encoding="utf-8-sig") as file:
        return [row[name] for row in csv.DictReader(file)]


def is_marked(page):
    assert ('role="alert">Outdated.' in Path(page).read_text("utf-8")) == Path(page).with_name("OUTDATED.txt").exists()
    return Path(page).with_name("OUTDATED.txt").exists()


@pytest.mark.parametrize("in_python", [False, True])
def test_a_run_that_is_refitted_alone_keeps_its_place(command, in_python):
    command(*BATCH)
    before = column("out/summary.csv", "distance.mean")
    if in_python:
        fitmesh.fit("head.ply", "heads/s2.ply", rigidity={"weight": 2}, visuals="none").save("out/s2")
    else:
        assert f"summary    {Path('out/summary.html').resolve()}" in command(*ALONE).out
    after, mended = column("out/summary.csv", "distance.mean"), Path("out/s2/fitted.ply").read_bytes()
    assert [old != new for old, new in zip(before, after)] == [False, True, False, False]
    assert np.allclose(np.load("out/stacked_vertices.npy")[1], read_file("out/s2/fitted.ply").vertices, atol=1e-4)
    assert not is_marked("out/summary.html")
    assert "(4 done before)" in command(*BATCH).out and Path("out/s2/fitted.ply").read_bytes() == mended


def test_a_failed_job_can_be_mended_alone(command):
    Path("heads/s2.ply").rename("whole.ply")
    Path("heads/s2.ply").write_text("ply")
    command(*BATCH)
    assert column("out/summary.csv", "status") == ["ok", "failed", "ok", "ok"]
    command(*BATCH, "target=whole.ply", "output=out/s2")
    assert column("out/summary.csv", "status") == ["ok"] * 4


@pytest.mark.parametrize("fault", ["manual_landmarks=s2.csv", "target_landmarks=marks"], ids=["fails", "refused"])
def test_resuming_keeps_the_mending_of_a_failed_job_until_its_target_changes(command, fault):
    Path("marks").mkdir()
    for name in "head.csv", "marks/s1.csv":
        Path(name).write_text("0\n5\n9\n")
    Path("s2.csv").write_text("broken")
    batch = *BATCH, "target=heads/s[12].ply", "source_landmarks=head.csv", fault
    assert "Failed: s2" in command(*batch).err
    command(*BATCH, "target=heads/s2.ply", "source_landmarks=head.csv", "output=out/s2")
    assert "Failed: s2" not in command(*batch).err and column("out/summary.csv", "status")[1] == "ok"
    shutil.copy("heads/s3.ply", "heads/s2.ply")
    assert "Failed: s2" in command(*batch).err


def test_apply_writes_for_every_run_of_a_batch_or_for_none(command, touch):
    command(*BATCH)
    touch("moved/s2.ply", "moved/s4.ply")
    ending = command("apply", "out", "head.ply", "moved")
    assert ending.status == 2 and "s2.ply" in ending.err and "s4.ply" in ending.err and len(os.listdir("moved")) == 2


def test_a_study_that_was_copied_without_its_hidden_folders_goes_on_and_loses_nothing(command, touch):
    batch = *BATCH, f"source_landmarks={STORED / '6b2cf5a/head.csv'}"
    command(*batch), command("atlas", "out", "rounds=0")
    for hidden in list(Path("out").rglob(".fit-mesh")):
        shutil.rmtree(hidden)
    touch("out/slicer/s1.mrk.json", "out/slicer/mine.mrk.json")
    ending = command(*batch)
    assert "(4 done before)" in ending.out and "now in earlier/" in ending.out
    assert Path("out/earlier/slicer/s1.mrk.json").read_bytes() == Path("out/slicer/mine.mrk.json").read_bytes()
    assert command("atlas", "out", "rounds=0").status == 0 and Path("out/atlas/earlier/mean.ply").exists()


def test_a_project_that_has_moved_finds_its_inputs(command, monkeypatch):
    command(*BATCH)
    Path("new").mkdir()
    for name in "head.ply", "heads", "out":
        os.rename(name, f"new/{name}")
    monkeypatch.chdir("new")
    assert "is gone" not in command("atlas", "out", "rounds=0").out and command(*ALONE).status == 0


def test_a_fit_of_another_scan_is_not_passed_off_as_the_jobs(command):
    command(*BATCH)
    command(*BATCH, "target=heads/s3.ply", "output=out/s2")
    assert [Path(name).stem for name in column("out/summary.csv", "target")] == ["s1", "s3", "s3", "s4"]
    Path("out/s1/fitted.ply").write_text("sculpted")
    notes = command("summary", "out").out
    assert "options than the batch's: s2." in notes and "the edit is not used: s1." in notes
    assert "(3 done before)" in command(*BATCH).out


def test_resuming_gives_its_landmarks_back_to_a_run_that_was_fitted_without(command):
    batch = *BATCH, f"source_landmarks={STORED / '6b2cf5a/head.csv'}"
    command(*batch), command(*BATCH, "target=heads/s2.ply", "output=out/s2")
    assert "(3 done before)" in command(*batch).out and "s2" in column("out/landmarks.csv", "specimen")


def test_a_list_without_names_cannot_serve_templates_in_two_orders(command):
    Path("marks").mkdir()
    for name, text in {"marks/s1": "a,0\nb,5\n", "marks/s2": "b,5\na,0\n", "manual": "0\n5\n"}.items():
        Path(f"{name}.csv").write_text(text)
    words = "source=heads/s[12].ply", "source_landmarks=marks", "target=heads/s3.ply", "manual_landmarks=manual.csv"
    ending = command(*BATCH, *words)
    assert ending.status == 2 and "manual.csv: its points have no names" in ending.err


def test_an_edited_list_of_jobs_is_spared(command):
    command(*BATCH)
    Path("out/jobs.json").write_text(edited := Path("out/jobs.json").read_text().replace('""', '"my note"'))
    ending = command(*BATCH)
    assert ending.status == 2 and "jobs.json" in ending.err and Path("out/jobs.json").read_text() == edited


def test_a_summary_that_cannot_follow_says_so(command):
    command(*BATCH)
    Path("out/summary.csv").write_text("mine")
    ending = command(*ALONE)
    assert ending.status == 0 and "is outdated. Run fit-mesh summary" in ending.out and is_marked("out/summary.html")
    assert "summary.csv: the result would overwrite it" in ending.out
    assert Path("out/summary.csv").rename("mine.csv").read_text() == "mine"
    assert command("summary", "out").status == 0 and not is_marked("out/summary.html")


def test_a_batch_that_is_interrupted_leaves_its_summary_marked(command, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    command(*BATCH)
    monkeypatch.setattr("fitmesh.study.summary.write_shapes", interrupt)
    assert command(*BATCH, "rigidity.weight=2").status == 130 and is_marked("out/summary.html")


@pytest.mark.parametrize("change", [ALONE, (*BATCH, "target=heads/s[123].ply")], ids=["refit", "fewer"])
def test_an_atlas_is_marked_from_when_its_runs_change_until_it_is_made_again(command, change):
    command(*BATCH)
    command("atlas", "out", "rounds=0")
    assert "outdated" not in command(*BATCH).out and not is_marked("out/atlas/atlas.html")
    command(*change)
    assert is_marked("out/atlas/atlas.html") and "atlas/ is outdated" in command("summary", "out").out
    command("atlas", "out", "rounds=0")
    assert not is_marked("out/atlas/atlas.html") and "is outdated" not in command("summary", "out").out


def test_an_interrupted_atlas_resumes_and_leaves_no_scratch_file(command, quick_fits):  # noqa: F811
    def watch():
        if len(quick_fits) in (2, 7):  # In the review, and in a round.
            raise KeyboardInterrupt

    command(*BATCH), shutil.copytree("out", "twin"), quick_fits.clear()
    whole, count = build_atlas("twin", rounds=2), len(quick_fits)
    quick_fits.clear()
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            build_atlas("out", rounds=2, watch=watch)
    assert np.array_equal(build_atlas("out", rounds=2).model.scores, whole.model.scores)
    assert len(quick_fits) == count + 2 and not Path("out/.refining").exists()
    quick_fits.clear()
    with pytest.raises(KeyboardInterrupt):
        build_atlas("out", rounds=1, watch=watch)
    assert Path("out/.refining").exists()
    build_atlas("out", rounds=0)
    assert not Path("out/.refining").exists()


def test_an_atlas_names_a_specimen_that_is_there_twice(command):
    shutil.copy("heads/s2.ply", "heads/twin.ply")
    command(*BATCH)
    assert "may count twice: s2 and twin." in command("atlas", "out", "rounds=0").out
    assert column("out/atlas/specimens.csv", "duplicate_of") == ["", "", "", "", "s2"]


@pytest.mark.parametrize("rounds", [0, 1])
def test_an_stls_coincident_corners_count_once(command, rounds):
    mesh = trimesh.load("head.ply", process=False)
    mesh.export("head.stl")
    command(*BATCH)
    command(*BATCH, "source=head.stl", "output=soup")
    plain, soup = build_atlas("out", rounds), build_atlas("soup", rounds)
    assert np.allclose(soup.sizes, plain.sizes) and np.allclose(soup.model.scores, plain.model.scores)
    for name in "atlas/mean", "mean_shape":
        corners = read_file(f"out/{name}.ply").vertices[mesh.faces.ravel()]
        assert np.allclose(read_file(next(Path("soup").glob(f"{name}.*"))).vertices, corners, atol=1e-4)
