"""Batched 3x3 algebra for the twins and formulas. It avoids matmul, which autocast and TF32 would round."""

from __future__ import annotations

import torch
from torch import Tensor

NOISE = 16  # Machine epsilons, times the largest singular value, within which a sum or gap of two counts as 0


def product(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def times(a: Tensor, vector: Tensor) -> Tensor:
    return (a * vector[..., None, :]).sum(-1)


def cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(a, b))


def identity_like(a: Tensor) -> Tensor:
    return torch.eye(3, dtype=a.dtype, device=a.device)


def twist(a: Tensor) -> Tensor:
    """The entries (2,1), (0,2) and (1,0) of a - a.mT."""
    return torch.stack([a[..., 2, 1] - a[..., 1, 2], a[..., 0, 2] - a[..., 2, 0], a[..., 1, 0] - a[..., 0, 1]], -1)


def turned(a: Tensor, skew: Tensor) -> Tensor:
    """`a` times the rotation that Cayley's formula makes of a skew-symmetric matrix."""
    step = (skew + product(skew, skew) / 2) / (1 + skew.square().sum((-2, -1), keepdim=True) / 8)
    return a + product(a, step)


def reciprocal_where(usable: Tensor, value: Tensor) -> Tensor:
    """1 / value where usable, else 0, with finite derivatives everywhere."""
    return usable / torch.where(usable, value, 1)


def change(value: Tensor) -> Tensor:
    """Zero, with the derivatives of `value`."""
    return value - value.detach()
