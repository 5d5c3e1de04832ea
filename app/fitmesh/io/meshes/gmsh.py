"""Gmsh's formats 2.2 and 4.1, as text or binary. Only positions, and a mirror image's elements, are rewritten."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.numbered import NumberedFile
from fitmesh.io.meshes.records import Binary, Body, Change, Column, Text
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal, refusing_malformed
from fitmesh.io.words import Words, decimals_for
from fitmesh.transfer import elements
from fitmesh.transfer.elements import Kind

_START = re.compile(rb"\$MeshFormat\s+(2(?:\.\d)?|4\.1) +([01]) +8\s*?\n")
_HEX_EDGES, _WEDGE_EDGES = "01 03 04 12 15 23 26 37 45 47 56 67", "01 02 03 12 14 25 34 35 45"
_KINDS = {
    2: elements.TRIANGLE,
    3: elements.QUAD,
    4: elements.TET,
    5: elements.HEX,
    6: elements.WEDGE,
    7: elements.PYRAMID,
    9: elements.TRIANGLE6,
    10: elements.QUAD9,
    11: Kind("tetrahedron", "01 12 20 03 23 13"),
    12: Kind("hexahedron", f"{_HEX_EDGES} 02 05 07 16 27 46 06"),
    13: Kind("wedge", f"{_WEDGE_EDGES} 04 05 15"),
    16: elements.QUAD8,
    17: Kind("hexahedron", _HEX_EDGES),
    18: Kind("wedge", _WEDGE_EDGES),
}
_SIZES = {15: 1, 1: 2, 8: 3} | {number: len(kind.nodes) for number, kind in _KINDS.items()}  # With points and lines.
_INT, _SIZE, _DOUBLE = map(np.dtype, ("<i4", "<i8", "<f8"))


class GmshFile(NumberedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._data = data = read_bytes(path)
        if not (start := _START.search(data)) or (start[2] == b"1" and not data.startswith(b"\1", start.end())):
            raise refusal(path, "this is not a Gmsh mesh of version 2.2 or 4.1. Save it again in Gmsh.")
        self._body: Body = Binary(path, data, 0) if start[2] == b"1" else Text(Words(path, data))
        is_old = start[1] != b"4.1"
        self._number = _INT if is_old else _SIZE
        with refusing_malformed(path, "as a Gmsh mesh"):
            numbers, positions = zip(*(self._old_nodes() if is_old else self._nodes()))
            self._positions = Column(_DOUBLE, np.vstack(positions).ravel())
            found = self._old_elements() if is_old else self._elements()
            self._cells = [(_KINDS[code], places) for code, places in found if code in _KINDS]
            blocks = [(kind, self._numbers(places)) for kind, places in self._cells]
            self.set_mesh(self._body.read(self._positions).reshape(-1, 3), self._numbers(np.hstack(numbers)), blocks)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        orders = []
        if mirrored and self._cells:
            old = np.hstack([places.ravel() for _, places in self._cells])
            new = np.hstack([places[:, kind.mirror].ravel() for kind, places in self._cells])[
                (order := np.argsort(old))
            ]
            orders.append((Column(self._number, old[order]), np.searchsorted(old[order], new)))
        return self._body.rewritten([Change(self._positions, vertices.ravel(), decimals_for(vertices))], orders)

    def _nodes(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The places of each block's (N,) numbers and (N,3) positions."""
        self._open("Nodes")
        for _ in range(self._read(_SIZE, 4)[0]):
            (dimension, _, is_parametric), (count,) = self._read(_INT, 3), self._read(_SIZE, 1)
            yield self._take(count, _SIZE)[:, 0], self._take(count, *[_DOUBLE] * (3 + dimension * is_parametric))[:, :3]

    def _elements(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each block's type, and the (E,K) places of its nodes' numbers."""
        self._open("Elements")
        for _ in range(self._read(_SIZE, 4)[0]):
            code, (count,) = self._read(_INT, 3)[2], self._read(_SIZE, 1)
            yield code, self._take(count, *[_SIZE] * (1 + self._size(code)))[:, 1:]

    def _old_nodes(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        places = self._take(self._open("Nodes", True), _INT, _DOUBLE, _DOUBLE, _DOUBLE)
        yield places[:, 0], places[:, 1:]

    def _old_elements(self) -> Iterator[tuple[int, np.ndarray]]:
        body, count = self._body, self._open("Elements", True)
        if isinstance(body, Text):
            rows = np.searchsorted(body.words.firsts, self._cursor) + np.arange(min(count, body.end))
            codes, ends = self._numbers(body.words.firsts[rows] + 1), (body.words.firsts + body.words.counts)[rows]
        else:
            found: list[tuple[int, int]] = []
            while len(found) < count:  # Gmsh gives each element a header of its own.
                code, run, tags = struct.unpack_from("<3I", self._data, self._cursor)
                step, first = 4 * (1 + tags + self._size(code)), self._cursor + 12
                self._skip(12 + run * step)
                found += [(code, end) for end in range(first + step, self._cursor + 1, step)]
            codes, ends = np.array(found, np.int64).reshape(-1, 2).T
        for code in np.unique(codes).tolist():
            yield code, ends[codes == code, None] + body.size(_INT) * np.arange(-self._size(code), 0)

    def _open(self, section: str, is_counted: bool = False) -> int:
        """Puts the cursor on its data, and returns the count that an old section starts with."""
        body = self._body
        pattern = rb"\n\$%s *\r?\n" % section.encode() + (rb"\s*(\d+) *\r?\n" if is_counted else rb"()")
        if not (found := re.search(pattern, body.words.data if isinstance(body, Text) else self._data)):
            raise refusal(self.path, f"it has no section ${section}. Is it cut off?")
        end = found.end()
        self._cursor: int = int(np.searchsorted(body.words.spans[:, 0], end)) if isinstance(body, Text) else end
        return int(found[1] or 0)

    def _take(self, count: int, *kinds: np.dtype) -> np.ndarray:
        """The places of the records at the cursor, which moves past them."""
        first, offsets = self._cursor, np.cumsum([0, *map(self._body.size, kinds)])
        check_size(self.path, count)
        self._skip(count * int(offsets[-1]))
        return first + offsets[-1] * np.arange(count)[:, None] + offsets[:-1]

    def _skip(self, size: int) -> None:
        if not 0 <= size <= self._body.end - self._cursor:
            raise cut_off(self.path, "more nodes or elements")
        self._cursor += size

    def _read(self, kind: np.dtype, count: int) -> list[int]:
        return self._body.whole(Column(kind, self._take(count, kind)[:, 0])).tolist()

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        return self._body.whole(Column(self._number, places))

    def _size(self, code: int) -> int:
        if code not in _SIZES:
            raise self.unknown_elements(code)
        return _SIZES[code]
