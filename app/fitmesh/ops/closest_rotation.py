"""The rotation nearest to a matrix. The kernel is csrc/ops/closest_rotation.h; docs/ops/closest_rotation.md has the
derivation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from fitmesh.ops.algebra import NOISE, change, cross, identity_like, product, reciprocal_where, times, turned, twist
from fitmesh.ops.arguments import floats
from fitmesh.ops.dispatch import Function, define, empty_like, needs_formula, needs_twin
from fitmesh.ops.svd3 import constant_svd


def closest_rotation(A: Tensor) -> Tensor:
    """(...,3,3) -> (...,3,3): the R with determinant +1 that minimises the Frobenius norm of R - A."""
    A = floats("A", A, 3, 3)
    return twin(A) if needs_twin() else _ClosestRotation.apply(A)


def twin(A: Tensor) -> Tensor:
    """torch.linalg.svd gives the value. Its derivatives are infinite at the identity, so two Newton steps give
    those: they move nothing, since the value is right already, and make derivatives right to third order."""
    U, _, Vh = constant_svd(A)
    handedness = torch.sign(_determinant(U) * _determinant(Vh))[..., None, None]
    R = product(torch.cat([U[..., :2], U[..., 2:] * handedness], -1), Vh)
    for _ in range(2):
        stretch = product(R.mT, A)
        spin = _spin(stretch, change(twist(stretch)))
        R = turned(R, cross(identity_like(R), spin[..., None, :]))
    return R


def formula(A: Tensor, R: Tensor, grad_R: Tensor) -> Tensor:
    """The backward, in PyTorch."""
    return cross(R, _spin(product(R.mT, A), twist(product(R.mT, grad_R)))[..., None, :])


def _spin(stretch: Tensor, torque: Tensor) -> Tensor:
    """Solves (trace(stretch) I - stretch) spin = torque. Where that is singular, the rotation is not unique, and
    the matrix itself stands in for its pseudo-inverse."""
    limits = torch.finfo(stretch.dtype)
    trace = stretch.diagonal(0, -2, -1).sum(-1, keepdim=True)
    per_trace = reciprocal_where(trace >= limits.tiny, trace)
    K = identity_like(stretch) - (stretch + stretch.mT) * (per_trace[..., None] / 2)
    adjugate, determinant = cross(K.roll(-1, -2), K.roll(1, -2)), _determinant(K)[..., None, None]
    regular = determinant > NOISE * limits.eps
    return times(torch.where(regular, adjugate * reciprocal_where(regular, determinant), K), torque) * per_trace


def _determinant(A: Tensor) -> Tensor:
    return (A[..., 0, :] * cross(A[..., 1, :], A[..., 2, :])).sum(-1)


_forward = define(
    "closest_rotation(Tensor A) -> Tensor R",
    outputs=lambda A: empty_like(A),
    plain=twin,
    batched=1,
)
_backward = define(
    "closest_rotation_backward(Tensor A, Tensor R, Tensor grad_R) -> Tensor grad_A",
    outputs=lambda A, *_: empty_like(A),
    plain=formula,
    batched=3,
)


class _ClosestRotation(Function):
    @staticmethod
    def forward(A: Tensor) -> Tensor:
        return _forward(A)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return (formula if needs_formula() else _backward)(*ctx.saved_tensors, *grads)
