"""The edges of a triangle mesh, and which faces meet at them. The kernels are in csrc/fit/topology.cpp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.geometry.native import kernels


@dataclass(frozen=True)
class Edges:
    """Side 3f + c of a mesh runs from corner c of face f to the next corner."""

    ends: np.ndarray  # (E,2) each edge once
    uses: np.ndarray  # (E,) faces at the edge: 1 on a border, over 2 where the mesh is not manifold
    twins: np.ndarray  # (T,2) the two sides at each edge with two faces

    @classmethod
    def of(cls, faces: np.ndarray) -> Edges:
        ends, twins = np.empty((faces.size, 2), np.int32), np.empty((faces.size // 2, 2), np.int32)
        uses = np.empty(faces.size, np.int32)
        count = kernels.edges(np.ascontiguousarray(faces, np.int32), int(faces.max(initial=0)) + 1, ends, uses, twins)
        return cls(ends[:count], uses[:count], twins[: np.count_nonzero(uses[:count] == 2)])

    @property
    def border(self) -> np.ndarray:
        return self.ends[self.uses == 1]

    def with_diagonals(self, faces: np.ndarray) -> np.ndarray:
        """The edges, and the short cuts across each: paths along edges alone zigzag."""
        opposite = faces[:, [2, 0, 1]].ravel()
        return np.concatenate([self.ends, opposite.take(self.twins)])


def neighbour_means(pairs: np.ndarray, count: int) -> csr_matrix:
    """The matrix that gives each of `count` items the mean of its neighbours. Each pair comes once."""
    offsets, (ends, numbers) = np.empty(count + 1, np.int32), np.empty((2, pairs.size), np.int32)
    kernels.neighbours(np.ascontiguousarray(pairs, np.int32), offsets, ends, numbers)
    sizes = np.diff(offsets)
    return csr_matrix((np.repeat(1 / sizes.clip(1).astype(np.float32), sizes), ends, offsets), (count, count))


def vertex_means(ends: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each vertex, the mean of the (E,) values of its edges."""
    return np.bincount(ends.ravel(), np.repeat(values, 2)) / np.bincount(ends.ravel())


def spanning_forest(pairs: np.ndarray, costs: np.ndarray, count: int) -> np.ndarray:
    """The numbers of the cheapest pairs that connect all that the (E,2) do. The costs are float32, and positive."""
    # With its number in the low half, each key differs, so no tie is left to the sort.
    order = np.sort(costs.view(np.int32).astype(np.int64) << 32 | np.arange(len(costs))) & 0xFFFFFFFF
    spans = np.empty(len(order), bool)
    kernels.spanning(np.ascontiguousarray(pairs.take(order, axis=0), np.int32), count, spans)
    return order[spans]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Which connected piece each of `count` items belongs to."""
    pieces = np.empty(count, np.int32)
    kernels.components(np.ascontiguousarray(pairs, np.int32), pieces)  # SciPy's takes four times as long.
    return pieces
