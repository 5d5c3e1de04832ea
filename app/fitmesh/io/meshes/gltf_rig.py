"""A glTF's joints, bind matrices, animations and morph targets, made to suit new positions of its vertices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fitmesh.geometry.procrustes import rotations_of, superimposition
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.symmetry import Plane
from fitmesh.io.meshes.gltf_clips import own_sampler, shift_channel
from fitmesh.io.meshes.gltf_scene import (
    Part,
    inverse_binds,
    local_matrix,
    morph_offsets,
    parents_of,
    roots_of,
    skin_weights,
    world_matrices,
)
from fitmesh.io.meshes.gltf_store import Store
from fitmesh.io.normals import carry_normals
from fitmesh.io.shape_file import ShapeFile
from fitmesh.transfer.blendshapes import DeformationTransfer
from fitmesh.transfer.carrier import Carrier
from fitmesh.transfer.skeleton import symmetric_joints, with_like_sides

_LIGHT = "KHR_lights_punctual"
_REFLECTED = np.outer([-1, -1, -1, 1], [-1, -1, -1, 1])  # The signs that negate the translation of a 4x4 matrix.


def reflect_rig(store: Store, parts: list[Part]) -> list[Part]:
    """Reflects the scene through the origin, which negates every translation and leaves every rotation.

    A mirroring root would do as much, but viewers disagree on whether it reverses the winding of a skin.
    Returns the parts as they are placed now.
    """
    document, scene = store.document, dict(world_matrices(store))
    for node in (store.entry("nodes", number) for number in scene):
        if "matrix" in node:
            node["matrix"][12:15] = [-value for value in node["matrix"][12:15]]
        elif "translation" in node:
            node["translation"] = [-value for value in node["translation"]]
        _turn_round(store, node)
    for skin in document.get("skins", []):
        if "inverseBindMatrices" in skin and scene.keys() & skin["joints"]:
            binds = store.read(skin["inverseBindMatrices"], 16).reshape(-1, 4, 4) * _REFLECTED
            skin["inverseBindMatrices"] = store.add(binds.reshape(-1, 16), "MAT4")
    for clip in document.get("animations", []):
        for channel in clip["channels"]:
            if channel["target"]["path"] == "translation" and channel["target"].get("node") in scene:
                sampler = own_sampler(clip, channel)
                sampler["output"] = store.add(-store.read(sampler["output"], 3), "VEC3")
    for part in parts:
        primitives = part.primitives_in(store)
        for place, target in enumerate(primitives[0].get("targets", [])):
            # Positions, and the normals that go with them, are reflected as they are transferred.
            for name in ("TANGENT",) if "POSITION" in target else ("NORMAL", "TANGENT"):
                if name in target:
                    _write_target(store, part, place, name, -store.read(target[name], 3, may_be_zeros=True))
    return [replace(part, to_world=part.to_world * _REFLECTED) for part in parts]


def fit_skeleton(
    store: Store,
    parts: list[Part],
    before: np.ndarray,
    faces: np.ndarray,
    after: np.ndarray,
    plane: Plane | None = None,
) -> list[Part]:
    """Moves each joint with the body around it, and turns it with the skin that it carries.

    An animation sets a joint's turn against its parent, so it gives the same pose whatever pose the fit has.
    The joints are symmetric in `plane`, if the fit has one. Returns the parts as they are placed now.
    """
    document, old = store.document, dict(world_matrices(store))
    channels = [(clip, channel) for clip in document.get("animations", []) for channel in clip["channels"]]
    joints = {joint for skin in document.get("skins", []) for joint in skin["joints"]}
    joints |= {channel["target"].get("node") for _, channel in channels if channel["target"]["path"] != "weights"}
    order = [node for node in old if node in joints and np.linalg.det(old[node][:3, :3])]
    if not order:
        return parts
    rest, parents = np.array([old[node][:3, 3] for node in order]), parents_of(store)
    bases = np.array([order.index(parents[node]) if parents.get(node) in order else -1 for node in order])
    names = [str(store.entry("nodes", node).get("name", "")) for node in order]
    moved = Carrier(before, faces, after).move(rest)[0]
    moved = with_like_sides(rest, moved, bases, names, float(np.linalg.norm(np.ptp(before, axis=0))))
    turns = _turns(store, parts, before, after)
    if plane:
        for node in order:  # A joint without skin turns with its parent.
            turns.setdefault(node, turns.get(parents.get(node, -1), np.eye(3)))
        joint_turns = np.array([turns[node] for node in order])
        moved, joint_turns = symmetric_joints(rest, moved, joint_turns, bases, Shape(before, faces), plane)
        turns |= zip(order, joint_turns)
    places = dict(zip(order, moved))
    new, shifts = {-1: np.eye(4)}, {}
    for node in old:
        entry, above = store.entry("nodes", node), new[parents.get(node, -1)]
        if node in places:
            local, inverse = local_matrix(entry), np.linalg.inv(above)
            wanted = inverse[:3, :3] @ turns[node] @ old[node][:3, :3] if node in turns else local[:3, :3]
            shifts[node] = (inverse @ [*places[node], 1])[:3] - local[:3, 3]
            _move(entry, rotations_of(wanted @ np.linalg.inv(local[:3, :3])), shifts[node])
        new[node] = above @ local_matrix(entry)

    for skin in document.get("skins", []):
        binds = inverse_binds(store, skin)
        for bind, joint in zip(binds, skin["joints"]):
            if joint in places:
                bind[:3] = (np.linalg.inv(new[joint]) @ old[joint] @ bind)[:3]
        skin["inverseBindMatrices"] = store.add(binds.swapaxes(1, 2).reshape(-1, 16), "MAT4")
    for clip, channel in channels:  # Keyed translations hold the old bone lengths.
        if channel["target"]["path"] == "translation" and channel["target"].get("node") in shifts:
            shift_channel(store, clip, channel, shifts[channel["target"]["node"]])
    return [part if part.is_skinned(store) else replace(part, to_world=new[part.node][None]) for part in parts]


def fit_morph_targets(
    store: Store, old: list[Part], new: list[Part], file: ShapeFile, after: np.ndarray, mirrored: bool
) -> list[Part]:
    """A node's primitives are transferred together, so that no seam between them opens."""
    targets = [part.primitives_in(store)[0].get("targets", []) for part in old]
    if not any(targets):
        return new
    transfer = DeformationTransfer(file.vertices, file.faces, after, mirrored)
    normals = carry_normals(file, after, mirrored)
    changes = []
    for node, place in dict.fromkeys((part.node, k) for part, own in zip(old, targets) for k in range(len(own))):
        members = [k for k, part in enumerate(old) if part.node == node and "POSITION" in targets[k][place]]
        shape = file.vertices.copy()
        for k in members:
            shape[old[k].rows] += old[k].into_world(store.read(targets[k][place]["POSITION"], 3, may_be_zeros=True))
        shape = transfer(shape)
        turned = carry_normals(file, shape, mirrored) if any("NORMAL" in targets[k][place] for k in members) else None
        for k in members:
            part = new[k]
            changes.append((part, place, "POSITION", part.from_world((shape - after)[part.rows])))
            if normals is not None and turned is not None and "NORMAL" in targets[k][place]:
                ends = [part.from_world(values[part.rows], normal=True) for values in (turned, normals)]
                ends = [values / np.linalg.norm(values, axis=1, keepdims=True) for values in ends]
                changes.append((part, place, "NORMAL", np.nan_to_num(ends[0] - ends[1])))
    for change in changes:
        _write_target(store, *change)

    def morphs(part: Part) -> dict[str, Any]:
        node, primitive = store.entry("nodes", part.node), part.primitives_in(store)[0]
        return {name: morph_offsets(store, node, primitive, name) for name in part.morphs}

    return [replace(part, morphs=morphs(part)) for part in new]


def can_be_placed(store: Store) -> bool:
    """Whether the scene holds the joints of its skins, as it should. A new root would not move any others."""
    scene = dict(world_matrices(store))
    skins = [node["skin"] for number in scene if "skin" in (node := store.entry("nodes", number))]
    return all(scene.keys() >= set(store.entry("skins", skin)["joints"]) for skin in skins)


def place_scene(store: Store, **transform: list[float]) -> None:
    """Hangs the scene under a new node. A skinned mesh stays a root, since only its joints place it."""
    nodes, roots = store.document["nodes"], roots_of(store)
    apart = [root for root in roots if "skin" in nodes[root] and "children" not in nodes[root]]
    children = [root for root in roots if root not in apart]
    nodes.append({"name": "fit-mesh", **transform, "children": children})
    for scene in store.document.get("scenes", []):
        if set(scene.get("nodes", [])) & set(children):
            scene["nodes"] = [len(nodes) - 1, *(root for root in scene["nodes"] if root not in children)]


def _write_target(store: Store, part: Part, place: int, name: str, values: np.ndarray) -> None:
    primitives = part.primitives_in(store)
    accessor = store.write(primitives[0]["targets"][place][name], values)
    for primitive in primitives:
        primitive["targets"][place][name] = accessor


def _turn_round(store: Store, node: dict[str, Any]) -> None:
    """A camera or a light would look away from the reflected scene, so it moves to a child that is turned round."""
    child = {"camera": node.pop("camera")} if "camera" in node else {}
    if _LIGHT in node.get("extensions", {}):
        child["extensions"] = {_LIGHT: node["extensions"].pop(_LIGHT)}
    if child:
        node.setdefault("children", []).append(len(store.document["nodes"]))
        store.document["nodes"].append(child | {"rotation": [1, 0, 0, 0]})


def _turns(store: Store, parts: list[Part], before: np.ndarray, after: np.ndarray) -> dict[int, np.ndarray]:
    """How the fit turned the vertices that each node moves."""
    carried: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for part in parts:
        rows = np.arange(part.rows.start, part.rows.stop)
        if not part.is_skinned(store):
            carried.setdefault(part.node, []).append((rows, np.ones(len(rows))))
            continue
        numbers, weights = skin_weights(store, part.attributes)
        for place, joint in enumerate(store.entry("skins", store.entry("nodes", part.node)["skin"])["joints"]):
            shares = (weights * (numbers == place)).sum(axis=1)
            carried.setdefault(joint, []).append((rows[shares > 0.01], shares[shares > 0.01]))
    turns = {}
    for node, groups in carried.items():
        rows, shares = map(np.concatenate, zip(*groups))
        if len(rows) > 3:
            turns[node] = rotations_of(superimposition(before[rows], after[rows], shares**2)[:3, :3])
    return turns


def _move(node: dict[str, Any], turn: np.ndarray, shift: np.ndarray) -> None:
    from scipy.spatial.transform import Rotation

    matrix = local_matrix(node)
    matrix[:3] = np.c_[turn @ matrix[:3, :3], matrix[:3, 3] + shift]
    if "matrix" in node:
        node["matrix"] = matrix.T.ravel().tolist()
    else:
        rotation = Rotation.from_matrix(turn) * Rotation.from_quat(node.get("rotation", (0, 0, 0, 1)))
        node.update(translation=matrix[:3, 3].tolist(), rotation=rotation.as_quat().tolist())
