"""A mirrored fit faces outwards, in every file that a run writes."""

import json
import struct

import numpy as np
import pytest
import trimesh
from examples import fox

import fitmesh
from fitmesh.api import Result
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.surface import area_vectors, dots, unit
from fitmesh.io import words
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import read_file
from fitmesh.runs.apply import apply_file
from fitmesh.runs.carried import Carried, read_blendshapes
from io_samples import (
    CLOUDS,
    MESHES,
    NORMALS,
    QUADS,
    TRIANGLES,
    TURNED,
    UV,
    VERTICES,
    WITHOUT_NORMALS,
    bend,
    glb,
    gltf,
    gltf_parts,
    made_result,
    obj,
    rows,
    write,
)

MIRROR = np.array([-1, 1, 1])


def mirror(points):
    return bend(points) * MIRROR


def mirrored_result(source, motion=mirror, blendshapes=None):
    made, file = made_result(source, motion), read_source(source)
    made.report["mirrored"] = True
    return Result(made.run, file, None, made.inputs, Carried({}, read_blendshapes(blendshapes, file)))


def facing(path):
    """For each face of a mirrored tube, the cosine of its normal with the way out."""
    if path.suffix == ".ply":  # trimesh cannot read mixed polygons in binary.
        mesh = trimesh.Trimesh((file := read_file(path)).vertices, file.faces, process=False)
    else:
        mesh = trimesh.load(path, force="mesh", process=False)
    fitted = mirror(VERTICES)
    nearest = np.linalg.norm(mesh.triangles[:, :1] - fitted, axis=2).argmin(axis=1)
    return dots(mesh.face_normals, (vertex_normals(bend(VERTICES), TRIANGLES) * MIRROR)[nearest])


def ply_of(encoding, element, properties, records):
    """The tube's vertices, and one more element whose records are (struct's form, values)."""
    header = f"ply\nformat {encoding} 1.0\nelement vertex {len(VERTICES)}\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz") + f"element {element} {len(records)}\n"
    header += "".join(f"property {entry}\n" for entry in properties) + "end_header\n"
    records = [("3d", point) for point in VERTICES.tolist()] + records
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, values)) + "\n" for _, values in records)).encode()
    return header.encode() + b"".join(struct.pack("><"["little" in encoding] + form, *row) for form, row in records)


ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]


@pytest.mark.parametrize("name", MESHES)
def test_the_fitted_file_has_the_results_faces_and_they_point_outwards(tmp_path, name):
    result = mirrored_result(write(tmp_path, name, MESHES[name]))
    fitted = read_file(path := result.save(tmp_path / "fit"))
    assert facing(path).min() > 0.5 and facing(tmp_path / "fit/distance.ply").min() > 0.5
    assert np.allclose(fitted.vertices[fitted.faces], result.vertices[result.faces], atol=1e-5)
    assert np.array_equal(read_file(tmp_path / "fit/distance.ply").faces, result.faces)
    if not name.endswith("stl"):
        assert np.array_equal(fitted.faces, result.faces) and np.allclose(fitted.vertices, result.vertices, atol=1e-5)
    if name not in WITHOUT_NORMALS:
        assert np.allclose(fitted.normals().values, vertex_normals(result.vertices, result.faces), atol=1e-3)
    if name.endswith(("obj", "glb", "gltf")):
        assert np.allclose(fitted.paint().uv[..., 0], UV[fitted.faces, 0])


def test_an_off_face_keeps_its_colour(tmp_path):
    head = "OFF\n4 1 0\n0 0 0\n0 1 0\n0 1 1\n0 0 1\n"
    result = mirrored_result(write(tmp_path, "a.off", head + "4 0 1 2 3 255 128 0\n"), lambda points: points * MIRROR)
    assert result.save(tmp_path / "fit").read_text() == head + "4 0 3 2 1 255 128 0\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_obj_corners_move_whole_and_every_other_byte_stays(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(words, "_CHUNK", 3)
    head = "v 0 0 0\r\nv 0 1 0\nv 0 1 1\nv 0 0 1\nvt 0 0\nvt 1 1\n# é\n"
    before = "f  1/1 2/2\t-2/-1 \\\r\n 004/1/ # f 1 2 3\nl 1 2 3\nv 0 2 2\nf 1 2\nf -1 +2 3\n"
    after = "f  1/1 004/1/\t-2/-1 \\\r\n 2/2 # f 1 2 3\nl 1 2 3\nv 0 2 2\nf 1 2\nf -1 3 +2\n"
    result = mirrored_result(write(tmp_path, "a.obj", (head + before).encode(encoding)), lambda points: points * MIRROR)
    assert result.save(tmp_path / "fit").read_bytes() == (head + after).encode(encoding)


def test_hard_edges_and_edited_normals_are_reflected(tmp_path):
    box = trimesh.creation.box()
    normals = unit(np.repeat(box.face_normals, 3, axis=0) + (0.1, 0.2, 0))
    corners = [[f"{k + 1}//{3 * f + c + 1}" for c, k in enumerate(face)] for f, face in enumerate(box.faces)]
    text = rows(box.vertices, prefix="v ") + rows(normals, prefix="vn ") + rows(corners, prefix="f ")
    result = mirrored_result(write(tmp_path, "box.obj", text), lambda points: points[:, [1, 0, 2]])
    assert np.allclose(read_file(result.save(tmp_path / "fit")).normals().values, normals[:, [1, 0, 2]], atol=1e-5)


def test_stl_facet_normals_point_outwards(tmp_path):
    result = mirrored_result(write(tmp_path, "a.stl", MESHES["binary.stl"]))
    facets = np.frombuffer(result.save(tmp_path / "fit").read_bytes(), "(3,)<f4,(9,)<f4,<u2", offset=84)
    assert np.allclose(facets["f0"], unit(area_vectors(bend(VERTICES), TRIANGLES)) * MIRROR, atol=1e-5)


def test_a_concave_polygon_is_still_split_so_that_no_triangle_flips(tmp_path):
    text = "v 0 0 0\nv 2 1 0\nv 4 0 0\nv 2 4 0\nf 1 2 3 4\n"
    result = mirrored_result(write(tmp_path, "dart.obj", text), lambda points: points * MIRROR)
    for faces in result.faces, read_file(result.save(tmp_path / "fit")).faces:
        assert area_vectors(result.vertices, faces)[:, 2].min() > 0


@pytest.mark.parametrize("polygons", [TRIANGLES.tolist(), [*TRIANGLES[:2].tolist(), *QUADS[1:].tolist()]])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_lists_of_corners_follow_their_vertices_and_other_lists_stay(tmp_path, encoding, polygons):
    def content(polygons):
        lists = ["float texcoord", "int vertex_indices", "short uv_indices", "uchar color", "uchar tags"]
        records = []
        for number, polygon in enumerate(polygons):
            uv, n = UV[polygon].ravel().tolist() * (number != 1), len(polygon)
            values = [len(uv), *uv, n, *polygon, n, *(k + 95 for k in polygon), 3, 1, 20, 255, 2, 8, 9]
            records.append((f"B{len(uv)}fB{n}iB{n}h7B", values))
        return ply_of(encoding, "face", [f"list uchar {entry}" for entry in lists], records)

    fitted = mirrored_result(write(tmp_path, "a.ply", content(polygons)), np.copy).save(tmp_path / "fit")
    assert fitted.read_bytes() == content([[polygon[0], *polygon[:0:-1]] for polygon in polygons])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_strips_are_reversed_by_a_repeated_vertex(tmp_path, encoding):
    def content(*strips):
        records = [(f"{len(strip) + 1}i", [len(strip), *strip]) for strip in strips]
        return ply_of(encoding, "tristrips", ["list int int vertex_indices"], records)

    source = write(tmp_path, "a.ply", content([6, 0, 7, 1, 8, 2, -1, 12, 6, 13, -1], [10, 4, 11, 5]))
    result = mirrored_result(source, np.copy)
    fitted = result.save(tmp_path / "fit")
    assert fitted.read_bytes() == content([6, 6, 0, 7, 1, 8, 2, -1, 12, 12, 6, 13, -1], [10, 10, 4, 11, 5])
    vectors = area_vectors(VERTICES, read_file(fitted).faces)
    assert np.allclose(vectors[vectors.any(axis=1)], area_vectors(VERTICES, result.faces))
    assert np.array_equal(read_file(result.apply(source, tmp_path / "b.ply")).faces, read_file(fitted).faces)


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("mode", [4, 5, 6])
@pytest.mark.parametrize("nodes", [TURNED, [{"mesh": 0}, {"mesh": 0, "scale": [-1, 1, 1], "translation": [5, 0, 0]}]])
def test_every_gltf_primitive_is_reversed_and_keeps_its_vertex_order(tmp_path, nodes, mode, is_indexed):
    document, buffer = gltf_parts(nodes)
    primitive = document["meshes"][0]["primitives"][0]
    primitive["mode"] = mode
    if not is_indexed:
        del primitive["indices"]
    source = write(tmp_path, "a.glb", glb(document, buffer))
    result = mirrored_result(source)
    fitted = read_file(result.save(tmp_path / "fit"))
    assert np.array_equal(fitted.faces, result.faces) and np.allclose(fitted.vertices, result.vertices, atol=1e-5)
    assert np.array_equal(result.faces, read_file(source).faces[:, [0, 2, 1]])


def test_gltf_indices_change_in_place_unless_something_else_draws_them(tmp_path):
    document, buffer = gltf_parts()
    alone = mirrored_result(write(tmp_path, "a.gltf", gltf(document, buffer))).save(tmp_path / "a")
    assert json.loads(alone.read_text())["bufferViews"] == document["bufferViews"]
    primitives = document["meshes"][0]["primitives"]
    primitives.append(primitives[0] | {"mode": 1})
    shared = mirrored_result(write(tmp_path, "b.gltf", gltf(document, buffer))).save(tmp_path / "b")
    assert json.loads(shared.read_text())["meshes"][0]["primitives"][1] == primitives[1]
    assert np.array_equal(read_file(shared)._store.read(primitives[1]["indices"]).ravel(), TRIANGLES.ravel())
    assert np.array_equal(read_file(shared).faces, TRIANGLES[:, [0, 2, 1]])


def test_a_gltf_tangent_frame_is_the_mirror_image_of_the_sources(tmp_path):
    def frame(path):
        normals, tangents = (read_file(path)._store.read(number) for number in (1, 2))
        return np.array([normals, tangents[:, :3], np.cross(normals, tangents[:, :3]) * tangents[:, 3:]])

    source = write(tmp_path, "a.glb", MESHES["tube.glb"])
    fitted = mirrored_result(source, lambda points: points * MIRROR).save(tmp_path / "fit")
    assert np.allclose(frame(fitted), frame(source) * MIRROR, atol=0.02)


@pytest.mark.parametrize("rigid", [False, True])
@pytest.mark.parametrize("name", MESHES)
def test_what_apply_writes_faces_outwards_and_may_be_written_again(tmp_path, name, rigid):
    mirrored_result((VERTICES, QUADS)).save(tmp_path / "fit")
    for _ in range(2):
        path = apply_file(tmp_path / "fit", write(tmp_path, name, MESHES[name]), rigid=rigid)[0]
    assert facing(path).min() > 0.5
    if name not in WITHOUT_NORMALS:
        moved = read_file(path)
        assert np.allclose(moved.normals().values, vertex_normals(moved.vertices, moved.faces), atol=1e-3)


@pytest.mark.parametrize("name", CLOUDS)
def test_a_cloud_has_no_faces_to_reverse(tmp_path, name):
    result = mirrored_result((VERTICES, TRIANGLES), lambda points: points * MIRROR)
    moved = read_file(result.apply(write(tmp_path, name, CLOUDS[name]), tmp_path / "out"))
    assert np.allclose(moved.vertices, VERTICES * MIRROR, atol=1e-5)
    if name not in WITHOUT_NORMALS:
        assert np.allclose(moved.normals().values, NORMALS * MIRROR, atol=1e-3)


def test_blendshapes_have_the_fitted_files_faces(tmp_path):
    write(tmp_path, "shapes/wide.obj", obj(mesh=(VERTICES * (1.05, 1, 1), QUADS, TRIANGLES, NORMALS, UV)))
    fitted = mirrored_result(write(tmp_path, "a.obj", obj()), blendshapes=tmp_path / "shapes").save(tmp_path / "fit")
    wide = read_file(tmp_path / "fit/blendshapes/wide.obj")
    assert np.array_equal(wide.faces, read_file(fitted).faces) and facing(wide.path).min() > 0.5
    assert dots(wide.normals().values, vertex_normals(wide.vertices, wide.faces)).min() > 0.99


def test_spots_on_triangles_are_still_numbered_as_on_the_source(tmp_path):
    result = mirrored_result(write(tmp_path, "a.obj", obj()))
    spot = result.apply(write(tmp_path, "wrap.json", "[[2, 0.2, 0.7]]"))
    assert np.allclose(spot, (0.2, 0.7, 0.1) @ result.vertices[TRIANGLES[2]])


def test_the_coloured_files_of_a_mirrored_fit_face_outwards_and_show_the_targets_colours(tmp_path):
    vertices, faces = fox.mesh(800)
    uv = 0.05 + 0.9 * (vertices[:, :2] - vertices[:, :2].min(axis=0)) / np.ptp(vertices[:, :2], axis=0)
    source = trimesh.Trimesh(vertices, faces, visual=trimesh.visual.TextureVisuals(uv), process=False)
    colours = np.c_[255 * uv, 0 * uv[:, 0]].astype(np.uint8)
    target = trimesh.Trimesh(vertices * MIRROR, faces[:, ::-1], vertex_colors=colours, process=False)
    options = {"colours": True, "texture_size": 64, "features": {"colour": 0}, "visuals": "none"}
    result = fitmesh.fit(source, target, mirror=True, output=tmp_path, **options)
    for name in "fitted.ply", "distance.ply", "coloured.ply", "textured.obj":
        assert trimesh.load(tmp_path / name, process=False).volume > 0
        assert np.array_equal(read_file(tmp_path / name).faces, result.faces)
    assert np.allclose(read_file(tmp_path / "textured.obj").paint().uv, uv[result.faces], atol=1e-6)
    shown = trimesh.load(tmp_path / "textured.obj", process=False).visual
    assert np.abs(shown.to_color().vertex_colors[:, :2] - 255 * shown.uv).mean() < 6
