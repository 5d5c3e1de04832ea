"""The data terms: distances to the target's surface, and to given points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitmesh.deformation.interface import Deformation, Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.curves import CurveRows, first_rows, partners
from fitmesh.geometry.devices import CPU, Device, on_host
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import lengths, unit

PICKED_WITHIN = 0.02  # A point constraint loses weight beyond this share of the diagonal, or twice the median miss.
SLIDING = 0.002  # Along a curve, distance counts this share as much as across it.


@dataclass(frozen=True)
class SurfaceDistance:
    """Point-to-plane and point-to-point distance over all correspondences."""

    plane: float
    point: float
    friction: float  # More point-to-point weight, times the squared scale. It keeps early steps from sliding far.
    plane_kernel: str = "soft"
    point_kernel: str = "soft"

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        point = self.point + self.friction * iteration.scale**2
        for pairs in iteration.correspondences:
            weights = {kernel: pairs.robust(kernel) for kernel in {self.plane_kernel, self.point_kernel}}
            factors = self.plane * weights[self.plane_kernel], point * weights[self.point_kernel]
            yield Residuals(pairs.corners, pairs.barycentric, pairs.offsets, pairs.normals, *factors)


@dataclass(frozen=True)
class PointConstraints:
    """Spots of the source whose goals are known: landmarks, fixed vertices, or a hypothesis's guesses."""

    corners: Any  # (K,3) or (K,1) int32 vertices of the template
    barycentric: Any  # Shaped like `corners`.
    goals: Any  # (K,3)
    weights: Any  # (K,) with a sum of 1 over the single points
    curves: tuple[CurveRows, ...] = ()  # Along these the spots slide, so a row's goal is not its partner.

    @classmethod
    def at_vertices(
        cls, vertices: np.ndarray, goals: np.ndarray, weights: np.ndarray | None = None
    ) -> PointConstraints:
        weights = np.ones(len(vertices)) if weights is None else weights
        return cls(
            vertices.astype(np.int32)[:, None], floats(np.ones((len(vertices), 1))), goals, weights / weights.sum()
        )

    def moved(self, motion: Similarity) -> PointConstraints:
        return replace(self, goals=motion(self.goals))

    def to(self, device: Device) -> PointConstraints:
        return replace(self, **{name: device.array(part) for name, part in vars(self).items() if name != "curves"})

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each point and of each curve."""
        return first_rows(len(self.goals), self.curves)

    @property
    def sizes(self) -> np.ndarray:
        """How many rows each of those has."""
        return np.diff(self.firsts, append=len(self.goals))

    def held(self, spots: np.ndarray) -> PointConstraints:
        """As single points, with the partners that the (K,3) spots have now."""
        return replace(self, goals=partners(spots, self.goals, self.curves)[0], curves=())

    def on(self, vertices: np.ndarray) -> np.ndarray:
        """The (K,3) spots, given the positions of all vertices."""
        return (vertices[self.corners] * self.barycentric[..., None]).sum(1)

    def spots(self, deformation: Deformation) -> Any:
        """(K,3) where they are now."""
        corners = deformation.positions(self.corners.reshape(-1)).reshape(*self.corners.shape, 3)
        return (corners * self.barycentric[..., None]).sum(1)

    def offsets(self, deformation: Deformation) -> np.ndarray:
        """(K,3) from each partner to its spot."""
        spots = self.spots(deformation)
        return spots - self.held(spots).goals


@dataclass(frozen=True)
class PointDistance:
    """The distance of each constraint's spot from its goal, or across its curve."""

    constraints: PointConstraints
    weight: float  # Times the squared scale, so that the constraints keep their strength against the stiffness.
    kernel: str = "soft"
    device: Device = CPU

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        points, spots = self.constraints, self.constraints.spots(iteration.deformation)
        if not points.curves:
            offsets = spots - points.goals
            weights = self._weights(offsets, iteration.scale)
            yield Residuals(points.corners, points.barycentric, offsets, offsets, 0 * weights, weights)
            return
        goals, tangents = partners(on_host(spots), on_host(points.goals), points.curves)
        offsets, slides = spots - self.device.array(goals), self.device.array(floats(lengths(tangents) > 0))
        weights, across = self._weights(offsets, iteration.scale), (1 - SLIDING) * slides
        # The distance across a curve is that from two planes through its tangent.
        one = unit(np.cross(tangents, np.eye(3)[abs(tangents).argmin(1)]))
        for normals in map(self.device.array, (one, np.cross(tangents, one))):
            factors = across * weights, (1 - across) * weights / 2
            yield Residuals(points.corners, points.barycentric, offsets, normals, *factors)

    def _weights(self, offsets: Any, scale: float) -> Any:
        misses = lengths(offsets)
        usual = max(PICKED_WITHIN, 2 * float(np.median(on_host(misses))))
        return self.weight * scale**2 * self.constraints.weights * robust_weights(misses / usual, self.kernel)
