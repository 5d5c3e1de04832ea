"""FBX 7, as text or binary: each visible model's mesh at rest, in the file's own axes and units."""

from __future__ import annotations

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fitmesh.io.meshes.pieces import Piece, SceneFile, about, at_points
from fitmesh.io.reading import read_bytes, refusal
from fitmesh.io.shape_file import as_colours
from fitmesh.io.text import decoded

_TOKEN = re.compile(r'"[^"]*"|;[^\r\n]*|\*\d+\s*{\s*a:[^}]*}|[{}]|[^\s,{}:]+:?')
_KINDS = {"y": "<h", "c": "<b", "b": "<b", "i": "<i", "l": "<q", "f": "<f", "d": "<d"}
_ROTATION_ORDERS = ("xyz", "xzy", "yzx", "yxz", "zxy", "zyx", "xyz")


class Record(NamedTuple):
    name: str
    values: list[Any]
    children: list[Record]

    def child(self, name: str) -> Record:
        return next((child for child in self.children if child.name == name), Record(name, [], []))

    def value(self, name: str, default: Any = None) -> Any:
        return (self.child(name).values or [default])[0]

    def setting(self, name: str, *default: float) -> np.ndarray:
        found = (entry.values[4:] for entry in self.child("Properties70").children if entry.values[0] == name)
        return np.array(next(found, default), float)


class FbxFile(SceneFile):
    def pieces(self) -> Iterator[Piece]:
        data = read_bytes(self.path)
        is_binary = data.startswith(b"Kaydara FBX Binary")
        records = (
            _binary_records(data, 27, len(data)) if is_binary else _text_records(_TOKEN.finditer(decoded(data)), None)
        )
        file = Record("", [], [*records])
        if int(file.child("FBXHeaderExtension").value("FBXVersion", 0)) < 7000:
            raise refusal(self.path, "only FBX 7, of 2011 and later, can be read. Export it again, or as OBJ.")
        objects = {int(entry.values[0]): entry for entry in file.child("Objects").children}
        links = defaultdict(list)
        for _, part, owner, *role in (link.values for link in file.child("Connections").children):
            if int(part) in objects and role in ([], ["DiffuseColor"]):
                links[int(owner), objects[int(part)].name].append(objects[int(part)])

        def parts(owner: Record | None, kind: str) -> list[Record]:
            return links[0 if owner is None else int(owner.values[0]), kind]

        def image(material: Record) -> bytes | str | None:
            for texture in parts(material, "Texture"):
                embedded = next((video.value("Content") for video in parts(texture, "Video")), None)
                name = texture.value("RelativeFilename") or texture.value("FileName")
                return embedded if embedded and isinstance(embedded, bytes) else name
            return None

        def drawn(parent: Record | None, above: np.ndarray) -> Iterator[Piece]:
            for model in parts(parent, "Model"):
                local, geometric = _matrices(model)
                for mesh in parts(model, "Geometry") if model.setting("Visibility", 1).all() else ():
                    yield _piece(mesh, above @ local @ geometric, [*map(image, parts(model, "Material"))])
                yield from drawn(model, above @ local)

        return drawn(None, np.eye(4))


def _binary_records(data: bytes, place: int, stop: int) -> Iterator[Record]:
    head = struct.Struct("<IIIB" if int.from_bytes(data[23:27], "little") < 7500 else "<QQQB")
    while place < stop and (fields := head.unpack_from(data, place))[0]:
        (end, count, _, length), values = fields, list[Any]()
        if not place < end <= len(data):
            raise ValueError("it is cut off")
        place += head.size + length
        name = data[place - length : place].decode(errors="replace")
        for _ in range(count):
            code, place = chr(data[place]), place + 1
            if code in "SR":
                size = 4 + int.from_bytes(data[place : place + 4], "little")
                content = data[place + 4 : place + size]
                values.append(content if code == "R" else content.decode(errors="replace"))
            elif code.isupper():
                size = struct.calcsize(_KINDS[code.lower()])
                values += struct.unpack_from(_KINDS[code.lower()], data, place)
            else:
                number, is_packed, size = struct.unpack_from("<III", data, place)
                content, place = data[place + 12 : place + 12 + size], place + 12
                values.append(np.frombuffer(zlib.decompress(content) if is_packed else content, _KINDS[code], number))
            place += size
        yield Record(name, values, [*_binary_records(data, place, end)])
        place = end


def _text_records(tokens: Iterator[re.Match[str]], end: str | None) -> list[Record]:
    records: list[Record] = []
    for token in (match[0] for match in tokens if match[0][0] != ";"):
        if token == end:
            return records
        if token == "{":
            records[-1].children.extend(_text_records(tokens, "}"))
        elif token.endswith(":"):
            records.append(Record(token[:-1], [], []))
        elif token.startswith("*"):
            records[-1].values.append(np.array(token.partition("a:")[2][:-1].replace(",", " ").split(), float))
        else:
            records[-1].values.append(token.strip('"'))
    if end:
        raise ValueError("it is cut off")
    return records


def _matrices(model: Record) -> tuple[np.ndarray, np.ndarray]:
    """Its transform, and the further one that only its own mesh has."""
    from scipy.spatial.transform import Rotation

    def turn(name: str, order: str = "xyz") -> np.ndarray:
        return Rotation.from_euler(order, vector(name)[[*map("xyz".index, order)]], degrees=True).as_matrix()

    def vector(name: str) -> np.ndarray:
        return model.setting(name, *[name.endswith("Scaling")] * 3)

    order = _ROTATION_ORDERS[int(model.setting("RotationOrder", 0)[0])]
    rotation = turn("PreRotation") @ turn("Lcl Rotation", order) @ turn("PostRotation").T
    turned = about(rotation, vector("RotationPivot"), vector("Lcl Translation") + vector("RotationOffset"))
    scaled = about(np.diag(vector("Lcl Scaling")), vector("ScalingPivot"), vector("ScalingOffset"))
    geometric = turn("GeometricRotation") * vector("GeometricScaling")
    return turned @ scaled, about(geometric, np.zeros(3), vector("GeometricTranslation"))


def _piece(mesh: Record, world: np.ndarray, textures: list[Any]) -> Piece:
    points = mesh.value("Vertices", np.zeros(0)).reshape(-1, 3)
    listed = np.array(mesh.value("PolygonVertexIndex", ()), int)
    corners, sizes = np.where(listed < 0, ~listed, listed), np.diff(np.flatnonzero(listed < 0), prepend=-1)

    def at_corners(kind: str, name: str, index: str, width: int) -> np.ndarray | None:
        layer = mesh.child(f"LayerElement{kind}")
        if not len(values := layer.value(name, ())) or not len(corners):
            return None
        rows = {
            "ByPolygonVertex": np.arange(len(corners)),
            "ByPolygon": np.arange(len(sizes)).repeat(sizes),
            "AllSame": 0 * corners,
        }.get(layer.value("MappingInformationType"), corners)
        is_indexed = layer.value("ReferenceInformationType") != "Direct" and layer.value(index) is not None
        return np.reshape(values, (-1, width))[layer.value(index).astype(int)[rows] if is_indexed else rows]

    colours, uv = at_corners("Color", "Colors", "ColorIndex", 4), at_corners("UV", "UV", "UVIndex", 2)
    colours = None if colours is None else at_points(as_colours(colours), corners, len(points))
    materials = at_corners("Material", "Materials", "", 1)
    return Piece(points, world, corners, sizes, colours, uv, textures, None if materials is None else materials[:, 0])
