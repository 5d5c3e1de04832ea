"""What the target shows under each of the source's samples.

Both sides are then measured on one sampling and by one operator, so that a true fit shows no difference at all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.surface import unit
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.state import Scene


@dataclass(frozen=True)
class Pullback:
    source: Samples  # Deformed.
    target: Samples  # The nearest spot to each, with the smooth normal there. Both are in the template's frame.
    distances: np.ndarray
    found: Nearest  # In the target's own frame, where its tree is.

    @classmethod
    def of(
        cls, scene: Scene, source: Samples, normal_weight: float, last: Pullback | None = None, threads: int = 1
    ) -> Pullback:
        """`last` is that of the same samples before a small move."""
        surface, placement = scene.pair.target.surface, scene.placement
        asking, near = source.moved(placement.inverse(), scene.side), last.found.hits if last else None
        found = Nearest.of(asking, surface, normal_weight / placement.scale, threads=threads, near=near)
        spots = source.at(found.hits.spots, unit(_interpolated(found, surface.normals)))
        return cls(source, scene.placed(spots), found.distances * np.float32(placement.scale), found)

    def values(self, field: np.ndarray) -> np.ndarray:
        """(K,C) from (N,C) values at the points of the target's surface."""
        return _interpolated(self.found, field)


def _interpolated(found: Nearest, field: np.ndarray) -> np.ndarray:
    values = np.empty((len(found.corners), field.shape[1]), np.float32)
    kernels.interpolated(floats(field), found.corners, found.hits.weights, values)
    return values
