"""How a call finds its kernel or its twin, and what makes kernels work under vmap and torch.compile."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fitmesh.native import library
from fitmesh.native.threads import torch_team

# Not torch.library.custom_op: that imports dynamo, which takes over a second, and breaks torch.func.grad.
_OPERATORS = torch.library.Library("fitmesh", "DEF")
_twins_only = False
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)  # New in torch 2.3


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
    def apply(cls, *inputs: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            return super().apply(*inputs)
        # torch's own method first inspects forward for default arguments, which takes as long as a small kernel.
        return super(torch.autograd.Function, cls).apply(*inputs)  # type: ignore[misc]


def contiguous(**tensors: Tensor) -> dict[str, Any]:
    return {name: tensor.contiguous() for name, tensor in tensors.items()}


def define(
    schema: str,
    *,
    outputs: Callable[..., Any],
    plain: Callable[..., Any],
    batched: int,
    arguments: Callable[..., dict[str, Any]] = contiguous,
) -> Any:
    """Registers the kernel of this name in csrc/ops/kernels.h as a torch operator, and returns that.

    schema:    names the inputs and the outputs as the kernel does.
    outputs:   allocates the results from the inputs: contiguous, and not filled.
    plain:     the same maths in PyTorch, for devices without the kernel.
    batched:   how many of the inputs, from the first, may have any leading dimensions. All outputs have them too.
    arguments: from the inputs, by name, to all of the kernel's arguments but the outputs.
    """
    name = _OPERATORS.define(schema)
    operator = getattr(torch.ops.fitmesh, name).default
    parsed = operator._schema
    given, written = ([sys.intern(entry.name) for entry in part] for part in (parsed.arguments, parsed.returns))

    def run(*inputs: Tensor) -> Any:
        named, device = arguments(**dict(zip(given, inputs))), inputs[0].device
        kernels = _kernels_for(device)
        if kernels is None:
            return _each(Tensor.contiguous, plain(*inputs))
        results = outputs(*inputs)
        named.update(zip(written, results if isinstance(results, tuple) else (results,)))
        kernels.run(name, device, team=torch_team(), **named)
        return results

    _OPERATORS.impl(name, run, "CompositeExplicitAutograd")
    _OPERATORS.impl(name, outputs, "Meta")
    if hasattr(torch.library, "register_vmap"):  # Before torch 2.5, vmap loops by itself.
        torch.library.register_vmap(operator, functools.partial(_mapped, operator, batched), lib=_OPERATORS)
    return operator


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
