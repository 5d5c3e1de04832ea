"""Surface samples: a mesh or a cloud as the search for correspondences sees it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitmesh.geometry.caching import cached
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import Tree, floats, spatial_order
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import lengths, rows
from fitmesh.native.lists import Fans, checked_numbers, fans_around

BLOCKS = 400  # A part is thin when its normals cancel within one of this many blocks of equal area.
THIN = 4.0  # Thin parts get this many times more samples, because fingers, ears and hooves are easily missed.


@dataclass(frozen=True)
class Samples:
    """Points with normals, and the triangles between them if there are any. Single precision."""

    points: np.ndarray  # (N,3)
    normals: np.ndarray  # (N,3)
    areas: np.ndarray  # (N,) each point's share of the surface
    rejected: np.ndarray  # (N,) 1 where a correspondence that lands here is rejected, as on a border, and else 0
    numbers: np.ndarray  # (N,) int32: the point of the whole surface that each stands for
    faces: np.ndarray | None = None
    like: Any = None  # The same surface in another place, whose tree serves this one too.

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        normals: np.ndarray,
        areas: np.ndarray,
        rejected: np.ndarray,
        faces: np.ndarray | None = None,
    ) -> Samples:
        """A whole surface. `areas` may be in any unit."""
        numbers = np.arange(len(points), dtype=np.int32)
        return cls(floats(points), floats(normals), floats(areas / areas.sum()), floats(rejected), numbers, faces)

    @cached
    def tree(self) -> Tree:
        if self.like is None:
            return Tree(self.points, self.normals, self.faces)
        return self.like.tree.moved(self.points, self.normals)

    @cached
    def fans(self) -> Fans:
        return fans_around(checked_numbers("faces", np.asarray(self.faces), len(self.points)), len(self.points))

    @cached
    def held_still(self) -> Any:
        """As rigid ICP searches it. All who lay something on this surface share that table."""
        return kernels.StillSurface(*self.tree.arrays)

    @cached
    def order(self) -> np.ndarray:
        return spatial_order(self.points)

    @cached
    def centre(self) -> np.ndarray:
        return self.areas @ self.points

    @cached
    def principal_axes(self) -> np.ndarray:
        """(3,3) as columns, from the shortest to the longest."""
        arms = self.points - self.centre
        return np.linalg.eigh(arms.T * self.areas @ arms)[1]

    @cached
    def thinness(self) -> np.ndarray:
        """(N,) from 1 where the surface is flat to 1 + THIN where its normals cancel."""
        order, areas, spread = self.order, self.areas.take(self.order), np.empty(len(self.order))
        sums = np.zeros((4, len(order) + 1))  # Of the areas and their vectors, up to each point.
        np.cumsum(np.vstack([areas, rows(self.normals, order).T * areas]), 1, np.float64, sums[:, 1:])
        flatness = []
        for offset in 0.0, 0.5:  # Two staggered sets of blocks keep the blocks' edges from showing.
            ends = np.r_[0, np.searchsorted(sums[0, 1:], (np.arange(1, BLOCKS + 2) - offset) / BLOCKS * sums[0, -1])]
            totals = np.diff(sums[:, ends])
            flatness.append(np.repeat(lengths(totals[1:].T) / np.maximum(totals[0], 1e-12), np.diff(ends)))
        spread[order] = 2 - flatness[0] - flatness[1]
        return 1 + THIN * spread / 2

    def sampled(self, count: int, importance: np.ndarray | float = 1.0) -> Samples:
        """About `count` of the points, denser on thin parts and where the (N,) importance is high.

        Rejected points are added without area, one for each sample that has any near it. A border has no area, so it
        would else be missing, and nothing would show where the surface ends.
        """
        weights = self.areas * self.thinness
        density = weights * importance
        picks, shares = spread_evenly(self.order, density, count)
        shares = shares * density.sum() / weights.sum() / np.broadcast_to(importance, len(weights))[picks]
        rejected = np.flatnonzero(self.rejected.take(self.order))
        if not len(rejected):
            return self.part(picks, floats(shares))
        run = (np.cumsum(density.take(self.order), dtype=np.float64)[rejected] * (count / density.sum())).astype(int)
        extra = np.setdiff1d(self.order[rejected[np.unique(run, return_index=True)[1]]], picks)
        return self.part(np.r_[picks, extra], floats(np.r_[shares, np.zeros(len(extra))]))

    def at(self, points: np.ndarray, normals: np.ndarray) -> Samples:
        return Samples(points, normals, self.areas, self.rejected, self.numbers, self.faces, self.like or self)

    def moved(self, motion: Similarity, side: float = 1.0) -> Samples:
        """A `side` of -1 turns the surface inside out."""
        points, normals = (
            motion.applied(self.points, np.float32),
            Similarity(side, motion.rotation).applied(self.normals, np.float32),
        )
        if self.faces is not None and (side < 0) != motion.reflects:
            return replace(self, points=points, normals=normals, faces=self.faces[:, ::-1], like=None)
        return self.at(points, normals)

    def part(self, picks: np.ndarray | slice, areas: np.ndarray) -> Samples:
        numbers = np.arange(len(self.points))[picks]
        return Samples(
            rows(self.points, numbers), rows(self.normals, numbers), areas, self.rejected[picks], self.numbers[picks]
        )


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`ops.vertex_normals` for arrays."""
    fans = fans_around(checked_numbers("faces", faces, len(vertices)), len(vertices))
    return fan_normals(np.ascontiguousarray(vertices), fans)


def fan_normals(vertices: Any, fans: Fans, device: Device = CPU) -> Any:
    """The same for a device's contiguous vertices. It serves many poses, as the fans cost more than the normals."""
    normals, per_length = device.empty_like(vertices), device.empty_like(vertices[:, 0])
    device.ops.run("vertex_normals", device.place, xyz=vertices, fans=fans, normals=normals, per_length=per_length)
    return normals


def spread_evenly(order: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` picks along a spatial order, as dense as the weights, and the share that each stands for."""
    total = np.cumsum(weights.take(order), dtype=np.float64)
    ranks = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    firsts = np.flatnonzero(np.diff(ranks, prepend=-1))
    return order[ranks[firsts]], np.diff(firsts, append=count) / count
