"""The SVD of 3x3 matrices. The kernel is csrc/ops/svd3.h; docs/ops/svd3.md has the derivation."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fitmesh.ops.algebra import NOISE, change, product, reciprocal_where, turned
from fitmesh.ops.arguments import floats
from fitmesh.ops.dispatch import Function, define, empty_like, needs_formula, needs_twin

# Each row of Vh points along this axis, so that every path gives the same signs. No plain vector is square to it.
SIGN_AXIS = (1.0, 0.5413, 0.2871)


class Svd(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def svd3(A: Tensor) -> Svd:
    """(...,3,3) -> U (...,3,3), S (...,3), Vh (...,3,3), with A = U diag(S) Vh and S descending and not negative."""
    A = floats("A", A, 3, 3)
    return Svd(*(twin(A) if needs_twin() else _Svd3.apply(A)))


def twin(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """torch.linalg.svd gives the values. Its derivatives are infinite at equal singular values, so two Newton steps
    give those: they move nothing, since the values are right already, and make derivatives right to third order."""
    U, values, Vh = constant_svd(A)
    V, inner = Vh.mT, product(product(U.mT, A), Vh.mT)
    for _ in range(2):
        per_gap, per_sum = _couplings(values + change(inner).diagonal(0, -2, -1))
        together, apart = change(inner + inner.mT) * per_gap / 2, change(inner - inner.mT) * per_sum / 2
        U, V = turned(U, together + apart), turned(V, together - apart)
        inner = product(product(U.mT, A), V)
    return U, values + change(inner).diagonal(0, -2, -1), V.mT


def constant_svd(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """torch.linalg.svd with our signs and no derivatives. It would raise for the whole batch over one NaN."""
    U, S, Vh = torch.linalg.svd(A.detach().nan_to_num(0.0, 0.0, 0.0))
    flips = torch.where(Vh[..., 0] * SIGN_AXIS[0] + Vh[..., 1] * SIGN_AXIS[1] + Vh[..., 2] * SIGN_AXIS[2] < 0, -1, 1)
    return U * flips[..., None, :], S, Vh * flips[..., None]


def formula(U: Tensor, S: Tensor, Vh: Tensor, grad_U: Tensor, grad_S: Tensor, grad_Vh: Tensor) -> Tensor:
    """The backward, in PyTorch."""
    left, right = product(U.mT, grad_U), product(Vh, grad_Vh.mT)
    left, right = left - left.mT, right - right.mT
    per_gap, per_sum = _couplings(S)
    inner = ((left + right) * per_gap + (left - right) * per_sum) / 2 + torch.diag_embed(grad_S)
    return product(product(U, inner), Vh)


def _couplings(S: Tensor) -> tuple[Tensor, Tensor]:
    """1 / (S[j] - S[i]) and 1 / (S[j] + S[i]), or 0 where that is a division by rounding noise."""
    limits = torch.finfo(S.dtype)
    noise = S[..., :1, None] * (NOISE * limits.eps) + limits.tiny
    gaps, sums = S[..., None, :] - S[..., None], S[..., None, :] + S[..., None]
    return reciprocal_where(gaps.abs() > noise, gaps), reciprocal_where(sums > noise, sums)


_forward = define(
    "svd3(Tensor A) -> (Tensor U, Tensor S, Tensor Vh)",
    outputs=lambda A: (empty_like(A), A.new_empty(A.shape[:-1]), empty_like(A)),
    plain=twin,
    batched=1,
)
_backward = define(
    "svd3_backward(Tensor U, Tensor S, Tensor Vh, Tensor grad_U, Tensor grad_S, Tensor grad_Vh) -> Tensor grad_A",
    outputs=lambda U, *_: empty_like(U),
    plain=formula,
    batched=6,
)


class _Svd3(Function):
    @staticmethod
    def forward(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return _forward(A)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        return (formula if needs_formula() else _backward)(*ctx.saved_tensors, *grads)
