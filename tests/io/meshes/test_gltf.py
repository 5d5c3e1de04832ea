import json

import numpy as np
import pytest
import trimesh

from fitmesh import InputError
from fitmesh.geometry.samples import vertex_normals
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.io.meshes.gltf_store import Store
from fitmesh.io.shape_file import ShapeFile
from io_samples import TRIANGLES, TURNED, VERTICES, bend, glb, gltf, gltf_parts, made_result, png, write


def refit(tmp_path, document, buffer):
    """The result, and the fitted file's store, once that file is known to hold the fit."""
    result = made_result(write(tmp_path, "a.glb", glb(document, buffer)))
    fitted = read_file(result.save(tmp_path / "fit"))
    assert np.allclose(fitted.vertices, result.vertices, atol=1e-5) and np.array_equal(fitted.faces, result.faces)
    return result, Store(ShapeFile(fitted.path))


def test_only_positions_normals_and_tangents_change_under_node_transforms(tmp_path):
    document, buffer = gltf_parts(TURNED)
    result, store = refit(tmp_path, document, buffer)
    assert np.allclose(
        result.run.source.vertices, trimesh.load(tmp_path / "a.glb", force="mesh", process=False).vertices
    )
    positions, normals, tangents = (store.read(number) for number in range(3))
    bounds = {key: store.document["accessors"][0].pop(key) for key in ("min", "max")}
    assert bounds == {"min": positions.min(0).tolist(), "max": positions.max(0).tolist()}
    del document["accessors"][0]["min"], document["accessors"][0]["max"]
    assert store.document == document
    assert b"".join(store.view(number) for number in (3, 4)) == buffer[document["bufferViews"][3]["byteOffset"] :]
    assert np.allclose(normals, vertex_normals(positions.astype(float), TRIANGLES), atol=1e-4)
    assert np.abs((normals * tangents[:, :3]).sum(axis=1)).max() < 1e-5 and (tangents[:, 3] == -1).all()
    around = positions[[1, 7, 13]] - positions[[5, 11, 17]]
    assert ((around / np.linalg.norm(around, axis=1)[:, None] * tangents[::6, :3]).sum(axis=1) < -0.98).all()


def test_each_instance_of_a_mesh_gets_its_own_shape(tmp_path):
    result, store = refit(tmp_path, *gltf_parts([{"mesh": 0}, {"mesh": 0, "translation": [0, 0, 5]}]))
    assert len(result.vertices) == 2 * len(VERTICES) and [node["mesh"] for node in store.document["nodes"]] == [0, 1]


def test_primitives_that_share_vertices_count_them_once(tmp_path):
    document, buffer = gltf_parts()
    primitives = document["meshes"][0]["primitives"]
    primitives.append({"attributes": primitives[0]["attributes"], "mode": 5})
    result, _ = refit(tmp_path, document, buffer)
    assert len(result.vertices) == len(VERTICES) and result.faces[len(TRIANGLES) :][:2].tolist() == [
        [0, 1, 2],
        [1, 3, 2],
    ]


def test_quantised_and_sparse_positions_become_floats(tmp_path):
    document, buffer = gltf_parts(POSITION=(VERTICES * 10000).astype("<i2"))
    sparse = {
        "count": 1,
        "indices": {"bufferView": 4, "componentType": 5123},
        "values": {"bufferView": 0, "byteOffset": 6},
    }
    document["accessors"][0] |= {"normalized": True, "sparse": sparse}
    result, store = refit(tmp_path, document, buffer)
    assert np.allclose(result.run.source.vertices, VERTICES[[1, *range(1, 18)]] * 10000 / 32767, atol=1e-4)
    assert store.document["accessors"][0]["componentType"] == 5126


def test_a_skinned_mesh_is_placed_by_its_joints(tmp_path):
    share = VERTICES[:, 2:] / 3
    weights = np.hstack([1 - share, share, 0 * share, 0 * share]).astype("<f4")
    nodes = [{"mesh": 0, "skin": 0, "translation": [9, 9, 9]}, {"children": [2]}, {"translation": [1, 0, 0]}]
    document, buffer = gltf_parts(nodes, JOINTS_0=np.tile(np.uint8([0, 1, 0, 0]), (18, 1)), WEIGHTS_0=weights)
    result, _ = refit(tmp_path, document | {"skins": [{"joints": [1, 2]}]}, buffer)
    assert np.allclose(result.run.source.vertices, VERTICES + share * (1, 0, 0), atol=1e-6)


def test_side_files_are_copied_into_the_run_folder(tmp_path):
    document, buffer = gltf_parts(image="../my%20skin.png")
    write(tmp_path, "my skin.png", png())
    write(tmp_path, "models/data/a.bin", buffer)
    result = made_result(write(tmp_path, "models/a.gltf", gltf(document, buffer, "data/a.bin")))
    fitted = result.save(tmp_path / "fit")
    written = json.loads(fitted.read_text())
    assert (written["images"][0]["uri"], written["buffers"][0]["uri"]) == ("my%20skin.png", "data/a.bin")
    assert (tmp_path / "fit/my skin.png").read_bytes() == png()
    for folder in "fit", "models":  # Beside the source, the new buffer needs another name.
        assert np.allclose(read_file(result.save(tmp_path / folder)).vertices, result.vertices, atol=1e-5)
    assert (tmp_path / "models/data/a.bin").read_bytes() == buffer


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "compressed with EXT_meshopt"),
        ({"buffers": [{"uri": "https://example.invalid/a.bin", "byteLength": 4}]}, "not a local .bin file"),
        ({"buffers": [{"uri": "a.glb", "byteLength": 4}]}, "not a local .bin file"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "its own ancestor"),
        ({"nodes": [{"mesh": -1}]}, "out of range"),
        ({"asset": {"version": "1.0"}}, "only glTF 2"),
        ({"meshes": [{}]}, "'primitives' is missing"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, change, cause):
    document, buffer = gltf_parts()
    with pytest.raises(InputError, match=f"a.glb: .*{cause}"):
        read_file(write(tmp_path, "a.glb", glb(document | change, buffer)))


def test_default_morph_weights_shape_the_mesh_and_stay_in_the_file(tmp_path):
    document, buffer = gltf_parts(_LIFT=np.tile(np.float32([0, 0, 2]), (18, 1)))
    primitive = document["meshes"][0]["primitives"][0]
    primitive["targets"], document["meshes"][0]["weights"] = [{"POSITION": primitive["attributes"].pop("_LIFT")}], [0.5]
    result, store = refit(tmp_path, document, buffer)
    assert np.allclose(result.run.source.vertices, VERTICES + [0, 0, 1], atol=1e-6)
    assert store.document["meshes"] == document["meshes"]


def test_a_mirroring_node_keeps_the_outside_out(tmp_path):
    shapes = [read_file(write(tmp_path, "a.glb", glb(*gltf_parts([{"mesh": 0, "scale": [x, 1, 1]}])))) for x in (1, -1)]
    plain, mirrored = (vertex_normals(shape.vertices, shape.faces) for shape in shapes)
    assert np.allclose(mirrored, plain * [-1, 1, 1], atol=1e-5)


def test_colours_are_linear_and_multiplied_by_the_factor(tmp_path):
    document, buffer = gltf_parts(COLOR_0=np.tile(np.float32([0.5, 1, 0]), (18, 1)))
    document["materials"] = [{"name": "skin", "pbrMetallicRoughness": {"baseColorFactor": [1, 0.216, 1, 1]}}]
    document["meshes"][0]["primitives"][0]["material"] = 0
    file = read_file(write(tmp_path, "a.glb", glb(document, buffer)))
    assert (file.paint().colours == [188, 128, 0]).all() and not file.paint().is_flat
    assert len(file.groups()["skin"]) == 18


def test_only_a_required_extension_that_is_unknown_is_refused(tmp_path):
    document, buffer = gltf_parts()
    document |= {"extensionsUsed": ["ACME_bend"], "extensionsRequired": ["KHR_materials_unlit"]}
    assert len(read_file(write(tmp_path, "a.glb", glb(document, buffer))).vertices) == 18
    with pytest.raises(InputError, match="a.glb: it requires the unknown extension 'ACME_bend'"):
        read_file(write(tmp_path, "a.glb", glb(document | {"extensionsRequired": ["ACME_bend"]}, buffer)))


def test_a_rig_whose_joints_are_outside_the_scene_still_holds_the_fit(tmp_path):
    weights = np.tile(np.float32([1, 0, 0, 0]), (18, 1))
    nodes = [{"mesh": 0, "skin": 0}, {"translation": [1, 0, 0]}]
    document, buffer = gltf_parts(nodes, JOINTS_0=np.zeros((18, 4), np.uint8), WEIGHTS_0=weights)
    document |= {"skins": [{"joints": [1]}], "scenes": [{"nodes": [0]}]}
    file = read_file(write(tmp_path, "a.glb", glb(document, buffer)))
    fitted = read_file(write(tmp_path, "b.glb", moved_bytes(file, bend(file.vertices), None, rig=True)))
    assert np.allclose(fitted.vertices, bend(VERTICES + (1, 0, 0)), atol=1e-5)
