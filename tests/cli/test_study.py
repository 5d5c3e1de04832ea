"""A shape study on the example heads, whose true landmarks are known."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from examples import bust

from fitmesh.io.landmarks import point_list, specimens_in
from fitmesh.io.meshes import read_file
from fitmesh.study import convert

ONE = "source=templates/a.ply", "source_landmarks=landmarks/a.csv", "target=scans", "output=out", "visuals=none"


@pytest.fixture(autouse=True)
def study(scratch, in_process):
    shutil.copytree(Path(__file__).parents[2] / "data/study", ".", dirs_exist_ok=True)
    for name in "s4", "s5":
        Path(f"scans/{name}.ply").unlink()


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def miss(points, name):
    return np.linalg.norm(points.values - point_list(f"landmarks/{name}.csv", "").values, axis=1).mean()


def test_a_batch_writes_every_form_and_compares_with_manual_landmarks(command):
    convert("landmarks/a.csv", "a.pp")
    convert("landmarks/s*.csv", "manual.tps")
    Path("scans/broken.ply").write_text("ply")
    ending = command(*ONE, "source_landmarks=a.pp", "manual_landmarks=manual.tps")
    assert ending.status == 1 and "Left out of the landmark tables, since they have no result: broken" in ending.out
    assert "Left out of the mean shape: broken (failed)" in ending.out
    checks = {row["specimen"]: row for row in table("out/specimens.csv")}
    for name in "s1", "s2", "s3":
        lists = [specimens_in(Path(f"out/landmarks.{suffix}"))[name] for suffix in ("csv", "tps")]
        files = f"landmarks/{name}.pp", f"slicer/{name}.mrk.json", f"{name}/landmarks.csv", f"{name}/landmarks.pp"
        lists += [point_list(f"out/{file}", "") for file in files]
        assert all(np.allclose(points.values, lists[0].values) for points in lists)
        assert lists[0].names == lists[3].names == list(bust.landmarks()) and miss(lists[0], name) < 4
        assert float(checks[name]["manual_error"]) == pytest.approx(miss(lists[0], name), rel=1e-4)
    assert checks["broken"]["check"] and not checks["s1"]["check"]

    # The manual landmarks had no part in the fit, and apply gives the same points.
    assert command(*ONE, "target=scans/s1.ply", "output=alone").status == 0
    assert Path("alone/fitted.ply").read_bytes() == Path("out/s1/fitted.ply").read_bytes()
    assert "broken: Left out" in command("apply", "out", "a.pp").err
    assert np.allclose(point_list("out/a-moved/s3.pp", "").values, lists[0].values)

    mended = Path("out/slicer/s1.mrk.json")
    mended.write_text(text := mended.read_text().replace("nose", "snout"))
    assert "s1.mrk.json: the result would overwrite it" in command("summary", "out").err and mended.read_text() == text


def test_templates_are_combined_by_name_and_a_stray_one_is_outvoted(command):
    header, *rows = Path("landmarks/b.csv").read_text().splitlines()
    Path("landmarks/b.csv").write_text("\n".join([header, *rows[::-1]]))
    Path("landmarks/c.csv").write_text(
        Path("landmarks/c.csv").read_text().replace("left", "@").replace("right", "left").replace("@", "right")
    )
    ending = command(*ONE, "source=templates", "source_landmarks=landmarks", "target=scans/s[12].ply")
    found = specimens_in(Path("out/landmarks.csv"))
    assert "6 jobs" in ending.out and list(found) == ["s1", "s2"]
    assert all(miss(points, name) < 4 for name, points in found.items())
    spreads = [float(row["spread"]) for row in table("out/landmark_uncertainty.csv")]
    assert len(spreads) == 2 * len(bust.landmarks()) and min(spreads) > 0 and max(spreads) < 10

    # With no majority, the specimen is flagged. A template is not fitted to itself.
    Path("templates/b.ply").unlink()
    Path("jobs.csv").write_text("target\nscans/s1.ply\ntemplates/a.ply\n")
    ending = command("source=templates", "source_landmarks=landmarks", "jobs=jobs.csv", "output=two", "visuals=none")
    first, second = table("two/specimens.csv")
    assert "3 jobs" in ending.out and "Check the landmarks of s1." in ending.out
    assert "disagree on left eye, right eye" in first["check"] and second["templates"] == "1"


def test_an_atlas_reflects_mirrored_specimens_back_and_names_what_it_leaves_out(command):
    def lopsided(name, out, hand):
        mesh = trimesh.load(name, process=False)
        vertices = mesh.vertices + np.outer(
            np.exp(-((mesh.vertices - (80, 60, 0)) ** 2).sum(axis=1) / 40**2), (40, 0, 0)
        )
        trimesh.Trimesh(vertices * (hand, 1, 1), mesh.faces[:, ::hand], process=False).export(out)

    for name, out, hand in ("templates/a.ply", "a.obj", 1), ("scans/s1.ply", "l.ply", -1), ("scans/s1.ply", "r.ply", 1):
        lopsided(name, out, hand)
    lopsided("scans/s2.ply", "other.ply", 1)
    Path("jobs.csv").write_text("target,mirror\nl.ply,true\nr.ply,\nother.ply,\nmissing.ply,\n")
    Path("marks.txt").write_text("0\n100\n200\n")
    command("source=a.obj", "jobs=jobs.csv", "source_landmarks=marks.txt", "output=out", "visuals=none")
    for name in "summary.csv", "specimens.csv":
        assert [row["mirrored"] for row in table(f"out/{name}")] == ["true", "false", "false", ""]
    ending = command("atlas", "out")
    assert ending.status == 0 and "Left out: missing (failed)" in ending.out and "came to rest" in ending.out
    left, right, other = (np.array([*row.values()][1:], float) for row in table("out/atlas/scores.csv"))
    assert left[0] == pytest.approx(right[0], rel=0.005)
    assert np.linalg.norm((left - right)[1:]) < 0.2 * np.linalg.norm((other - right)[1:])
    assert np.array_equal(read_file("out/atlas/mean.obj").faces, read_file("a.obj").faces)
    with np.load("out/atlas/model.npz") as model:
        assert model["specimens"].tolist() == ["l", "r", "other"] and len(model["modes"]) <= 2
        assert model["variances"][1:].sum() < 1e-3 * model["variances"][0]  # Two are one shape.
    Path("out/atlas/scores.csv").write_text("mine")
    assert command("atlas", "out", "rounds=0").status == 2 and Path("out/atlas/scores.csv").read_text() == "mine"


def test_each_scan_may_have_a_mask(command):
    mesh = trimesh.load("scans/s1.ply", process=False)
    hair = mesh.vertices[:, 1] > 85
    trimesh.Trimesh(mesh.vertices + np.outer(hair, (0, 25, 0)), mesh.faces, process=False).export("scans/s1.ply")
    shutil.copy("scans/s1.ply", "scans/s2.ply")
    Path("masks").mkdir()
    np.savetxt("masks/s1.txt", np.flatnonzero(hair), "%d")
    ending = command(*ONE, "target=scans/s[12].ply", "regions.target_ignore=masks")
    masked, plain = (read_file(f"out/{name}/fitted.ply").vertices[:, 1].max() for name in ("s1", "s2"))
    assert abs(masked - mesh.vertices[:, 1].max()) < 8 < plain - mesh.vertices[:, 1].max()
    assert "has no file for these, which are fitted without: s2.ply" in ending.err
