"""The edges of a triangle mesh, and which faces meet at them."""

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
        starts, stops = faces.ravel(), faces[:, [1, 2, 0]].ravel()
        keys = np.minimum(starts, stops).astype(np.int64) << 32 | np.maximum(starts, stops)
        sides = np.argsort(keys)
        first = np.flatnonzero(np.diff(keys[sides], prepend=-1))
        uses, keys = np.diff(first, append=len(keys)), keys[sides[first]]
        paired = first[uses == 2]
        twins = np.stack(
            [np.minimum(sides[paired], sides[paired + 1]), np.maximum(sides[paired], sides[paired + 1])], 1
        )
        return cls(np.stack([keys >> 32, keys & 0xFFFFFFFF], 1).astype(np.int32), uses, twins)

    @property
    def border(self) -> np.ndarray:
        return self.ends[self.uses == 1]

    def with_diagonals(self, faces: np.ndarray) -> np.ndarray:
        """The edges, and the short cuts across each: paths along edges alone zigzag."""
        opposite = faces[:, [2, 0, 1]].ravel()
        return np.concatenate([self.ends, opposite[self.twins]])


def neighbour_means(pairs: np.ndarray, count: int) -> csr_matrix:
    """The matrix that gives each of `count` items the mean of its neighbours. Each pair comes once."""
    one, other = pairs.ravel(), pairs[:, ::-1].ravel()
    return csr_matrix((1 / np.bincount(one)[one], (one, other)), (count, count), np.float32)


def vertex_means(ends: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each vertex, the mean of the (E,) values of its edges."""
    return np.bincount(ends.ravel(), np.repeat(values, 2)) / np.bincount(ends.ravel())


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Which connected piece each of `count` items belongs to."""
    pieces = np.empty(count, np.int32)
    kernels.components(np.ascontiguousarray(pairs, np.int32), pieces)  # SciPy's takes four times as long.
    return pieces
