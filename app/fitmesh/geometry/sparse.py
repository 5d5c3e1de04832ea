"""A constant sparse matrix that multiplies tensors on any device."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch
from scipy.sparse import csr_matrix
from torch import Tensor
from torch.nn.functional import embedding_bag


class SparseMatrix:
    """Its product is `embedding_bag`, which sums each row in a fixed order and needs no sparse tensor."""

    def __init__(self, matrix: Any, device: torch.device) -> None:
        self.host = csr_matrix(matrix, dtype="float32", copy=True)
        self.host.sum_duplicates()  # SciPy would else do that in place later, under the tensors that share its memory.
        self._columns, self._offsets, self._values = (
            torch.from_numpy(part).to(device) for part in (self.host.indices, self.host.indptr[:-1], self.host.data)
        )

    @cached_property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.host.T, self._values.device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        """`dense` is (N,D) float32. The product is differentiable."""
        if dense.requires_grad:
            return _Product.apply(self, dense)
        return embedding_bag(self._columns, dense, self._offsets, mode="sum", per_sample_weights=self._values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ dense.detach()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.T @ grads[0].contiguous()
