"""Correspondences by position and by spectral coordinates together, which know one limb from another beside it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.search import floats, mutual_rows
from fitmesh.geometry.spectra import FUNCTIONS, aligned
from fitmesh.geometry.surface import lengths
from fitmesh.registration.parameters import ICP, SPECTRAL
from fitmesh.registration.state import Scene

FIRST = 8  # Eigenfunctions at the first step: enough to tell the limbs apart.
REACH = 3.75  # The spread of the spectral coordinates, in scales.
NORMALS = 0.05  # What a unit of difference in normals is worth, as a share of the diagonal.


class ProductSpaceDistance:
    """The distance between nearest cells, in both directions, in the product of space, normals and eigenfunctions.

    Each step aligns a few more eigenfunctions by the last step's pairs, as ZoomOut does. The alignment is orthogonal,
    so two limbs of the source cannot share one of the target. The deformation keeps the map smooth and right-handed.
    """

    def __init__(self, scene: Scene) -> None:
        self._source, self._target = scene.pair.cells
        self._points = floats(scene.placement(self._target.points))
        self._normals = floats(scene.side * self._target.normals @ scene.placement.rotation.T)
        self._counts = iter(np.geomspace(FIRST, FUNCTIONS, SPECTRAL.steps).astype(int))
        self._maps: tuple[np.ndarray, np.ndarray] | None = None

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        seeds = self._source.seeds
        points, normals = iteration.deformation.oriented(seeds)
        places = np.hstack([points, NORMALS * normals]), np.hstack([self._points, NORMALS * self._normals])
        spectra = self._source.spectrum, self._target.spectrum
        coordinates = aligned(*spectra, *(self._maps or mutual_rows(*places)), next(self._counts))
        forth, back = self._maps = mutual_rows(
            *(np.hstack([place, REACH * iteration.scale * more]) for place, more in zip(places, coordinates))
        )
        here, there = np.r_[np.arange(len(forth)), back], np.r_[forth, np.arange(len(back))]
        offsets = points[here] - self._points[there]
        misses = lengths(offsets)
        weights = robust_weights(misses / (ICP.outlying * np.median(misses) + 1e-12), "soft") * 2 / len(here)
        yield Residuals(seeds[here, None], np.ones((len(here), 1)), offsets, offsets, 0 * weights, weights)
