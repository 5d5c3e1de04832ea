"""How badly two sampled surfaces agree: what rival starts, and rival turns of a limb, are compared by."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.patch import Patch
from fitmesh.geometry.surface import dots, lengths

# Lengths are shares of the source's diagonal.
REACH = 0.02  # The distance that a unit of difference in normals is worth.
OFF = 0.04  # Beyond this distance a point is simply off the surface.
ASIDE = 0.1  # The weight of distance along the surface, most of which is the spacing of the samples.


def squared_misfits(asking: Patch, asked: Patch, size: float = 1.0) -> np.ndarray:
    """For each point of `asking`, where the source has grown to `size`."""
    hits = asked.tree.nearest(asking.points, asking.normals, 1.5 * REACH * size)
    offsets = (hits.spots - asking.points) / size
    squares = dots(offsets, hits.normals) ** 2 + ASIDE * dots(offsets, offsets)
    squares += (REACH * lengths(hits.normals - asking.normals)) ** 2
    return squares / (1 + squares / OFF**2)


def covered(asking: Patch, asked: Patch) -> float:
    """The share of `asking` that has a sample of the other, facing its way, within about their spacing."""
    hits = asked.tree.nearest(asking.points, asking.normals, REACH)
    return float(
        asking.shares @ ((lengths(hits.spots - asking.points) < OFF / 2) & (dots(hits.normals, asking.normals) > 0.3))
    )


def misfit(asking: Patch, asked: Patch, size: float) -> float:
    return float(asking.shares @ squared_misfits(asking, asked, size)) ** 0.5
