"""Where the blocks of a graph's normal equations lie, for csrc/trials/block_cg.h."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitmesh.geometry.native import kernels


class Pattern(NamedTuple):
    """Of the upper triangle, in int32.

    Nodes are ranked breadth first, so that one sweep of Gauss-Seidel carries a change along a whole limb. No two nodes
    of a wave are linked, so a sweep can take them all at once.
    """

    rank: np.ndarray  # (J,) each node's row
    waves: np.ndarray  # Wave w has the rows from waves[w] to waves[w + 1].
    first: np.ndarray  # Row r has the blocks from first[r] to first[r + 1], its diagonal first.
    column: np.ndarray  # (B,) of each block
    first_above: np.ndarray  # The same as `first` for each column, without its diagonal,
    above: np.ndarray  # (B-J,2) among these rows and blocks.
    slots: np.ndarray  # (J,J) each block's number

    @classmethod
    def of(cls, links: np.ndarray, count: int) -> Pattern:
        kernels.waves(links, waves := np.empty(count, np.int32))
        rank, every = np.argsort(np.argsort(waves, kind="stable")), np.arange(count)
        ends = rank[links]
        places = np.sort(np.r_[every * (count + 1), ends.min(1) * count + ends.max(1)])
        (rows, columns), slots = np.divmod(places, count), np.zeros(count * count, np.int32)
        slots[places] = np.arange(len(places))
        upper = np.flatnonzero(rows < columns)
        upper = upper[np.argsort(columns[upper], kind="stable")]

        def firsts(numbers: np.ndarray, size: int) -> np.ndarray:
            return np.r_[0, np.bincount(numbers, minlength=size).cumsum()]

        above = np.column_stack([rows[upper], upper])
        arrays = rank, firsts(waves, 1), firsts(rows, count), columns, firsts(columns[upper], count), above, slots
        return cls(*(np.ascontiguousarray(array, np.int32) for array in arrays))
