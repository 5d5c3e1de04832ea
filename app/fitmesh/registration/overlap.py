"""The overlap: for each point of either surface, how likely it is to have a partner on the other.

A point that lies on the other surface has one. A point beyond the other surface's border has none. Any other point,
such as a hand that is still far from its place, goes with whichever of those is nearest along its own surface. So the
back of a head is left out with the skin around a face, and a closed surface leaves nothing out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.cells import Cells
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import sum_by


@dataclass(frozen=True)
class Overlap:
    """Of one surface."""

    cells: Cells
    hidden: np.ndarray  # (N,) points that cannot be seen from outside, which a scan may well lack
    chances: np.ndarray  # (C,) from 0 to 1

    @classmethod
    def whole(cls, cells: Cells, hidden: np.ndarray) -> Overlap:
        return cls(cells, hidden, np.ones(len(cells.seeds), np.float32))

    def estimated(self, numbers: np.ndarray, areas: np.ndarray, distances: np.ndarray, rejected: np.ndarray) -> Overlap:
        """From each sample's distance to the other surface, in usual distances, and whether it landed on a border."""
        cells = self.cells
        if not rejected.any():
            return self.whole(cells, self.hidden)
        close, owners = np.exp(-np.minimum(distances**2, 50)), cells.owners[numbers]
        votes = areas * np.stack([close * ~rejected, (1 - close) * rejected])
        inside, outside = cells.spread(sum_by(owners, votes.T, len(cells.seeds))).T
        return Overlap(cells, self.hidden, (1 - outside / (inside + outside + 1e-300)).astype(np.float32))

    def at(self, samples: Samples) -> np.ndarray:
        chances = self.chances.take(self.cells.owners.take(samples.numbers))
        return np.where(self.hidden.take(samples.numbers), chances / 2, chances)

    @property
    def share(self) -> float:
        """Of the surface's area."""
        return float(self.cells.areas @ self.chances)


def posterior(chances: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """How likely a pair is true, given its distance in usual distances. Where a partner is certain, it always is."""
    return chances / (chances + (1 - chances) * (1 + distances**2))
