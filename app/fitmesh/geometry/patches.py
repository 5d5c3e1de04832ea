"""Small patches around a surface's samples, over which curvature and the gradient of any field are measured."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.geometry.caching import cached
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats, k_nearest
from fitmesh.geometry.surface import dots

NEIGHBOURS = 12


class Patches:
    """Gaussian weights of one width everywhere, so that two tessellations of a surface give the same measures."""

    def __init__(self, samples: Samples, width: float) -> None:
        self.samples, self.width = samples, width
        points, normals, count = samples.points, samples.normals, len(samples.points)
        gaps, near = k_nearest(points, NEIGHBOURS)
        cosines = np.einsum("nd,nkd->nk", normals, normals.take(near, axis=0))
        # The far side of a thin part is near too, but faces the other way.
        weights = (
            np.exp(-np.minimum(floats(gaps / width) ** 2 / 2, 30)) * (samples.areas[near] + 1e-9) * (1.01 + cosines)
        )
        weights /= weights.sum(1, keepdims=True)
        self._means = csr_matrix((weights.ravel(), near.ravel(), near.shape[1] * np.arange(count + 1)), (count, count))
        self._centres = self._means @ points
        self._spreads = self._spread(points, self._centres)

    def curvature(self, surface: Samples) -> np.ndarray:
        """(K,) from -1 to 1, of a surface with a point for each sample: how fast its normals spread, by least squares.

        While small, it is twice the mean curvature times the width. A sharp edge counts no more than a blunt one.
        """
        points, normals, centres = surface.points, surface.normals, self._means @ surface.points
        spread = self._means @ dots(points, normals) - dots(centres, self._means @ normals)
        return np.tanh(2 * self.width * spread / self._spread(points, centres))

    @cached
    def at_rest(self) -> np.ndarray:
        """The curvature of the samples themselves."""
        return self.curvature(self.samples)

    def blurred(self, values: np.ndarray) -> np.ndarray:
        return self._means @ values

    def gradients(self, values: np.ndarray) -> np.ndarray:
        """(K,3) along the surface, of (K,) values."""
        points, normals = self.samples.points, self.samples.normals
        slopes = self._means @ (values[:, None] * points) - (self._means @ values)[:, None] * self._centres
        return (slopes - dots(slopes, normals)[:, None] * normals) * (2 / self._spreads)[:, None]

    def _spread(self, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return (self._means @ dots(points, points) - dots(centres, centres)).clip(0) + self.width**2 / 10
