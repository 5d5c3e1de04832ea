"""What VTK's two formats share: their cells, and the arrays that go with points and cells."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs, strip_triangles
from fitmesh.geometry.surface import area_vectors, dots, sum_by, unit
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import Normals, Paint, ShapeFile, as_colours
from fitmesh.io.winding import reversed_corners
from fitmesh.io.words import NORMAL_DECIMALS, Words, decimals_for
from fitmesh.transfer import elements
from fitmesh.transfer.elements import Kind

# VTK's cell types. Those below TRIANGLE are points and lines.
LINE, TRIANGLE, STRIP, POLYGON, PIXEL, QUAD = 4, 5, 6, 7, 8, 9
_QUADRATIC_LINE = 21
# By type and number of nodes. Lagrange's cells, from 69 on, have these orders of nodes up to the second degree.
_KINDS = {
    (code, len(kind.nodes)): kind
    for codes, kind in {
        (10, 71): elements.TET,
        (12, 72): elements.HEX,
        (13,): elements.WEDGE,
        (14,): elements.PYRAMID,
        (22, 69): elements.TRIANGLE6,
        (23,): elements.QUAD8,
        (24, 71): elements.TET10,
        (25,): elements.HEX20,
        (26,): elements.WEDGE15,
        (28,): elements.QUAD9,
        (29,): Kind("hexahedron", f"{elements.HEX20.between} 07 16 05 27 02 46 06"),
        (32,): Kind("wedge", f"{elements.WEDGE15.between} 04 15 05"),
    }.items()
    for code in codes
}
Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # Their joined corners, their sizes and their types.


class PolyData(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.arrays: dict[str, np.ndarray] = {}  # Any of "points", "normals", "cell normals", "colours" and "uv".

    def normals(self) -> Normals | None:
        return Normals(self.arrays["normals"]) if "normals" in self.arrays else None

    def paint(self) -> Paint:
        colours, uv = self.arrays.get("colours"), self.arrays.get("uv")
        return Paint(None if colours is None else as_colours(colours), None if uv is None else uv[self.faces, :2])

    def set_geometry(self, groups: list[Cells]) -> None:
        """The `groups` stand in the order in which cell data counts them."""
        points = self.arrays.get("points", self.vertices)
        self.vertices = points.astype(np.float32 if points.dtype.str[1:] == "f4" else np.float64, copy=False)
        corners, sizes, types = (np.concatenate([np.zeros(0, int), *(g[k] for g in groups)]) for k in range(3))
        if any(len(g[2]) != len(g[1]) or g[1].sum() != len(g[0]) for g in groups) or (sizes < 0).any():
            raise refusal(self.path, "its cells do not match their counts.")
        self.check_corners(corners)
        is_other = (types > QUAD) & (types != _QUADRATIC_LINE)
        for code, size in np.unique(np.c_[types, sizes][is_other], axis=0).tolist():
            if (code, size) not in _KINDS:
                raise self.unknown_elements(code)
        self.solids = [(kind, corners[places]) for kind, places in _elements(sizes, types) if kind.is_solid]
        firsts, cells = np.cumsum(sizes) - sizes, np.arange(len(sizes))
        corners = corners[_around(sizes, types)]
        flat, strips = _is_polygon(types), types == STRIP
        lengths = np.maximum(sizes[strips] - 2, 0)
        from_strips = strip_triangles(np.insert(runs(firsts[strips], sizes[strips]), np.cumsum(sizes[strips]), -1))
        places = np.concatenate([runs(firsts[flat], sizes[flat]), from_strips.ravel()])
        self.split_polygons(corners[places], np.concatenate([sizes[flat], np.full(len(from_strips), 3)]))
        triangles = np.maximum(sizes[flat] - 2, 0)
        self._cell_of_face = np.concatenate([cells[flat].repeat(triangles), cells[strips].repeat(lengths)])
        for name, values in list(self.arrays.items()):
            if len(values) != (len(sizes) if name == "cell normals" else len(self.vertices)):
                del self.arrays[name]

    def new_arrays(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> dict[str, np.ndarray]:
        """Those that change. A cell's normal stays on the side that it was on."""
        new = {"points": vertices} if normals is None else {"points": vertices, "normals": normals}
        if (old := self.arrays.get("cell normals")) is not None:
            before, after = (
                sum_by(self._cell_of_face, area_vectors(points, faces), len(old))
                for points, faces in ((self.vertices, self.faces), (vertices, self.wound(self.faces, mirrored)))
            )
            sides = np.where(dots(before, old) < 0, -1, 1)[:, None]
            new["cell normals"] = np.where(after.any(axis=1, keepdims=True), sides * unit(after), np.nan)
        return {name: np.where(np.isnan(values), self.arrays[name], values) for name, values in new.items()}


def reversed_cells(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Their corners and sizes. A strip gets its first vertex twice."""
    corners, sizes, types = cells
    around, is_flat = _around(sizes, types), _is_polygon(types)
    corners = np.where(is_flat.repeat(sizes), corners[around[reversed_corners(sizes)[around]]], corners)
    for kind, places in _elements(sizes, types):
        corners[places] = corners[places[:, kind.mirror]]
    is_strip = (types == STRIP) & (sizes > 2)
    firsts = (np.cumsum(sizes) - sizes)[is_strip]
    return np.insert(corners, firsts, corners[firsts]), sizes + is_strip


def as_text(values: np.ndarray, are_points: bool = False, row_sizes: np.ndarray | None = None) -> bytes:
    """Rows of numbers. They replace blanks, since `Words` does that far faster than Python formats them."""
    blanks = np.tile(np.frombuffer(b"nan ", np.uint8), (values.size, 1))
    ends = np.cumsum([values[:1].size] * len(values) if row_sizes is None else row_sizes, dtype=int)
    blanks[ends - 1, -1] = ord("\n")
    decimals = decimals_for(values) if are_points else NORMAL_DECIMALS
    return Words(Path(), blanks.tobytes()[:-1]).replaced((np.arange(values.size), values, decimals))


def _is_polygon(types: np.ndarray) -> np.ndarray:
    return np.isin(types, (TRIANGLE, POLYGON, PIXEL, QUAD))


def _elements(sizes: np.ndarray, types: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
    """Each kind of finite element, and the (E,K) places of its nodes among the joined corners."""
    for (code, size), kind in _KINDS.items() if (types > QUAD).any() else ():
        if (chosen := (types == code) & (sizes == size)).any():
            yield kind, (np.cumsum(sizes) - sizes)[chosen, None] + np.arange(size)


def _around(sizes: np.ndarray, types: np.ndarray) -> np.ndarray:
    """The order of the joined corners that leads around each cell, and back. A pixel lists them row by row."""
    order = np.arange(sizes.sum())
    last_two = (np.cumsum(sizes) - sizes)[(types == PIXEL) & (sizes == 4), None] + [2, 3]
    order[last_two] = last_two[:, ::-1]
    return order
