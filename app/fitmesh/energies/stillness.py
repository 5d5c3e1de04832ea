"""Keeps skin that has not moved from wandering with the scan's noise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import best_similarity
from fitmesh.geometry.surface import lengths

MOVED = 0.7  # A sample that has moved by this many scales is let go, under the kernel of Geman and McClure.


@dataclass(frozen=True)
class Stillness:
    """The distance of each sample from its rest position, after the rigid motion of all that is still."""

    rest: Samples
    weight: float
    device: Device

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        rest, weights = self.rest, self.rest.areas
        points = on_host(iteration.deformation.positions(rest.numbers))
        for _ in range(4):
            offsets = points - best_similarity(rest.points, points, weights, 1.0)(rest.points)
            weights = rest.areas * robust_weights(lengths(offsets) / (MOVED * iteration.scale), "cauchy") ** 2
        ones = np.ones((len(points), 1))
        parts = rest.numbers[:, None], ones, offsets, offsets, 0 * weights, self.weight * weights
        yield Residuals(*map(self.device.array, parts))
