"""What a glTF scene draws, and where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitmesh.geometry.surface import dots
from fitmesh.io.meshes.gltf_store import Store
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import NO_FACES, out_of_range
from fitmesh.io.winding import REVERSED

_TRIANGLES, _STRIP, _FAN = 4, 5, 6


@dataclass(frozen=True)
class Part:
    """One set of vertices under one node. Several primitives may draw from it."""

    node: int
    primitives: list[int]
    attributes: dict[str, int]
    rows: slice  # Of the file's vertices.
    to_world: np.ndarray  # (1,4,4), or (n,4,4) under a skin
    morphs: dict[str, Any]  # What the default morph weights add to each attribute.

    @property
    def hand(self) -> int:
        """-1 under a mirroring node, which reverses the winding."""
        return -1 if np.linalg.det(self.to_world[0, :3, :3]) < 0 else 1

    def is_skinned(self, store: Store) -> bool:
        return "skin" in store.entry("nodes", self.node) and "JOINTS_0" in self.attributes

    def primitives_in(self, store: Store) -> list[dict[str, Any]]:
        primitives = store.entry("meshes", store.entry("nodes", self.node)["mesh"])["primitives"]
        return [primitives[place] for place in self.primitives]

    def into_world(self, vectors: np.ndarray, normal: bool = False) -> np.ndarray:
        linear = self.to_world[:, :3, :3]
        # Not matmul, whose rounding may depend on a row's place and so part coincident vertices.
        return dots(np.linalg.inv(linear).swapaxes(1, 2) if normal else linear, vectors[:, None])

    def from_world(self, vectors: np.ndarray, normal: bool = False) -> np.ndarray:
        linear = self.to_world[:, :3, :3]
        return dots(linear.swapaxes(1, 2) if normal else np.linalg.inv(linear), vectors[:, None])

    def local(self, vertices: np.ndarray) -> np.ndarray:
        return self.from_world(vertices[self.rows] - self.to_world[:, :3, 3]) - self.morphs["POSITION"]


def roots_of(store: Store) -> list[int]:
    document = store.document
    if document.get("scenes"):
        return list(store.entry("scenes", document.get("scene", 0)).get("nodes", []))
    children = {child for node in document.get("nodes", []) for child in node.get("children", [])}
    return [number for number in range(len(document.get("nodes", []))) if number not in children]


def world_matrices(store: Store) -> Iterator[tuple[int, np.ndarray]]:
    """Each node of the default scene, with its world matrix."""
    waiting, seen = [(root, np.eye(4)) for root in reversed(roots_of(store))], set()
    while waiting:
        number, above = waiting.pop()
        node = store.entry("nodes", number)
        if number in seen:
            raise refusal(store.path, f"node {number} has two parents, or is its own ancestor.")
        seen.add(number)
        world = above @ local_matrix(node)
        yield number, world
        waiting += [(child, world) for child in reversed(node.get("children", []))]


def parents_of(store: Store) -> dict[int, int]:
    return {
        child: node for node, _ in world_matrices(store) for child in store.entry("nodes", node).get("children", [])
    }


def local_matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    rotation = np.array(node.get("rotation", (0, 0, 0, 1)), float)
    x, y, z, w = rotation / (np.linalg.norm(rotation) or 1)
    turn, matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * turn @ (w * np.eye(3) + turn)) * np.array(node.get("scale", 1), float)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def inverse_binds(store: Store, skin: dict[str, Any]) -> np.ndarray:
    binds = np.tile(np.eye(4), (len(skin["joints"]), 1, 1))
    if "inverseBindMatrices" in skin:
        binds[:] = store.read(skin["inverseBindMatrices"], 16)[: len(binds)].reshape(-1, 4, 4).swapaxes(1, 2)
    return binds


def skinning_matrices(store: Store, skin: int, attributes: dict[str, int], worlds: dict[int, np.ndarray]) -> np.ndarray:
    """(n,4,4) a skinned mesh is placed by its joints, not by its node."""
    entry = store.entry("skins", skin)
    joints = np.array([worlds[j] if j in worlds else local_matrix(store.entry("nodes", j)) for j in entry["joints"]])
    if "inverseBindMatrices" in entry:
        joints = joints @ store.read(entry["inverseBindMatrices"], 16)[: len(joints)].reshape(-1, 4, 4).swapaxes(1, 2)
    if np.allclose(joints, joints[0], rtol=1e-4, atol=1e-5 * np.abs(joints[0, :3]).max()):
        return joints[:1]  # The bind pose. One matrix keeps coincident vertices exactly so.
    numbers, weights = skin_weights(store, attributes)
    return np.einsum("nk,nkij->nij", weights, joints[numbers])


def skin_weights(store: Store, attributes: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """(n,k) each vertex's places in its skin's list of joints, and their weights."""
    sets = [name[7:] for name in attributes if name.startswith("JOINTS_")]
    numbers, weights = (np.hstack([store.read(attributes[f"{k}_{n}"], 4) for n in sets]) for k in ("JOINTS", "WEIGHTS"))
    weights = weights + 1e-12 * (np.arange(weights.shape[1]) == 0)  # A vertex with no weights follows one joint.
    return numbers, weights / weights.sum(axis=1, keepdims=True)


def triangles_of(store: Store, primitive: dict[str, Any], count: int) -> np.ndarray:
    corners = store.read(primitive["indices"], 1)[:, 0].astype(np.int64) if "indices" in primitive else np.arange(count)
    if len(corners) and not 0 <= corners.min() <= corners.max() < count:
        raise refusal(store.path, out_of_range(f"vertex {corners[(corners < 0) | (corners >= count)][0]}", count))
    mode, steps = primitive.get("mode", _TRIANGLES), np.arange(max(len(corners) - 2, 0))
    if mode == _STRIP:
        return corners[np.stack([steps, steps + 1 + steps % 2, steps + 2 - steps % 2], axis=1)]
    if mode == _FAN:
        return corners[np.stack([0 * steps, steps + 1, steps + 2], axis=1)]
    return corners[: len(corners) // 3 * 3].reshape(-1, 3) if mode == _TRIANGLES else NO_FACES


def reverse_faces(store: Store, parts: list[Part]) -> None:
    """Only indices are reversed, so the vertices keep their order. A strip or a fan becomes a list of triangles."""
    everywhere = (primitive for mesh in store.document.get("meshes", []) for primitive in mesh.get("primitives", []))
    users = Counter(store.address(primitive["indices"]) for primitive in everywhere if "indices" in primitive)
    drawn = [
        (primitive, part.hand, triangles_of(store, primitive, part.rows.stop - part.rows.start))
        for part in parts
        for primitive in part.primitives_in(store)
    ]
    for primitive, hand, triangles in drawn:
        if len(triangles):
            is_own = "indices" in primitive and users[store.address(primitive["indices"])] == 1
            corners = triangles[:, ::hand][:, REVERSED][:, ::hand].ravel()  # The first corner as it is drawn stays.
            primitive["indices"] = store.write_indices(corners, primitive["indices"] if is_own else None)
            if "mode" in primitive:
                primitive["mode"] = _TRIANGLES


def morph_offsets(store: Store, node: dict[str, Any], primitive: dict[str, Any], name: str) -> np.ndarray | float:
    """What the morph targets add to an attribute at their default weights."""
    weights = node.get("weights", store.entry("meshes", node["mesh"]).get("weights", []))
    targets = zip(weights, primitive.get("targets", []))
    return sum(weight * store.read(target[name], 3, True) for weight, target in targets if weight and name in target)
