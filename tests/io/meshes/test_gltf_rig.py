"""A fitted rig is skinned and played by a reader of its own, on top of pygltflib."""

import json

import numpy as np
import pytest
import trimesh
from examples import fox, rigged
from scipy.spatial.transform import Rotation

import fitmesh
from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.meshes import read_file
from io_samples import VERTICES, glb, gltf, gltf_parts, made_result, write

pygltflib = pytest.importorskip("pygltflib")

TURN = Rotation.from_euler("xyz", (20, 70, -40), degrees=True).as_matrix()


def played(path, key=None, morph=0.0):
    """The skinned vertices and the joints' places, at rest or at one key of the animation."""
    file = pygltflib.GLTF2().load(path)

    def read(number):
        accessor = file.accessors[number]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor.type]
        kind, start = (
            "<u2" if accessor.componentType == 5123 else "<f4",
            file.bufferViews[accessor.bufferView].byteOffset,
        )
        return np.frombuffer(file.binary_blob(), kind, accessor.count * width, start).reshape(-1, width)

    for channel in file.animations[0].channels if key is not None else ():
        value = read(file.animations[0].samplers[channel.sampler].output)[key].tolist()
        setattr(file.nodes[channel.target.node], channel.target.path, value)
    worlds, waiting = {}, [(root, np.eye(4)) for root in file.scenes[0].nodes]
    for number, above in waiting:
        node, local = file.nodes[number], np.eye(4)
        local[:3] = np.c_[Rotation.from_quat(node.rotation or (0, 0, 0, 1)).as_matrix(), node.translation or (0, 0, 0)]
        worlds[number] = above @ (np.reshape(node.matrix, (4, 4)).T if node.matrix else local)
        waiting += [(child, worlds[number]) for child in node.children]
    skin, primitive = file.skins[0], file.meshes[0].primitives[0]
    joints = np.array([worlds[joint] for joint in skin.joints])
    bones = joints @ read(skin.inverseBindMatrices).reshape(-1, 4, 4).swapaxes(1, 2)
    points = read(primitive.attributes.POSITION) + morph * read(primitive.targets[0]["POSITION"])
    blend = np.einsum("nk,nkij->nij", read(primitive.attributes.WEIGHTS_0), bones[read(primitive.attributes.JOINTS_0)])
    return np.einsum("nij,nj->ni", blend[:, :3, :3], points) + blend[:, :3, 3], joints[:, :3, 3]


def refitted(source, motion, folder, mirrored=False):
    result = made_result(source, motion)
    result.run.config["rig"], result.report["mirrored"] = True, mirrored
    return result.vertices, result.save(folder)


@pytest.fixture
def source(tmp_path):
    return write(tmp_path, "fox.glb", rigged.glb(1500))


@pytest.mark.parametrize("hand", [1, -1])
def test_in_another_frame_everything_plays_as_it_did(source, tmp_path, hand):
    def motion(points):
        return 100 * hand * points @ TURN.T + 50

    _, fitted = refitted(source, motion, tmp_path / "fit", mirrored=hand < 0)
    for state in {}, {"key": 1}, {"key": 1, "morph": 1.0}:
        for found, original in zip(played(fitted, **state), played(source, **state)):
            assert np.abs(found - motion(original)).max() < 0.01


def test_a_mirrored_rig_faces_outwards_with_no_mirroring_node(source, tmp_path):
    def motion(points):
        return fox.posed(points, "running") * (-1, 1, 1)

    vertices, fitted = refitted(source, motion, tmp_path / "fit", mirrored=True)
    nodes, (mesh,) = pygltflib.GLTF2().load(fitted).nodes, trimesh.load(fitted, process=False).geometry.values()
    assert all(np.linalg.det(np.reshape(node.matrix, (4, 4))) > 0 for node in nodes if node.matrix)
    assert np.abs(played(fitted)[0] - vertices).max() < 1e-5
    assert trimesh.Trimesh(played(fitted, key=1)[0], mesh.faces, process=False).volume > 0
    assert np.array_equal(read_file(fitted).faces, read_file(source).faces[:, [0, 2, 1]])
    assert np.linalg.norm(played(fitted)[1] - motion(played(source)[1]), axis=1).mean() < 0.012


def test_a_mirrored_rig_reflects_its_morph_directions_and_its_camera_still_sees_it(tmp_path):
    nodes = {"mesh": 0, "translation": [1, 2, 3]}, {"camera": 0, "translation": [1, 2, 9]}
    offsets = (0.1 * VERTICES[:, 2:] * (1, 0, 0)).astype("<f4")
    document, buffer = gltf_parts(nodes, _P=offsets, _N=offsets, _T=offsets)
    primitive = document["meshes"][0]["primitives"][0]
    primitive["targets"] = [{k: primitive["attributes"].pop(f"_{k[0]}") for k in ("POSITION", "NORMAL", "TANGENT")}]
    source = write(tmp_path, "a.gltf", gltf(document, buffer))
    plain, mirror = (
        refitted(source, lambda points, hand=hand: hand * points, tmp_path / str(hand), hand < 0)[1] for hand in (1, -1)
    )
    for number in primitive["targets"][0].values():
        one, other = (read_file(path)._store.read(number) for path in (plain, mirror))
        assert np.abs(one).max() > 0.01 and np.allclose(other, -one, atol=1e-5)
    nodes = json.loads(mirror.read_text())["nodes"]
    camera = nodes[nodes[1]["children"][0]]
    assert nodes[1]["translation"] == [-1, -2, -9] and "camera" not in nodes[1] and camera["camera"] == 0
    assert np.allclose(Rotation.from_quat(camera["rotation"]).apply([(0, 0, -1), (0, 1, 0)]), [(0, 0, 1), (0, -1, 0)])


def test_joints_follow_a_taller_body_in_another_pose_and_the_clip_plays_on_it(source, tmp_path):
    def taller(points):
        return points * (1, 1.3, 1)

    vertices, fitted = refitted(source, lambda points: fox.posed(points, "running"), tmp_path / "posed")
    rest, joints = played(fitted)
    assert np.abs(rest - vertices).max() < 1e-5 and np.abs(read_file(fitted).vertices - vertices).max() < 1e-5
    assert np.linalg.norm(joints - fox.posed(played(source)[1], "running"), axis=1).mean() < 0.012
    # The clip's first key stands the running fox up again, and its second waves.
    for key in 0, 1:
        assert (
            np.linalg.norm(superimposed(played(fitted, key)[0], goal := played(source, key)[0]) - goal, axis=1).mean()
            < 0.012
        )

    vertices, fitted = refitted(source, taller, tmp_path / "tall")
    assert np.linalg.norm(played(fitted)[1] - taller(played(source)[1]), axis=1).mean() < 0.012
    assert np.ptp(played(fitted, key=0)[0][:, 1]) == pytest.approx(np.ptp(vertices[:, 1]), rel=0.02)
    swell = played(fitted, morph=1.0)[0] - played(fitted)[0]
    assert swell[:, 2].max() == pytest.approx(rigged.full_belly(played(source)[0]).max(), rel=0.2)


def test_rig_true_needs_a_rig(tmp_path):
    with pytest.raises(fitmesh.InputError, match="plain.glb: rig=true needs"):
        fitmesh.fit(write(tmp_path, "plain.glb", glb(*gltf_parts())), fox.mesh(800), rig=True)
