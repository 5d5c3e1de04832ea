"""VTK's legacy format, as text or binary: polygon data, and unstructured grids of surface cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.records import Binary, Body, Column, Reversal, Text
from fitmesh.io.meshes.vtk_cells import LINE, POLYGON, STRIP, PolyData, cell_reversal
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal
from fitmesh.io.shape_file import space_in
from fitmesh.io.words import Words

_START = re.compile(rb"(?i)# ?vtk ?DataFile[^\n]*\n(?:[^\n]*\n)?\s*(ascii|binary)\s+dataset\s+(\w+)")
# The lines that open the blocks that matter here. Whatever lies between those blocks stays as it is.
_BLOCK = re.compile(
    rb"(?i)(points +\d+ +\w+|(?:vertices|lines|polygons|triangle_strips|cells) +\d+ +\d+|(?:offsets|connectivity) +\w+"
    rb"|(?:cell_types|point_data|cell_data) +\d+|normals +(?:\S+|3 +\d+) +(?:float|double)|color_scalars +\S+ +[34]"
    rb"|texture_coordinates +\S+ +[23] +\w+)[ \t]*\r?\n"
)
_CELLS = {"vertices": LINE, "lines": LINE, "polygons": POLYGON, "triangle_strips": STRIP, "cells": POLYGON}
_TYPES = {"float": ">f4", "double": ">f8", "short": ">i2", "int": ">i4", "long": ">i8", "unsigned_int": ">u4"}
_TYPES |= {"vtktypeint32": ">i4", "vtktypeint64": ">i8", "vtkidtype": ">i4", "unsigned_char": "u1"}


@dataclass(frozen=True)
class _CellBlock:
    heading: bytes  # Its first line, which ends in the count of its numbers.
    corners: Column
    counts: Column  # The cells' sizes; or, from version 5 on, the offsets of their ends.
    has_offsets: bool
    sizes: np.ndarray
    types: np.ndarray


class VtkFile(PolyData):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        data = read_bytes(path)
        start = _START.search(data[:4096])
        if start is None:
            raise refusal(path, "this is not a legacy VTK file, which starts with '# vtk DataFile'.")
        if start[2].lower() not in (b"polydata", b"unstructured_grid"):
            raise refusal(path, "it holds an image or a grid. In ParaView, extract a surface or contour and save that.")
        self.space = space_in(start[0])
        self._words = words = Words(path, data, start.end()) if start[1].lower() == b"ascii" else None
        self._body: Body = Text(words) if words is not None else Binary(path, data, 0)
        self._data, self._cursor = (words.data, 0) if words is not None else (data, start.end())
        self._columns: dict[str, list[Column]] = {}
        self._cell_blocks: dict[str, _CellBlock] = {}
        self._read_blocks()

    def line_of(self, vertex: int) -> int | None:
        return self._body.line_of(self._columns["points"][0], vertex)

    def rounding(self, vertices: np.ndarray) -> float:
        return self._body.rounding(self._columns["points"][0], vertices)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        changes = {"normals": normals, "cell normals": self.cell_normals(vertices, mirrored)}
        vectors = [(self._columns.get(name, []), values) for name, values in changes.items()]
        reversal, headings = self._reversal() if mirrored else (None, {})
        data = self._body.rewritten(self._columns["points"], vertices, *vectors, reversal=reversal)
        for old, new in headings.items():
            data = data.replace(old, new, 1)
        return data

    def _reversal(self) -> tuple[Reversal, dict[bytes, bytes]]:
        """Also the new headings of the blocks that grow."""
        reversal, headings = Reversal(), {}
        for block in self._cell_blocks.values():
            order, is_strip = cell_reversal(block.sizes, block.types)
            reversal.orders.append((block.corners, order))
            if is_strip.any():
                reversal.doubled.append(block.corners.part((np.cumsum(block.sizes) - block.sizes)[is_strip]))
                growth = np.cumsum(is_strip) if block.has_offsets else is_strip
                reversal.counts.append((block.counts, self._body.whole(block.counts) + growth))
                start, _, size = block.heading.rpartition(b" ")
                headings[block.heading] = b"%s %d" % (start, int(size) + is_strip.sum())
        return reversal, headings

    def _read_blocks(self) -> None:
        cells, count, of_cells, headings = self._cell_blocks, 0, False, self._headings()
        for heading in headings:
            key, *rest = _words_of(heading)
            if key == "points" and "points" not in self._columns:
                check_size(self.path, int(rest[0]))
                self._columns[key] = self._take(int(rest[0]), 3, rest[1])
                self.vertices = self._body.table(self._columns[key])
            elif key in _CELLS:
                cells[key] = self._cell_block(heading, headings)
            elif key == "cell_types" and "cells" in cells:
                cells["cells"] = replace(cells["cells"], types=self._body.whole(self._take(int(rest[0]), 1, "int")[0]))
            elif key in ("point_data", "cell_data"):
                count, of_cells = int(rest[0]), key == "cell_data"
            elif key == "normals":
                name = "cell normals" if of_cells else key
                self._columns[name] = self._take(count, 3, rest[-1])
                self.arrays[name] = self._body.table(self._columns[name])
            elif key == "color_scalars" and not of_cells:
                self.arrays["colours"] = self._body.table(self._take(count, int(rest[1]), "unsigned_char"))
            elif key == "texture_coordinates" and not of_cells:
                self.arrays["uv"] = self._body.table(self._take(count, int(rest[1]), rest[2]))
        blocks = [cells[key] for key in _CELLS if key in cells]
        self.set_cells([(self._body.whole(block.corners), block.sizes, block.types) for block in blocks])

    def _headings(self) -> Iterator[bytes]:
        while found := _BLOCK.search(self._data, self._cursor):
            self._cursor = found.end()
            yield found[1]

    def _cell_block(self, heading: bytes, headings: Iterator[bytes]) -> _CellBlock:
        key, *counts = _words_of(heading)
        count, size = map(int, counts)
        if self._data[self._cursor : self._cursor + 32].lstrip().upper().startswith(b"OFFSETS"):  # From version 5 on.
            offsets, corners = (self._take(n, 1, _words_of(next(headings, b"int"))[-1])[0] for n in (count, size))
            sizes, ends = np.diff(self._body.whole(offsets)), offsets.part(np.arange(1, count))
            return _CellBlock(heading, corners, ends, True, sizes, np.full(len(sizes), _CELLS[key]))
        column = self._take(size, 1, "int")[0]
        numbers = self._body.whole(column)  # Each cell's size, followed by its corners.
        starts = np.arange(0, size, max(int(numbers[0]) + 1, 1) if size else 1)
        if len(starts) != count or (numbers[starts] != numbers[:1]).any():
            places, listed = [0], numbers.tolist()
            while places[-1] < size:
                places.append(places[-1] + max(listed[places[-1]], 0) + 1)
            starts = np.array(places[:-1], np.int64)
        if len(starts) != count or (numbers < 0).any() or count + numbers[starts].sum() != size:
            raise refusal(self.path, "its cells do not match their counts, or hold a number that is out of range.")
        corners = column.part(runs(starts + 1, numbers[starts]))
        return _CellBlock(heading, corners, column.part(starts), False, numbers[starts], np.full(count, _CELLS[key]))

    def _take(self, count: int, width: int, name: str) -> list[Column]:
        """The columns of the block at the cursor, which moves past it."""
        if name not in _TYPES:
            raise refusal(self.path, f"the number type {name[:40]!r} is unknown. Save it with float.")
        kind, words = np.dtype(_TYPES[name]), self._words
        step = self._body.size(kind)
        first = self._cursor if words is None else int(np.searchsorted(words.spans[:, 0], self._cursor))
        end = first + count * width * step
        if end > self._body.end:
            raise cut_off(self.path, f"a block of {count * width:,} numbers")
        if count:
            self._cursor = end if words is None else int(words.spans[end - 1, 1])
        return [Column(kind, slice(first + k * step, end, width * step)) for k in range(width)]


def _words_of(heading: bytes) -> list[str]:
    return heading.lower().decode("ascii", "replace").split()
