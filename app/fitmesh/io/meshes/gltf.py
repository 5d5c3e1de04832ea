"""glTF 2 and GLB. The shape is the default scene as it is drawn, in world coordinates.

Vertices are numbered node by node, depth first, and within a node primitive by primitive. Positions are written back
through the inverse of their transform, so nodes, skins and animations stay as they are.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from fitmesh.geometry.procrustes import transformed
from fitmesh.geometry.surface import unit
from fitmesh.geometry.symmetry import Plane
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.gltf_clips import stand_clips
from fitmesh.io.meshes.gltf_paint import read_paint
from fitmesh.io.meshes.gltf_rig import can_be_placed, fit_morph_targets, fit_skeleton, place_scene, reflect_rig
from fitmesh.io.meshes.gltf_scene import (
    Part,
    morph_offsets,
    reverse_faces,
    skinning_matrices,
    triangles_of,
    world_matrices,
)
from fitmesh.io.meshes.gltf_store import Store, data_uri, relink
from fitmesh.io.normals import carry_normals
from fitmesh.io.reading import check_size, refusal, refusing_malformed
from fitmesh.io.shape_file import HARMLESS_ROUNDING, NO_FACES, Normals, Paint, ShapeFile
from fitmesh.transfer.gradients import carry_tangents
from fitmesh.transfer.skeleton import level_placement

_GEOMETRY = ("POSITION", "NORMAL", "TANGENT")


class GltfFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._parts: list[Part] = []
        self._drawn: list[tuple[Part, dict[str, Any], np.ndarray]] = []  # Each primitive, with its own triangles.
        self._images: dict[int, tuple[str, bytes] | None] = {}  # Those that are files.
        with refusing_malformed(path, "glTF"):
            self._store = Store(self)
            self._read_scene()
            self._normals, self._tangents = self._directions("NORMAL", 3), self._directions("TANGENT", 4)
            self.is_rigged = bool(self._store.document.get("skins")) or any(p.get("targets") for _, p, _ in self._drawn)

    def read_side_files(self) -> None:
        with refusing_malformed(self.path, "glTF"):
            for number, image in enumerate(self._store.document.get("images", [])):
                if not image.get("uri", "data:").startswith("data:"):
                    self._images[number] = self.read_texture(unquote(image["uri"]))

    def normals(self) -> Normals | None:
        return None if self._normals is None else Normals(self._normals)

    def paint(self) -> Paint:
        drawn = [(part.rows, primitive, triangles) for part, primitive, triangles in self._drawn]
        with refusing_malformed(self.path, "glTF"):
            return read_paint(self._store, len(self.vertices), drawn, self._image)

    def groups(self) -> dict[str, np.ndarray]:
        store, found = self._store, defaultdict(list)
        for part, primitive, triangles in self._drawn:
            node = store.entry("nodes", part.node)
            material = store.entry("materials", primitive["material"]) if "material" in primitive else {}
            for owner in node, store.entry("meshes", node["mesh"]), material:
                if "name" in owner:
                    found[str(owner["name"])].append(triangles.ravel() + part.rows.start)
        return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        with refusing_malformed(self.path, "glTF"):
            store, origins = self._editable(), [part.to_world[0, :3, 3] for part in self._parts]
            reach = max(np.abs(vertices[part.rows] - origin).max() for part, origin in zip(self._parts, origins))
            # Positions are floats, but a node's translation has all the digits that a place far away needs.
            if reach * 2.0**-24 > HARMLESS_ROUNDING * np.linalg.norm(np.ptp(vertices, axis=0)) and can_be_placed(store):
                shift = vertices.mean(axis=0) - np.mean(origins, axis=0)
                place_scene(store, translation=shift.tolist())
                vertices = vertices - shift
            return self._encoded(store, self._parts, vertices, normals, bundle, mirrored)

    def encode_rigged(self, vertices: np.ndarray, mirrored: bool, bundle: Bundle, plane: Plane | None = None) -> bytes:
        # The rig is fitted in the source's frame, which its animations speak of. A new root leads to the target's.
        hand = -1.0 if mirrored else 1.0
        before, up = hand * self.vertices, hand * np.array([0, 1, 0])
        with refusing_malformed(self.path, "glTF"):
            store = self._editable()
            if not len(self.faces) or not can_be_placed(store):
                return self.encode(vertices, carry_normals(self, vertices, mirrored), bundle, mirrored)
            placement = level_placement(before, self.faces, vertices, up)
            vertices = transformed(back := np.linalg.inv(placement), vertices)
            plane = plane and plane.moved(back)
            parts = reflect_rig(store, self._parts) if mirrored else self._parts
            source = store.editable(), parts, before
            parts = fit_skeleton(store, parts, before, self.faces, vertices, plane)
            stand_clips(source, (store, parts, vertices), up)
            parts = fit_morph_targets(store, self._parts, parts, self, vertices, mirrored)
            place_scene(store, matrix=placement.T.ravel().tolist())
            return self._encoded(store, parts, vertices, carry_normals(self, vertices, mirrored), bundle, mirrored)

    def _editable(self) -> Store:
        """A mesh that is drawn in several places is copied, since it is about to have another shape in each."""
        store, owners = self._store.editable(), dict[int, int]()
        for node in dict.fromkeys(part.node for part in self._parts):
            entry = store.entry("nodes", node)
            if owners.setdefault(entry["mesh"], node) != node:
                store.document["meshes"].append(copy.deepcopy(store.entry("meshes", entry["mesh"])))
                entry["mesh"] = len(store.document["meshes"]) - 1
        return store

    def _read_scene(self) -> None:
        store, positions, triangles = self._store, [], [NO_FACES]
        worlds, points, faces = dict(world_matrices(store)), 0, 0
        for number, world in worlds.items():
            node = store.entry("nodes", number)
            parts: dict[tuple[Any, ...], Part] = {}
            primitives = store.entry("meshes", node["mesh"])["primitives"] if "mesh" in node else []
            for place, primitive in enumerate(primitives):
                attributes = primitive["attributes"]
                if "POSITION" not in attributes or not np.linalg.det(world[:3, :3]):  # A scale of 0 hides a node.
                    continue
                local = store.read(attributes["POSITION"], 3)
                if not len(local):
                    continue
                key = (*map(attributes.get, _GEOMETRY), str(primitive.get("targets")))
                if key not in parts:
                    skinned = "skin" in node and "JOINTS_0" in attributes
                    to_world = skinning_matrices(store, node["skin"], attributes, worlds) if skinned else world[None]
                    morphs = {name: morph_offsets(store, node, primitive, name) for name in _GEOMETRY}
                    parts[key] = Part(number, [], attributes, slice(points, points + len(local)), to_world, morphs)
                    check_size(self.path, points := points + len(local))
                    positions.append(parts[key].into_world(local + morphs["POSITION"]) + to_world[:, :3, 3])
                    if not np.linalg.det(to_world[:, :3, :3]).all():
                        raise refusal(self.path, f"the skin of node {number} flattens it, so it cannot be reshaped.")
                parts[key].primitives.append(place)
                own = triangles_of(store, primitive, len(local))[:, :: parts[key].hand]
                check_size(self.path, 0, faces := faces + len(own))
                self._drawn.append((parts[key], primitive, own))
                triangles.append(own + parts[key].rows.start)
            self._parts += parts.values()
        self.vertices, self.faces = np.vstack([self.vertices, *positions]), np.vstack(triangles)

    def _directions(self, name: str, width: int) -> np.ndarray | None:
        """(N,3) normals or tangents in the world; 0 in a part that has none."""
        parts = [part for part in self._parts if name in part.attributes]
        directions = np.zeros((len(self.vertices) if parts else 0, 3))
        for part in parts:
            local = self._store.read(part.attributes[name], width)[:, :3]
            if len(local) != part.rows.stop - part.rows.start:
                raise refusal(self.path, f"a primitive's {name} and POSITION differ in their counts.")
            directions[part.rows] = part.into_world(local + part.morphs[name], normal=name == "NORMAL")
        return directions if parts else None

    def _encoded(
        self,
        store: Store,
        parts: list[Part],
        vertices: np.ndarray,
        normals: np.ndarray | None,
        bundle: Bundle,
        mirrored: bool,
    ) -> bytes:
        tangents = self._tangents
        if tangents is not None:
            tangents = carry_tangents(tangents, self.faces, self.vertices, vertices)
        if mirrored:
            reverse_faces(store, parts)
        for part, arrays in [(part, _local_arrays(store, part, vertices, normals, tangents)) for part in parts]:
            if mirrored and "TANGENT" in arrays:
                arrays["TANGENT"][:, 3] *= -1  # The handedness, so that the bitangent still follows the texture.
            for name, values in arrays.items():
                new = store.write(part.attributes[name], values)
                for primitive in part.primitives_in(store):
                    primitive["attributes"][name] = new
        for number, image in self._images.items():
            if image:
                relink(store.entry("images", number), bundle.add(*image))
        return store.encode(bundle)

    def _image(self, number: int) -> bytes:
        image, file = self._store.entry("images", number), self._images.get(number)
        if file:
            return file[1]
        return (data_uri(image["uri"]) or b"") if "uri" in image else bytes(self._store.view(image["bufferView"]))


def _local_arrays(
    store: Store, part: Part, vertices: np.ndarray, normals: np.ndarray | None, tangents: np.ndarray | None
) -> dict[str, np.ndarray]:
    """A part's new attributes. A direction that could not be worked out stays as it was."""
    arrays = {"POSITION": part.local(vertices)}
    if normals is not None and "NORMAL" in part.attributes:
        local = unit(unit(part.from_world(normals[part.rows], normal=True)) - part.morphs["NORMAL"])
        arrays["NORMAL"] = np.where(np.isnan(local), store.read(part.attributes["NORMAL"]), local)
    if tangents is not None and "TANGENT" in part.attributes:
        old, local = store.read(part.attributes["TANGENT"]), part.from_world(tangents[part.rows])
        if "NORMAL" in arrays:
            local -= arrays["NORMAL"] * (local * arrays["NORMAL"]).sum(axis=1, keepdims=True)
        arrays["TANGENT"] = np.c_[np.where(local.any(axis=1, keepdims=True), unit(local), old[:, :3]), old[:, 3]]
    return arrays
