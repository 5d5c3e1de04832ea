"""Per-vertex solvers that use only autograd: Adam and L-BFGS."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.arap import ARAP
from fitmesh.errors import InputError
from fitmesh.geometry.sparse import SparseMatrix

ROUND = 20  # Iterations between searches for new correspondences and rotations.
MAGNIFIED = 1e8  # Our energies are about 1e-8, where the optimisers' own epsilons would stop them.


class Curvature:
    """Half of ARAP's Hessian at fixed rotations."""

    def __init__(self, arap: ARAP) -> None:
        membrane, laplacian, bending = arap.matrices()
        self.bending = torch.as_tensor(arap.elasticity.bending)[:, None]
        self._membrane, self._laplacian = (SparseMatrix(part, self.bending.device) for part in (membrane, laplacian))
        self.diagonal = self._membrane.host.diagonal() + self._laplacian.host.power(2) @ bending

    def __matmul__(self, step: Tensor) -> Tensor:
        """The product with an (N,3) step is differentiable."""
        return self._membrane @ step + self._laplacian @ (self.bending * (self._laplacian @ step))


class Descent:
    """Each step is a round of iterations on the energy that `LocalGlobal` would minimise by one linear solve."""

    def __init__(
        self, arap: ARAP, held: np.ndarray, areas: np.ndarray, name: str, iterations: int, rate: float
    ) -> None:
        """`rate` is Adam's first learning rate, which falls to 0 over the iterations."""
        self._arap, self._held, self._areas, self._curvature = arap, held, areas, Curvature(arap)
        self._name, self._iterations, self._rate, self._taken = name, iterations, rate, 0
        self._step = self._curvature.bending.new_zeros((len(held), 3), requires_grad=True)
        self._adam = torch.optim.Adam([self._step], lr=1.0) if name == "adam" else None

    def strain(self, x: Any) -> float:
        return float(self._arap.local_step(x).energy) ** 0.5

    def step(self, x: Any, residuals: Sequence[Residuals], stiffness: float) -> Any:
        # Each vertex's moves are scaled by the inverse root of its curvature, which is Jacobi preconditioning.
        ease = self._step.new_tensor(~self._held / np.sqrt(stiffness**2 * self._curvature.diagonal + self._areas))[
            :, None
        ]
        ease = ease / MAGNIFIED**0.5 if self._adam is None else self._rate * ease / ease[ease > 0].median()
        slope, count = torch.as_tensor(self._arap.local_step(x).slope), min(ROUND, self._iterations - self._taken)

        def evaluate() -> Tensor:
            self._step.grad = None
            with torch.enable_grad():
                step = ease * self._step
                rigidity = stiffness**2 * (step * (2 * slope + self._curvature @ step)).sum()
                energy = MAGNIFIED * sum((part.energy_after(step) for part in residuals), rigidity)
            energy.backward()
            return energy.detach()

        self._step.detach().zero_()
        if self._adam is None:  # New correspondences make a new function, of which the old curvature knows nothing.
            torch.optim.LBFGS([self._step], max_iter=count, line_search_fn="strong_wolfe").step(evaluate)
        else:
            for taken in range(self._taken, self._taken + count):
                self._adam.param_groups[0]["lr"] = 1 - taken / self._iterations
                evaluate()
                self._adam.step()
        self._taken += count
        if not self._step.isfinite().all():
            raise InputError(
                "The solver diverged. Check solver.step, and that each term of your own has a finite gradient."
            )
        step = ease * self._step.detach()
        return x + (step if isinstance(x, Tensor) else step.numpy())
