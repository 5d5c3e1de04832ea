"""Wavefront OBJ. Only the numbers of `v` and `vn` statements are rewritten, and a mirror image's corners reversed."""

from __future__ import annotations

import copy
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.geometry.surface import dots, weld
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.mtl import Library, find_libraries
from fitmesh.io.normals import carry_normals
from fitmesh.io.reading import check_size, counted, read_bytes
from fitmesh.io.shape_file import Normals, Paint, ShapeFile, as_colours, out_of_range
from fitmesh.io.spaces import space_in_text, text_with_space
from fitmesh.io.winding import reversed_corners
from fitmesh.io.words import NORMAL_DECIMALS, Words, decimals_for

_PARTS = ("v", "vt", "vn")  # Of a corner, between its slashes.
_SAME_NORMAL = np.cos(np.radians(5))  # Shading hides a smaller difference.
_FIRST_NORMAL = re.compile(rb"(?i)(?<![^\r\n])(?=[ \t]*vn\s)")
_LIBRARY_LINE = re.compile(rb"(mtllib[ \t]+)([^\r\n]*[^\s])", re.IGNORECASE)


class ObjFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._words = words = Words(path, read_bytes(path), statements=True)
        self._rows = {key: words.find(key, words.firsts) for key in (*_PARTS, "f")}
        self._libraries: dict[bytes, list[Library]] = {}  # By the text of the statement that names them.
        check_size(path, len(self._rows["v"]))
        self.space = space_in_text(words.data)
        self.vertices = words.numbers(self._values("v", 3))
        self._sizes = words.counts[self._rows["f"]] - 1
        self._corners = runs(words.firsts[self._rows["f"]] + 1, self._sizes)
        self._places = places = self.split_polygons(self._indices("v"), self._sizes)
        self._uv_corners, self._normal_corners = (
            self._indices(key)[places] if len(self._rows[key]) else None for key in ("vt", "vn")
        )
        self._check_ending()

    def line_of(self, vertex: int) -> int:
        return self._words.line(self._words.firsts[self._rows["v"][vertex]])

    def read_side_files(self) -> None:
        words = self._words
        for row in words.find("mtllib", words.firsts):
            statement = _LIBRARY_LINE.match(words.data, words.spans[words.firsts[row], 0])
            if statement and statement[2] not in self._libraries:
                self._libraries[statement[2]] = find_libraries(self, statement[2].decode())

    def normals(self) -> Normals | None:
        if self._normal_corners is None:
            return None
        values, corners = self._words.numbers(self._values("vn", 3)), self._normal_corners
        by_vertex = len(values) == len(self.vertices) and (corners < 0).all()
        return Normals(values, None if by_vertex else corners)

    def normals_at_corners(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> np.ndarray:
        if normals is not None and (unshared := self._unshared_normals(vertices, normals, mirrored)):
            return np.vstack([unshared[0], normals, np.full(3, np.nan)])[unshared[1][self._places]]
        return super().normals_at_corners(vertices, normals, mirrored)

    def paint(self) -> Paint:
        words = self._words
        colours = None
        counts = words.counts[self._rows["v"]]
        if (counts >= 7).all():
            colours = as_colours(words.parse(self._values("v", 6)[:, 3:])[0])
        if self._uv_corners is None:
            return Paint(colours)
        firsts, counts = words.firsts[self._rows["vt"]], words.counts[self._rows["vt"]]
        table = words.parse(firsts[:, None] + np.minimum([1, 2], counts[:, None] - 1))[0]
        uv = np.vstack([table, [np.nan, np.nan]])[self._uv_corners]

        uses = words.find("usemtl", words.firsts)
        known = {name: image for group in self._libraries.values() for lib in group for name, image in lib.images()}
        used = [next(iter(known), "") if not len(uses) else "", *(" ".join(words.row(row)[1:]) for row in uses)]
        names, numbers = np.unique(used, return_inverse=True)
        materials = np.repeat(numbers[np.searchsorted(uses, self._rows["f"])], np.maximum(self._sizes - 2, 0))
        return Paint(colours, uv, materials, [known.get(name) for name in names], names=names.tolist())

    def groups(self) -> dict[str, np.ndarray]:
        words, found = self._words, defaultdict(list)
        rows = np.repeat(self._rows["f"], np.maximum(self._sizes - 2, 0))
        for key in "g", "o", "usemtl":
            starts = words.find(key, words.firsts)
            for start, faces in zip(starts, np.split(self.faces, np.searchsorted(rows, starts))[1:]):
                names = words.row(start)[1:]
                for name in {" ".join(names), *(names if key == "g" else ())}:  # A face may be in several groups.
                    found[name].append(faces.ravel())
        return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        changes = [(self._values("v", 3), vertices, decimals_for(vertices))]
        if normals is not None:
            changes.append((self._values("vn", 3), normals, NORMAL_DECIMALS))
        renamed = {}
        for statement, libraries in self._libraries.items():
            names = [library.add_to(bundle) for library in libraries]
            if names != [library.reference for library in libraries]:
                renamed[statement] = " ".join(names).encode()
        order = reversed_corners(self._sizes) if mirrored else np.arange(len(self._corners))
        words, added = self._words.reordered(self._corners, order) if mirrored else self._words, b""
        if normals is not None and (unshared := self._unshared_normals(vertices, normals, mirrored)):
            added, numbers = _lines("vn %.6f %.6f %.6f\n", unshared[0]).encode(), unshared[1][order]
            words = _last_parts(words, corners := self._corners[numbers >= 0])
            changes.append((corners, numbers[numbers >= 0] + 1, 0))

        def edit(text: bytes) -> bytes:
            text = _FIRST_NORMAL.sub(lambda _: added, text, count=1) if added else text
            return _LIBRARY_LINE.sub(lambda line: line[1] + renamed.get(line[2], line[2]), text) if renamed else text

        return words.replaced(*changes, edit=edit)

    def labelled(self, data: bytes, space: str) -> bytes:
        return text_with_space(data, space, rb"^", b"# %s\n")

    def _unshared_normals(
        self, vertices: np.ndarray, normals: np.ndarray, mirrored: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Exporters write equal normals once, and the fit may turn their faces apart.

        Returns the normals that those faces now need, and each corner's place among them and the file's own.
        """
        if self._normal_corners is None or np.array_equal(self._normal_corners, self.faces):
            return None
        numbers, spots = self._indices("vn"), self._indices("v")
        is_shared = numbers >= 0
        for owners in spots, np.arange(len(self._sizes)).repeat(self._sizes):
            one = np.zeros(len(normals) + 1, np.int64)
            one[numbers] = owners
            is_shared &= np.isin(numbers, numbers[one[numbers] != owners])
        if not is_shared.any():
            return None
        pairs, rows = np.unique((numbers * len(vertices) + spots)[is_shared], return_inverse=True)
        corners, origins = np.full(len(numbers), -1), pairs // len(vertices)
        corners[is_shared] = rows
        apart = Normals(self._words.numbers(self._values("vn", 3))[origins], corners[self._places])
        own = carry_normals(self, vertices, mirrored, apart)
        if own is None or not (parted := ~(dots(own, normals[origins]) > _SAME_NORMAL) & ~np.isnan(own[:, 0])).any():
            return None
        places = np.where(numbers < 0, -1, numbers + parted.sum())
        places[is_shared] = np.where(parted, np.cumsum(parted) - 1, origins + parted.sum())[rows]
        return own[parted], places

    def _values(self, key: str, count: int) -> np.ndarray:
        """(K,count) the words after each `key`."""
        firsts, counts = self._words.firsts[self._rows[key]], self._words.counts[self._rows[key]]
        self._words.refuse_any(firsts, counts <= count, f"{{}} needs {count} numbers. Is the file cut off?")
        return firsts[:, None] + np.arange(1, count + 1)

    def _indices(self, key: str) -> np.ndarray:
        """The statement that each polygon corner refers to, from 0; -1 for none."""
        words, rows = self._words, self._rows[key]
        numbers = words.numbers(self._corners, _PARTS.index(key))
        backward = numbers < 0
        if backward.any():
            numbers[backward] += 1 + np.repeat(np.searchsorted(rows, self._rows["f"]), self._sizes)[backward]
        valid = (numbers >= 1) & (numbers <= len(rows)) & (numbers == np.floor(numbers))
        if not valid.all():
            # Exporters write a missing normal or texture coordinate as nothing, 0 or -1.
            wrong = ~valid if key == "v" else numbers > len(rows)
            words.refuse_any(self._corners, wrong, out_of_range(f"'{key}' in {{}}", len(rows)))
            numbers[~valid] = 0
        return numbers.astype(np.int64) - 1

    def _check_ending(self) -> None:
        """OBJ has no counts, so a file that is cut off shows only in its last line."""
        words, rows = self._words, self._rows["f"]
        short, last = self._sizes < 3, len(words) - 1
        ends_abruptly = last >= 0 and words.spans[last, 1] == len(words.data)
        if len(rows) and rows[-1] == len(words.firsts) - 1:
            unlike = re.sub(r"-?\d+", "0", words.text(last)) != re.sub(r"-?\d+", "0", words.text(last - 1))
            if short[-1] or (ends_abruptly and unlike):
                raise words.refusal(last, "the last face is not complete. Is the file cut off?")
        if ends_abruptly and not np.bincount(self.faces.ravel(), minlength=len(self.vertices)).all():
            self.warn("it may be cut off, since its last line has no end and some vertices are in no face.")
        if short.any():
            self.warn(f"{counted(int(short.sum()), 'face')} with fewer than 3 corners took no part in the fit.")


def textured_obj(
    vertices: np.ndarray,
    faces: np.ndarray,
    uv: np.ndarray,
    normals: np.ndarray,
    materials: dict[str, np.ndarray],
    library: str,
    space: str,
) -> bytes:
    """A mesh of our own, with `uv` and `normals` at its corners. `materials` selects the faces of each."""
    text = "# SPACE=RAS\n" * (space == "RAS") + f"mtllib {library}\n"
    text += _lines("v %r %r %r\n", vertices.round(min(decimals_for(vertices), 30)))
    parts = [faces]
    for form, values in ("vt %.7g %.7g\n", uv.reshape(-1, 2)), ("vn %.6f %.6f %.6f\n", normals.reshape(-1, 3)):
        first, numbers = weld(values)
        text += _lines(form, values[first])
        parts.append(numbers.reshape(-1, 3))
    corners = np.stack(parts, axis=2) + 1
    for name, rows in materials.items():
        text += f"usemtl {name}\n" + _lines("f %d/%d/%d %d/%d/%d %d/%d/%d\n", corners[rows])
    return text.encode(errors="replace")


def _lines(form: str, rows: np.ndarray) -> str:
    return form * len(rows) % tuple(rows.ravel().tolist())


def _last_parts(words: Words, corners: np.ndarray) -> Words:
    """A copy in which these words start after their last slash."""
    slashes, twin = np.flatnonzero(np.frombuffer(words.data, np.uint8) == ord("/")), copy.copy(words)
    twin.spans = words.spans.copy()
    twin.spans[corners, 0] = slashes[np.searchsorted(slashes, words.spans[corners, 1]) - 1] + 1
    return twin
