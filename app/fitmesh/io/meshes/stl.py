"""STL, as text or binary. Every facet has three vertices of its own."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fitmesh.geometry.surface import area_vectors, unit
from fitmesh.io.bundle import Bundle
from fitmesh.io.reading import check_size, cut_off, file_size, read_bytes, refusal
from fitmesh.io.shape_file import SURPLUS, VISIBLE_ROUNDING, ShapeFile, rounding
from fitmesh.io.spaces import space_in, space_in_text, text_with_space, with_space
from fitmesh.io.text import as_utf8
from fitmesh.io.words import NORMAL_DECIMALS, Words, decimals_for

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_XYZ = np.arange(1, 4)


class StlFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        head, size = read_bytes(path, 4096), file_size(path)
        count = int.from_bytes(head[80:_HEADER_BYTES], "little")
        promised = _HEADER_BYTES + count * _FACET.itemsize
        text = as_utf8(head)[0]
        self._words: Words | None = None
        # Binary files start with "solid" too, so it is the size and the content that tell.
        if size != promised and (re.search(rb"(?i)outer\s+loop", text) or (b"solid" in text and b"\0" not in text)):
            self.space = space_in_text(text)
            self._read_text()
        elif size < promised:
            raise cut_off(path, f"{count:,} facets")
        else:
            count = count or (size - _HEADER_BYTES) // _FACET.itemsize  # Streaming writers leave the count at 0.
            check_size(path, 3 * count, count)
            self._data, self.space = read_bytes(path), space_in(head[:80])
            self.vertices = np.frombuffer(self._data, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
            if size >= _HEADER_BYTES + (count + 1) * _FACET.itemsize:
                self.warn(SURPLUS)
        self.faces = np.arange(len(self.vertices)).reshape(-1, 3)

    def line_of(self, vertex: int) -> int | None:
        return self._words.line(self._corners[vertex]) if self._words else None

    def check_holds(self, points: np.ndarray) -> None:
        if not self._words and rounding(points) > VISIBLE_ROUNDING:
            reach = np.nanmax(np.abs(points))
            cause = f"a binary STL holds about 7 digits, too few for a result {reach:,.0f} from the origin."
            raise refusal(self.path, f"{cause} Save it as PLY, OBJ or text STL, or move the target near the origin.")

    def labelled(self, data: bytes, space: str) -> bytes:
        if self._words:
            return text_with_space(data, space, rb"(?i)solid", rb"\g<0> %s")
        return with_space(data[:80], space, rb"^", b"%s ")[:80].ljust(80) + data[80:]

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        if mirrored:  # A facet has no vertex numbers to reverse, so its vertices change places.
            vertices = vertices[self.wound(self.faces, mirrored).ravel()]
        normals = unit(area_vectors(vertices, self.faces))
        if self._words:
            return self._words.replaced(
                (self._corners[:, None] + _XYZ, vertices, decimals_for(vertices)),
                (self._normals[:, None] + _XYZ, normals[self._facet_of_normal], NORMAL_DECIMALS),
            )
        data = bytearray(self._data)
        facets = np.frombuffer(data, _FACET, len(self.faces), _HEADER_BYTES)
        facets["normal"], facets["corners"] = normals, vertices.reshape(-1, 3, 3)
        return bytes(data)

    def _read_text(self) -> None:
        self._words = words = Words(self.path, read_bytes(self.path))
        if not re.search(rb"(?i)end ?solid", words.data[-4096:]):
            if not re.search(rb"(?i)end ?facet\s*$", words.data[-4096:]):
                raise refusal(self.path, "it ends within a facet. Is the file cut off?")
            self.warn("it may be cut off, since it does not end with 'endsolid'.")
        named = np.concatenate([words.find(key, words.firsts) for key in ("solid", "endsolid")])
        is_name = np.zeros(len(words.firsts), bool)
        is_name[named] = words.counts[named] < 20  # A longer row holds facets as well.
        statements = np.flatnonzero(~np.repeat(is_name, words.counts))
        facets, self._corners, normals = (statements[words.find(k, statements)] for k in ("facet", "vertex", "normal"))
        words.refuse_any(self._corners, self._corners + 3 >= len(words), "{} needs 3 numbers.")
        sizes = np.diff(np.searchsorted(self._corners, np.append(facets, len(words))))
        words.refuse_any(facets, sizes != 3, "this facet does not have 3 vertices.")
        words.refuse_any(self._corners, np.arange(len(self._corners)) >= 3 * len(facets), "{} is in no facet.")
        self.vertices = words.numbers(self._corners[:, None] + _XYZ)
        self._facet_of_normal = np.flatnonzero(np.isin(facets + 1, normals))
        self._normals = facets[self._facet_of_normal] + 1
        words.refuse_any(
            self._normals, self._normals + 3 >= self._corners[3 * self._facet_of_normal], "{} needs 3 numbers."
        )
