"""What VTK's two polygon formats share: their cells, and the arrays that go with points and cells."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.geometry.surface import area_vectors, dots, sum_by, unit
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import Normals, Paint, ShapeFile, as_colours
from fitmesh.io.winding import reversed_corners

# VTK's cell types. Those below TRIANGLE are points and lines.
LINE, TRIANGLE, STRIP, POLYGON, PIXEL, QUAD = 4, 5, 6, 7, 8, 9
Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # Their joined corners, their sizes and their types.


class PolyData(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.arrays: dict[str, np.ndarray] = {}  # Any of "normals", "cell normals", "colours" and "uv".
        self._cell_of_face = np.zeros(0, np.int64)

    def normals(self) -> Normals | None:
        return Normals(self.arrays["normals"]) if "normals" in self.arrays else None

    def paint(self) -> Paint:
        colours, uv = self.arrays.get("colours"), self.arrays.get("uv")
        return Paint(None if colours is None else as_colours(colours), None if uv is None else uv[self.faces, :2])

    def set_cells(self, groups: list[Cells]) -> None:
        """In the order in which cell data counts them."""
        corners, sizes, types = (np.concatenate([np.zeros(0, int), *(g[k] for g in groups)]) for k in range(3))
        if len(types) != len(sizes) or (sizes < 0).any() or sizes.sum() != len(corners):
            raise refusal(self.path, "its cells do not match their counts.")
        if (types > QUAD).any():
            raise refusal(self.path, "it holds volume cells. In ParaView, apply Extract Surface and save that.")
        self.check_corners(corners)
        firsts, cells = np.cumsum(sizes) - sizes, np.arange(len(sizes))
        corners = corners[_around(sizes, types)]
        flat, strips = (types >= TRIANGLE) & (types != STRIP), types == STRIP
        lengths = np.maximum(sizes[strips] - 2, 0)
        starts, odd = runs(firsts[strips], lengths), runs(0 * lengths, lengths) % 2
        from_strips = np.stack([starts + odd, starts + 1 - odd, starts + 2], axis=1).ravel()
        places = np.concatenate([runs(firsts[flat], sizes[flat]), from_strips])
        self.split_polygons(corners[places], np.concatenate([sizes[flat], np.full(len(starts), 3)]))
        triangles = np.maximum(sizes[flat] - 2, 0)
        self._cell_of_face = np.concatenate([cells[flat].repeat(triangles), cells[strips].repeat(lengths)])
        for name, values in list(self.arrays.items()):
            if len(values) != (len(sizes) if name == "cell normals" else len(self.vertices)):
                del self.arrays[name]

    def cell_normals(self, vertices: np.ndarray, mirrored: bool) -> np.ndarray | None:
        """Each on the side that it was on. NaN for a cell without an area."""
        old = self.arrays.get("cell normals")
        if old is None:
            return None
        before, after = (
            sum_by(self._cell_of_face, area_vectors(points, faces), len(old))
            for points, faces in ((self.vertices, self.faces), (vertices, self.wound(self.faces, mirrored)))
        )
        sides = np.where(dots(before, old) < 0, -1, 1)[:, None]
        return np.where(after.any(axis=1, keepdims=True), sides * unit(after), np.nan)


def cell_reversal(sizes: np.ndarray, types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the joined corners that reverses the polygons, and which cells are strips, which it cannot."""
    around, is_flat = _around(sizes, types), (types >= TRIANGLE) & (types != STRIP)
    order = np.where(is_flat.repeat(sizes), around[reversed_corners(sizes)[around]], np.arange(len(around)))
    return order, (types == STRIP) & (sizes > 2)


def _around(sizes: np.ndarray, types: np.ndarray) -> np.ndarray:
    """The order of the joined corners that leads around each cell, and back. A pixel lists them row by row."""
    order = np.arange(sizes.sum())
    last_two = (np.cumsum(sizes) - sizes)[(types == PIXEL) & (sizes == 4), None] + [2, 3]
    order[last_two] = last_two[:, ::-1]
    return order
