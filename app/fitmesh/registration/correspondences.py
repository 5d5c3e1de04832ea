"""The nearest spots of one surface to the points of another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitmesh.energies.interface import Correspondences
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits
from fitmesh.geometry.surface import rows


@dataclass(frozen=True)
class Nearest:
    """For each point of `asking`, the nearest spot of `asked` by position and normal. Arrays, or tensors on a GPU."""

    asking: Samples
    asked: Samples
    hits: Hits
    corners: Any
    distances: Any
    cosines: Any  # Between the two normals.
    rejected: Any  # Whether the spot lies on a border.

    @classmethod
    def of(
        cls,
        asking: Samples,
        asked: Samples,
        normal_weight: float,
        either_side: bool = False,
        threads: int = 1,
        near: Hits | None = None,
        device: Device = CPU,
    ) -> Nearest:
        hits = asked.tree.nearest(asking.points, asking.normals, normal_weight, either_side, threads, near)
        count, elements, empty = len(asking.points), asked.tree.elements, device.empty_array
        corners, rejected = empty(count, elements.shape[1], kind="int32"), empty(count, kind="bool")
        distances, cosines = empty(count), empty(count)
        device.native.measures(
            width=elements.shape[1],
            elements=elements,
            found=hits.elements,
            marks=asked.rejected,
            barycentric=hits.weights,
            points=asking.points,
            directions=asking.normals,
            spots=hits.spots,
            normals=hits.normals,
            corners=corners,
            distances=distances,
            cosines=cosines,
            rejected=rejected,
        )
        return cls(asking, asked, hits, corners, distances, cosines, rejected)

    def median(self, chances: Any) -> float:
        """The median distance of the pairs that are likelier than not to lie within the overlap."""
        counts = ~self.rejected & (chances > 0.5)
        if not isinstance(counts, np.ndarray):  # Indexing by a mask would wait for the GPU once more.
            return float(self.distances.masked_fill(~counts, np.nan).nanmedian().nan_to_num())
        distances = self.distances[counts]
        middle = (len(distances) - 1) // 2
        return float(np.partition(distances, middle)[middle]) if len(distances) else 0.0

    def from_target(self, weights: Any, offsets: Any, usual: float) -> Correspondences:
        """Where the target asked."""
        corners, hits = rows(self.asked.numbers, self.corners), self.hits
        barycentric, theirs = hits.weights[:, : corners.shape[1]], self.asking.normals
        return Correspondences(corners, barycentric, offsets, hits.normals, theirs, weights, self.distances, usual)

    def from_source(self, weights: Any, offsets: Any, usual: float) -> Correspondences:
        """Where the source asked."""
        corners, normals, whole = self.asking.numbers[:, None], self.hits.normals, self.distances[:, None] ** 0
        return Correspondences(corners, whole, offsets, normals, normals, weights, self.distances, usual)
