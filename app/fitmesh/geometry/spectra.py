"""The lowest Laplace-Beltrami eigenfunctions of a surface, from the geodesic distances between a few hundred points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.caching import cached
from fitmesh.geometry.native import in_registers
from fitmesh.geometry.search import floats

FUNCTIONS, COLUMNS = 30, 32  # The kernels' tables have a column for each function, in whole registers.
BASIS = 48  # The iteration carries spare vectors, which hasten the last that is wanted.
DEGREE, CUT = 8, 0.65  # Of the filter, which damps the eigenvalues below its cut. The last wanted is about 0.75.
TOLERANCE = 0.2  # Of a residual, as a share of that function's decay.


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
        kernel = scales[:, None] * kernel * scales
        decays, functions = _by_filtering(kernel) or np.linalg.eigh(kernel)
        wanted = slice(-2, -2 - FUNCTIONS, -1)
        return cls(floats(np.maximum(1 - decays[wanted], 1e-4)), floats(functions[:, wanted] * count**0.5))

    @cached
    def table(self) -> np.ndarray:
        return in_registers(self.functions, COLUMNS).reshape(-1, COLUMNS)


def _by_filtering(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The largest eigenvalues and their vectors, by Chebyshev-filtered subspace iteration, if one pass finds them.

    It begins with the heat at the first points, which are spread over the surface.
    """
    if len(kernel) < 2 * BASIS:
        return None
    doubled = kernel * np.float32(4 / CUT)
    doubled.flat[:: len(kernel) + 1] -= 2
    before, basis = np.eye(len(kernel), BASIS, dtype=np.float32), doubled[:, :BASIS] / 2
    for _ in range(DEGREE - 1):
        before, basis = basis, doubled @ basis - before
    squares, axes = np.linalg.eigh(basis.T.astype(float) @ basis)
    basis = floats(basis @ (axes / np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))))
    images = kernel @ basis
    values, vectors = np.linalg.eigh(basis.T @ images)
    values, vectors = values[-1 - FUNCTIONS :], vectors[:, -1 - FUNCTIONS :]
    functions = basis @ vectors
    residual = np.linalg.norm(images @ vectors - values * functions, axis=0).max()
    return (values, functions) if values[0] > CUT and residual < TOLERANCE * (1 - values[0]) else None
