"""Correspondences by position and by spectral coordinates together, which know one limb from another beside it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import floats
from fitmesh.geometry.spectra import FUNCTIONS
from fitmesh.geometry.surface import lengths
from fitmesh.registration.parameters import ICP
from fitmesh.registration.state import Scene

# How many eigenfunctions each step takes. The first are enough to tell the limbs apart.
COUNTS = np.geomspace(8, FUNCTIONS, 5).astype(int)
REACH = 3.75  # The spread of the spectral coordinates, in scales.


class ProductSpaceDistance:
    """The distance between nearest cells, in both directions, in the product of space, normals and eigenfunctions.

    Each step aligns a few more eigenfunctions by the last step's pairs, as ZoomOut does. The alignment is orthogonal,
    so two limbs of the source cannot share one of the target. The deformation keeps the map smooth and right-handed.
    The kernel is in csrc/fit/product_space.h.
    """

    def __init__(self, scene: Scene) -> None:
        self._source, self._target = scene.pair.cells
        self._points = floats(scene.placement(self._target.points))
        self._normals = floats(scene.side * self._target.normals @ scene.placement.rotation.T)
        self._counts = enumerate(COUNTS)
        # All pairs, as the source's cells and the target's. The kernel renews the partners in place.
        self._own = np.arange(len(self._source.seeds) + len(self._points), dtype=np.int32)
        self._other = self._own - len(self._source.seeds)

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        seeds, own, other, (step, count) = self._source.seeds, self._own, self._other, next(self._counts)
        here, there = self._source.spectrum, self._target.spectrum
        points, normals = map(floats, iteration.deformation.oriented(seeds))
        # With these weights, distances are commute times, in which the smoothest functions count most.
        times = 1 / here.values[: min(count, len(there.values))]
        spread = floats(REACH * iteration.scale * np.sqrt(times / times.sum()))
        sides = (points, normals, here.functions), (self._points, self._normals, there.functions)
        kernels.product_space_pairs(*sides, iteration.scale, spread, step == 0, other[: len(seeds)], own[len(seeds) :])
        offsets = points.take(own, 0) - self._points.take(other, 0)
        misses = lengths(offsets)
        median = np.partition(misses, len(own) // 2)[len(own) // 2]
        weights = robust_weights(misses / (ICP.outlying * median + 1e-12), "soft") * 2 / len(own)
        yield Residuals(seeds.take(own)[:, None], np.ones((len(own), 1)), offsets, offsets, 0 * weights, weights)
