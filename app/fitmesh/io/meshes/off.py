"""OFF as text, with its prefixes ST, C and N in any order."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.bundle import Bundle
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal
from fitmesh.io.shape_file import SURPLUS, Normals, Paint, ShapeFile, as_colours, out_of_range
from fitmesh.io.spaces import space_in_text, text_with_space
from fitmesh.io.winding import reversed_corners
from fitmesh.io.words import NORMAL_DECIMALS, Words, decimals_for

_XYZ = np.arange(3)


class OffFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._words = words = Words(path, read_bytes(path), statements=True)
        self.space = space_in_text(words.data)
        # The keyword may be left out, or stand on the line of the counts, even with no space before them.
        head = " ".join(words.text(word)[:30] for word in range(min(len(words), 3))).upper()
        start = re.match(r"(?:((?:ST|[CN]){0,3})OFF ?)?([0-9]+) ([0-9]+)\b", head)
        if start is None:
            raise refusal(path, "it does not start with OFF and its counts. Binary and 4D OFF files cannot be read.")
        self._prefix, points, polygons = start[1] or "", int(start[2]), int(start[3])
        body = int(np.searchsorted(words.firsts, start[0].count(" "), side="right"))
        if body + points + polygons > len(words.firsts):
            raise cut_off(path, f"{points:,} vertices and {polygons:,} faces")
        if body + points + polygons < len(words.firsts):
            self.warn(SURPLUS)
        check_size(path, points, polygons)

        self._firsts, self._counts = words.firsts[body : body + points], words.counts[body : body + points]
        words.refuse_any(self._firsts, self._counts < 3, "a vertex needs 3 numbers.")
        self.vertices = words.numbers(self._firsts[:, None] + _XYZ)
        # The standard CNOFF has the normal first. MeshLab writes NCOFF, with RGBA first.
        self._normal_at, self._colour_at = (7, 3) if "NC" in self._prefix else (3, 6 if "N" in self._prefix else 3)
        firsts, counts = (rows[body + points :][:polygons] for rows in (words.firsts, words.counts))
        self._sizes = sizes = words.whole_numbers(firsts)
        words.refuse_any(firsts, (sizes < 0) | (sizes >= counts), "this face does not have {} corners. Is it cut off?")
        self._corners = places = runs(firsts + 1, sizes)
        corners = words.whole_numbers(places)
        words.refuse_any(places, (corners < 0) | (corners >= points), out_of_range("vertex {}", points))
        self.split_polygons(corners, sizes)

    def line_of(self, vertex: int) -> int:
        return self._words.line(self._firsts[vertex])

    def normals(self) -> Normals | None:
        if "N" not in self._prefix or (self._counts < self._normal_at + 3).any():
            return None
        return Normals(self._words.numbers(self._firsts[:, None] + self._normal_at + _XYZ))

    def paint(self) -> Paint:
        colours, uv = None, None
        if "C" in self._prefix and (self._counts >= self._colour_at + 3).all():
            colours = as_colours(self._words.parse(self._firsts[:, None] + self._colour_at + _XYZ)[0])
        if "ST" in self._prefix:
            uv = self._words.parse((self._firsts + self._counts)[:, None] - [2, 1])[0][self.faces]
        return Paint(colours, uv)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        changes = [(self._firsts[:, None] + _XYZ, vertices, decimals_for(vertices))]
        if normals is not None:
            changes.append((self._firsts[:, None] + self._normal_at + _XYZ, normals, NORMAL_DECIMALS))
        words = self._words.reordered(self._corners, reversed_corners(self._sizes)) if mirrored else self._words
        return words.replaced(*changes)

    def labelled(self, data: bytes, space: str) -> bytes:
        return text_with_space(data, space, rb"\r\n?|\n", rb"\g<0># %s\g<0>")
