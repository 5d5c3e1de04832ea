"""refine=, from the command."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fitmesh.io.meshes import read_file
from fitmesh.registration import pipeline
from fitmesh.runs.folder import load_run
from io_samples import tree
from made_fits import made_fit
from quick_fits import STORED


def pick(run, file):
    """Writes a landmark that slides a vertex along an edge, and returns the vertex and its goal."""
    run = load_run(run)
    corners = run.source.faces[0]
    x, y, z = goal = run.fit.vertices[corners].T @ (0.7, 0.3, 0)
    Path(file).write_text(f"name,source_vertex,x,y,z\npair 1,{corners[0]},{x},{y},{z}\n")
    return corners[0], goal


@pytest.mark.parametrize(
    "name, inputs",
    [
        ("054d34f/run", ("source=054d34f/inputs/fox.obj", "target=054d34f/inputs/scans/waving.obj")),
        ("6b2cf5a/rigged", ("source=6b2cf5a/fox.glb", "target=6b2cf5a/frames/frame3.ply")),
    ],
)
def test_a_run_of_an_earlier_release_is_refined_beside_itself(command, name, inputs):
    shutil.copytree(STORED / Path(name).parent, Path(name).parent)
    vertex, goal = pick(name, "more.csv")
    before = tree(Path(name))
    ending = command(f"refine={name}", "landmarks=more.csv", "visuals=none", "rig=false", *inputs)
    old, new = load_run(name), load_run(f"{name}-refined")
    assert ending.status == 0 and tree(Path(name)) == before and new.method == old.method
    assert 0.5 < (new.fit.vertices == old.fit.vertices).all(1).mean() < 1
    assert np.allclose(read_file(next(Path(f"{name}-refined").glob("fitted.*"))).vertices[vertex], goal, atol=1e-3)


def test_a_run_of_a_batch_takes_its_picks_keeps_its_place_and_survives_resuming(command, in_process, monkeypatch):
    def register(template, target, *_, **__):
        return made_fit((template.shape.vertices, template.shape.faces), target.vertices).run.fit

    monkeypatch.setattr(pipeline, "register", register)
    Path("scans").mkdir()
    for name in "head.ply", "scans/a.ply", "scans/b.ply":
        shutil.copy(STORED / "6b2cf5a/head.ply", name)
    command(*(batch := ("source=head.ply", "target=scans", "output=out", "visuals=none")))
    vertex, goal = pick("out/b", "out/b/picked.csv")
    assert command("refine=out/b", "output=out/b").status == 0
    assert np.allclose(np.load("out/stacked_vertices.npy")[1, vertex], goal, atol=1e-3)
    refined = Path("out/b/fitted.ply").read_bytes()
    assert "(2 done before)" in command(*batch).out

    ending = command("config=out/b", "output=again", "rigidity.weight=2")
    assert Path("again/fitted.ply").read_bytes() == refined == Path("out/b/fitted.ply").read_bytes()
    assert "whatever rigidity.weight is" in ending.err

    Path("out/b/fitted.ply").write_bytes(refined + b"mine")
    before, ending = tree(Path("out")), command("refine=out/b", "output=out/b")
    assert ending.status == 2 and "fitted.ply" in ending.err and tree(Path("out")) == before
