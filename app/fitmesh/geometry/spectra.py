"""The lowest Laplace-Beltrami eigenfunctions of a surface, from the geodesic distances between a few hundred points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.search import floats

FUNCTIONS = 30
SPARE = 17  # The iteration carries so many more, which hastens the last.
DEGREE, CUT = 8, 0.65  # Of the filter, which damps the eigenvalues below its cut. The last that is wanted is about 0.75.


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
        decays, functions = _largest(scales[:, None] * kernel * scales, FUNCTIONS + 1)
        return cls(floats(np.maximum(1 - decays[1:], 1e-4)), floats(functions[:, 1:] * count**0.5))


def _largest(kernel: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues in falling order and their vectors, by Chebyshev-filtered subspace iteration.

    It begins with the heat at the first points, which are spread over the surface.
    """
    basis = np.eye(len(kernel), min(len(kernel), count + SPARE), dtype=np.float32)
    if basis.shape[1] < len(kernel):
        doubled = kernel * np.float32(4 / CUT) - 2 * np.eye(len(kernel), dtype=np.float32)
        before, basis = basis, doubled[:, : basis.shape[1]] / 2
        for _ in range(DEGREE - 1):
            before, basis = basis, doubled @ basis - before
        squares, axes = np.linalg.eigh(basis.T.astype(float) @ basis)
        basis = floats(basis @ (axes / np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))))
    values, vectors = np.linalg.eigh(basis.T @ (kernel @ basis))
    return values[::-1][:count], basis @ vectors[:, ::-1][:, :count]
