"""The as-rigid-as-possible energy of each vertex. The kernel is csrc/ops/rigidity.h; docs/ops/rigidity.md has the
derivation. Users meet it as fitmesh.Rigidity, which checks the arguments."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fitmesh.ops.algebra import times
from fitmesh.ops.closest_rotation import closest_rotation
from fitmesh.ops.dispatch import Function, define, each_vertex, empty_like, needs_formula, needs_twin


class Cells(NamedTuple):
    """The rest shape and the edges of every neighbourhood, common to a batch. The lists are int32."""

    rest: Tensor  # (N,3)
    weights: Tensor  # (E,)
    offsets: Tensor  # (N+1,): vertex v owns the edges offsets[v] : offsets[v + 1]
    ends: Tensor  # (E,2)
    owners: Tensor  # (E,)
    touch_offsets: Tensor  # (N+1,): vertex v stands at the places touches[touch_offsets[v] : touch_offsets[v + 1]]
    touches: Tensor  # (2E,) places in the flattened `ends`


def rigidity(x: Tensor, cells: Cells) -> Tensor:
    """(...,N,3) -> (...,N)."""
    return twin(x, *cells)[0] if needs_twin() else _Rigidity.apply(x, *cells)[0]


def shares(x: Tensor, cells: Cells) -> Tensor:
    """(...,N,3) -> (...,N) parts of the total that mean nothing singly: each mesh's must be summed.

    Where only x needs a gradient, that lets one kernel find it together with the energy.
    """
    is_plain = torch.is_grad_enabled() and x.requires_grad and not cells.rest.requires_grad and not needs_twin()
    return _Total.apply(x, *cells)[0] if is_plain else rigidity(x, cells)


def rotations(x: Tensor, cells: Cells) -> Tensor:
    """(...,N,3) -> (...,N,3,3): the best rotation of each neighbourhood, differentiable."""
    weighted = _edges(x, cells) * cells.weights[:, None]
    terms = weighted[..., None] * _edges(cells.rest, cells)[:, None, :]
    return closest_rotation(_add(terms, -3, cells.owners, cells))


def evaluate(x: Tensor, cells: Cells, vertex_weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The energies, the gradient of their weighted sum, and the rotations, straight from the kernels."""
    energies, best = _forward(x, *cells)
    return energies, _backward(x, best, vertex_weights.expand_as(energies), *cells), best


def twin(x: Tensor, *lists: Tensor) -> tuple[Tensor, Tensor]:
    cells = Cells(*lists)
    best = rotations(x, cells)
    terms = _residuals(x, best, cells).square().sum(-1) * cells.weights
    return _add(terms, -1, cells.owners, cells), best


def formula(x: Tensor, best: Tensor, grad_energies: Tensor, *lists: Tensor) -> Tensor:
    """The backward to x, in PyTorch. Each rotation minimises its own energy, so it counts as a constant."""
    cells = Cells(*lists)
    return _onto_ends(_forces(x, best, grad_energies, cells), cells)


def rest_formula(x: Tensor, best: Tensor, grad_energies: Tensor, *lists: Tensor) -> Tensor:
    """The backward to the rest shape, for each mesh of the batch."""
    cells = Cells(*lists)
    forces = _forces(x, best, grad_energies, cells)
    return _onto_ends(-times(_take(best, -3, cells.owners).mT, forces), cells)


def _total_twin(x: Tensor, *lists: Tensor) -> tuple[Tensor, Tensor]:
    energies, best = twin(x, *lists)
    return energies, formula(x, best, torch.ones_like(energies), *lists)


def _edges(x: Tensor, cells: Cells) -> Tensor:
    return _take(x, -2, cells.ends[:, 0]) - _take(x, -2, cells.ends[:, 1])


def _residuals(x: Tensor, best: Tensor, cells: Cells) -> Tensor:
    return _edges(x, cells) - times(_take(best, -3, cells.owners), _edges(cells.rest, cells))


def _forces(x: Tensor, best: Tensor, grad_energies: Tensor, cells: Cells) -> Tensor:
    return _residuals(x, best, cells) * (2 * cells.weights * _take(grad_energies, -1, cells.owners))[..., None]


def _onto_ends(forces: Tensor, cells: Cells) -> Tensor:
    return _add(forces, -2, cells.ends[:, 0], cells) - _add(forces, -2, cells.ends[:, 1], cells)


def _take(values: Tensor, dim: int, numbers: Tensor) -> Tensor:
    return values.index_select(values.ndim + dim, numbers.long())  # Under vmap, torch 2.0 crashes on a negative dim.


def _add(values: Tensor, dim: int, vertices: Tensor, cells: Cells) -> Tensor:
    """Sums the values of edges, along `dim`, onto vertices."""
    shape = list(values.shape)
    shape[dim] = len(cells.rest)
    return values.new_zeros(shape).index_add(values.ndim + dim, vertices.long(), values)


_CELLS = ", ".join(f"Tensor {name}" for name in Cells._fields)
_forward = define(
    f"rigidity(Tensor x, {_CELLS}) -> (Tensor, Tensor)",
    outputs=lambda x, *_: (x.new_empty(x.shape[:-1]), x.new_empty((*x.shape, 3))),
    plain=twin,
    launch=each_vertex,
    batched=1,
    indices=len(Cells._fields) - 2,
)
_backward, _rest_backward = (
    define(
        f"{name}(Tensor x, Tensor rotations, Tensor grad_energies, {_CELLS}) -> Tensor",
        outputs=lambda x, *_: empty_like(x),
        plain=plain,
        launch=each_vertex,
        batched=3,
        indices=len(Cells._fields) - 2,
    )
    for name, plain in [("rigidity_backward", formula), ("rigidity_rest_backward", rest_formula)]
)
_total = define(
    f"rigidity_total(Tensor x, {_CELLS}) -> (Tensor, Tensor)",
    outputs=lambda x, *_: (x.new_empty(x.shape[:-1]), empty_like(x)),
    plain=_total_twin,
    launch=lambda inputs: each_vertex([*inputs, inputs[0].new_empty((*inputs[0].shape, 3))]),
    batched=1,
    indices=len(Cells._fields) - 2,
)


class _Total(Function):
    @staticmethod
    def forward(x: Tensor, *lists: Tensor) -> tuple[Tensor, Tensor]:
        return _total(x, *lists)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _Rigidity.setup_context(ctx, inputs, output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gradient, x, *lists = ctx.saved_tensors
        if grads[0] is None:
            return (None,) * 8
        if needs_formula():
            return formula(x, rotations(x, Cells(*lists)), grads[0], *lists), *(None,) * 7
        return gradient * grads[0][..., None], *(None,) * 7


class _Rigidity(Function):
    @staticmethod
    def forward(x: Tensor, *lists: Tensor) -> tuple[Tensor, Tensor]:
        return _forward(x, *lists)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)  # Zeros for the rotations would cost a tenth of the whole op.
        ctx.save_for_backward(output[1], *inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        best, x, *lists = ctx.saved_tensors
        cells, grad_energies = Cells(*lists), grads[0]
        if grad_energies is None:
            return (None,) * 8
        to_x, to_rest = _backward, _rest_backward
        if needs_formula():  # A second derivative must see how the rotations move.
            best, to_x, to_rest = rotations(x, cells), formula, rest_formula
        grad_x = grad_rest = grad_weights = None
        if ctx.needs_input_grad[0]:
            grad_x = to_x(x, best, grad_energies, *cells)
        if ctx.needs_input_grad[1]:
            grad_rest = to_rest(x, best, grad_energies, *cells).sum_to_size(cells.rest.shape)
        if ctx.needs_input_grad[2]:
            terms = _residuals(x, best, cells).square().sum(-1) * _take(grad_energies, -1, cells.owners)
            grad_weights = terms.sum_to_size(cells.weights.shape)
        return grad_x, grad_rest, grad_weights, None, None, None, None, None
