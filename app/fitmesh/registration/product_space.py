"""Correspondences by position and by spectral coordinates together, which know one limb from another beside it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from types import SimpleNamespace

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.native import in_registers
from fitmesh.geometry.search import floats
from fitmesh.geometry.spectra import COLUMNS, FUNCTIONS
from fitmesh.geometry.surface import lengths
from fitmesh.registration.parameters import ICP
from fitmesh.registration.state import Scene

# How many eigenfunctions each step takes. The first are enough to tell the limbs apart.
COUNTS = np.geomspace(8, FUNCTIONS, 5).astype(np.int32)
REACH = 3.75  # The spread of the spectral coordinates, in scales.


class ProductSpaceDistance:
    """The distance between nearest cells, in both directions, in the product of space, normals and eigenfunctions.

    Each step aligns a few more eigenfunctions by the last step's pairs, as ZoomOut does. The alignment is orthogonal,
    so two limbs of the source cannot share one of the target. The deformation keeps the map smooth and right-handed.
    """

    def __init__(self, scene: Scene) -> None:
        source, target = scene.pair.cells
        values, self._steps = source.spectrum.values, count()
        counts = np.minimum(COUNTS, min(len(values), len(target.spectrum.values)))
        # With these weights, distances are commute times, in which the smoothest functions count most.
        times = (np.arange(len(values)) < counts[:, None]) / values
        self.arrays = SimpleNamespace(  # As csrc/trials/product_space.h takes them. It renews the partners in place.
            seeds=source.seeds,
            points=floats(scene.placement(target.points)),
            normals=floats(scene.side * target.normals @ scene.placement.rotation.T),
            own=source.spectrum.table,
            other=target.spectrum.table,
            counts=counts,
            spreads=in_registers(REACH * np.sqrt(times / times.sum(1, keepdims=True)), COLUMNS).reshape(-1, COLUMNS),
            outlying=ICP.outlying,
            forth=np.zeros(len(source.seeds), np.int32),
            back=np.zeros(len(target.seeds), np.int32),
        )

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        cells, given = self.arrays, {"step": next(self._steps), "scale": iteration.scale}
        points, normals = iteration.deformation.oriented(cells.seeds)
        CPU.trials.run("spectral_pairs", cells=cells, points=points, normals=normals, **given)
        own, other = np.r_[: len(points), cells.back], np.r_[cells.forth, : len(cells.points)]
        offsets = points[own] - cells.points[other]
        misses = lengths(offsets)
        median = np.partition(misses, len(own) // 2)[len(own) // 2]
        weights = robust_weights(misses / (ICP.outlying * median + 1e-12), "soft") * 2 / len(own)
        yield Residuals(cells.seeds[own, None], np.ones((len(own), 1)), offsets, offsets, 0 * weights, weights)
