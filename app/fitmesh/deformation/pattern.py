"""Where the blocks of a graph's normal equations lie, for csrc/trials/block_cg.h."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitmesh.geometry.native import kernels


class Pattern(NamedTuple):
    """Of the upper triangle, in int32.

    Nodes are ranked by colour. No two of one colour are linked, so a sweep of Gauss-Seidel can take them all at once.
    """

    rank: np.ndarray  # (J,) each node's row
    colours: np.ndarray  # Colour c has the rows from colours[c] to colours[c + 1].
    first: np.ndarray  # Row r has the blocks from first[r] to first[r + 1], its diagonal first.
    column: np.ndarray  # (B,) of each block
    first_above: np.ndarray  # The same as `first` for each column, without its diagonal,
    above: np.ndarray  # (B-J,2) among these rows and blocks.
    slots: np.ndarray  # (J,J) each block's number

    @classmethod
    def of(cls, links: np.ndarray, count: int) -> Pattern:
        kernels.colours(links, colours := np.empty(count, np.int32))
        rank, every = np.argsort(np.argsort(colours, kind="stable")), np.arange(count)
        ends = rank[links]
        places = np.sort(np.r_[every * (count + 1), ends.min(1) * count + ends.max(1)])
        (rows, columns), slots = np.divmod(places, count), np.zeros(count * count, np.int32)
        slots[places] = np.arange(len(places))
        upper = np.flatnonzero(rows < columns)
        upper = upper[np.argsort(columns[upper], kind="stable")]

        def firsts(numbers: np.ndarray, size: int) -> np.ndarray:
            return np.r_[0, np.bincount(numbers, minlength=size).cumsum()]

        above = np.column_stack([rows[upper], upper])
        arrays = rank, firsts(colours, 1), firsts(rows, count), columns, firsts(columns[upper], count), above, slots
        return cls(*(np.ascontiguousarray(array, np.int32) for array in arrays))
