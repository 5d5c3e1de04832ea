"""Tools for people who write a backward of their own, or who doubt ours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.ops.dispatch import twins_requested, use_twins

_STEP = 1e-6  # Of an input's spread. Near the cube root of float64's epsilon, where central differences are best.


def with_backward(function: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with `backward(inputs, output, grad_output)` in place of its own backward.

    `inputs` is the tuple of arguments, and `grad_output` is shaped like `output`: a tensor or a tuple of them.
    `backward` returns one gradient, or None, for each argument; those at the end may be left out. Under
    `use_twins()` the result is plain `function` again, which is what `check_gradients` compares it with.
    """

    class OwnBackward(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*inputs: Any) -> Any:
            return function(*inputs)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.others = [None if isinstance(value, Tensor) else value for value in inputs]
            ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in inputs), *_tuple(output))
            ctx.single = isinstance(output, Tensor)

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            saved = ctx.saved_tensors
            inputs = tuple(other if tensor is None else tensor for tensor, other in zip(saved, ctx.others))
            output, grad = (saved[-1], grads[0]) if ctx.single else (saved[len(inputs) :], grads)
            given = _tuple(backward(inputs, output, grad))
            return given + (None,) * (len(inputs) - len(given))

    return lambda *inputs: function(*inputs) if twins_requested() else OwnBackward.apply(*inputs)


@dataclass(frozen=True)
class GradientCheck:
    """The element where a backward agrees worst with its references. It is true if that is within tolerance."""

    ok: bool
    input: int  # The argument's position
    element: tuple[int, ...]
    error: float  # As a share of the largest gradient of that input
    backward: float
    autograd: float | None  # None where there is no twin
    finite_difference: float

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        autograd = "has no twin" if self.autograd is None else f"{self.autograd:.9g}"
        return (
            f"{'Gradients agree' if self.ok else 'GRADIENTS DISAGREE'}. Worst: input {self.input}, element "
            f"{self.element}, off by {self.error:.1e}: backward {self.backward:.9g}, autograd {autograd}, "
            f"finite difference {self.finite_difference:.9g}."
        )


def check_gradients(
    function: Callable[..., Any],
    *inputs: Any,
    twin: Callable[..., Any] | None = None,
    tolerance: float = 1e-5,
    samples: int = 500,
) -> GradientCheck:
    """Compares the backward of `function(*inputs)` with autograd and with finite differences, in float64.

    The inputs that require a gradient are checked; if none does, all float tensors are. Autograd runs on `twin`, or
    else on `function` under `use_twins()`, and sees every element. Finite differences see up to `samples` elements
    of each input, the one where autograd differs most among them.
    """
    floats = [i for i, value in enumerate(inputs) if isinstance(value, Tensor) and value.is_floating_point()]
    checked = [i for i in [i for i in floats if inputs[i].requires_grad] or floats if inputs[i].numel()]
    if not checked:
        raise ValueError("check_gradients needs at least one floating-point tensor, not empty, among the inputs.")
    values = list(inputs)
    for i in floats:
        values[i] = inputs[i].detach().double().contiguous().clone().requires_grad_(i in checked)
    leaves, random = [values[i] for i in checked], torch.Generator().manual_seed(0)

    with torch.enable_grad():
        output = _flat(function(*values))
        mix = torch.randn(output.shape, generator=random, dtype=torch.float64).to(output.device)
        by_hand = _gradients(output, mix, leaves)
        with use_twins():
            plain = _flat((twin or function)(*values))
        by_autograd = None if twin is None and _has_own_backward(plain) else _gradients(plain, mix, leaves)

    def evaluate() -> Tensor:
        return _flat(function(*values)).detach()

    results = []
    for k, (position, leaf) in enumerate(zip(checked, leaves)):
        given, reference = by_hand[k], (by_autograd or by_hand)[k]
        gaps = (given - reference).abs().nan_to_num(nan=torch.inf)
        elements = torch.cat([gaps.argmax()[None], torch.randperm(len(given), generator=random)[:samples]])
        slopes, bends = _differences(evaluate, mix, leaf.detach().view(-1), elements.tolist())
        size = max(*(part.nan_to_num(0, 0, 0).abs().max().item() for part in (slopes, reference, bends)), 1e-300)
        errors = torch.maximum(gaps[elements], (given[elements] - slopes).abs().nan_to_num(nan=torch.inf)) / size
        worst = int(errors.argmax())
        element, error = int(elements[worst]), errors[worst].item()
        place = tuple(int(i) for i in np.unravel_index(element, tuple(leaf.shape)))
        autograd = None if by_autograd is None else reference[element].item()
        numbers = given[element].item(), autograd, slopes[worst].item()
        results.append(GradientCheck(error <= tolerance, position, place, error, *numbers))
    return max(results, key=lambda result: result.error)


def _differences(evaluate: Callable[[], Tensor], mix: Tensor, flat: Tensor, elements: Sequence[int]) -> Tensor:
    """Rows of slopes along each element of `flat`, and of how much those change over a hundred steps.

    The second is the yardstick where a gradient vanishes, as at a rest pose.
    """
    spread, largest = (flat.max() - flat.min()).item(), flat.abs().max().item()
    step, centre, rows = max(_STEP * (spread or largest or 1), _STEP**2 * largest), evaluate(), []
    for element in elements:
        middle, slopes = flat[element].item(), []
        for value in (middle + step, middle - step):
            flat[element] = value
            slopes.append(((evaluate() - centre) @ mix).item() / (value - middle))
        flat[element] = middle
        rows.append([(slopes[0] + slopes[1]) / 2, 100 * (slopes[0] - slopes[1])])
    return torch.tensor(rows, dtype=torch.float64).T


def _gradients(output: Tensor, mix: Tensor, leaves: Sequence[Tensor]) -> list[Tensor]:
    found = (
        torch.autograd.grad(output, leaves, mix, allow_unused=True) if output.requires_grad else [None] * len(leaves)
    )
    return [(torch.zeros_like(leaf) if grad is None else grad).flatten().cpu() for leaf, grad in zip(leaves, found)]


def _has_own_backward(output: Tensor) -> bool:
    """Whether an autograd.Function remains in the graph, so that autograd would only repeat the backward."""
    pending, seen = [output.grad_fn], set()
    while pending:
        node = pending.pop()
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return True
        if node is not None and node not in seen:
            seen.add(node)
            pending += [source for source, _ in node.next_functions]
    return False


def _flat(output: Any) -> Tensor:
    return torch.cat([part.flatten().double() for part in _tuple(output)])


def _tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)
