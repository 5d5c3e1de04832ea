"""The overlap: for each point of either surface, how likely it is to have a partner on the other.

A point that lies on the other surface has one. A point beyond the other surface's border has none. Any other point,
such as a hand that is still far from its place, goes with whichever of those is nearest along its own surface. So the
back of a head is left out with the skin around a face, and a closed surface leaves nothing out. A limb that was left
out stays so while it finds only places that another limb has.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.caching import cached
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats

BELONGS = 0.15  # A piece of the target belongs to the subject if this share of it lies close to the source.
APART = 0.5  # Two points are on different limbs from this share of the mean geodesic distance on.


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

    def estimated(self, own: Votes, others: Votes, lacking: Cells | None = None) -> Overlap:
        """From where both surfaces' samples have landed. `lacking` are the other's cells, if it may lack a limb."""
        CPU.trials.run("estimate", overlap=(arrays := self.arrays(True, lacking)), own=own, others=others)
        return self.updated(arrays)

    def arrays(self, estimates: bool, other: Cells | None = None) -> SimpleNamespace:
        """As csrc/trials/overlap.h takes it, with copies of what an estimate changes."""
        return SimpleNamespace(
            owners=self.cells.owners,
            seeds=self.cells.seeds,
            pieces=np.zeros(0, np.int32) if self.pieces is None else np.asarray(self.pieces, np.int32),
            areas=floats(self.cells.areas),
            influence=self.cells.influence if estimates else np.zeros((0, 8), np.float32),
            priors=floats(self.priors),
            chances=np.array(self.chances, np.float32),
            belonging=np.array(self.belonging, np.float32),
            belongs=BELONGS,
            other_owners=other.owners if other else np.zeros(0, np.int32),
            other_cells=len(other.seeds) if other else 0,
            distances=self.cells.distances if other else np.zeros(0, np.float32),
            apart=APART * self.cells.mean_distance,
        )

    def updated(self, arrays: SimpleNamespace) -> Overlap:
        return replace(self, chances=arrays.chances, belonging=arrays.belonging)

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
