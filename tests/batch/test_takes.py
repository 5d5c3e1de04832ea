"""A sequence's animation files, played by other libraries than ours."""

import io
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from fitmesh.io.shape_file import Paint
from fitmesh.io.takes import glb
from fitmesh.io.takes.take import Take
from fitmesh.io.takes.usd import write_usd
from fitmesh.runs.folder import load_run
from fitmesh.study import summarise, takes
from made_batches import heads, write_take
from quick_fits import quick_fits  # noqa: F401

pygltflib = pytest.importorskip("pygltflib")

WORDS = "source=fox.obj", "target=frames", "sequence=true", "output=out", "visuals=none"


def played(path):
    """The times of the keys, and at each the positions and the normals."""
    file = pygltflib.GLTF2().load(path)

    def read(number):
        accessor = file.accessors[number]
        width, start = {"SCALAR": 1, "VEC3": 3}[accessor.type], file.bufferViews[accessor.bufferView].byteOffset
        return np.frombuffer(file.binary_blob(), "<f4", accessor.count * width, start).reshape(-1, width).astype(float)

    (sampler,), primitive = file.animations[0].samplers, file.meshes[0].primitives[0]
    times = read(sampler.input)[:, 0]
    weights = read(sampler.output).reshape(len(times), -1)
    points, normals = (
        read(getattr(primitive.attributes, name)) + np.tensordot(weights, [read(t[name]) for t in primitive.targets], 1)
        for name in ("POSITION", "NORMAL")
    )
    return times, points + (file.nodes[0].translation or 0), normals


def cached(path):
    data = Path(path).read_bytes()
    magic, version, count, start, step, frames = struct.unpack("<12siiffi", data[:32])
    assert (magic, version, start, step) == (b"POINTCACHE2\0", 1, 0, 1)
    return np.frombuffer(data[32:], "<f4").reshape(frames, count, 3)


def fits(folder, names):
    return np.array([load_run(Path(folder, name)).fit.vertices for name in names])


@pytest.fixture
def frames(write_fox, in_process):
    write_fox("fox.obj")
    for number in 1, 2, 10:
        write_fox(f"frames/f{number}.obj", number / 20)


def test_a_sequence_writes_its_take_and_another_rate_fits_nothing_again(frames, command, quick_fits):  # noqa: F811
    Path("out").mkdir()
    Path("out/take.pc2").write_text("mine")
    assert "take.pc2: the result would overwrite it" in command(*WORDS).err and not quick_fits
    Path("out/take.pc2").unlink()
    assert "take.glb, take.pc2" in command(*WORDS).out
    assert np.allclose(played("out/take.glb")[0], np.arange(3) / 30)
    assert command(*WORDS, "fps=23.976").status == 0 and len(quick_fits) == 3
    Path("out/take.glb").unlink()
    assert command("summary", "out").status == 0
    times, points, normals = played("out/take.glb")
    truth, faces = fits("out", ("f1", "f2", "f10")), load_run("out/f1").source.faces
    assert np.allclose(times, np.arange(3) / 23.976) and np.allclose(points, truth, atol=1e-6)
    assert np.allclose(cached("out/take.pc2"), truth, atol=1e-6)
    assert (normals[2] * trimesh.Trimesh(truth[2], faces, process=False).vertex_normals).sum(1).mean() > 0.97
    assert "must be a number above 0" in command(*WORDS, "fps=0").err
    assert command(*WORDS, "sequence=false").status == 0 and not list(Path("out").glob("take*"))


def test_a_sweep_has_a_take_for_each_sequence_and_a_refused_row_keeps_its_time(frames, command, quick_fits):  # noqa: F811
    Path("jobs.csv").write_text("target,align\nframes/f10.obj,\nframes/f2.obj,wrong\nframes/f1.obj,\n")
    ending = command("-m", "jobs=jobs.csv", "rigidity.weight=1,2", *WORDS[:1], *WORDS[2:])
    for weight in 1, 2:
        (first,), (last,) = ([*Path("out").glob(f"{name}_*weight={weight}*")] for name in ("f10", "f1"))
        ends = fits(".", (first, last))
        assert np.allclose(cached(f"out/take-{weight}.pc2"), [ends[0], ends.mean(axis=0), ends[1]], atol=1e-4)
        assert f"take-{weight} is the sequence of {first.name}." in ending.out


def test_frames_with_no_result_are_made_from_their_neighbours(tmp_path):
    truth = fits(tmp_path, write_take(tmp_path, heads(range(6)), failed=(0, 2, 3, 5)))
    assert "made from their neighbours: h0, h2, h3" in str(summarise(tmp_path, pictures=False))
    one, four = truth[1], truth[4]
    expected = [one, one, (2 * one + four) / 3, (one + 2 * four) / 3, four, four]
    assert np.allclose(played(tmp_path / "take.glb")[1], expected, atol=1e-3)


def test_a_mirrored_take_faces_outwards_and_what_cannot_be_written_is_left_out(tmp_path, monkeypatch):
    write_take(tmp_path, heads([0, 9]), mirrored=(0, 1))
    summarise(tmp_path, pictures=False)
    (mesh,) = trimesh.load(tmp_path / "take.glb", process=False).geometry.values()
    assert np.array_equal(mesh.faces, load_run(tmp_path / "h0").source.faces[:, [0, 2, 1]])
    monkeypatch.setattr(glb, "MOST_BYTES", 1000)
    monkeypatch.setitem(sys.modules, "pxr", None)
    assert "There is no take.glb, since" in str(summarise(tmp_path, pictures=False))
    assert [path.name for path in tmp_path.glob("take*")] == ["take.pc2"]


@pytest.fixture
def hinge():
    """Two triangles far from the origin, with a seam between them and a texture on each."""
    rest = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]) + 1e7 + 0.123
    images = [io.BytesIO(), io.BytesIO()]
    for file, colour, kind in zip(images, ("red", "blue"), ("PNG", "BMP")):
        Image.new("RGB", (2, 2), colour).save(file, kind)
    uv = np.array([[(0, 0), (0.4, 0), (0.4, 0.3)], [(0.5, 0), (0.4, 0.3), (0.5, 1)]])
    paint = Paint(None, uv, np.arange(2), [file.getvalue() for file in images])
    return Take([rest, rest + np.eye(4, 3) / 4], ["a", "b"], 24, np.array([[0, 1, 2], [0, 2, 3]]), paint)


def test_a_glb_keeps_textures_seams_the_order_of_vertices_and_a_far_place(hinge):
    glb.write_glb(Path("take.glb"), hinge)
    assert np.abs(played("take.glb")[1] - np.array(hinge.frames)[:, [0, 1, 2, 3, 0]]).max() < 1e-6
    meshes = trimesh.load("take.glb", process=False).geometry.values()
    found = {m.visual.material.baseColorTexture.getpixel((0, 0)): m.visual.uv[m.faces[0]] for m in meshes}
    assert np.allclose([found[255, 0, 0], found[0, 0, 255]], hinge.paint.uv, atol=1e-6)


def test_usd_has_every_frame_at_its_time(hinge):
    usd, geometry = pytest.importorskip("pxr.Usd"), pytest.importorskip("pxr.UsdGeom")
    write_usd(Path("take.usdc"), hinge)
    stage = usd.Stage.Open(str(Path("take.usdc").absolute()))
    mesh = geometry.Mesh(stage.GetDefaultPrim())
    assert (stage.GetStartTimeCode(), stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (0, 1, 24)
    for number, frame in enumerate(hinge.frames):
        origin = np.array(mesh.ComputeLocalToWorldTransform(number))[3, :3]
        assert np.abs(np.array(mesh.GetPointsAttr().Get(number)) + origin - frame).max() < 1e-6
    assert list(mesh.GetFaceVertexIndicesAttr().Get()) == hinge.faces.ravel().tolist()
    assert np.allclose(geometry.PrimvarsAPI(mesh).GetPrimvar("st").Get(), hinge.paint.uv.reshape(-1, 2))
    assert takes.take_files(1) == ["take.glb", "take.pc2", "take.usdc"]
