"""Correspondences by position and by spectral coordinates together, which know one limb from another beside it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.search import floats, mutual_rows
from fitmesh.geometry.spectra import FUNCTIONS, aligned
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
    """

    def __init__(self, scene: Scene) -> None:
        self._source, self._target = scene.pair.cells
        self._points = floats(scene.placement(self._target.points))
        self._normals = floats(scene.side * self._target.normals @ scene.placement.rotation.T)
        self._counts = iter(COUNTS)
        self._maps: tuple[np.ndarray, np.ndarray] | None = None

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        seeds = self._source.seeds
        here = points, _ = iteration.deformation.oriented(seeds)
        places = [np.hstack([at, iteration.scale * facing]) for at, facing in (here, (self._points, self._normals))]
        spectra = self._source.spectrum, self._target.spectrum
        coordinates = aligned(*spectra, *(self._maps or mutual_rows(*places)), next(self._counts))
        forth, back = self._maps = mutual_rows(
            *(np.hstack([place, REACH * iteration.scale * more]) for place, more in zip(places, coordinates))
        )
        own, other = np.r_[np.arange(len(forth)), back], np.r_[forth, np.arange(len(back))]
        offsets = points[own] - self._points[other]
        misses = lengths(offsets)
        weights = robust_weights(misses / (ICP.outlying * np.median(misses) + 1e-12), "soft") * 2 / len(own)
        yield Residuals(seeds[own, None], np.ones((len(own), 1)), offsets, offsets, 0 * weights, weights)
