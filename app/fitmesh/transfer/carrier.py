"""A fit as a map of the space around the source.

A point on the source goes to the same spot of the same triangle. A point off it goes with the surface below it, turned
and scaled. The higher it is, the wider the patch whose motions are blended, so a skirt between two legs does not tear.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.geometry.surface import area_vectors, lengths, sum_by, unit, weld
from fitmesh.transfer.gradients import surface_gradients

_SAMPLES = 60_000  # Of the surface. Their spacing (5 mm on a person) is the finest scale of the blend.
_HEIGHT_IN_SPACINGS = 2  # With _BLENDED, the patch ends about 1.7 heights from the point: a sleeve ignores the chest.
_BLENDED = 24
_ON_THE_SURFACE = 1e-3  # Of the first level's height. Below it lies only the rounding of a file's digits.
_CHUNK = 50_000  # Points at a time.


class Carrier:
    def __init__(self, before: np.ndarray, faces: np.ndarray, after: np.ndarray, mirrored: bool = False) -> None:
        # No smooth motion leads to a mirror image, so everything is first reflected, through the origin.
        self._hand = -1 if mirrored else 1
        before = self._hand * before
        first, number = weld(before)
        self._old_centre, self._new_centre = before[faces[:, 0]].mean(axis=0), after[faces[:, 0]].mean(axis=0)
        self._before, self._after = before[first] - self._old_centre, after[first] - self._new_centre
        areas = lengths(area_vectors(before, faces))
        self._faces, self._areas = number[faces[areas > 0]], areas[areas > 0]
        scale = np.sqrt(lengths(area_vectors(after, faces)).sum() / areas.sum())
        self._gradients = surface_gradients(self._faces, self._before, self._after, scale)
        self._spacing = np.sqrt(areas.sum() / _SAMPLES)
        self._index = TriangleIndex(self._before, self._faces)

    def move(self, points: np.ndarray, normals: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (Q,3) points and normals in their new place, and how far each was from the source. NaN stays NaN."""
        moved, heights = np.full((len(points), 3), np.nan), np.full(len(points), np.nan)
        turned = np.full((0 if normals is None else len(points), 3), np.nan)
        for start in range(0, len(points), _CHUNK):
            rows = start + np.flatnonzero((np.abs(points[start : start + _CHUNK]) <= MOST_COORDINATE).all(axis=1))
            local = self._hand * points[rows] - self._old_centre
            motions, heights[rows] = self._motions(local)
            moved[rows] = np.einsum("qij,qj->qi", motions[:, :, :3], local) + motions[:, :, 3] + self._new_centre
            if normals is not None:
                x, y, z = motions[:, :, :3].transpose(2, 0, 1)
                cofactors = np.stack([np.cross(y, z), np.cross(z, x), np.cross(x, y)], axis=2)
                turned[rows] = unit(np.einsum("qij,qj->qi", cofactors, self._hand * normals[rows]))
        return moved, turned, heights

    def _motions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(Q,3,4) each point's affine motion, and its height."""
        closest = self._index.closest(points)
        motions = self._at(closest.faces, closest.weights)[1]
        rise = closest.distances / (_HEIGHT_IN_SPACINGS * self._spacing)
        if (rise > _ON_THE_SURFACE).any():
            # Level 0 is the closest spot alone; each further level is twice as coarse as the one before.
            level = np.interp(rise, (_ON_THE_SURFACE, 1), (0, 1)) + np.log2(np.maximum(rise, 1))
            level = np.minimum(level, len(self._levels))
            motions *= np.maximum(1 - level, 0)[:, None, None]
            for number, (tree, table) in enumerate(self._levels, 1):
                rows = np.flatnonzero(np.abs(level - number) < 1)
                motions[rows] += (1 - np.abs(level[rows] - number))[:, None, None] * _blend(tree, table, points[rows])
        return motions, closest.distances

    def _at(self, faces: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spots on the source, and their (Q,3,4) motions."""
        corners = self._faces[faces]
        old, new, linear = (
            np.einsum("qc,qc...->q...", weights, values[corners])
            for values in (self._before, self._after, self._gradients)
        )
        return old, np.dstack([linear, new - np.einsum("qij,qj->qi", linear, old)])

    @cached_property
    def _levels(self) -> list[tuple[Any, np.ndarray]]:
        """Evenly spread spots and their motions, averaged over ever larger cells."""
        from scipy.spatial import KDTree

        steps = np.arange(_SAMPLES) + 0.5
        total = np.cumsum(self._areas)
        faces = np.searchsorted(total, steps * total[-1] / _SAMPLES)
        u, v = np.sqrt(steps * 0.7548776662 % 1), steps * 0.5698402910 % 1  # The R2 sequence spreads well in a plane.
        spots, motions = self._at(faces, np.stack([1 - u, u * v, u * (1 - v)], axis=1))
        sums = np.c_[np.ones(_SAMPLES), spots, motions.reshape(-1, 12)]
        levels: list[tuple[Any, np.ndarray]] = []
        while len(sums) > _BLENDED:
            means = sums[:, 1:] / sums[:, :1]
            levels.append((KDTree(means[:, :3]), means[:, 3:]))
            first, cells = weld(np.floor(means[:, :3] / (self._spacing * 2 ** len(levels))))
            sums = sum_by(cells, sums, len(first))
        return levels


def _blend(tree: Any, motions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A weight reaches 0 just as its spot drops out of the nearest, so the blend has no jumps."""
    from scipy.sparse import csr_matrix

    distances, spots = tree.query(points, _BLENDED + 1)
    weights = (1 - (distances / distances[:, -1:]) ** 2) ** 2 + 1e-30
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(points) + 1) * (_BLENDED + 1)
    return (csr_matrix((weights.ravel(), spots.ravel(), starts), (len(points), len(motions))) @ motions).reshape(
        -1, 3, 4
    )
