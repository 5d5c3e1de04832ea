"""Maps between two surfaces that keep geodesic distances, which a change of pose barely alters.

Lengths are shares of the mean geodesic distance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitmesh.geometry.cells import DISTINCT, Cells
from fitmesh.geometry.search import nearest_rows

EXTREMITIES = 7  # Of the source: enough for a head, four limbs, a tail and one more.
# The extremities lie among this many spread cells. Once a first map exists, distances to them describe all others.
ANCHORS = 50
BEAM = 1000
SHORTLIST = 24  # So many rough maps are worked out in full and ranked.
RANK = 24  # Of the descriptors, where all cells are matched.
HANDEDNESS = 0.1  # What being on the other side of two extremities is worth.


class CellMap(NamedTuple):
    cost: float
    goals: np.ndarray  # Each source cell's target cell,
    misses: np.ndarray  # and how far that distorts its distances to the others.


class Isometries:
    def __init__(self, source: Cells, target: Cells) -> None:
        self._source, self._target = source, target
        self._here, self._there = (cells.distances / np.float32(cells.mean_distance) for cells in (source, target))

    def likeliest(self) -> list[CellMap]:
        """Maps that differ, the best first."""
        keys = np.arange(min(EXTREMITIES, len(self._here)))
        hands = sides(self._source, keys)
        own = descriptors(self._here[:ANCHORS, keys], hands[:ANCHORS]), descriptors(self._here[:, :ANCHORS], hands)
        axes = np.linalg.eigh(own[1].T @ own[1])[1][:, -RANK:].copy()
        axes[:, 0] = 0  # This coordinate is kept for the distance from the others' span.
        maps = [self._extended(*own, axes, goals) for goals in self._assignments(keys)]
        maps.sort(key=lambda found: found.cost)
        return [maps[number] for number in self._target.distinct([found.goals for found in maps])]

    def _extended(self, by_keys: np.ndarray, by_anchors: np.ndarray, axes: np.ndarray, goals: np.ndarray) -> CellMap:
        """The map that takes the keys to these target cells. The anchors are placed twice, and then all cells."""
        hands, found = sides(self._target, goals), goals
        for own in by_keys, by_anchors[:ANCHORS]:
            found = nearest_rows(own, descriptors(self._there.take(found, 0).T, hands))
        other = descriptors(self._there.take(found, 0).T, hands)
        # The source's descriptors lie close to the span of a few axes, which shortens the largest search.
        along = other @ axes
        along[:, 0] = np.sqrt(np.abs(np.einsum("cd,cd->c", other, other) - np.einsum("cd,cd->c", along, along)))
        found = nearest_rows(by_anchors @ axes, along)
        offsets = by_anchors - other.take(found, 0)
        misses = np.sqrt(np.einsum("cd,cd->c", offsets, offsets))
        unreached = self._there[np.unique(found)].min(0) @ self._target.areas
        return CellMap(float(misses @ self._source.areas + unreached), found, misses)

    def _assignments(self, keys: np.ndarray) -> list[np.ndarray]:
        """Beam search for places of the keys that keep their distances to each other and to the whole."""
        count = min(ANCHORS, len(self._there))
        there = self._there[:count, :count]
        remote = (self._here[keys] @ self._source.areas)[:, None] - self._there[:count] @ self._target.areas
        beam, costs = np.zeros((1, 0), int), np.zeros(1)
        for key in keys:
            extended = costs[:, None] + 3 * np.abs(remote[key])
            for earlier in range(key):
                extended = extended + np.abs(there[beam[:, earlier]] - self._here[earlier, key])
            best = np.argpartition(extended.ravel(), min(BEAM, extended.size) - 1)[:BEAM]
            best = best[np.argsort(extended.ravel()[best])]
            beam, costs = np.column_stack([beam[best // count], best % count]), extended.ravel()[best]
        chosen: list[np.ndarray] = []
        while len(beam) and len(chosen) < SHORTLIST:
            chosen.append(beam[0])
            beam = beam[there[beam, beam[0]].max(1) > 2 * DISTINCT]
        return chosen


def descriptors(distances: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """A row for each cell, from its (C,K) distances to some anchors and its `sides`."""
    return np.hstack([distances / np.float32(distances.shape[1] ** 0.5), hands])


def sides(cells: Cells, keys: np.ndarray) -> np.ndarray:
    """For each pair of keys, whether the geodesic to one leaves to the left or right of that to the other.

    Distances alone cannot tell a shape from its mirror image, nor its front from its back.
    """
    (x, y), (one, other) = cells.directions[:, keys], np.nonzero(~np.tri(len(keys), dtype=bool))
    turns = x[one] * y[other] - y[one] * x[other]
    return turns.T * np.float32(HANDEDNESS / max(len(turns), 1) ** 0.5)
