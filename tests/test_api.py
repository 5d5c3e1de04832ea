"""`fit` from end to end, with the real solver."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from examples import fox
from PIL import Image

import fitmesh
from fitmesh.api import Fitter
from fitmesh.geometry.samples import vertex_normals
from fitmesh.io import inputs
from fitmesh.io.meshes import read_file
from fitmesh.io.meshes.ply import new_ply
from fitmesh.runs.config import read_config
from fitmesh.runs.folder import load_run
from io_samples import NAMES, obj, rows, tree, write

VERTICES, FACES = fox.mesh(1500)
SOURCE = VERTICES, FACES, FACES, vertex_normals(VERTICES, FACES), VERTICES[:, :2] % 1


def bend(points):
    """A little of a pose, in another frame and unit."""
    return 2 * fox.posed(points, "waving", 0.3)[:, [1, 2, 0]] + (3, -1, 2)


SCAN, SCAN_FACES = bend(VERTICES)[::-1], len(VERTICES) - 1 - FACES
PICKED = [*VERTICES.argmax(axis=0).tolist(), int(VERTICES[:, 2].argmin())]
PAIRS = dict(zip(PICKED, bend(VERTICES)[PICKED]))


def error(result):
    return np.linalg.norm(result.vertices - bend(VERTICES), axis=1).mean() / np.linalg.norm(np.ptp(SCAN, axis=0))


def test_a_run_from_files_is_saved_and_can_be_repeated_from_its_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "a ${b}.obj", obj("mtllib lost.mtl\nmtllib own.mtl\n", SOURCE))
    write(tmp_path, "own.mtl", "newmtl own\nmap_Bump normal.png\n")
    write(tmp_path, "normal.png", b"the source's own")
    write(tmp_path, "scan.ply", new_ply(SCAN, SCAN_FACES, np.tile([200, 30, 60], (len(SCAN), 1))))
    table = rows(NAMES, PICKED, list(PAIRS.values()), separator=",")
    write(tmp_path, "pairs.csv", "name,source_vertex,x,y,z\n" + table)
    options = {"rigidity.weight": 0.5, "regions.ignore": write(tmp_path, "ear.txt", "100"), "colours": True}
    options |= {"bake": ("displacement", "normal"), "texture_size": 96}
    result = fitmesh.fit("a ${b}.obj", "scan.ply", "pairs.csv", output="fit", **options)

    assert error(result) < 0.01 and repr(result).startswith(f"<Result ok: {len(VERTICES):,} vertices")
    assert "lost.mtl" in result.report["warnings"][0] and (result.colours == (200, 30, 60)).all()
    assert [pair["name"] for pair in result.report["landmarks"]["pairs"]] == NAMES
    assert {path.name for path in result.inputs} == {
        "a ${b}.obj",
        "scan.ply",
        "pairs.csv",
        "ear.txt",
        "own.mtl",
        "normal.png",
    }
    assert set(tree(tmp_path / "fit")) == {
        *("fitted.obj", "report.json", "distance.ply", "config.yaml", "run.npz", "preview.png", "report.html"),
        *("coloured.ply", "textured.obj", "textured.mtl", "texture.png", "normal.png", "displacement.tif"),
        *("own.mtl", "copy2-normal.png"),
    }
    assert "copy2-normal.png" in (tmp_path / "fit/own.mtl").read_text()
    assert np.asarray(Image.open("fit/texture.png")).shape[:2] == (96, 96)
    assert np.array_equal(Image.open("fit/displacement.tif"), result.maps["displacement"])
    assert np.allclose(read_file("fit/fitted.obj").vertices, result.vertices, atol=1e-8)
    assert load_run("fit").fit.report == json.loads((tmp_path / "fit/report.json").read_bytes()) == result.report

    monkeypatch.chdir(tmp_path / "fit")
    assert np.array_equal(fitmesh.fit(**read_config(".")).vertices, result.vertices)


def test_every_kind_of_input_gives_the_same_fit():
    expected = fitmesh.fit((VERTICES, FACES), (SCAN, SCAN_FACES), PAIRS).vertices
    meshes = [trimesh.Trimesh(*arrays, process=False) for arrays in ((VERTICES, FACES), (SCAN, SCAN_FACES))]
    assert np.array_equal(fitmesh.fit(*meshes, (PICKED, bend(VERTICES)[PICKED])).mesh().vertices, expected)
    tensors = [(torch.tensor(mesh.vertices), torch.tensor(mesh.faces)) for mesh in meshes]
    assert np.array_equal(fitmesh.fit(*tensors, PAIRS).mesh()[0].numpy(), expected)


def test_a_fitter_serves_many_targets_and_keeps_only_a_sample_of_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_KEPT_POINTS", 100)
    fitter, stages = Fitter((VERTICES, FACES), visuals="none"), set()
    first = fitter.fit((SCAN, SCAN_FACES), PAIRS)
    second = fitter.fit(
        np.vstack([SCAN, SCAN[SCAN_FACES].mean(axis=1)]),
        start=first.vertices,
        watch=lambda step: stages.add(step.stage),
    )
    assert error(first) < 0.01 and error(second) < 0.02 and stages and len(second.run.target.vertices) <= 100
    second.save(tmp_path)
    with pytest.raises(fitmesh.InputError, match="some inputs were arrays or objects"):
        read_config(tmp_path)


def test_a_poor_fit_warns_and_its_reason_comes_first():
    cloud, held = np.vstack([2 * VERTICES, [[np.nan] * 3]]), {"fixed": range(len(VERTICES) - 9)}
    with pytest.warns(UserWarning) as caught:
        report = fitmesh.fit((VERTICES, FACES), cloud, regions=held).report
    assert report["status"] == "poor" and str(caught[-1].message) == report["warnings"][0]
    assert "dropped" in report["warnings"][-1]
    with pytest.raises(RuntimeError, match=re.escape(report["warnings"][0])):
        fitmesh.fit((VERTICES, FACES), cloud, regions=held, strict=True)


def test_a_rig_follows_unless_it_is_told_not_to(tmp_path):
    source = Path(__file__).parent / "stored/6b2cf5a/fox.glb"
    shape = read_file(source)
    written = {}
    for name, options in {"default": {}, "true": {"rig": True}, "false": {"rig": False}}.items():
        result = fitmesh.fit(source, (2 * shape.vertices, shape.faces), visuals="none", **options)
        written[name] = result.save(tmp_path / name).read_bytes()
        assert result.report["warnings"] == []
    assert written["default"] == written["true"] != written["false"]
    assert load_run(tmp_path / "default").config["rig"] == "auto"  # So that it can be repeated with another source.


REFUSALS = """
import sys, fitmesh
for options in [{"visual": "none"}, {"colours": "yes"}, {"colours": True}, {"regions": [1]}, {"start": [[0, 0, 0]]},
                {"landmarks": {999: 0}}, {"output": "."}, {"rigidity": {"wieght": 1}}]:
    try:
        fitmesh.fit("fitted.obj", "fitted.obj", **options)
    except fitmesh.InputError as refusal:
        print(refusal)
print("fitmesh.registration.pipeline" in sys.modules)
"""


def test_refusals_come_before_the_method_is_imported(tmp_path):
    write(tmp_path, "fitted.obj", obj())
    lines = subprocess.check_output([sys.executable, "-c", REFUSALS], cwd=tmp_path, text=True).splitlines()
    causes = ["'visuals'", "true or false", "neither vertex colours", "a group", "start must be", "no vertex 999"]
    causes += ["this is an input", "'rigidity.weight'", "False"]
    assert len(lines) == len(causes) and all(cause in line for cause, line in zip(causes, lines)), lines


def test_a_nested_option_is_suggested():
    with pytest.raises(fitmesh.InputError, match="Did you mean 'rigidity.weight'"):
        fitmesh.fit((VERTICES, FACES), SCAN, rigidity_weight=2)
