"""Reversing faces, so that a mirror image faces outwards.

A polygon keeps its first corner and reverses the rest, so a fan keeps its diagonals. No order of a strip's vertices
reverses it, so it gets its first vertex twice: the empty triangle swaps the odd and the even ones.
"""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.polygons import runs

REVERSED = [0, 2, 1]  # A triangle's corners.


def reversed_corners(sizes: np.ndarray) -> np.ndarray:
    """The order of polygons' joined corners that reverses each polygon."""
    firsts = np.cumsum(sizes) - sizes
    order = runs(firsts + sizes, sizes, -1)
    order[firsts[sizes > 0]] = firsts[sizes > 0]
    return order


def reversed_triangles(sizes: np.ndarray) -> np.ndarray:
    """The order in which the reversed polygons give their triangles: each polygon's last comes first."""
    counts = np.maximum(sizes - 2, 0)
    return runs(np.cumsum(counts) - 1, counts, -1)
