"""A fit as a map of the space around and inside the source.

A point on the source goes to the same spot of the same triangle. A point inside a closed piece follows a map of the
volume. Any other goes with the surface below it, turned and scaled. The higher it is, the wider the patch whose motions
are blended, so a skirt between two legs does not tear.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.geometry.surface import area_vectors, lengths, unit, weld
from fitmesh.transfer.gradients import surface_gradients
from fitmesh.transfer.solid import Rays, closed_pieces
from fitmesh.transfer.spreading import ON_THE_SURFACE, Spreading, interpolated
from fitmesh.transfer.volume import Volume

_FIRST_HEIGHT = 2  # The blended patch then ends about 1.7 heights from the point: a sleeve ignores the chest.
_CHUNK = 50_000  # Points at a time.
_CORRECTIONS = 16  # Of an inverse, at most.
_EXACT, _NUDGE = 1e-6, 1e-4  # Of the diagonal: a miss that needs no correction, and the step of a finite difference.


class Carrier:
    def __init__(self, before: np.ndarray, faces: np.ndarray, after: np.ndarray, mirrored: bool = False) -> None:
        # No smooth motion leads to a mirror image, so everything is first reflected, through the origin.
        self._hand = -1 if mirrored else 1
        before = self._hand * before
        first, number = weld(before)
        self._old_centre, self._new_centre = before[faces[:, 0]].mean(axis=0), after[faces[:, 0]].mean(axis=0)
        self._before, self._after = before[first] - self._old_centre, after[first] - self._new_centre
        areas = lengths(area_vectors(before, faces))
        self._faces = number[faces[areas > 0]]
        self.scale = np.sqrt(lengths(area_vectors(after, faces)).sum() / areas.sum())
        self._gradients = surface_gradients(self._faces, self._before, self._after, self.scale)
        self._surface = Spreading(self._before, self._faces, self._motions, _FIRST_HEIGHT)

    def move(
        self, points: np.ndarray, normals: np.ndarray | None = None, picked: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (Q,3) points and normals in their new place, and how far each was from the source. NaN stays NaN.

        If they were `picked` on the surface, those just below it go with it, which saves solving for the volume.
        """
        moved, heights = np.full((len(points), 3), np.nan), np.full(len(points), np.nan)
        turned = np.full((0 if normals is None else len(points), 3), np.nan)
        skin = self._surface.first_height * (1 if picked else ON_THE_SURFACE)
        for start in range(0, len(points), _CHUNK):
            rows = start + np.flatnonzero((np.abs(points[start : start + _CHUNK]) <= MOST_COORDINATE).all(axis=1))
            local = self._hand * points[rows] - self._old_centre
            closest = self._surface.closest(local)
            heights[rows], inside = closest.distances, closest.distances > skin
            inside[inside] = inside.any() and self._rays is not None and self._rays.contains(local[inside])
            outer = ~inside | (normals is not None)
            motions = self._surface.at(local, closest, outer).reshape(-1, 3, 4)
            moved[rows[outer]] = np.einsum("qij,qj->qi", motions[:, :, :3], local[outer]) + motions[:, :, 3]
            if inside.any():
                moved[rows[inside]] = self._volume.move(local[inside])
            if normals is not None:
                x, y, z = motions[:, :, :3].transpose(2, 0, 1)
                cofactors = np.stack([np.cross(y, z), np.cross(z, x), np.cross(x, y)], axis=2)
                turned[rows] = unit(np.einsum("qij,qj->qi", cofactors, self._hand * normals[rows]))
        return moved + self._new_centre, turned, heights

    def heights(self, points: np.ndarray) -> np.ndarray:
        return self._surface.closest(self._hand * points - self._old_centre).distances

    def _motions(self, faces: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spots on the source, and their affine motions as (Q,12)."""
        corners = self._faces[faces]
        old, new, linear = (interpolated(weights, at[corners]) for at in (self._before, self._after, self._gradients))
        return old, np.dstack([linear, new - np.einsum("qij,qj->qi", linear, old)]).reshape(-1, 12)

    @cached_property
    def _solid(self) -> np.ndarray:
        return closed_pieces(self._before, self._faces)

    @cached_property
    def _rays(self) -> Rays | None:
        return Rays(self._solid) if len(self._solid) else None

    @cached_property
    def _volume(self) -> Volume:
        return Volume(self._before, self._faces, self._after, self._solid)


class InverseCarrier(Carrier):
    """Undoes the carrier from `after` to `before`. Merely swapping the two would do so only on the surface."""

    def __init__(self, before: np.ndarray, faces: np.ndarray, after: np.ndarray, mirrored: bool = False) -> None:
        super().__init__(before, faces, after, mirrored)
        self._forward = Carrier(after, faces, before, mirrored)

    def move(
        self, points: np.ndarray, normals: np.ndarray | None = None, picked: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moved, turned, heights = super().move(points, normals, picked)
        exact = _EXACT * lengths(np.ptp(self._before, axis=0))
        rows = np.flatnonzero(heights > exact)
        misses, shares = self._forward.move(moved[rows], picked=picked)[0] - points[rows], np.ones(len(rows))
        for _ in range(_CORRECTIONS):  # Newton's method. A step that does not help is halved.
            going = lengths(misses) > exact
            rows, misses, shares = rows[going], misses[going], shares[going]
            tried = moved[rows] - shares[:, None] * self._step(moved[rows], points[rows] + misses, misses, picked)
            new = self._forward.move(tried, picked=picked)[0] - points[rows]
            is_better = lengths(new) < lengths(misses)
            moved[rows[is_better]], misses[is_better] = tried[is_better], new[is_better]
            shares = np.where(is_better, np.minimum(2 * shares, 1), shares / 2)
        return moved, turned, heights

    def _step(self, points: np.ndarray, images: np.ndarray, misses: np.ndarray, picked: bool) -> np.ndarray:
        nudge = _NUDGE * lengths(np.ptp(self._after, axis=0))
        nudged = [self._forward.move(points + nudge * axis, picked=picked)[0] for axis in np.eye(3)]
        slopes = (np.stack(nudged, axis=1) - images[:, None]) / nudge
        normal = slopes @ slopes.swapaxes(1, 2) + 1e-6 * np.eye(3) / self.scale**2
        return np.linalg.solve(normal, slopes @ misses[:, :, None])[:, :, 0]
