"""How a call finds its kernel or its twin, and what makes kernels work under vmap and torch.compile."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fitmesh.ops import library

# Not torch.library.custom_op: that imports dynamo, which takes over a second, and breaks torch.func.grad.
_OPERATORS = torch.library.Library("fitmesh", "DEF")
_twins_only = False
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)  # New in torch 2.3

Launch = Callable[[Sequence[Tensor]], "tuple[int, int, Sequence[Tensor]]"]


@contextlib.contextmanager
def use_twins() -> Iterator[None]:
    """Within this block, and on every thread, each op is its twin: plain PyTorch that autograd differentiates."""
    global _twins_only
    before, _twins_only = _twins_only, True
    try:
        yield
    finally:
        _twins_only = before


def path(device: torch.device | str = "cpu") -> str:
    """What runs for tensors on this device: "avx512", "avx2", "baseline", "cuda", or "torch" for the twins."""
    kernels = _kernels_for(torch.device(device))
    return "torch" if kernels is None else kernels.variant


def twins_requested() -> bool:
    return _twins_only


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def needs_twin() -> bool:
    """Beyond use_twins(), two cases where an autograd.Function fails: forward mode, in which its jvp gives zeros when
    nested and stops torch.compile, and a torch.func transform inside torch.compile."""
    return _twins_only or in_forward_mode() or (_is_compiling() and torch._C._are_functorch_transforms_active())


def is_traced() -> bool:
    """Whether torch.compile or a torch.func transform is at work, which cannot branch on a tensor's values."""
    return _is_compiling() or torch._C._are_functorch_transforms_active()


def needs_formula() -> bool:
    """In a backward: whether the result will be differentiated again, which a kernel cannot be."""
    return torch.is_grad_enabled() or in_forward_mode()


def _kernels_for(device: torch.device) -> library.Library | None:
    if _twins_only:
        return None
    if device.type == "cpu":
        return library.cpu_library()
    return library.cuda_library("ops", device) if device.type == "cuda" else None


def empty_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


class Function(torch.autograd.Function):
    """The base of each op's autograd.Function. Its first input may have any leading dimensions."""

    @classmethod
    def vmap(cls, info: Any, in_dims: Sequence[int | None], *inputs: Tensor) -> tuple[Any, Any]:
        return _mapped(cls.apply, 1, info, in_dims, *inputs)

    @classmethod
    def apply(cls, *inputs: Tensor) -> Any:
        if torch._C._are_functorch_transforms_active():
            return super().apply(*inputs)
        # torch's own method first inspects forward for default arguments, which takes as long as a small kernel.
        return super(torch.autograd.Function, cls).apply(*inputs)  # type: ignore[misc]


def each_matrix(inputs: Sequence[Tensor]) -> tuple[int, int, Sequence[Tensor]]:
    return 1, math.prod(inputs[0].shape[:-2]), inputs


def each_vertex(inputs: Sequence[Tensor]) -> tuple[int, int, Sequence[Tensor]]:
    return math.prod(inputs[0].shape[:-2]), inputs[0].shape[-2], inputs


def define(
    schema: str,
    *,
    outputs: Callable[..., Any],
    plain: Callable[..., Any],
    launch: Launch,
    batched: int,
    indices: int = 0,
) -> Any:
    """Registers the kernel of this name in csrc/ops/kernels.h as a torch operator, and returns that.

    outputs: allocates the results from the inputs: contiguous, and not filled.
    plain:   the same maths in PyTorch, for devices without the kernel.
    launch:  from the inputs to the grid's batch and count, and the kernel's arrays before the outputs.
    batched: how many of the inputs, from the first, may have any leading dimensions. All outputs have them too.
    indices: how many of the inputs, from the last, hold whole numbers. The others share one floating-point type.
    """
    name = schema.partition("(")[0]

    def run(*inputs: Tensor) -> Any:
        batch, count, arrays = launch(inputs)
        kernels = _kernels_for(inputs[0].device)
        if kernels is None:
            return _each(Tensor.contiguous, plain(*inputs))
        _check_types(name, inputs[: len(inputs) - indices], inputs[len(inputs) - indices :], arrays)
        results = outputs(*inputs)
        written = results if isinstance(results, tuple) else (results,)
        kernels.run(name, batch, count, [*map(Tensor.contiguous, arrays), *written])
        return results

    _OPERATORS.define(schema)
    _OPERATORS.impl(name, run, "CompositeExplicitAutograd")
    _OPERATORS.impl(name, outputs, "Meta")
    operator = getattr(torch.ops.fitmesh, name).default
    if hasattr(torch.library, "register_vmap"):  # Before torch 2.5, vmap loops by itself.
        torch.library.register_vmap(operator, functools.partial(_mapped, operator, batched), lib=_OPERATORS)
    return operator


def _check_types(name: str, reals: Sequence[Tensor], indices: Sequence[Tensor], arrays: Sequence[Tensor]) -> None:
    """A kernel sees only addresses, and would take a float's bits for a vertex number."""
    real = reals[0].dtype
    if (
        real not in (torch.float32, torch.float64)
        or any(tensor.dtype != real for tensor in reals)
        or any(tensor.is_floating_point() for tensor in indices)
        or any(tensor.dtype not in (real, torch.int32) for tensor in arrays)
    ):
        found = ", ".join(str(tensor.dtype).removeprefix("torch.") for tensor in (*reals, *indices))
        raise TypeError(f"{name} needs values that are all float32 or all float64, and int32 indices, not {found}.")


def _mapped(call: Any, batched: int, info: Any, dims: Sequence[int | None], *inputs: Tensor) -> tuple[Any, Any]:
    """The rule for vmap: the mapped dimension becomes one more leading dimension."""
    stacked = [
        x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0) for x, dim in zip(inputs, dims)
    ]
    if all(dim is None for dim in dims[batched:]):
        results = call(*stacked[:batched], *inputs[batched:])
    else:  # What a kernel shares across its batch differs, so each row is a call.
        rows = [call(*row) for row in zip(*stacked)]
        results = tuple(map(torch.stack, zip(*rows))) if isinstance(rows[0], tuple) else torch.stack(rows)
    return results, _each(lambda _: 0, results)


def _each(function: Callable[[Tensor], Any], results: Any) -> Any:
    return tuple(map(function, results)) if isinstance(results, tuple) else function(results)
