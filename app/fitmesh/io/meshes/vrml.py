"""VRML 97. A node is a dictionary of its fields, and each field is a list of nodes, strings or runs of numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.bundle import find_reference
from fitmesh.io.meshes.pieces import Piece, SceneFile, about, at_points
from fitmesh.io.reading import read_bytes, refusal
from fitmesh.io.shape_file import as_colours
from fitmesh.io.text import decoded

Node = dict[str, Any]
_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf'{_STRING}|(?:[-+.\d][-+.\w]*[\s,]*){{1,999}}|[^\s,"{{}}\[\]]+(?:\s*{{)?|[{{}}\]]')
_TYPE = "{"  # The key of a node's type, which no field can have.
_GROUPS = ("Transform", "Group", "Anchor", "Billboard", "Collision")


class VrmlFile(SceneFile):
    def pieces(self) -> Iterator[Piece]:
        return self._drawn_by(_scene(self.path), np.eye(4))

    def _drawn_by(self, nodes: list[Any], world: np.ndarray) -> Iterator[Piece]:
        for node in (node for node in nodes if isinstance(node, dict)):
            kind = node[_TYPE]
            if kind in _GROUPS:
                inner = world @ _matrix(node) if kind == "Transform" else world
                yield from self._drawn_by(node.get("children", []), inner)
            elif kind == "Switch" and (choice := int(_numbers(node, "whichChoice", -1)[0])) >= 0:
                yield from self._drawn_by(node.get("choice", [])[choice : choice + 1], world)
            elif kind == "LOD":
                yield from self._drawn_by(node.get("level", [])[:1], world)
            elif kind == "Inline" and (name := _url(node)):
                if (path := find_reference(self.path.parent, name, (".wrl", ".vrml"))) is None:
                    raise refusal(self.path, f"its part {name[:200]!r} was not found, or is not a local VRML file.")
                self.read_side_file(path)
                yield from self._drawn_by(_scene(path), world)
            elif kind == "Shape" and (geometry := _child(node, "geometry")):
                if geometry[_TYPE] in ("IndexedFaceSet", "PointSet"):
                    yield _face_set(geometry, world, _url(_child(_child(node, "appearance"), "texture")))
                elif geometry[_TYPE] in ("Box", "Sphere", "Cylinder", "Cone"):
                    yield _solid(geometry, world)
                elif geometry[_TYPE] not in ("IndexedLineSet", "Text"):
                    raise refusal(self.path, f"its {geometry[_TYPE]:.40} cannot be read. Export it as triangles.")


def _scene(path: Path) -> list[Any]:
    text = decoded(read_bytes(path))
    if not text.lstrip().startswith("#VRML V2"):
        raise refusal(path, "only VRML 2 can be read. Convert it to PLY, for example with MeshLab.")
    tokens = _TOKEN.findall(re.sub(rf"({_STRING})|#[^\r\n]*", r"\1", text))
    return _fields(iter([*tokens, ""]), {}, "")[""]


def _fields(tokens: Iterator[str], names: dict[str, Any], end: str) -> Node:
    """Up to the token `end`. What stands before the first field has the key ""."""
    values: list[Any] = []
    fields, label = {"": values}, ""
    while (token := next(tokens)) != end:
        if token in ("", "{", "}"):
            raise ValueError("its braces do not match, or it is cut off")
        if token == "DEF":
            label = next(tokens)
        elif token == "USE":
            values.append(names[next(tokens)])
        elif token == "IS":
            values.append((next(tokens),))
        elif token == "ROUTE":
            next(tokens), next(tokens), next(tokens)
        elif token == "EXTERNPROTO":
            _fields(tokens, {}, "]")
        elif token == "PROTO":
            kind = next(tokens)
            names[kind + _TYPE] = _fields(tokens, names, "{"), _fields(tokens, dict(names), "}")[""][0]
        elif token.endswith("{"):
            node: Node = {_TYPE: token[:-1].rstrip()}
            names[label], label = node, ""
            node |= _fields(tokens, names, "}")
            if prototype := names.get(node[_TYPE] + _TYPE):
                node |= _bound(prototype[1], prototype[0] | node)
            values.append(node)
        elif token[0] in '"+-.0123456789' or token in ("TRUE", "FALSE"):
            values.append(token)
        elif token not in ("]", "NULL"):
            values = fields[token] = []
    return fields


def _bound(node: Node, arguments: Node) -> Node:
    """A prototype's node, with the value of each field that is given by IS."""

    def bound(value: Any) -> list[Any]:
        if isinstance(value, tuple):
            return list(arguments.get(value[0], []))
        return [_bound(value, arguments) if isinstance(value, dict) else value]

    return {key: old if key == _TYPE else [new for value in old for new in bound(value)] for key, old in node.items()}


def _child(node: Node, key: str) -> Node:
    return (node.get(key) or [{}])[0]


def _url(node: Node) -> str | None:
    return node["url"][0].strip('"') if node.get("url") else None


def _numbers(node: Node, key: str, *default: float) -> np.ndarray:
    return np.array(" ".join(node.get(key, [])).replace(",", " ").split() or default, float)


def _matrix(node: Node) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn, axes = (
        Rotation.from_rotvec(values[:3] * values[3] / (np.linalg.norm(values[:3]) or 1)).as_matrix()
        for values in (_numbers(node, key, 0, 0, 1, 0) for key in ("rotation", "scaleOrientation"))
    )
    linear = turn @ (axes * _numbers(node, "scale", 1, 1, 1)) @ axes.T
    return about(linear, _numbers(node, "center", 0, 0, 0), _numbers(node, "translation", 0, 0, 0))


def _face_set(node: Node, world: np.ndarray, texture: str | None) -> Piece:
    points, listed = _numbers(_child(node, "coord"), "point").reshape(-1, 3), _numbers(node, "coordIndex").astype(int)
    is_corner = listed != -1
    corners, sizes = listed[is_corner], np.bincount(np.cumsum(~is_corner)[is_corner])

    def at_corners(key: str) -> np.ndarray:
        own = _numbers(node, key).astype(int)
        return own[own != -1] if len(own) else corners

    colours, uv = _numbers(_child(node, "color"), "color").reshape(-1, 3), _numbers(_child(node, "texCoord"), "point")
    if len(colours) and node.get("colorPerVertex") == ["FALSE"]:
        numbers = _numbers(node, "colorIndex", *range(len(colours))).astype(int)[: len(sizes)]
        colours = at_points(colours[numbers.repeat(sizes)], corners, len(points))
    elif len(colours) and len(corners):
        colours = at_points(colours[at_corners("colorIndex")], corners, len(points))
    shown = as_colours(colours[: len(points)]) if len(colours) >= len(points) else None
    layout = uv.reshape(-1, 2)[at_corners("texCoordIndex")] if len(uv) else None
    return Piece(points, world, corners, sizes, shown, layout, [texture], is_clockwise=node.get("ccw") == ["FALSE"])


def _solid(node: Node, world: np.ndarray) -> Piece:
    from trimesh import creation

    radius = _numbers(node, "bottomRadius" if node[_TYPE] == "Cone" else "radius", 1)[0]
    height = _numbers(node, "height", 2)[0]
    mesh = {
        "Box": lambda: creation.box(_numbers(node, "size", 2, 2, 2)[[2, 0, 1]]),
        "Sphere": lambda: creation.icosphere(3, radius),
        "Cylinder": lambda: creation.cylinder(radius, height),
        "Cone": lambda: creation.cone(radius, height).apply_translation([0, 0, -height / 2]),
    }[node[_TYPE]]()
    return Piece(mesh.vertices[:, [1, 2, 0]], world, mesh.faces.ravel(), np.full(len(mesh.faces), 3))  # Its axis is y.
