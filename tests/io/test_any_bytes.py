"""Any bytes give a result or a refusal that names the file. FITMESH_FUZZ_SEEDS=1000 searches for longer."""

import contextlib
import json
import os
import random
import re

import numpy as np
import pytest

from fitmesh import InputError
from fitmesh.io.bundle import Bundle
from fitmesh.io.colours import Palette
from fitmesh.io.inputs import read_source, read_target
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.io.regions import read_regions
from fitmesh.runs.config import read_config
from fitmesh.runs.folder import load_run
from io_samples import (
    CLOUDS,
    LISTS,
    MESHES,
    NORMALS,
    PAIRS,
    POINTS,
    TRIANGLES,
    TURNED,
    VERTICES,
    gltf,
    gltf_parts,
    made_result,
    obj,
    png,
    rows,
    write,
)

SEEDS = range(60 * int(os.environ.get("FITMESH_FUZZ_SEEDS", 1)))
WORDS = [
    *b'-1 0 3 18 255 1e99 nan 4294967296 1.5 1,5 / // # \\ " , ; x list \xff \0 - .'.split(),
    b"",
    b"\n",
    b"9" * 5000,
]
VALUES = [None, -1, 0, 1, 3, 2**40, 0.5, float("nan"), True, "", "a", "data:", [], [0], [[]], {}]


def mutated(content, seed):
    choose, data = random.Random(seed), content.encode() if isinstance(content, str) else content
    if data[:1] in b"{[" and seed % 3:
        document = json.loads(data)
        holder, key = choose.choice(list(places_in(document)))
        holder[key] = choose.choice(VALUES)
        return json.dumps(document).encode()
    for _ in range(choose.choice([1, 1, 2, 5])):
        spans = [word.span() for word in re.finditer(rb"[\w.-]+|\n", data)] or [(0, 0)]
        (start, end), (first, last) = choose.choice(spans[: choose.choice([40, 9999])]), choose.choice(spans)
        anywhere = choose.randrange(len(data) + 1)
        data = choose.choice(
            [
                data[:start] + choose.choice(WORDS) + data[end:],
                data[:start] + choose.choice(WORDS) + data[end:],
                data[:start] + data[first:last] + data[end:],
                data[:start] + data[first:],
                data[:anywhere] + choose.randbytes(4) + data[anywhere + 4 :],
                data[:anywhere],
            ]
        )
    return data


def places_in(value):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def try_each(tmp_path, name, content, use):
    use(write(tmp_path, name, content))  # Or a reader that refuses everything would pass.
    for seed in SEEDS:
        path = write(tmp_path, name, mutated(content, seed))
        try:
            use(path)
        except InputError as refusal:
            assert name in str(refusal), seed
        except Exception as problem:
            raise AssertionError(f"seed {seed}") from problem


def read_and_write(path):
    file = read_file(path)
    assert np.isfinite(file.shape.vertices).all() and file.faces.max(initial=0) < len(file.shape.vertices)
    file.read_side_files()
    with contextlib.suppress(InputError):
        Palette(file)

    def moved(vertices, **how):
        content = moved_bytes(file, vertices, Bundle(path.parent, ()), **how)
        return read_file(write(path.parent, "again/" + path.name, content))

    again = moved(file.vertices.astype(float) * 0.5, space="RAS")
    assert np.array_equal(again.faces, file.faces) and again.vertices.shape == file.vertices.shape
    mirror = moved(file.vertices.astype(float) + (0 if file.suffix == ".stl" else 1e6), mirrored=True)
    assert np.array_equal(mirror.numbered_faces, file.wound(file.numbered_faces, file.suffix != ".stl"))


VTK = f"# vtk DataFile Version 4.2\ntube\nASCII\nDATASET POLYDATA\nPOINTS 18 float\n{rows(VERTICES)}POLYGONS 24 96\n"
VTK += f"{rows(TRIANGLES, prefix='3 ')}POINT_DATA 18\nNORMALS n float\n{rows(NORMALS)}"
ARRAY = '<DataArray type="{}" Name="{}" NumberOfComponents="{}" format="ascii">{}</DataArray>'.format
VTP = '<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="18" NumberOfPolys="24">'
VTP += f"<Points>{ARRAY('Float32', 'p', 3, rows(VERTICES))}</Points><Polys>"
VTP += ARRAY("Int32", "connectivity", 1, rows(TRIANGLES)) + ARRAY("Int32", "offsets", 1, rows(range(3, 73, 3)))
VTP += "</Polys></Piece></PolyData></VTKFile>"
SHAPES = MESHES | CLOUDS | {"turned.gltf": gltf(*gltf_parts(TURNED)), "tube.vtk": VTK, "tube.vtp": VTP}
SOURCE = read_source((VERTICES, TRIANGLES))


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(tmp_path, name):
    try_each(tmp_path, name, SHAPES[name], read_and_write)


@pytest.mark.parametrize("name", LISTS | PAIRS)
def test_landmarks(tmp_path, name):
    def use(path):
        sides = (path, None, None) if name in PAIRS else (None, path, POINTS)
        assert np.isfinite(read_target((VERTICES, TRIANGLES), SOURCE, False, *sides).landmarks.on(VERTICES)).all()

    try_each(tmp_path, name, (LISTS | PAIRS)[name], use)


def test_regions(tmp_path):
    try_each(tmp_path, "a.txt", "Ear\n1, 2, 3\n4 5\n", lambda path: read_regions({"fixed": path}, 18))


def test_materials(tmp_path):
    write(tmp_path, "maps/skin.png", png())
    source = write(tmp_path, "a.obj", obj("mtllib look.mtl\n"))
    material = "newmtl skin\nKd 1 1 1\nmap_Kd -s 1 1 -clamp on maps/skin.png\nbump ./maps/../maps/skin.png\n"
    try_each(tmp_path, "look.mtl", material, lambda _: read_and_write(source))


@pytest.mark.parametrize("name, read", [("run.npz", load_run), ("config.yaml", read_config)])
def test_run_folders(tmp_path, name, read):
    made_result((VERTICES, TRIANGLES)).save(tmp_path)
    try_each(tmp_path, name, (tmp_path / name).read_bytes(), lambda path: read(path.parent))
