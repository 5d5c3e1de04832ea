"""First-order minimisers of any PyTorch energy: Adam and L-BFGS."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Callable

import torch
from torch import Tensor

Energy = Callable[[Tensor], Tensor]
ROUND = 10  # Iterations between searches for new matches.
GAIN = 1e8  # Our energies are about 1e-8, where the optimisers' own epsilons would stop them.


def descend(
    name: str, start: Tensor, energy_near: Callable[[Tensor], Energy], ease: Tensor, iterations: int, step: float
) -> Iterator[Tensor]:
    """Yields the positions after each round.

    `energy_near(x)` is the energy with the matches of x. `ease` (N,1) scales each vertex's moves: about the inverse
    root of its curvature, or 0 to hold it.
    """
    moves = torch.zeros_like(start, requires_grad=True)
    scale = step * ease / ease[ease > 0].median() if name == "adam" else ease / GAIN**0.5
    adam = torch.optim.Adam([moves], lr=1.0) if name == "adam" else None
    for done in range(0, iterations, ROUND):
        energy, count = energy_near(start + scale * moves.detach()), min(ROUND, iterations - done)

        def evaluate(energy: Energy = energy) -> Tensor:
            moves.grad = None
            with torch.enable_grad():
                value = GAIN * energy(start + scale * moves)
            value.backward()
            return value.detach()

        if adam is None:  # New matches are a new function, of which the old curvature knows nothing.
            torch.optim.LBFGS([moves], max_iter=count, line_search_fn="strong_wolfe").step(evaluate)
        else:
            for taken in range(done, done + count):
                adam.param_groups[0]["lr"] = 1 - taken / iterations
                evaluate()
                adam.step()
        yield start + scale * moves.detach()
