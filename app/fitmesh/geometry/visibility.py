"""Which parts of a mesh no scanner could see, such as the inside of a mouth. The kernel is in csrc/fit/rays.h."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats

RAYS = 8  # From each vertex, within 60 degrees of its normal.


def hidden_vertices(surface: Samples, threads: int = 1) -> np.ndarray:
    """(N,) whether the mesh, which has a diagonal of 1, blocks all rays from a vertex but one at most.

    One ray is no view: it may slip out between closed lips.
    """
    heights, angles = np.linspace(1, 0.5, RAYS), np.arange(RAYS) * np.pi * (3 - 5**0.5)
    rays = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)], heights]
    hidden = np.empty(len(surface.points), bool)
    kernels.hidden(*surface.tree.arrays, floats(rays), hidden, threads)
    return hidden


def outer(surface: Samples, hidden: np.ndarray) -> Samples:
    """The points, with next to no area on the hidden ones. A trace is left for a surface that is hidden all over."""
    hidden = hidden[surface.numbers]
    areas = surface.areas * (~hidden + 1e-6)
    return replace(surface, areas=floats(areas / areas.sum()), rejected=surface.rejected * ~hidden)
