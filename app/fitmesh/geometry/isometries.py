"""Maps between two surfaces that keep geodesic distances, which a change of pose barely alters.

Lengths are shares of the mean geodesic distance.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from fitmesh.geometry.cells import DISTINCT, Cells
from fitmesh.geometry.search import floats, nearest_rows

EXTREMITIES = 7  # Of the source: enough for a head, four limbs, a tail and one more.
# The extremities lie among this many spread cells. Once a first map exists, distances to them describe all others.
ANCHORS = 50
BEAM = 1000
SHORTLIST, FINALISTS, MAPS = 24, 10, 5  # So many maps place the anchors, so many all cells, and so many are returned.
MOVED = 0.05  # Two maps differ when they send this share of the cells to different places.
HANDEDNESS = 0.1  # What being on the other side of two extremities is worth.


class CellMap(NamedTuple):
    cost: float
    goals: np.ndarray  # Each source cell's target cell,
    misses: np.ndarray  # and how far that distorts its distances to the others.


class _Anchors(NamedTuple):
    cost: float
    goals: np.ndarray  # Each anchor's target cell,
    descriptors: np.ndarray  # and by those, the descriptors of all the target's cells.


Map = TypeVar("Map", CellMap, _Anchors)


class Isometries:
    def __init__(self, source: Cells, target: Cells) -> None:
        self._source, self._target = source, target
        self._here, self._there = (cells.distances / np.float32(cells.mean_distance) for cells in (source, target))

    def likeliest(self) -> list[CellMap]:
        """Maps that differ, the best first."""
        keys = np.arange(min(EXTREMITIES, len(self._here)))
        hands = sides(self._source, keys)
        own = descriptors(self._here[:ANCHORS, keys], hands[:ANCHORS]), descriptors(self._here[:, :ANCHORS], hands)
        rough = self._distinct([self._anchored(*own, goals) for goals in self._assignments(keys)], FINALISTS)
        maps = [self._judged(own[1], one.descriptors, nearest_rows(own[1], one.descriptors)) for one in rough]
        return self._distinct(maps, MAPS)

    def _anchored(self, by_keys: np.ndarray, by_anchors: np.ndarray, goals: np.ndarray) -> _Anchors:
        """Places the anchors twice, from the keys' target cells."""
        hands, own = sides(self._target, goals), by_anchors[:ANCHORS]
        other = descriptors(self._there.take(goals, 0).T, hands)
        other = descriptors(self._there.take(nearest_rows(by_keys, other), 0).T, hands)
        cost, found, _ = self._judged(own, other, nearest_rows(own, other))
        return _Anchors(cost, found, descriptors(self._there.take(found, 0).T, hands))

    def _judged(self, own: np.ndarray, other: np.ndarray, found: np.ndarray) -> CellMap:
        """A map of the first cells costs their misses, and the target's mean distance from their partners."""
        offsets, areas = own - other.T.take(found, 1).T, self._source.areas[: len(own)]
        misses = np.sqrt(np.einsum("cd,cd->c", offsets, offsets))
        unreached = self._there[np.bincount(found, minlength=len(other)) > 0].min(0) @ self._target.areas
        return CellMap(float(misses @ areas / areas.sum() + unreached), found, misses)

    def _distinct(self, maps: list[Map], count: int) -> list[Map]:
        """The cheapest few that differ from each other."""
        maps, chosen = sorted(maps, key=lambda one: one.cost), list[Map]()
        goals, left = np.array([one.goals for one in maps]), np.arange(len(maps))
        while len(left) and len(chosen) < count:
            chosen.append(maps[left[0]])
            left = left[(self._there[goals[left[0]], goals[left]] > DISTINCT).mean(1) > MOVED]
        return chosen

    def _assignments(self, keys: np.ndarray) -> list[np.ndarray]:
        """Beam search for places of the keys that keep their distances to each other and to the whole."""
        count = min(ANCHORS, len(self._there))
        there = self._there[:count, :count].copy()
        remote = (self._here[keys] @ self._source.areas)[:, None] - self._there[:count] @ self._target.areas
        beam, costs = np.zeros((1, 0), int), np.zeros(1, np.float32)
        for key in keys:
            extended = costs[:, None] + floats(3 * np.abs(remote[key]))
            for earlier in range(key):
                extended += np.abs(there - self._here[earlier, key]).take(beam[:, earlier], 0)
            best = np.argpartition(extended.ravel(), min(BEAM, extended.size) - 1)[:BEAM]
            best = best[np.argsort(extended.ravel()[best])]
            beam, costs = np.column_stack([beam[best // count], best % count]), extended.ravel()[best]
        chosen: list[np.ndarray] = []
        columns = beam.T.copy()
        while columns.size and len(chosen) < SHORTLIST:
            chosen.append(columns[:, 0])
            columns = columns.compress(there.take(count * columns[:, :1] + columns).max(0) > 2 * DISTINCT, 1)
        return chosen


def descriptors(distances: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """A row for each cell, from its (C,K) distances to some anchors and its `sides`."""
    return np.concatenate([distances.T * np.float32(distances.shape[1] ** -0.5), hands.T]).T


def sides(cells: Cells, keys: np.ndarray) -> np.ndarray:
    """For each pair of keys, whether the geodesic to one leaves to the left or right of that to the other.

    Distances alone cannot tell a shape from its mirror image, nor its front from its back.
    """
    (x, y), (one, other) = cells.directions[:, keys], np.nonzero(~np.tri(len(keys), dtype=bool))
    turns = x[one] * y[other] - y[one] * x[other]
    return turns.T * np.float32(HANDEDNESS / max(len(turns), 1) ** 0.5)
