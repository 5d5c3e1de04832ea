"""The lowest Laplace-Beltrami eigenfunctions of a surface, from the geodesic distances between a few hundred points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FUNCTIONS = 30


@dataclass(frozen=True)
class Spectrum:
    """Without the constant function. Every point counts alike, and each function has a mean square of 1."""

    values: np.ndarray  # (K,) rising, in a unit of their own
    functions: np.ndarray  # (C,K)

    @classmethod
    def of(cls, distances: np.ndarray, spacing: float) -> Spectrum:
        """The heat kernel has the same eigenfunctions, and over a short time it is a Gaussian of geodesic distance.

        So this serves clouds and broken meshes as it does clean ones.
        """
        kernel, count = np.exp(-np.minimum((distances / np.float32(spacing)) ** 2, 30)), len(distances)
        scales = np.ones(count, np.float32)
        for _ in range(10):  # Sinkhorn's scaling makes every row sum to 1, so that no heat is lost.
            scales = np.sqrt(scales / (kernel @ scales))
        from scipy.linalg import eigh  # An easy fit never needs it.

        kernel, largest = scales[:, None] * kernel * scales, (max(count - FUNCTIONS - 1, 0), count - 1)
        decays, functions = eigh(kernel, subset_by_index=largest)
        return cls(
            np.maximum(1 - decays[-2::-1], 1e-4), np.ascontiguousarray(functions[:, -2::-1]) * np.float32(count**0.5)
        )
