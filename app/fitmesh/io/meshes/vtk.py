"""VTK's legacy format, as text or binary: polygon data, and unstructured grids."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.vtk_cells import LINE, POLYGON, STRIP, Cells, PolyData, as_text, reversed_cells
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal
from fitmesh.io.shape_file import needs_doubles
from fitmesh.io.spaces import space_in, with_space
from fitmesh.io.words import Words

_START = re.compile(rb"(?i)# ?vtk ?DataFile[^\n]*\n([^\n]*\n|)\s*(ascii|binary)\s+dataset\s+(\w+)")
# The lines that open the blocks that matter here. Whatever lies between those blocks stays as it is.
_HEADING = re.compile(
    rb"(?i)(?<!\S)(points +\d+ +\w+|(?:vertices|lines|polygons|triangle_strips|cells) +\d+ +\d+"
    rb"|(?:offsets|connectivity) +\w+|(?:cell_types|point_data|cell_data) +\d+|color_scalars +\S+ +[34]"
    rb"|normals +(?:\S+|3 +\d+) +(?:float|double)|texture_coordinates +\S+ +[23] +\w+)[ \t]*\r?\n"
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
        if start[3].lower() not in (b"polydata", b"unstructured_grid"):
            raise refusal(path, "it holds an image or a grid. In ParaView, extract a surface or contour and save that.")
        self.space, self._head, self._title = space_in(start[0]), data[: start.end()], start.span(1)
        self._words = Words(path, data, start.end()) if start[2].lower() == b"ascii" else None
        self._data, self._cursor = data[start.end() :] if self._words is None else self._words.data, 0
        self._blocks: dict[str, tuple[int, int, list[str]]] = {}  # By role: its start, its end and its headings' words.
        self._cells: dict[str, Cells] = {}
        self._read_blocks()
        self.set_geometry([self._cells[key] for key in _CELLS if key in self._cells])

    def line_of(self, vertex: int) -> int | None:
        if self._words is None:
            return None
        heading = int(np.searchsorted(self._words.spans[:, 0], self._blocks["points"][0]))
        return self._words.line(heading + 3 + 3 * vertex)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        new = {}
        for role, values in self.new_arrays(vertices, normals, mirrored).items():
            *heading, kind = self._blocks[role][2]
            kind = "double" if role == "points" and needs_doubles(values, _TYPES[kind.lower()]) else kind
            new[role] = self._block(" ".join([*heading, kind]), values, kind)
        for role, cells in self._cells.items() if mirrored else ():
            (corners, sizes), (key, count, _, *lists) = reversed_cells(cells), self._blocks[role][2]
            if lists:
                offsets = self._block(" ".join(lists[:2]), np.append(0, np.cumsum(sizes))[: int(count)], lists[1])
                connectivity = self._block(" ".join(lists[2:]), corners, lists[3], sizes[sizes > 0])
                new[role] = f"{key} {count} {len(corners)}\n".encode() + offsets + b"\n" + connectivity
            else:
                numbers = np.insert(corners, np.cumsum(sizes) - sizes, sizes)
                new[role] = self._block(f"{key} {count} {len(numbers)}", numbers, "int", sizes + 1)
        pieces, done = [self._head], 0
        for role in sorted(new, key=self._blocks.__getitem__):
            pieces += [self._data[done : self._blocks[role][0]], new[role]]
            done = self._blocks[role][1]
        return b"".join([*pieces, self._data[done:]])

    def labelled(self, data: bytes, space: str) -> bytes:
        start, end = self._title
        return data[:start] + with_space(data[start:end] or b"\n", space, rb"^", b"%s ") + data[end:]

    def _block(self, heading: str, values: np.ndarray, kind: str, row_sizes: np.ndarray | None = None) -> bytes:
        if self._words is None:
            return f"{heading}\n".encode() + values.astype(_TYPES[kind.lower()]).tobytes()
        return f"{heading}\n".encode() + as_text(values, heading.lower().startswith("points"), row_sizes)

    def _read_blocks(self) -> None:
        count, of_cells = 0, False
        while heading := self._heading():
            start, (role, *rest) = self._start, [word.lower() for word in heading]
            role = "cell normals" if role == "normals" and of_cells else role
            if role in self._blocks:
                continue
            if role == "points":
                check_size(self.path, int(rest[0]))
                self.arrays[role] = self._take(3 * int(rest[0]), rest[1]).reshape(-1, 3)
            elif role in _CELLS:
                corners, sizes = self._take_cells(heading)
                self._cells[role] = corners, sizes, np.full(len(sizes), _CELLS[role])
            elif role == "cell_types" and "cells" in self._cells:
                self._cells["cells"] = *self._cells["cells"][:2], self._take(int(rest[0]), "int").astype(np.int64)
            elif role in ("point_data", "cell_data"):
                count, of_cells = int(rest[0]), role == "cell_data"
            elif role.endswith("normals"):
                self.arrays[role] = self._take(3 * count, rest[-1]).reshape(-1, 3)
            elif role in ("color_scalars", "texture_coordinates") and not of_cells:
                name, kind = ("uv", rest[2]) if rest[2:] else ("colours", "float" if self._words else "unsigned_char")
                self.arrays[name] = self._take(count * int(rest[1]), kind).reshape(count, int(rest[1]))
            if role in self.arrays or role in self._cells:
                self._blocks[role] = start, self._cursor, heading

    def _heading(self) -> list[str]:
        """The words of the next one, which the cursor moves past."""
        found = _HEADING.search(memoryview(self._data)[self._cursor :])
        if found:
            self._start, self._cursor = self._cursor + found.start(), self._cursor + found.end()
        return found[1].decode("ascii", "replace").split() if found else []

    def _take_cells(self, heading: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Their joined corners and their sizes. From version 5 on they have two more headings, which join `heading`."""
        count, size = map(int, heading[1:])
        if self._data[self._cursor : self._cursor + 32].lstrip().upper().startswith(b"OFFSETS"):
            arrays = []
            for length in count, size:
                heading += self._heading()
                arrays.append(self._take(length, heading[-1].lower()).astype(np.int64))
            return arrays[1], np.diff(arrays[0])
        numbers = self._take(size, "int").astype(np.int64)  # Each cell's size, followed by its corners.
        starts = np.arange(0, size, max(int(numbers[0]) + 1, 1) if size else 1)
        if len(starts) != count or (numbers[starts] != numbers[:1]).any():
            places, listed = [0], numbers.tolist()
            while places[-1] < size:
                places.append(places[-1] + max(listed[places[-1]], 0) + 1)
            starts = np.array(places[:-1], np.int64)
        if len(starts) != count:
            raise refusal(self.path, "its cells do not match their counts.")
        return np.delete(numbers, starts), numbers[starts]

    def _take(self, count: int, name: str) -> np.ndarray:
        """The numbers at the cursor, which moves past them."""
        if name not in _TYPES:
            raise refusal(self.path, f"the number type {name[:40]!r} is unknown. Save it with float.")
        kind, words = np.dtype(_TYPES[name]), self._words
        first = self._cursor if words is None else int(np.searchsorted(words.spans[:, 0], self._cursor))
        end = first + count * (kind.itemsize if words is None else 1)
        if end > len(self._data if words is None else words):
            raise cut_off(self.path, f"a block of {count:,} numbers")
        if words is None:
            self._cursor = end
            return np.frombuffer(self._data, kind, count, first)
        self._cursor = int(words.spans[end - 1, 1]) if count else self._cursor
        return (words.numbers if kind.kind == "f" else words.whole_numbers)(slice(first, end))
