"""The fox as a GLB: a skeleton, a skin, a morph target and an animation."""

from __future__ import annotations

import json
import struct
from typing import Any

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from examples import fox


def full_belly(points: np.ndarray) -> np.ndarray:
    """The morph target's offsets."""
    near = np.clip(1 - np.linalg.norm(points - (0, 0.33, 0.1), axis=1) / 0.16, 0, 1)
    return np.outer(near**2, (0, 0, 0.1))


def glb(count: int) -> bytes:
    vertices, faces = fox.mesh(count)
    document: dict[str, Any] = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": []}
    buffer, names = bytearray(), list(fox.BONES)

    def add(values: Any, kind: str, whole: bool = False) -> int:
        values = np.array(values, "<u2" if whole else "<f4").reshape(len(values), -1)
        view = {"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes}
        accessor = {"bufferView": len(document["accessors"]), "count": len(values), "type": kind}
        accessor |= {"componentType": 5123 if whole else 5126}
        document["accessors"].append(accessor | {"min": values.min(0).tolist(), "max": values.max(0).tolist()})
        document["bufferViews"].append(view)
        buffer.extend(values.tobytes() + bytes(-values.nbytes % 4))
        return len(document["accessors"]) - 1

    pulls = np.stack([np.exp(-bone.flesh(vertices) / fox.SKIN_SOFTNESS) for bone in fox.BONES.values()], axis=1)
    strongest = np.argsort(-pulls, axis=1, kind="stable")[:, :4]
    weights = np.take_along_axis(pulls, strongest, axis=1)
    attributes = {
        "POSITION": add(vertices, "VEC3"),
        "NORMAL": add(trimesh.Trimesh(vertices, faces, process=False).vertex_normals, "VEC3"),
        "JOINTS_0": add(strongest, "VEC4", whole=True),
        "WEIGHTS_0": add(weights / weights.sum(axis=1, keepdims=True), "VEC4"),
    }
    primitive = {"attributes": attributes, "indices": add(faces.ravel(), "SCALAR", whole=True)}
    primitive["targets"] = [{"POSITION": add(full_belly(vertices), "VEC3")}]

    nodes, binds = [], np.tile(np.eye(4), (len(names), 1, 1))
    for name, bind in zip(names, binds):
        bone, children = fox.BONES[name], [k for k, other in enumerate(fox.BONES.values()) if other.parent == name]
        offset = np.subtract(bone.joint, fox.BONES[bone.parent].joint if bone.parent else 0)
        nodes.append({"name": name, "translation": offset.tolist()} | ({"children": children} if children else {}))
        bind[3, :3] = np.negative(bone.joint)  # glTF stores a matrix by columns.

    # As exporters do, the clip has keys for the turn and the place of every joint.
    times, samplers, channels = add([0, 1], "SCALAR"), [], []
    for number, name in enumerate(names):
        turns = Rotation.from_euler("xyz", [(0, 0, 0), fox.POSES["waving"].get(name, (0, 0, 0))], degrees=True)
        keys = {
            "rotation": add(turns.as_quat(), "VEC4"),
            "translation": add([nodes[number]["translation"]] * 2, "VEC3"),
        }
        for path, output in keys.items():
            channels.append({"sampler": len(samplers), "target": {"node": number, "path": path}})
            samplers.append({"input": times, "output": output})
    document |= {
        "scene": 0,
        "scenes": [{"nodes": [0, len(names)]}],
        "nodes": [*nodes, {"name": "fox", "mesh": 0, "skin": 0}],
        "meshes": [{"primitives": [primitive], "extras": {"targetNames": ["full belly"]}}],
        "skins": [{"joints": list(range(len(names))), "inverseBindMatrices": add(binds, "MAT4")}],
        "animations": [{"name": "wave", "samplers": samplers, "channels": channels}],
        "buffers": [{"byteLength": len(buffer)}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
