"""The as-rigid-as-possible energy of each vertex. The kernel is csrc/ops/rigidity.h; docs/ops/rigidity.md has the
derivation. Users meet it as fitmesh.Rigidity, which checks the arguments."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fitmesh.native.library import setup
from fitmesh.ops.adjacency import Snapshot
from fitmesh.ops.algebra import times
from fitmesh.ops.closest_rotation import closest_rotation
from fitmesh.ops.dispatch import Function, define, empty_like, is_traced, needs_formula, needs_twin

_LONG = 32_768  # torch splits a sum of this length among its threads, but never one of several rows.
_BLOCK = 1024  # Rows of this length keep a long total the same for any number of threads.


class Cells(NamedTuple):
    """The rest shape and the edges of every neighbourhood, common to a batch. The lists are int32."""

    rest: Tensor  # (N,3)
    weights: Tensor  # (E,)
    offsets: Tensor  # (N+1,): vertex v owns the edges offsets[v] : offsets[v + 1]
    ends: Tensor  # (E,2)
    owners: Tensor  # (E,)
    touch_offsets: Tensor  # (N+1,): vertex v stands at the places touches[touch_offsets[v] : touch_offsets[v + 1]]
    touches: Tensor  # (2E,) places in the flattened `ends`


class Stencil(NamedTuple):
    """A walk along the edges of each neighbourhood, and the gradient's terms summed for each pair of vertices, which
    leaves a third as many. It holds for one rest shape."""

    rest: Snapshot  # Of that shape
    stops: Tensor  # (S,8) as `Stop` in csrc/ops/adjacency.h
    stop_offsets: Tensor  # (N+1,)
    visited: Tensor  # (S,) the vertex at each stop
    pulls: Tensor  # (K,4) as `Pull` in csrc/ops/adjacency.h
    offsets: Tensor  # (N+1,)
    columns: Tensor  # (K,)

    @classmethod
    def of(cls, cells: Cells) -> Stencil:
        rest = cells.rest
        given = Cells(*(part.cpu().contiguous() for part in (rest.double(), cells.weights.double(), *cells[2:])))
        offsets, stop_offsets = (given.offsets.new_zeros(len(rest) + 1) for _ in range(2))
        for _ in range(2):  # The first call counts.
            visited, columns = (offsets.new_empty(int(ends[-1])) for ends in (stop_offsets, offsets))
            stops, pulls = given.rest.new_empty(len(visited), 8), given.rest.new_zeros(len(columns), 4)
            setup().walks(cells=given, offsets=stop_offsets, visited=visited, stops=stops)
            setup().pulls(cells=given, offsets=offsets, columns=columns, pulls=pulls)
        parts = stops, stop_offsets, visited, pulls, offsets, columns
        return cls(Snapshot(rest), *(part.to(rest if part.is_floating_point() else rest.device) for part in parts))


def rigidity(x: Tensor, cells: Cells) -> Tensor:
    """(...,N,3) -> (...,N)."""
    return twin(x, *cells)[0] if needs_twin() else _Rigidity.apply(x, *cells)[0]


def has_shortcut(x: Tensor, cells: Cells) -> bool:
    """Whether only x needs a gradient, and the rest shape is at hand as numbers."""
    is_plain = torch.is_grad_enabled() and x.requires_grad and not cells.rest.requires_grad and not x.is_meta
    return is_plain and not needs_twin() and not is_traced() and type(x) in (Tensor, torch.nn.Parameter)


def summed_rigidity(x: Tensor, cells: Cells, stencil: Stencil, sizes: tuple[int, ...] | None) -> Tensor:
    """`sums(rigidity(x, cells), sizes)`, for which one kernel finds the energies and the gradient."""
    return _Total.apply(x, cells, stencil, sizes)[0]


def sums(energies: Tensor, sizes: tuple[int, ...] | None) -> Tensor:
    """(...,N) -> (...,len(sizes)): the sums of consecutive parts. Without sizes, (...): the sum of all."""
    if sizes is None:
        return _sum(energies)
    if len(set(sizes)) > 1:
        return torch.stack([_sum(part) for part in energies.split(list(sizes), -1)], -1)
    return _sum(energies.unflatten(-1, (len(sizes), sizes[0])))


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


def _arguments(**inputs: Tensor) -> dict[str, Any]:
    named: dict[str, Any] = {name: tensor.contiguous() for name, tensor in inputs.items()}
    named["cells"] = Cells(*map(named.pop, Cells._fields))
    return named


def _total_arguments(x: Tensor, **lists: Tensor) -> dict[str, Any]:
    stencil = SimpleNamespace(**{name: lists[f"stencil_{name}"] for name in Stencil._fields[1:]})
    return {"x": x.contiguous(), "stencil": stencil, "rotations": x.new_empty((*x.shape[:-1], 2, 3))}


def _total_twin(x: Tensor, *given: Tensor) -> tuple[Tensor, Tensor]:
    lists = given[: len(Cells._fields)]
    energies, best = twin(x, *lists)
    return energies, formula(x, best, torch.ones_like(energies), *lists)


def _sum(values: Tensor) -> Tensor:
    if values.shape[-1] < _LONG:
        return values.sum(-1)
    rows = -(-values.shape[-1] // _BLOCK)
    padded = torch.nn.functional.pad(values, (0, rows * _BLOCK - values.shape[-1]))
    return padded.unflatten(-1, (rows, _BLOCK)).sum(-1).sum(-1)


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
_STENCIL = ", ".join(f"Tensor stencil_{name}" for name in Stencil._fields[1:])
_forward = define(
    f"rigidity(Tensor x, {_CELLS}) -> (Tensor energies, Tensor rotations)",
    outputs=lambda x, *_: (x.new_empty(x.shape[:-1]), x.new_empty((*x.shape, 3))),
    plain=twin,
    batched=1,
    arguments=_arguments,
)
_backward, _rest_backward = (
    define(
        f"{name}(Tensor x, Tensor rotations, Tensor grad_energies, {_CELLS}) -> Tensor gradient",
        outputs=lambda x, *_: empty_like(x),
        plain=plain,
        batched=3,
        arguments=_arguments,
    )
    for name, plain in [("rigidity_backward", formula), ("rigidity_rest_backward", rest_formula)]
)
_total = define(
    f"rigidity_total(Tensor x, {_CELLS}, {_STENCIL}) -> (Tensor energies, Tensor gradient)",
    outputs=lambda x, *_: (x.new_empty(x.shape[:-1]), empty_like(x)),
    plain=_total_twin,
    batched=1,
    arguments=_total_arguments,
)


class _Total(Function):
    @staticmethod
    def forward(x: Tensor, cells: Cells, stencil: Stencil, sizes: tuple[int, ...] | None) -> tuple[Tensor, Tensor]:
        energies, gradient = _total(x, *cells, *stencil[1:])
        return sums(energies, sizes), gradient

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        x, cells, _, ctx.sizes = inputs
        _Rigidity.setup_context(ctx, (x, *cells), output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gradient, x, *lists = ctx.saved_tensors
        factors, sizes = grads[0], ctx.sizes
        if factors is None:
            return (None,) * 4
        if sizes is None:  # One mesh keeps its single factor, by which torch multiplies several times as fast.
            factors = factors[..., None]
        else:
            factors = factors.repeat_interleave(torch.tensor(sizes, device=x.device), -1, output_size=sum(sizes))
        if needs_formula():
            return formula(x, rotations(x, Cells(*lists)), factors.expand(x.shape[:-1]), *lists), None, None, None
        return gradient * factors[..., None], None, None, None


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
