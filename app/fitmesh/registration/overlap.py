"""The overlap: for each point of either surface, how likely it is to have a partner on the other.

A point that lies on the other surface has one. A point beyond the other surface's border has none. Any other point,
such as a hand that is still far from its place, goes with whichever of those is nearest along its own surface. So the
back of a head is left out with the skin around a face, and a closed surface leaves nothing out.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.caching import cached
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples

BELONGS = 0.15  # A piece of the target belongs to the subject if this share of it lies close to the source.


class Votes(NamedTuple):
    """Of one surface's samples."""

    asking: np.ndarray  # (K,) points of that surface,
    landed: np.ndarray  # and their nearest on the other.
    areas: np.ndarray  # As shares of the source's.
    close: np.ndarray  # From 0 to 1.
    rejected: np.ndarray  # Whether that is on a border.


@dataclass(frozen=True)
class Overlap:
    """Of one surface."""

    cells: Cells
    priors: np.ndarray  # (N,) below 1 for points that the other surface may well lack
    chances: np.ndarray  # (C,) from 0 to 1
    pieces: np.ndarray | None  # (N,) of a surface whose pieces may be clutter,
    belonging: np.ndarray  # and (P,) how likely each is not.

    @classmethod
    def whole(cls, cells: Cells, priors: np.ndarray, pieces: np.ndarray | None = None, count: int = 1) -> Overlap:
        chances, belonging = np.ones(len(cells.seeds), np.float32), np.ones(count, np.float32)
        return cls(cells, priors, chances, pieces if count > 1 else None, belonging)

    def estimated(self, own: Votes, others: Votes) -> Overlap:
        """From where this surface's samples have landed, and the other's."""
        chances, belonging = np.ones_like(self.chances), self.belonging
        if own.rejected.any():
            kernels.overlap_chances(self.cells.owners, self.cells.influence, own, others, chances)
        if self.pieces is not None:
            near, seen = (np.bincount(self.pieces[own.asking], own.areas * by, len(belonging)) for by in (own.close, 1))
            belonging = ((near + 1e-9) / (BELONGS * np.minimum(seen, near.sum()) + 1e-9)).clip(max=1).astype(np.float32)
        return Overlap(self.cells, self.priors, chances, self.pieces, belonging)

    def at(self, samples: Samples) -> np.ndarray:
        chances = self.chances.take(self.cells.owners.take(samples.numbers)) * self._belonging(samples.numbers)
        return chances * self.priors.take(samples.numbers)

    @cached
    def share(self) -> float:
        """Of the surface's area."""
        return float(self.cells.areas @ (self.chances * self._belonging(self.cells.seeds)))

    @property
    def clutter(self) -> float:
        """The share of the area in pieces that do not belong."""
        return float(1 - self.cells.areas @ self._belonging(self.cells.seeds)) if self.pieces is not None else 0.0

    def _belonging(self, numbers: np.ndarray) -> np.ndarray:
        return self.belonging if self.pieces is None else self.belonging.take(self.pieces.take(numbers))


def posterior(chances: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """How likely a pair is true, given its distance in usual distances. Where a partner is certain, it always is."""
    return chances / (chances + (1 - chances) * (1 + distances**2))
