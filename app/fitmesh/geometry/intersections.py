"""Where a mesh passes through itself. The kernel is in csrc/fit/crossings.cpp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import Tree


@dataclass(frozen=True)
class Crossings:
    """K edges that each cut a triangle with which they share no vertex, as vertex numbers."""

    edges: np.ndarray  # (K,2)
    triangles: np.ndarray  # (K,3)

    @classmethod
    def of(cls, triangles: Tree, threads: int = 1, wanted: np.ndarray | None = None) -> Crossings:
        """With an (N,) mask, those of the triangles at these vertices, and maybe others."""
        wanted = np.ones(len(triangles.vertices), bool) if wanted is None else wanted
        found = np.array(kernels.crossings(*triangles.arrays, wanted, threads), np.int32).reshape(-1, 3)
        return cls(found[:, :2], triangles.elements[found[:, 2]])

    def __len__(self) -> int:
        return len(self.edges)

    @property
    def corners(self) -> np.ndarray:
        """(K,5)"""
        return np.hstack([self.edges, self.triangles])

    def only(self, chosen: np.ndarray) -> Crossings:
        return Crossings(self.edges[chosen], self.triangles[chosen])

    def count_faces(self, faces: np.ndarray) -> int:
        """How many of the mesh's faces cut another: those that are cut, and those at a cutting edge."""
        if not len(self):
            return 0
        near = faces.compress(np.isin(faces, self.corners).T.sum(0, np.int8) > 1, axis=0)
        cutting = np.isin(_keys(near, np.roll(near, 1, 1)), _keys(*self.edges.T)).any(1)
        return len(np.unique(np.vstack([near[cutting], self.triangles]), axis=0))


def _keys(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)
