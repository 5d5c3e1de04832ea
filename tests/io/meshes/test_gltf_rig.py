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
from fitmesh.transfer.skeleton import with_like_sides
from io_samples import VERTICES, glb, gltf, gltf_parts, made_result, write

pygltflib = pytest.importorskip("pygltflib")

TURN = Rotation.from_euler("xyz", (20, 70, -40), degrees=True).as_matrix()


def played(path, key=None, morph=0.0, time=None):
    """The skinned vertices and the joints' places, at rest, at one key of the animation, or at the last by a time."""
    file = pygltflib.GLTF2().load(path)

    def read(number):
        accessor = file.accessors[number]
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor.type]
        kind, start = (
            "<u2" if accessor.componentType == 5123 else "<f4",
            file.bufferViews[accessor.bufferView].byteOffset,
        )
        return np.frombuffer(file.binary_blob(), kind, accessor.count * width, start).reshape(-1, width)

    for channel in file.animations[0].channels if (key, time) != (None, None) else ():
        sampler = file.animations[0].samplers[channel.sampler]
        values = read(sampler.output)[slice(1, None, 3) if sampler.interpolation == "CUBICSPLINE" else slice(None)]
        value = values[key if time is None else (read(sampler.input) <= time).sum() - 1].tolist()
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


@pytest.fixture
def quick_joints(monkeypatch):
    """Joints move as the vertices near them do, which spares a map of the volume."""

    class Carrier:
        def __init__(self, before, faces, after):
            self.before, self.steps = before, after - before

        def move(self, points):
            pulls = np.linalg.norm(points[:, None] - self.before, axis=2) ** -6
            return [points + pulls @ self.steps / pulls.sum(axis=1, keepdims=True)]

    monkeypatch.setattr("fitmesh.io.meshes.gltf_rig.Carrier", Carrier)


def edited(source, change):
    file = pygltflib.GLTF2().load(source)
    change(file)
    file.save(source)
    return source


def tilt(source, fitted):
    """In degrees, between the clip's first poses."""
    turn = Rotation.align_vectors(*(p - p.mean(axis=0) for p in (played(fitted, 0)[0], played(source, 0)[0])))[0]
    return np.degrees(turn.magnitude())


@pytest.mark.parametrize("pose, hand", [("running", 1), ("sitting", -1)])
def test_a_clip_plays_upright_and_on_the_floor_whatever_the_scans_pose(source, tmp_path, quick_joints, pose, hand):
    def motion(points):  # Long legs, in millimetres and with z up.
        points = fox.posed(points, pose)
        x, y, z = 1000 * (points + np.minimum(points - 0.25, 0) * (0, 0.3, 0)).T
        return np.c_[hand * x, -z, y + 70]

    vertices, fitted = refitted(source, motion, tmp_path / "fit", mirrored=hand < 0)
    assert np.abs(played(fitted)[0] - vertices).max() < 0.01
    for key in 0, 1:
        found, goal = played(fitted, key)[0], played(source, key)[0]
        above = goal[:, 1].min() - played(source)[0][:, 1].min()
        assert found[:, 2].min() - vertices[:, 2].min() == pytest.approx(1000 * above, abs=1)
        goal = goal[:, [0, 2, 1]] * (hand, -1, 1)
        assert np.degrees(Rotation.align_vectors(found - found.mean(0), goal - goal.mean(0))[0].magnitude()) < 2


def test_a_clip_that_does_not_key_the_root_stands_too_and_one_of_a_limb_gains_no_keys(source, tmp_path, quick_joints):
    def change(file):
        (clip,) = file.animations
        clip.channels = [one for one in clip.channels if one.target.node and one.target.path == "rotation"]
        file.animations.append(pygltflib.Animation(samplers=clip.samplers, channels=clip.channels[-1:]))
        file.nodes[0].matrix, file.nodes[0].translation = [*np.eye(4)[:3].flat, *file.nodes[0].translation, 1], None

    vertices, fitted = refitted(edited(source, change), lambda points: fox.posed(points, "sitting"), tmp_path / "fit")
    assert tilt(source, fitted) < 2 and np.abs(played(fitted)[0] - vertices).max() < 1e-5
    assert played(fitted, 0)[0][:, 1].min() == pytest.approx(vertices[:, 1].min(), abs=1e-4)
    assert len(pygltflib.GLTF2().load(fitted).animations[1].channels) == 1


@pytest.mark.parametrize("interpolation", ["STEP", "CUBICSPLINE"])
def test_a_root_with_few_keys_follows_longer_legs_into_a_crouch(source, tmp_path, quick_joints, interpolation):
    def change(file):
        def add(values):
            values, blob = np.array(values, "<f4").reshape(len(values), -1), file.binary_blob()
            file.set_binary_blob(blob + values.tobytes())
            file.bufferViews.append(pygltflib.BufferView(buffer=0, byteOffset=len(blob), byteLength=values.nbytes))
            kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[values.shape[1]]
            fields = {
                "bufferView": len(file.bufferViews) - 1,
                "componentType": 5126,
                "count": len(values),
                "type": kind,
            }
            file.accessors.append(pygltflib.Accessor(**fields))
            return len(file.accessors) - 1

        (clip,), root = file.animations, file.nodes[0].translation
        clip.channels = [one for one in clip.channels if one.target.path == "rotation"] + [clip.channels[1]]
        times = add([0, 0.5, 1])
        for name, channel in zip(fox.BONES, clip.channels):
            turns = Rotation.from_euler("x", [[0], [-80 * ("leg" in name)], [0]], degrees=True)
            clip.samplers[channel.sampler].input, clip.samplers[channel.sampler].output = times, add(turns.as_quat())
        clip.samplers[1].interpolation = interpolation
        clip.samplers[1].output = add([root] * 2 if interpolation == "STEP" else [(0, 0, 0), root, (0, 0, 0)] * 2)

    def longer(points):
        return points + np.minimum(points - 0.25, 0) * (0, 0.6, 0)

    vertices, fitted = refitted(edited(source, change), longer, tmp_path / "fit")
    scale = np.linalg.norm(pygltflib.GLTF2().load(fitted).nodes[-1].matrix[:3])
    above = played(source, time=0.5)[0][:, 1].min() - played(source)[0][:, 1].min()
    assert played(fitted, time=0.5)[0][:, 1].min() - vertices[:, 1].min() == pytest.approx(scale * above, abs=1e-4)


@pytest.mark.parametrize("named", [True, False])
def test_left_and_right_bones_keep_like_lengths(source, tmp_path, quick_joints, named):
    def change(file):  # Either the names tell the twins, or their places.
        for node in file.nodes:
            node.name = node.name if named else None
        file.nodes[names.index("left leg")].translation[2] += 0.02 * named

    def slid(points):  # The skin of one leg slides towards the hip.
        return points + np.outer(np.exp(-((points - fox.BONES["left knee"].joint) ** 2).sum(1) / 0.004), (0, 0.02, 0))

    def bones(path, side):
        joints = played(path, key=1)[1][[names.index(f"{side} {name}") for name in ("leg", "knee", "foot")]]
        return np.linalg.norm(np.diff(joints, axis=0), axis=1)

    names = list(fox.BONES)
    _, fitted = refitted(edited(source, change), slid, tmp_path / "fit")
    assert np.allclose(bones(fitted, "left"), bones(fitted, "right"), rtol=0.002)


def test_bones_that_are_clearly_unlike_or_no_twins_stay_as_they_are():
    before = np.array([(0, 0, 0), (-0.4, 0, 0), (0.4, 0, 0)])
    after, names = before * [[1], [1], [0.6]], ["root", "arm.L", "arm.R"]
    assert np.array_equal(with_like_sides(before, after, np.array([-1, 0, 0]), names, 1.0), after)
    spine = np.outer(np.arange(6) / 5, (0, 1, 0))
    assert np.array_equal(with_like_sides(spine, spine**1.1, np.arange(6) - 1, [""] * 6, 1.0), spine**1.1)


def test_the_joints_of_a_symmetric_fit_are_mirror_images(source, tmp_path):
    """The body is a little lopsided here, so that its joints would be too."""
    result = made_result(source, lambda at: 100 * (at + 0.01 * np.cos(10 * at[:, [1, 0, 0]] + 1)) @ TURN.T)
    result.run.config["rig"], result.report["symmetry"] = True, {"normal": TURN[:, 0].tolist(), "point": [0, 0, 0]}
    rest, joints = played(source)[1], played(fitted := result.save(tmp_path / "fit"))[1] @ TURN
    twins = np.linalg.norm(rest[:, None] - rest * (-1, 1, 1), axis=2).argmin(1)
    assert np.abs(joints - joints[twins] * (-1, 1, 1)).max() < 1e-3
    bones = np.array([node.translation for node in pygltflib.GLTF2().load(fitted).nodes[: len(rest)]])
    assert np.abs(bones - bones[twins] * (-1, 1, 1))[1:].max() < 1e-3
