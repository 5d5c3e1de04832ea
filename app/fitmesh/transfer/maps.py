"""A scan's colours, normals and heights, as a fit's texels show them."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, bounds, dots, lengths, unit
from fitmesh.transfer.bake import Baked, Images, bake, finite
from fitmesh.transfer.projection import CloudScan, MeshScan, Spots, blend, corners_of, project
from fitmesh.transfer.tangents import in_tangent_space, smooth_normals, tangents

ColoursAt = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From the elements and weights of spots.
SHOWN = 0.05  # The scan shows a material if it shows this share of it, or if that is this share of all that it shows.
_FLAT = np.array([128, 128, 255], np.uint8)
_BLANK: Images = {"colour": np.zeros(3, np.uint8), "normal": _FLAT, "displacement": np.zeros((), np.float32)}


class Baker:
    """`normals` are the fit's own at its (M,3) corners, and NaN where it has none. `colours_at` reads the scan's."""

    def __init__(self, fit: Shape, normals: np.ndarray, scan: Shape, colours_at: ColoursAt | None) -> None:
        low, high = bounds(fit.vertices[fit.faces.ravel()])
        self._size = float(np.linalg.norm(high - low)) or 1.0
        self._vertices, points = (
            floats(((shape.vertices - (low + high) / 2) / self._size).clip(-1e6, 1e6)) for shape in (fit, scan)
        )
        self._scan = MeshScan(points, scan.faces) if len(scan.faces) else CloudScan(points)
        self._fit, self._faces, self._read_colours = MeshScan(self._vertices, fit.faces), fit.faces, colours_at
        self.normals = np.where(np.isnan(normals), smooth_normals(fit.vertices, fit.faces), normals)

    def vertex_colours(self) -> np.ndarray:
        return self._colours_at(self._scan.closest(self._vertices))

    def maps(self, kinds: Collection[str], uv: np.ndarray, materials: np.ndarray, side: int) -> Baked | None:
        corners, uv = self._vertices[self._faces], finite(uv)
        table = floats(np.dstack([corners, self.normals, tangents(corners, self.normals, uv)])).reshape(-1, 10)

        def shade(faces: np.ndarray, weights: np.ndarray) -> Images:
            return self._shade(kinds, *np.hsplit(blend(table, corners_of(faces), floats(weights)), [3, 6]))

        # Where islands share texels, the one that the scan shows is painted last.
        seen = project(corners.mean(axis=1), floats(unit(self.normals.sum(axis=1))), self._scan, self._fit)[2]
        order = np.argsort(seen, kind="stable")
        order = order[self._shown(materials, seen)[materials[order]]]
        return bake(uv, materials, order, shade, {kind: _BLANK[kind] for kind in kinds}, side)

    def _colours_at(self, spots: Spots) -> np.ndarray:
        assert self._read_colours is not None
        return self._read_colours(spots.elements, spots.weights)

    def _shown(self, materials: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """For each material. If the scan shows none, all are."""
        areas = lengths(area_vectors(self._vertices, self._faces))
        whole, shown = np.bincount(materials, areas), np.bincount(materials, areas * seen)
        return shown >= SHOWN * np.minimum(whole, shown.sum())

    def _shade(self, kinds: Collection[str], points: np.ndarray, normals: np.ndarray, frames: np.ndarray) -> Images:
        if set(kinds) == {"colour"}:
            return {"colour": self._colours_at(self._scan.closest(points))}
        spots, heights, met = project(points, unit(normals), self._scan, self._fit)
        values = {"displacement": heights * self._size}
        if "colour" in kinds:
            values["colour"] = self._colours_at(spots)
        if "normal" in kinds:
            theirs = self._scan.normals(spots)
            # A scan's winding says nothing sure, so its normals take the fit's side.
            local = in_tangent_space(theirs * np.sign(dots(theirs, normals))[:, None], normals, frames)
            values["normal"] = np.where((met & (local[:, 2] > 0))[:, None], np.rint(127.5 * local + 127.5), _FLAT)
        return values
