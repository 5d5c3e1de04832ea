"""Values on a surface, spread into the space around it: the higher a point, the wider the patch that is blended."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fitmesh.geometry.search import Closest, TriangleIndex
from fitmesh.geometry.surface import area_vectors, lengths, sum_by, weld

_SAMPLES = 60_000  # Of the surface. Their spacing (5 mm on a person) is the finest scale of the blend.
_BLENDED = 24
ON_THE_SURFACE = 1e-3  # Of the first level's height. Below it lies only the rounding of a file's digits.

# From (Q,) faces and (Q,3) barycentric weights to those spots and their (Q,D) values.
Field = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Spreading:
    """From `first_height` on, which is in spacings of the samples, the closest spot alone counts for nothing."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, field: Field, first_height: float) -> None:
        self._areas, self._field = lengths(area_vectors(vertices, faces)), field
        self._spacing = np.sqrt(self._areas.sum() / _SAMPLES)
        self.first_height = first_height * self._spacing
        self.closest = TriangleIndex(vertices, faces).closest

    def at(self, points: np.ndarray, closest: Closest, chosen: np.ndarray) -> np.ndarray:
        """The values at the chosen ones of the points."""
        points, rise = points[chosen], closest.distances[chosen] / self.first_height
        values = self._field(closest.faces[chosen], closest.weights[chosen])[1]
        if (rise > ON_THE_SURFACE).any():
            # Level 0 is the closest spot alone; each further level is twice as coarse as the one before.
            level = np.interp(rise, (ON_THE_SURFACE, 1), (0, 1)) + np.log2(np.maximum(rise, 1))
            level = np.minimum(level, len(self._levels))
            values *= np.maximum(1 - level, 0)[:, None]
            for number, (tree, table) in enumerate(self._levels, 1):
                rows = np.flatnonzero(np.abs(level - number) < 1)
                values[rows] += (1 - np.abs(level[rows] - number))[:, None] * _blend(tree, table, points[rows])
        return values

    @cached_property
    def _levels(self) -> list[tuple[Any, np.ndarray]]:
        """Evenly spread spots and their values, averaged over ever larger cells."""
        from scipy.spatial import KDTree

        steps = np.arange(_SAMPLES) + 0.5
        total = np.cumsum(self._areas)
        faces = np.searchsorted(total, steps * total[-1] / _SAMPLES)
        u, v = np.sqrt(steps * 0.7548776662 % 1), steps * 0.5698402910 % 1  # The R2 sequence spreads well in a plane.
        sums = np.column_stack([np.ones(_SAMPLES), *self._field(faces, np.stack([1 - u, u * v, u * (1 - v)], axis=1))])
        levels: list[tuple[Any, np.ndarray]] = []
        while len(sums) > _BLENDED:
            means = sums[:, 1:] / sums[:, :1]
            levels.append((KDTree(means[:, :3]), means[:, 3:]))
            first, cells = weld(np.floor(means[:, :3] / (self._spacing * 2 ** len(levels))))
            sums = sum_by(cells, sums, len(first))
        return levels


def interpolated(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From (Q,C) weights and (Q,C,...) values at the corners."""
    return np.einsum("qc,qc...->q...", weights, values)


def _blend(tree: Any, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A weight reaches 0 just as its spot drops out of the nearest, so the blend has no jumps."""
    from scipy.sparse import csr_matrix

    distances, spots = tree.query(points, _BLENDED + 1)
    weights = (1 - (distances / distances[:, -1:]) ** 2) ** 2 + 1e-30
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(points) + 1) * (_BLENDED + 1)
    return csr_matrix((weights.ravel(), spots.ravel(), starts), (len(points), len(values))) @ values
