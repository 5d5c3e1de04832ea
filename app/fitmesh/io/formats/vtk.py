"""VTK's legacy format, as text or binary: polygon data, and unstructured grids of surface cells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.bundle import Bundle
from fitmesh.io.formats.records import Binary, Body, Column, Text
from fitmesh.io.formats.vtk_cells import LINE, POLYGON, STRIP, Cells, PolyData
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
        self._read_blocks()

    def line_of(self, vertex: int) -> int | None:
        return self._body.line_of(self._columns["points"][0], vertex)

    def rounding(self, vertices: np.ndarray) -> float:
        return self._body.rounding(self._columns["points"][0], vertices)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle) -> bytes:
        changes = {"normals": normals, "cell normals": self.cell_normals(vertices)}
        vectors = [(self._columns.get(name, []), values) for name, values in changes.items()]
        return self._body.rewritten(self._columns["points"], vertices, *vectors)

    def _read_blocks(self) -> None:
        cells: dict[str, Cells] = {}
        count, of_cells, blocks = 0, False, self._blocks()
        for key, *rest in blocks:
            if key == "points" and "points" not in self._columns:
                check_size(self.path, int(rest[0]))
                self._columns[key] = self._take(int(rest[0]), 3, rest[1])
                self.vertices = self._body.table(self._columns[key])
            elif key in _CELLS:
                corners, sizes = self._cells(int(rest[0]), int(rest[1]), blocks)
                cells[key] = corners, sizes, np.full(len(sizes), _CELLS[key])
            elif key == "cell_types" and "cells" in cells:
                cells["cells"] = (*cells["cells"][:2], self._numbers(int(rest[0]), "int"))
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
        self.set_cells([cells[key] for key in _CELLS if key in cells])

    def _blocks(self) -> Iterator[list[str]]:
        while found := _BLOCK.search(self._data, self._cursor):
            self._cursor = found.end()
            yield found[1].lower().decode("ascii", "replace").split()

    def _cells(self, count: int, size: int, blocks: Iterator[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        if self._data[self._cursor : self._cursor + 32].lstrip().upper().startswith(b"OFFSETS"):  # From version 5 on.
            offsets = self._numbers(count, next(blocks, ["int"])[-1])
            return self._numbers(size, next(blocks, ["int"])[-1]), np.diff(offsets)
        numbers = self._numbers(size, "int")  # Each cell's size, followed by its corners.
        starts = np.arange(0, size, max(int(numbers[0]) + 1, 1) if size else 1)
        if len(starts) != count or (numbers[starts] != numbers[:1]).any():
            places, listed = [0], numbers.tolist()
            while places[-1] < size:
                places.append(places[-1] + max(listed[places[-1]], 0) + 1)
            starts = np.array(places[:-1], np.int64)
        if len(starts) != count or (numbers < 0).any() or count + numbers[starts].sum() != size:
            raise refusal(self.path, "its cells do not match their counts, or hold a number that is out of range.")
        return numbers[runs(starts + 1, numbers[starts])], numbers[starts]

    def _numbers(self, count: int, kind: str) -> np.ndarray:
        return self._body.whole(self._take(count, 1, kind)[0])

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
