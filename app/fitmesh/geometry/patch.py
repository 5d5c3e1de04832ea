"""A surface as the matching sees it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitmesh.geometry.search import Tree, floats, spatial_order
from fitmesh.geometry.similarity import Similarity


@dataclass(frozen=True)
class Patch:
    """Points with normals, and the triangles between them if there are any. Single precision."""

    points: np.ndarray  # (N,3)
    normals: np.ndarray  # (N,3)
    shares: np.ndarray  # (N,) each point's share of the surface
    deaf: np.ndarray  # (N,) 1 where a match that lands here means nothing, as on a border, else 0
    faces: np.ndarray | None = None
    like: Patch | None = None  # The same surface in another place, whose tree serves this one too.

    @cached_property
    def tree(self) -> Tree:
        if self.like is None:
            return Tree(self.points, self.normals, self.faces)
        return self.like.tree.moved(self.points, self.normals)

    @cached_property
    def order(self) -> np.ndarray:
        return spatial_order(self.points)

    def at(self, points: np.ndarray, normals: np.ndarray) -> Patch:
        return replace(self, points=points, normals=normals, like=self.like or self)

    def moved(self, motion: Similarity, side: float = 1.0) -> Patch:
        """A `side` of -1 turns the surface inside out."""
        points, normals = floats(motion(self.points)), floats(side * self.normals @ motion.rotation.T)
        if side < 0 and self.faces is not None:
            return Patch(points, normals, self.shares, self.deaf, self.faces[:, ::-1])
        return self.at(points, normals)

    def part(self, picks: np.ndarray, shares: np.ndarray) -> Patch:
        return Patch(self.points[picks], self.normals[picks], floats(shares), self.deaf[picks])


def spread_evenly(order: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` picks along a spatial order, as dense as the weights, and the share that each stands for."""
    total = np.cumsum(weights[order], dtype=np.float64)
    ranks, repeats = np.unique(np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1]), return_counts=True)
    return order[ranks], repeats / count
