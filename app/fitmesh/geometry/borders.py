"""The open borders of a mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.surface import dots, spans, sum_by, unit

PINHOLE = 0.08  # A hole is a pinhole when its rim is shorter than this share of the diagonal.
TINY = 100  # A mesh with no more vertices than this is mostly border.
WIDE = 0.25  # Borders are wide when they are longer than this share of the root of the area.
TUBE = 0.6  # Round a limb, the normals point away from the loop's centre with this mean cosine.


@dataclass(frozen=True)
class Borders:
    edges: np.ndarray  # (B,2) vertices
    loops: np.ndarray  # (B,) which loop each edge belongs to

    @classmethod
    def of(cls, edges: np.ndarray) -> Borders:
        rim, local = np.unique(edges, return_inverse=True)
        local = local.reshape(-1, 2)
        return cls(edges, components(local, len(rim))[local[:, 0]] if len(rim) else np.zeros(0, np.int32))

    def mask(self, count: int) -> np.ndarray:
        """Which of `count` vertices lie on a border. None do in a mesh so small that it is mostly border."""
        mask = np.zeros(count, bool)
        mask[self.edges] = count > TINY
        return mask

    def openings(self, points: np.ndarray) -> Borders:
        """Without pinholes and the rims of small flaps, for a surface of about unit size."""
        return self.only((np.bincount(self.loops, spans(points, self.edges)) > PINHOLE)[self.loops])

    def are_wide(self, points: np.ndarray, area: float) -> bool:
        return bool(spans(points, self.edges).sum() > WIDE * area**0.5)

    def are_cuts(self, points: np.ndarray, normals: np.ndarray, area: float) -> bool:
        """Whether the surface could be a part of a larger one: its borders are long, or one runs round a limb."""
        sides, starts = spans(points, self.edges), points[self.edges[:, 0]]
        if not len(sides):
            return False
        totals = np.bincount(self.loops, sides) + 1e-20
        centres = sum_by(self.loops, starts * sides[:, None], len(totals)) / totals[:, None]
        outwards = dots(unit(starts - centres[self.loops]), normals[self.edges[:, 0]])
        is_tube = np.bincount(self.loops, sides * outwards) > TUBE * totals
        return bool(totals.sum() > WIDE * area**0.5 or is_tube.any())

    def only(self, chosen: np.ndarray) -> Borders:
        return Borders(self.edges[chosen], self.loops[chosen])
