"""Proposes maps that keep geodesic distances, which a change of pose barely alters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.energies.interface import robust_weights
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.search import nearest_rows
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.partial import part_scale
from fitmesh.registration.preprocess.pair import Pair

# Lengths are shares of the mean geodesic distance.
EXTREMITIES = 7  # Of the source: enough for a head, four limbs, a tail and one more.
# The extremities lie among this many spread cells. Once a first map exists, distances to them describe all others.
ANCHORS = 50
BEAM = 1000
DISTINCT = 0.35  # Two assignments differ when some extremity lands this far apart.
EXTENDED = 24  # This many assignments are extended to the whole surface and ranked.
HANDEDNESS = 0.1  # What being on the other side of two extremities is worth.


def geodesic_maps(pair: Pair, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    name, maps = "matched along the surface", _Maps(*pair.cells)
    guesses = maps.guesses(2 * SEARCH.proposals)
    if pair.landmarks is not None and len(pair.landmarks.goals) > 3:
        guesses.insert(0, maps.through(pair.landmarks.corners[:, 0], pair.landmarks.goals))
    for rank, points in enumerate(guesses):
        placement = best_similarity(
            points.goals, points.on(pair.template.surface.points), points.weights, pair.whole_scale
        )
        if not pair.prealigned:
            yield Hypothesis(name, placement, guesses=points, is_spectral=not pair.may_be_partial)
            if pair.target.is_open and rank < SEARCH.proposals:
                yield Hypothesis(
                    name, Similarity(part_scale(pair, -1, 0) / pair.whole_scale).after(placement), guesses=points
                )
        elif np.trace(placement.rotation) > 2:  # The source turns by less than 60 degrees.
            yield Hypothesis(name, pair.as_given, guesses=points)


class _Maps:
    def __init__(self, source: Cells, target: Cells) -> None:
        self._source, self._target = source, target
        self._here, self._there = (cells.distances / np.float32(cells.mean_distance) for cells in (source, target))

    def guesses(self, count: int) -> list[PointConstraints]:
        """The likeliest maps from source to target, each as constraints."""
        keys = np.arange(min(EXTREMITIES, len(self._here)))
        maps = sorted((self._extend(keys, goals) for goals in self._assignments(keys)), key=lambda found: found[0])
        chosen: list[tuple[float, np.ndarray, np.ndarray]] = []
        for found in maps:
            if all(np.quantile(self._there[found[1], other[1]], 0.95) > DISTINCT / 2 for other in chosen):
                chosen.append(found)
        return [self._constraints(*found[1:]) for found in chosen[:count]]

    def through(self, vertices: np.ndarray, goals: np.ndarray) -> PointConstraints:
        """The map that takes these source vertices to these points."""
        cells = ((goals[:, None] - self._target.points) ** 2).sum(2).argmin(1)
        return self._constraints(
            *self._extend(self._source.owners[vertices][: ANCHORS // 2], cells[: ANCHORS // 2])[1:]
        )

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
        while len(beam) and len(chosen) < EXTENDED:
            chosen.append(beam[0])
            beam = beam[there[beam, beam[0]].max(1) > DISTINCT]
        return chosen

    def _extend(self, keys: np.ndarray, goals: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """A cost, each source cell's target cell, and how far that distorts its distances to the others."""
        hands = sides(self._source, keys), sides(self._target, goals)
        here, there = self._here[:, keys], self._there[:, goals]
        for _ in range(3):
            a, b = (np.hstack([far / np.float32(far.shape[1] ** 0.5), side]) for far, side in zip((here, there), hands))
            found = nearest_rows(a, b)
            here, there = self._here[:, :ANCHORS], self._there[:, found[:ANCHORS]]
        misses = np.linalg.norm(a - b[found], axis=1)
        unreached = self._there[found].min(0) @ self._target.areas
        return float(misses @ self._source.areas + unreached), found, misses

    def _constraints(self, found: np.ndarray, misses: np.ndarray) -> PointConstraints:
        return PointConstraints.at_vertices(self._source.seeds, self._target.points[found], trust(misses))


def trust(misses: np.ndarray) -> np.ndarray:
    return robust_weights(misses / max(float(np.median(misses)), 1e-6), "cauchy")


def sides(cells: Cells, keys: np.ndarray) -> np.ndarray:
    """For each pair of keys, whether the geodesic to one leaves to the left or right of that to the other.

    Distances alone cannot tell a shape from its mirror image, nor its front from its back.
    """
    (x, y), (one, other) = cells.directions[keys].transpose(2, 0, 1).copy(), np.triu_indices(len(keys), 1)
    turns = x[one] * y[other] - y[one] * x[other]
    return turns.T * np.float32(HANDEDNESS / max(len(turns), 1) ** 0.5)
