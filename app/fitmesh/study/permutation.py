"""Procrustes ANOVA of one term of a linear model, by Freedman and Lane's permutation of residuals.

The map tests each vertex in the same way. Westfall and Young's maximum over the vertices corrects it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

PERMUTATIONS, MAP_PERMUTATIONS = 9999, 999
_BLOCK_VALUES = 2**21  # Of permutations times coordinates, computed at a time.
_TIE = 1e-9  # A permutation that keeps the groups must count as a tie, whatever the rounding.


@dataclass(frozen=True)
class Anova:
    df: int
    df_residual: int
    r2: float
    f: float
    p: float


class Design:
    """Which shapes are compared, and which of them may change places.

    `term` is (K,q) and `nuisance` is (K,z). A specimen with a NaN in either is left out. A term that varies mostly
    within `individuals` is permuted within them. Any other is tested on their means, so that none counts twice.
    """

    def __init__(self, term: np.ndarray, nuisance: np.ndarray, individuals: np.ndarray) -> None:
        self.used = np.isfinite(np.c_[term, nuisance]).all(axis=1)
        own = np.unique(individuals[self.used], return_inverse=True)[1]
        term, nuisance, counts = term[self.used], nuisance[self.used], np.bincount(own)
        means = (own == np.arange(len(counts))[:, None]) / counts[:, None]
        within, total = (((term - part) ** 2).sum() for part in ((means @ term)[own], term.sum(0) / max(len(term), 1)))
        self.is_paired = bool(2 * within > total)
        units, blocks = (np.eye(len(own)), own) if self.is_paired else (means, np.zeros(len(counts), int))
        self.count = len(counts)  # Of individuals.
        self._blocks, together = blocks, blocks == blocks[:, None]
        self._units = np.zeros((len(units), len(self.used)))  # From the specimens to what is permuted,
        self._units[:, self.used] = units
        centred = units - together / np.maximum(together.sum(axis=1), 1) @ units
        self._nuisance = _basis(centred @ nuisance, nuisance)
        centred -= self._nuisance @ (self._nuisance.T @ centred)
        self._residuals = np.zeros_like(self._units)  # and to its residuals without the term.
        self._residuals[:, self.used] = centred
        self._term = _basis(centred @ term, term)
        self.df = self._term.shape[1]
        self.df_residual = len(units) - len(set(blocks)) - self._nuisance.shape[1] - self.df
        self.slopes = np.linalg.pinv(centred @ term, 1e-9) @ self._residuals  # (q,K) from shapes to coefficients

    def anova(self, shapes: np.ndarray) -> Anova:
        """For (K,D) coordinates."""
        residuals, orders = self._residuals @ shapes, self._orders(PERMUTATIONS)
        parts = np.array_split(orders, len(orders) * max(shapes.shape) // _BLOCK_VALUES + 1)
        explained, left = np.hstack([self._squares(residuals, part, shapes.shape[1])[..., 0] for part in parts])
        shares, total = _shares(explained, left), (self._units @ shapes).var(axis=0).sum() * len(self._units)
        f = explained[0] / self.df / max(left[0] / self.df_residual, 1e-300)
        p = np.mean(shares >= shares[0] - _TIE)
        return Anova(self.df, self.df_residual, float(explained[0] / (total or 1)), float(f), float(p))

    def vertex_p(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """(N,) corrected for all vertices, from (K,3B) blocks of their coordinates."""
        orders, observed = self._orders(MAP_PERMUTATIONS), []
        largest, step = np.zeros(len(orders)), 3 * (_BLOCK_VALUES // (3 * len(orders)))
        for block in blocks:
            for first in range(0, block.shape[1], step):
                shares = _shares(*self._squares(self._residuals @ block[:, first : first + step], orders, 3))
                observed.append(shares[0].copy())
                largest = np.maximum(largest, shares.max(axis=1))
        return (len(largest) - np.searchsorted(np.sort(largest), np.concatenate(observed) - _TIE)) / len(largest)

    def _orders(self, count: int) -> np.ndarray:
        """(1+count,n) the units as they are, and then shuffled within their blocks. Seeded, so a study repeats."""
        random, orders = np.random.default_rng(0), np.tile(np.arange(len(self._blocks), dtype=np.int32), (1 + count, 1))
        for block in np.unique(self._blocks):
            orders[1:, self._blocks == block] = random.permuted(orders[1:, self._blocks == block], axis=1)
        return orders

    def _squares(self, residuals: np.ndarray, orders: np.ndarray, width: int) -> np.ndarray:
        """(2,P,D/width) the sums of squares that the term explains and that are left, over runs of coordinates."""

        def summed(values: np.ndarray) -> np.ndarray:
            runs = values.reshape(len(values), -1, width)
            return np.einsum("prw,prw->pr", runs, runs)

        explained, nuisance = (
            sum(summed(column[orders] @ residuals) for column in basis.T) for basis in (self._term, self._nuisance)
        )
        return np.stack([explained, np.maximum(summed(residuals).sum(axis=0) - nuisance - explained, 0)])


def holm(p: np.ndarray) -> np.ndarray:
    """Each p-value, corrected for all of them."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return corrected


def _basis(columns: np.ndarray, before: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what is left of the columns `before`."""
    left, lengths, _ = np.linalg.svd(columns, full_matrices=False) if columns.size else (columns, np.zeros(0), None)
    return left[:, np.flatnonzero(lengths > 1e-8 * np.linalg.norm(before))]


def _shares(explained: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The partial R², which orders permutations as F does and stays finite."""
    return explained / np.maximum(explained + left, 1e-300)
