"""What a term of the energy is given, and what it returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from fitmesh.deformation.interface import Deformation, Residuals

KERNELS = {"none": 0, "soft": -0.5, "cauchy": -1}  # The robust kernels, with the exponents of their weights.


@dataclass(frozen=True)
class Correspondences:
    """K spots on the source, each with a partner on the target. Arrays, or tensors on a GPU."""

    corners: Any  # (K,1) or (K,3) vertices of the template
    barycentric: Any  # Shaped like `corners`.
    offsets: Any  # (K,3) from the partner to the spot
    normals: Any  # (K,3) of the surface that was searched, along which the point-to-plane distance lies
    target_normals: Any  # (K,3)
    weights: Any  # (K,) before the robust kernel
    distances: Any  # (K,)
    usual: float  # The distance beyond which the robust kernel lowers a weight.

    def thinned(self, step: int) -> Correspondences:
        """One pair in every `step`, with the weight of those between."""
        parts = {name: part[::step] for name, part in vars(self).items() if name != "usual"}
        return replace(self, **parts | {"weights": step * parts["weights"]})

    def robust(self, kernel: str) -> Any:
        return self.weights * robust_weights(self.distances / self.usual, kernel)


def robust_weights(ratios: Any, kernel: str) -> Any:
    """For iteratively reweighted least squares. Under `soft` (pseudo-Huber) a far pair still pulls, with a bounded
    force; under `cauchy` it lets go."""
    return (1 + ratios**2) ** KERNELS[kernel]


@dataclass(frozen=True)
class Iteration:
    """The state of non-rigid ICP before a step."""

    deformation: Deformation
    correspondences: Sequence[Correspondences]  # The first lead from the target's points to the source.
    scale: float  # The length at which the fit now works, as a share of the diagonal. It falls from step to step.


class Term(Protocol):
    def residuals(self, iteration: Iteration) -> Iterable[Residuals]:
        """Weights are against 1 for the point-to-plane distance of a whole surface."""
