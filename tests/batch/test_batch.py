"""Batches, sequences and sweeps: what is done, what is kept, and what the summary holds."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fitmesh.batch import worker
from fitmesh.batch.ledger import Ledger
from fitmesh.io.meshes import read_shape
from fitmesh.registration import pipeline
from fitmesh.registration.preprocess import source as sources
from visuals.made_runs import made_run

pytestmark = pytest.mark.usefixtures("studio", "in_process")
BATCH = "source=fox.obj", "target=scans", "output=out", "visuals=none"


@pytest.fixture
def fits(monkeypatch):
    """Each fit that is asked for, as its target's stem and its start. To save time, the answer is just the target."""
    done = []

    def register(prepared, target, *arguments, start=None, **options):
        if start is None or not done or done[-1][0] != Path(target.name).stem:  # A reference is fitted twice.
            done.append((Path(target.name).stem, start))
        is_alike = len(target.vertices) == len(prepared.shape.vertices)
        return made_run(prepared.shape, target, (target if is_alike else prepared.shape).vertices).fit

    monkeypatch.setattr(pipeline, "register", register)
    return done


def redone(fits):
    names = [name for name, _ in fits]
    fits.clear()
    return names


def summary():
    with open("out/summary.csv", encoding="utf-8-sig", newline="") as file:
        return {row["run"]: row for row in csv.DictReader(file)}


def test_a_broken_target_is_named_and_stops_no_other(command, fits, monkeypatch):
    Path("scans/a2.obj").write_text("v 0 0 0\nf 1 2 3\n")
    prepared, prepare = [], sources.prepare_template
    monkeypatch.setattr(sources, "prepare_template", lambda *given: prepared.append(1) or prepare(*given))
    monkeypatch.setattr(worker, "_prepared", [])
    ending = command(*BATCH)
    assert (ending.status, len(prepared)) == (1, 1)
    assert "2 ok, 1 failed" in ending.out and "Failed: a2: scans/a2.obj, line 2" in ending.err
    assert {name: row["status"] for name, row in summary().items()} == {"a": "ok", "a2": "failed", "b": "ok"}
    files = ["a", "b", "jobs.json", "mean_shape.ply", "stacked_vertices.npy", "summary.csv", "summary.html"]
    assert sorted(os.listdir("out")) == [".fit-mesh", *files]

    written = Path("out/summary.csv").read_bytes()
    Path("out/summary.csv").unlink()
    assert command("summary", "out").status == 0
    assert Path("out/summary.csv").read_bytes() == written


def test_a_batch_prints_its_warnings_with_like_ones_in_a_line(command, fits, write_fox):
    for name, lost in ("b", 2), ("c7", 3), ("d", 0):
        cloud = np.vstack([write_fox("fox.obj"), np.full((lost, 3), np.nan)])
        np.save(f"scans/{name}.npy", cloud)
    Path("fox.obj").write_text("mtllib lost.mtl\n" + Path("fox.obj").read_text())
    for _ in "fitted", "kept":
        ending = command(*BATCH, "target=scans/*.npy")
        material, dropped = (line for line in ending.err.splitlines() if line.startswith("Warning"))
        assert ending.status == 0 and material.startswith("Warning for b, c7, d: ") and "lost.mtl" in material
        assert dropped.startswith("Warning for b, c7: ") and "finite" in dropped and "as for b" in dropped
        assert "as for" not in material


@pytest.mark.parametrize(("source", "marks"), [("templates/b.obj", "marks/b.txt"), ("templates", "marks")])
def test_landmarks_that_are_off_their_template_are_refused_before_any_fit(command, fits, write_fox, source, marks):
    Path("marks").mkdir()
    for name, unit in ("a", 1), ("b", 1000):
        np.savetxt(f"marks/{name}.txt", unit * write_fox(f"templates/{name}.obj")[::100])
    ending = command(*BATCH, f"source={source}", f"source_landmarks={marks}")
    assert ending.status == 2 and "marks/b.txt" in ending.err
    assert not fits and not Path("out").exists()


def test_a_bug_in_one_job_stops_no_other(command, fits, monkeypatch):
    register = pipeline.register
    monkeypatch.setattr(
        pipeline, "register", lambda *given, **more: 1 / 0 if "a.obj" in given[1].name else register(*given, **more)
    )
    assert command(*BATCH).status == 1
    assert "ZeroDivisionError" in summary()["a"]["message"] and summary()["b"]["status"] == "ok"


def test_running_again_does_only_what_is_missing_or_changed(command, fits, write_fox):
    command(*BATCH)
    assert redone(fits) == ["a", "b"]
    shutil.copytree("scans", "moved", copy_function=shutil.copy)
    assert "2 done before" in command(*BATCH, "target=moved", "threads=1").out
    assert redone(fits) == []

    state = os.stat("scans/b.obj")
    Path("scans/b.obj").write_text(Path("scans/b.obj").read_text().replace("1", "2", 1))
    os.utime("scans/b.obj", ns=(state.st_atime_ns, state.st_mtime_ns))
    write_fox("scans/c.obj", 0.15)
    command(*BATCH)
    assert redone(fits) == ["b", "c"]

    Path("out/a/fitted.obj").unlink()
    command(*BATCH)
    assert redone(fits) == ["a"]
    command(*BATCH, "target=scans/a*", "rigidity.weight=2")
    assert redone(fits) == ["a"]


def test_a_batch_of_another_version_is_fitted_again_and_loses_nothing(command, fits):
    shutil.copytree(Path(__file__).parents[1] / "stored/6b2cf5a", ".", dirs_exist_ok=True)
    old = Path("sequence/frame2/fitted.obj").read_bytes()
    words = "source=fox.obj", "target=frames", "output=sequence", "sequence=true", "visuals=none"
    ending = command(*words)
    assert ending.status == 0 and "done again: frame1, frame2, frame3" in ending.err
    assert redone(fits) == ["frame1", "frame2", "frame3"]
    assert old in [path.read_bytes() for path in Path("sequence/frame2").glob("*/fitted.obj")]
    assert "done again" not in command(*words).err and not fits


@pytest.mark.parametrize("file", ["fox.mtl", "marks/a.csv", "held.txt", "pull.py"])
def test_a_change_in_any_input_counts(command, fits, file):
    Path("marks").mkdir()
    Path("fox.obj").write_text("mtllib fox.mtl\n" + Path("fox.obj").read_text())
    Path("fox.mtl").write_text("newmtl fur\n")
    Path("marks/a.csv").write_text("source_vertex,target_vertex\n0,0\n100,100\n200,200\n")
    Path("held.txt").write_text("1 2 3\n")
    Path("pull.py").write_text("def term(state):\n    return 0 * state.vertices.sum()\n")
    words = *BATCH, "target=scans/a*", "landmarks=marks", "regions.stiff=held.txt", "+terms.x._target_=pull.term"
    for count, addition in (1, ""), (0, ""), (1, "\n"), (0, ""):
        Path(file).write_text(Path(file).read_text() + addition)
        assert command(*words).status == 0
        assert len(redone(fits)) == count


def test_a_target_that_broke_is_a_failure_though_its_old_result_stays(command, fits):
    command(*BATCH)
    old = Path("out/b/fitted.obj").read_bytes()
    Path("scans/b.obj").write_text("")
    assert command(*BATCH).status == 1
    assert summary()["b"]["status"] == "failed" and len(np.load("out/stacked_vertices.npy")) == 1
    assert Path("out/b/fitted.obj").read_bytes() == old


def test_a_frame_starts_from_the_last_that_did_not_fail(command, fits, write_fox):
    for number in 1, 3, 10:
        write_fox(f"frames/{number}.obj", number / 50)
    Path("frames/2.obj").write_text("")
    words = *BATCH, "target=frames", "sequence=true"
    assert command(*words).status == 1
    assert fits[0][1] is None
    for (_, start), before in zip(fits[1:], ["1", "3"]):
        np.testing.assert_allclose(start, read_shape(f"out/{before}/fitted.obj").vertices, atol=1e-5)
    assert redone(fits) == ["1", "3", "10"]
    command(*words)
    assert redone(fits) == []
    write_fox("frames/3.obj", 0.1)
    command(*words)
    assert redone(fits) == ["3", "10"]


def test_a_poor_frame_is_passed_over_and_a_frame_with_landmarks_leads_its_neighbours(command, fits, write_fox):
    for number in range(1, 8):
        write_fox(f"frames/{number}.obj", number / 50)
    Path("marks.csv").write_text("source_vertex,target_vertex\n0,0\n")
    Path("jobs.csv").write_text("target,landmarks\n" + "".join(f"frames/{n}.obj,\n" for n in range(1, 8)))
    words, register = (
        ("source=fox.obj", "jobs=jobs.csv", "sequence=true", "output=out", "visuals=none"),
        pipeline.register,
    )

    def judged(template, target, *arguments, **options):
        fit = register(template, target, *arguments, **options)
        fit.report.update(status="poor" if Path(target.name).stem == "2" else "ok", warnings=["A doubt."])
        return fit

    def origins():
        runs = {name: read_shape(f"out/{name}/fitted.obj").vertices for name in "1234567"}
        found = [
            (name, start is not None and min(runs, key=lambda n: abs(runs[n] - start).max())) for name, start in fits
        ]
        fits.clear()
        return [f"{name}<{origin or ''}" for name, origin in found]

    pipeline.register = judged  # The fixture puts the real one back.
    command(*words)
    assert origins() == ["1<", "2<1", "3<1", "4<3", "5<4", "6<5", "7<6"]
    Path("jobs.csv").write_text(Path("jobs.csv").read_text().replace("6.obj,", "6.obj,marks.csv"))
    command(*words)
    assert origins() == ["6<", "5<6", "4<5", "7<6"]


def test_the_mean_shape_is_free_of_frames_units_and_poor_fits(command, dust):
    wave = read_shape("scans/b.obj")
    Path("scans/a.obj").unlink()
    far = 1000 * Rotation.from_euler("y", 70, degrees=True).apply(wave.vertices) + 5000
    Path("scans/c.obj").write_text(
        "".join([f"v {x} {y} {z}\n" for x, y, z in far] + [f"f {a} {b} {c}\n" for a, b, c in wave.faces + 1])
    )
    ending = command(*BATCH, "strict=true")
    assert ending.status == 3 and "dust" in ending.err.splitlines()[-1]
    stack = np.load("out/stacked_vertices.npy")
    for name, row in summary().items():
        np.testing.assert_allclose(
            stack[int(row["stack_index"])], read_shape(f"out/{name}/fitted.obj").vertices, atol=1e-2
        )
    mean, start = read_shape("out/mean_shape.ply").vertices, read_shape("fox.obj").vertices

    def proportions(vertices):
        lengths = np.linalg.norm(vertices[:, None] - vertices[::20], axis=2)
        return lengths / lengths.mean()

    errors = [np.abs(proportions(shape) - proportions(wave.vertices)).mean() for shape in (mean, start)]
    assert errors[0] < 0.3 * errors[1]
    assert np.abs(mean - start).mean() < 0.05


def test_a_sweep_has_a_column_for_each_key_and_no_mean_shape(command):
    assert command(*BATCH, "-m", "target=scans/a.obj", "rigidity.weight=0.1,10").status == 0
    soft, stiff = summary().values()
    assert (soft["rigidity.weight"], stiff["rigidity.weight"]) == ("0.1", "10")
    assert float(stiff["distance.mean"]) > float(soft["distance.mean"])
    assert not Path("out/mean_shape.ply").exists()

    Path("out/jobs.json").unlink()  # As if the runs had been made one by one.
    assert command("summary", "out").status == 0
    assert [row["rigidity.weight"] for row in summary().values()] == ["0.1", "10.0"]


def test_results_may_share_the_scans_folder(command, fits):
    for _ in range(2):
        assert "2 ok" in command(*BATCH, "target=scans/**/*", "output=scans").out
    assert redone(fits) == ["a", "b"]


@pytest.mark.parametrize("name", ["summary.csv", "jobs.json"])
def test_a_users_file_is_not_replaced_by_the_summary(command, name):
    Path("out").mkdir()
    Path("out", name).write_text(json.dumps("mine"))
    ending = command(*BATCH)
    assert ending.status == 2 and name in ending.err
    assert os.listdir("out") == [name] and Path("out", name).read_text() == '"mine"'


def test_two_commands_do_not_share_a_folder(command):
    with Ledger(Path("out")).opened([]):
        ending = command(*BATCH)
    assert ending.status == 2 and "out: another fit-mesh" in ending.err


def test_a_batchs_folder_is_not_taken_for_a_run(command, fits):
    command(*BATCH)
    fitted, applied = command(*BATCH, "target=scans/a.obj"), command("apply", "out", "fox.obj", "moved.obj")
    assert fitted.status == 2 and "out holds a batch" in fitted.err
    assert applied.status == 2 and "one file for each run" in applied.err
    assert command(*BATCH).status == 0


def test_the_summary_of_a_table_is_short_and_counts_an_empty_cell_as_its_default(command, fits, write_fox):
    write_fox("my/templates/old.obj")
    Path("jobs.csv").write_text("source,rigidity.weight,colours\nfox.obj,1,false\nmy/templates/old.obj,,\n")
    assert command("jobs=jobs.csv", "target=scans/a.obj", "output=out", "visuals=none").status == 0
    assert list(summary()) == ["a_source=fox", "a_source=old"]
    assert summary()["a_source=old"]["source"] == "my/templates/old.obj"
    assert "templates" not in Path("out/summary.html").read_text()


def test_a_run_keeps_the_landmarks_that_were_picked_for_it(command, fits):
    command(*BATCH)
    redone(fits)
    Path("out/a/picked.csv").write_text("name,source_vertex,x,y,z\n")  # Every pair was taken back.
    Path("out/b/picked.csv").write_text("name,source_vertex,x,y,z\npair 1,0,0,0.5,0\n")
    assert "picked.csv in their run folder: b\n" in command(*BATCH).err and redone(fits) == ["b"]
    assert "out/b/picked.csv" in Path("out/b/config.yaml").read_text()
    assert command(*BATCH).status == 0 and not fits


def test_a_single_fit_says_that_it_is_mirrored(command, write_fox):
    write_fox("fox.obj")
    assert "\n  mirrored   " in command("source=fox.obj", "target=fox.obj", "mirror=true", "visuals=none").out


def test_mirrored_fits_are_reflected_back_for_the_mean_shape(command, write_fox):
    source = write_fox("fox.obj")
    ending = command(*BATCH, "target=scans", "mirror=true")
    assert ending.status == 0 and "  mirrored   a, b" in ending.out
    assert "source&#39;s mirror image" in Path("out/summary.html").read_text(encoding="utf-8")
    assert np.array_equal(read_shape("out/mean_shape.ply").faces, read_shape("fox.obj").faces)
    assert json.loads(Path("out/a/report.json").read_text())["mirrored"] is True
    assert np.abs(read_shape(Path("out/mean_shape.ply")).vertices - source).mean() < 0.02
