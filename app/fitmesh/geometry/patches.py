"""Small patches around a surface's samples, over which curvature and the gradient of any field are measured. The
kernels are in csrc/fit/patches.cpp."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats, k_nearest

NEIGHBOURS = 12


class Patches:
    """Gaussian weights of one width everywhere, so that two tessellations of a surface give the same measures."""

    def __init__(self, samples: Samples, width: float) -> None:
        self.samples, self.width = samples, width
        points, normals = samples.points, samples.normals
        gaps, near = k_nearest(points, NEIGHBOURS)
        cosines = np.einsum("nd,nkd->nk", normals, normals.take(near, axis=0))
        # The far side of a thin part is near too, but faces the other way.
        weights = (
            np.exp(-np.minimum(floats(gaps / width) ** 2 / 2, 30)) * (samples.areas[near] + 1e-9) * (1.01 + cosines)
        )
        weights /= weights.sum(1, keepdims=True)
        self.near, self.weights = near, floats(weights)  # Both (K,NEIGHBOURS).
        self._spreads, covariances = self._moments(samples)
        self.at_rest = np.tanh(2 * width * covariances / self._spreads)  # The curvature of the samples themselves.

    def curvature(self, surface: Samples) -> np.ndarray:
        """(K,) from -1 to 1, of a surface with a point for each sample: how fast its normals spread, by least squares.

        While small, it is twice the mean curvature times the width. A sharp edge counts no more than a blunt one.
        """
        spreads, covariances = self._moments(surface)
        return np.tanh(2 * self.width * covariances / spreads)

    def blurred(self, values: np.ndarray) -> np.ndarray:
        """(K,3) the means of (K,3) values."""
        means = np.empty((len(values), 3), np.float32)
        kernels.blurred(self.near, self.weights, floats(values), means)
        return means

    def gradients(self, values: np.ndarray) -> np.ndarray:
        """(K,3) along the surface, of (K,) values."""
        slopes = np.empty((len(values), 3), np.float32)
        kernels.slopes(
            self.near, self.weights, floats(self.samples.points), floats(self.samples.normals), floats(values), slopes
        )
        return slopes * (2 / self._spreads)[:, None]

    def _moments(self, surface: Samples) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each patch's points, and their covariance with its normals."""
        variances, covariances = np.empty((2, len(surface.points)), np.float32)
        kernels.spreads(
            self.near, self.weights, floats(surface.points), floats(surface.normals), variances, covariances
        )
        return variances + self.width**2 / 10, covariances
