"""Turns an energy that only autograd knows into residuals, so that it acts on every deformation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import torch
from torch import Tensor

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration

Energy = Callable[[Tensor], Tensor]  # From the (N,3) positions to one number.
PROBES = (0.01, 1.0)  # The moves over which curvature is measured, as shares of the scale.


@dataclass(frozen=True)
class Linearised(Residuals):
    """The residuals have the function's gradient. Solvers that use autograd get the function itself."""

    function: Energy
    x: Tensor
    value: float

    def energy(self) -> float:
        return self.value

    def energy_after(self, step: Tensor) -> Tensor:
        return self.function(self.x + step)


def linearised(function: Energy, iteration: Iteration, earlier: Linearised | None = None) -> Linearised:
    """Each vertex that the gradient pushes gets a spring along that push.

    The springs share one stiffness: the function's secant curvature along the part of the gradient that the deformation
    can follow. A short probe finds that of a barrier, and a long one that of an absolute value. A vertex that is no
    longer pushed keeps its `earlier` spring as a damper, or the next step would take it back through the barrier.
    Where a push has turned since then, the function also curves across it, so the spring holds that way too.
    """
    positions = iteration.deformation.positions()
    x = torch.as_tensor(positions)

    def like_positions(tensor: Tensor) -> Any:
        return tensor if isinstance(positions, Tensor) else tensor.numpy()

    value, gradient = _with_gradient(function, x)
    sizes = gradient.double().norm(dim=1, keepdim=True)
    normals, curvature = (gradient / sizes.clamp_min(1e-300)).float(), 1e-12
    if sizes.any():
        direction = torch.as_tensor(iteration.deformation.smoothed(like_positions(gradient / float(sizes.max()))))
        direction = direction / direction.norm(dim=1).max().clamp_min(1e-20)
        along = float((direction * normals).sum(1).square().sum()) + 1e-20
        for length in (probe * iteration.scale for probe in PROBES):
            change = gradient - _with_gradient(function, x - length * direction)[1]
            curvature = max(curvature, float((change * direction).sum()) / length / along)
    weights = (sizes[:, 0] != 0) * x.new_tensor(curvature / 2)
    turned = 0 * weights
    if earlier is not None:
        _, _, _, old_normals, plane, point = earlier.tensors(x.device)
        old_weights = plane + point
        turned = (1 - (normals * old_normals).sum(1) ** 2).clamp(0, 1) * ((weights > 0) & (old_weights > 0))
        normals, weights = normals + (sizes == 0) * old_normals, weights + (weights == 0) * old_weights
    vertices, ones = torch.arange(len(x), device=x.device)[:, None], x.new_ones(len(x), 1)
    parts = vertices, ones, gradient / curvature, normals, weights * (1 - turned), weights * turned
    residuals = Residuals(*map(like_positions, parts))
    return Linearised(**vars(residuals), function=function, x=x, value=value)


def _with_gradient(function: Energy, x: Tensor) -> tuple[float, Tensor]:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        value = function(x)
        return float(value.detach()), torch.autograd.grad(value, x)[0]
