"""Which parts of a mesh no scanner could see, such as the inside of a mouth. The kernel is in csrc/fit/rays.h."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Tree, floats

RAYS = 8  # From each vertex, within 60 degrees of its normal.
ENOUGH = 20_000  # Of more vertices, only so many cast rays, and the others go with the nearest of those.


def hidden_vertices(surface: Samples, threads: int = 1) -> np.ndarray:
    """(N,) whether the mesh, which has a diagonal of 1, blocks all rays from a vertex but one at most.

    One ray is no view: it may slip out between closed lips.
    """
    heights, angles = np.linspace(1, 0.5, RAYS), np.arange(RAYS) * np.pi * (3 - 5**0.5)
    rays = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)], heights]
    stride = len(surface.points) // ENOUGH + 1
    points, normals = surface.points[::stride], surface.normals[::stride]
    hidden = np.empty(len(points), bool)
    kernels.hidden(*surface.tree.arrays, floats(rays), stride, hidden, threads)
    if stride == 1:
        return hidden
    tree, spacing = Tree(points, normals), ENOUGH**-0.5
    return hidden[tree.corners(tree.nearest(surface.points, surface.normals, spacing, threads=threads))[:, 0]]


def outer(surface: Samples, hidden: np.ndarray, absent: np.ndarray | bool = False) -> Samples:
    """The points, with next to no area on the hidden and absent ones. A trace is left in case that is all of them."""
    areas = surface.areas * (~(hidden | absent) + 1e-6)
    return replace(surface, areas=floats(areas / areas.sum()), rejected=surface.rejected * ~hidden)
