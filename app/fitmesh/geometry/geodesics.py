"""Distances along a surface. The kernels are in csrc/fit/geodesics.cpp."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.surface import spans

TIE = 1.5  # Separate pieces are tied wherever they come within this many times their least gap,
TOUCHING = 0.002  # plus this share of the diagonal.


class Voronoi(NamedTuple):
    seeds: np.ndarray  # (S,) points
    owners: np.ndarray  # (N,) each point's nearest seed,
    distances: np.ndarray  # and how far that is.


class Paths:
    """Shortest paths over pairs of points."""

    def __init__(self, pairs: np.ndarray, spans: np.ndarray, count: int) -> None:
        """Pairs are (E,2) and `spans` their lengths; each may come once or in both directions."""
        offsets, (ends, numbers) = np.empty(count + 1, np.int32), np.empty((2, pairs.size), np.int32)
        kernels.neighbours(np.ascontiguousarray(pairs, np.int32), offsets, ends, numbers)
        self.count, self._pairs, self._spans = count, pairs, floats(np.maximum(spans, 1e-9))
        self._graph = offsets, ends, self._spans.take(numbers)

    def farthest(self, count: int, first: int) -> Voronoi:
        """Up to `count` seeds, each as far as can be from those before it."""
        seeds, owners = np.empty(min(count, self.count), np.int32), np.zeros(self.count, np.int32)
        found = Voronoi(seeds, owners, np.empty(self.count, np.float32))
        kernels.farthest_points(*self._graph, int(first), *found)
        return found

    def distances(self, seeds: np.ndarray, threads: int = 1) -> np.ndarray:
        """(S,N)"""
        distances = np.empty((len(seeds), self.count), np.float32)
        kernels.distances_from(*self._graph, np.ascontiguousarray(seeds, np.int32), distances, threads)
        return distances

    def all_distances(self) -> np.ndarray:
        """(N,N) for a few hundred points."""
        distances = np.empty((self.count, self.count), np.float32)
        kernels.all_distances(*self._graph, distances)
        return distances

    def nearest_seeds(self, cells: Voronoi, counts: Sequence[int], k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each rising count, every point's k nearest among that many of the seeds, and the distances to them.

        Both are (N,k), nearest first. Distances are infinite where there are fewer than k.
        """
        labels, distances = np.zeros((self.count, k), np.int32), np.full((self.count, k), np.inf, np.float32)
        if min(counts[0], len(cells.seeds)) >= k:
            # The way through a point's own seed is an upper bound.
            bounds = self._between_seeds(cells)._kth_nearest(counts[0], k)
            distances[:] = 1.001 * (cells.distances + bounds.take(cells.owners))[:, None]
        for first, count in zip([0, *counts], counts):
            kernels.nearest_seeds(*self._graph, cells.seeds[:count], first, labels, distances)
            yield labels.copy(), distances.copy()

    def _kth_nearest(self, count: int, k: int) -> np.ndarray:
        """(N,) the distance to the kth nearest of the first `count` points."""
        labels, distances = np.zeros((self.count, k), np.int32), np.full((self.count, k), np.inf, np.float32)
        kernels.nearest_seeds(*self._graph, np.arange(min(count, self.count), dtype=np.int32), 0, labels, distances)
        return distances[:, -1]

    def _between_seeds(self, cells: Voronoi) -> Paths:
        """The paths that pass through the seed of each cell on their way."""
        owners = cells.owners.take(self._pairs)
        crossing = np.flatnonzero(owners[:, 0] != owners[:, 1])
        one, other = cells.distances.take(self._pairs.take(crossing, axis=0)).T
        ways = self._spans.take(crossing) + one + other
        count = len(cells.seeds)
        ends = owners.take(crossing, axis=0).T.copy()
        keys, link = np.unique(ends.min(0) * count + ends.max(0), return_inverse=True)
        shortest = np.full(len(keys), np.inf, np.float32)
        np.minimum.at(shortest, link, ways)
        return Paths(np.column_stack(np.divmod(keys, count)), shortest, count)


def bridged(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The pairs, plus links where separate pieces come closest, so that every point can be reached."""
    piece = components(pairs, len(points))
    while piece.any():
        # The largest piece need not ask, since the others find it. Among those, a piece's nearest stranger differs
        # from it in some bit of the piece number.
        is_small = piece != np.bincount(piece).argmax()
        sides = [(is_small, ~is_small)]
        for bit in range(int(piece.max()).bit_length()):
            one, other = (is_small & (piece >> bit & 1 == value) for value in (0, 1))
            sides += [(one, other), (other, one)] * bool(one.any() and other.any())
        links = []
        for asking, asked in (map(np.flatnonzero, side) for side in sides):
            tree = Tree(points[asked], np.zeros((len(asked), 3)))
            hits = tree.nearest(points[asking], np.zeros((len(asking), 3)), 0.0)
            links.append(np.stack([asking, asked[tree.order[hits.elements]]], 1))
        candidates = np.concatenate(links)
        gaps, owner = spans(points, candidates), piece[candidates[:, 0]]
        least = np.full(piece.max() + 1, np.inf)
        np.minimum.at(least, owner, gaps)
        # Pieces that lie along each other are tied all along, not at one point.
        ties = np.unique(candidates[gaps <= TIE * least[owner] + TOUCHING], axis=0)
        pairs, piece = np.concatenate([pairs, ties]), components(piece[ties], len(least))[piece]
    return pairs
