"""Stanford PLY, as text or in either byte order. Only x y z, nx ny nz and a mirror image's corners are rewritten."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs, strip_triangles
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.records import Binary, Change, Column, Element, Property, RecordFile, Text, as_array, locate
from fitmesh.io.reading import HEAD_BYTES, check_size, cut_off, file_size, read_bytes, refusal
from fitmesh.io.shape_file import SURPLUS, Paint, as_colours, out_of_range
from fitmesh.io.spaces import space_in, with_space
from fitmesh.io.text import decoded
from fitmesh.io.winding import reversed_corners
from fitmesh.io.words import Words

_TYPES = dict(char="i1", uchar="u1", short="i2", ushort="u2", int="i4", uint="u4", float="f4", double="f8")
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_VERTEX_ELEMENT = re.compile(rb"(?is)[\r\n]\s*element\s+vertex\s.*?(?=[\r\n]\s*(?:element|end_header))")
_POSITION_TYPE = re.compile(rb"(?i)(property\s+)\w+(?=\s+[xyz](?!\S))")
_OF_THE_FACE = re.compile(r"(face_?)?(normals?|colou?rs?|rgba?)")  # As long as a triangle's corners only by chance.


class PlyFile(RecordFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._header = header = _header(path, read_bytes(path, HEAD_BYTES))
        encoding, elements = _parse_header(path, header)
        room = file_size(path) - len(header)
        for element in elements:
            room -= element.count * element.least_size(text=encoding == "ascii")
            if room < 0:
                raise cut_off(path, f"{element.count:,} of the element '{element.name}'")
            check_size(path, element.count * (element.name == "vertex"), element.count * (element.name == "face"))
        data = read_bytes(path)
        self.body = Text(Words(path, data, len(header))) if encoding == "ascii" else Binary(path, data, len(header))
        columns, left_over = locate(self.body, elements)
        if left_over:
            self.warn(SURPLUS)
        self.points, self._face = columns.get("vertex", {}), columns.get("face", {})
        self._texture_names = [decoded(name) for name in re.findall(rb"(?i)comment +TextureFile +(.*\S)", header)]
        self._textures: list[tuple[str, bytes] | None] = []
        self.space = space_in(header)

        if not (position := self.first_of("xyz")):
            raise refusal(path, "it has no element 'vertex' with the properties x, y and z.")
        self.vertices = self.body.table(position)
        self._polygons = self._face.get("vertex_indices") or self._face.get("vertex_index")
        self._strips: Column | None = None
        if self._polygons and self._polygons.sizes is not None:
            self._places = self.split_polygons(self._corners(self._polygons, 0), self._polygons.sizes)
        elif "vertex_indices" in columns.get("tristrips", {}):
            self._strips = columns["tristrips"]["vertex_indices"]
            self.faces = strip_triangles(self._corners(self._strips, -1))
        elif any(element.name == "face" and element.count for element in elements):
            raise refusal(path, "its faces have no list called vertex_indices or vertex_index.")

    def read_side_files(self) -> None:
        self._textures = [self.read_texture(name) for name in self._texture_names]

    def paint(self) -> Paint:
        channels = self.first_of(*([f"{p}{c}" for c in ("red", "green", "blue")] for p in ("", "diffuse_")), "rgb")
        colours = as_colours(np.stack([self.body.read(c) for c in channels], axis=1)) if channels else None
        uv = materials = None
        wedges, sizes = self._face.get("texcoord"), self._polygons.sizes if self._polygons else None
        if wedges and wedges.sizes is not None and sizes is not None and np.array_equal(wedges.sizes, 2 * sizes):
            uv = self.body.read(wedges).reshape(-1, 2)[self._places]
            number = self._face.get("texnumber")
            if number and number.sizes is None:
                materials = np.repeat(self.body.whole(number), np.maximum(sizes - 2, 0))
        elif pair := self.first_of("st", "uv", ("texture_u", "texture_v")):
            uv = self.body.table(pair)[self.faces]
        return Paint(colours, uv, materials, [texture and texture[1] for texture in self._textures])

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        header, changes = self._header, self.changes(vertices, normals)
        if changes[0].widens:
            header = _VERTEX_ELEMENT.sub(lambda lines: _POSITION_TYPE.sub(rb"\1double", lines[0]), header, count=1)
        for reference, texture in zip(self._texture_names, self._textures):
            if texture and (name := bundle.add(*texture)) != reference:
                header = header.replace(b"File " + reference.encode(), b"File " + name.encode(), 1)
        if mirrored and self._strips:
            firsts, lengths = self._strip_reversal(self._strips)
            data = self.body.rewritten([*changes, lengths], doubled=firsts)
        else:
            data = self.body.rewritten(changes, self._reversals() if mirrored else ())
        return header + data[len(self._header) :]

    def labelled(self, data: bytes, space: str) -> bytes:
        return ply_with_space(self.path, data, space)

    def _reversals(self) -> Iterator[tuple[Column, np.ndarray]]:
        """Each list that has values at the faces' corners, and the order that reverses it."""
        if self._polygons and (sizes := self._polygons.sizes) is not None:
            for name, column in self._face.items():
                if column.sizes is not None and (width := _values_a_corner(name, column.sizes, sizes)):
                    corners = reversed_corners(column.sizes // width)
                    yield column, runs(width * corners, np.full(len(corners), width))

    def _strip_reversal(self, strips: Column) -> tuple[Column, Change]:
        """The strips' first vertices, which are written twice, and the lists' new lengths."""
        if strips.sizes is None or strips.counters is None:
            raise refusal(self.path, "its strips are not a list, so they cannot be reversed for a mirror image.")
        ends = np.flatnonzero(np.append(self.body.whole(strips), -1) < 0)
        starts = np.append(0, ends[:-1] + 1)
        starts = starts[ends - starts > 2]
        sizes = strips.sizes + np.diff(np.searchsorted(starts, np.cumsum(strips.sizes)), prepend=0)
        if sizes.max() > np.iinfo(strips.counters.kind).max:
            raise refusal(self.path, "its strips are too long to be reversed for a mirror image. Save it as triangles.")
        return Column(strips.kind, as_array(strips.places)[starts]), Change(strips.counters, sizes)

    def _corners(self, column: Column, least: int) -> np.ndarray:
        corners = self.body.whole(column)
        wrong = (corners < least) | (corners >= len(self.vertices))
        if wrong.any():
            first = int(wrong.argmax())
            cause = out_of_range(f"vertex {corners[first]}", len(self.vertices))
            raise refusal(self.path, cause, self.body.line_of(column, first))
        return corners


def new_ply(
    vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None, space: str = "LPS", **values: np.ndarray
) -> bytes:
    """A binary PLY of our own, with further properties of the vertices."""
    columns = [("double", name, axis) for name, axis in zip("xyz", vertices.T)]
    if colours is not None:
        columns += [("uchar", name, channel) for name, channel in zip(("red", "green", "blue"), colours.T)]
    columns += [("float" if value.dtype.kind == "f" else "int", name, value) for name, value in values.items()]
    rows = np.empty(len(vertices), [(name, "<" + _TYPES[kind]) for kind, name, _ in columns])
    for _, name, column in columns:
        rows[name] = column
    triangles = np.empty(len(faces), [("size", "u1"), ("corners", "<i4", 3)])
    triangles["size"], triangles["corners"] = 3, faces
    header = ["ply", "format binary_little_endian 1.0", *["comment SPACE=RAS"] * (space == "RAS")]
    header += [f"element vertex {len(vertices)}", *(f"property {kind} {name}" for kind, name, _ in columns)]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"]
    return b"".join(["\n".join(header).encode(), rows.data, triangles.data])


def ply_with_space(path: Path, data: bytes, space: str) -> bytes:
    header = _header(path, data[:HEAD_BYTES])
    return with_space(header, space, rb"(?i)\sformat\s.*?(\r\n?|\n)", rb"\g<0>comment %s\1") + data[len(header) :]


def _values_a_corner(name: str, lengths: np.ndarray, sizes: np.ndarray) -> int:
    """Of a list on faces with these sizes; 0 if it is not of their corners. A face may leave its list empty."""
    width = int((lengths // np.maximum(sizes, 1)).max())
    fits = ((lengths == width * sizes) | (lengths == 0)).all()
    return width if fits and not (width == 1 and _OF_THE_FACE.fullmatch(name)) else 0


def _header(path: Path, head: bytes) -> bytes:
    if not re.match(rb"(?i)\W*ply\s", head):
        raise refusal(path, "this is not a PLY file, which starts with 'ply' in plain ASCII.")
    # After a bare CR, an LF belongs to the binary data.
    line_end = rb"\r" if re.match(rb"[^\n\r]*\r(?!\n)", head) else rb"(?:\r?\n|\r)"
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*" + line_end, head)
    if end is None:
        raise refusal(path, "its header has no 'end_header'. Is the file cut off?")
    return head[: end.end()]


def _parse_header(path: Path, header: bytes) -> tuple[str, list[Element]]:
    encoding, order, elements = "", "=", []
    for number, line in enumerate(header.lower().splitlines(), 1):
        key, *rest = decoded(line).split() or [""]
        try:
            if key == "format":
                encoding, order = rest[0], _ORDERS[rest[0]]
            elif key == "element":
                name, count = rest
                if not count.isdigit():
                    raise ValueError(count)
                elements.append(Element(name, int(count), []))
            elif key == "property":
                kinds = [np.dtype(order + _TYPES[kind]) for kind in rest[rest[0] == "list" : -1]]
                if len(kinds) != 1 + (rest[0] == "list") or (len(kinds) == 2 and kinds[0].kind == "f"):
                    raise ValueError(kinds)
                elements[-1].properties.append(Property(rest[-1], *kinds[::-1]))
        except (IndexError, KeyError, ValueError):
            raise refusal(path, f"the header line {decoded(line.strip()[:60])!r} is not valid PLY.", number) from None
    if not encoding:
        raise refusal(path, "its header has no 'format' line.")
    return encoding, elements
