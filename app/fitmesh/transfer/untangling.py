"""Mending the few elements that even a smooth map crushes, since they are flat, or large beside its curvature."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import lengths, sum_by
from fitmesh.transfer.elements import Block, determinants, jacobian_ratios, rest_jacobians

# Each pass has the ratio of the Jacobian below which an element is mended, the ratio that it should get, and the height
# over the source that a node needs to move. So the surface gives way only to an element that would stay inverted.
_PASSES = (0.2, 0.3, 0.1), (0.0, 0.1, -1.0)
_STAYING = 1e-3  # The cost of moving a node, beside the squared shortfall of a ratio.
_RINGS = 2


def untangled(
    blocks: list[Block], before: np.ndarray, after: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`after` with nodes moved around crushed solid elements, and all elements' ratios. All lengths have one unit."""
    ratios = [jacobian_ratios(block, before, after) for block in blocks]
    for crushed, wanted, least_height in _PASSES:
        near = [own <= crushed for own in ratios]
        if not any(map(np.any, near)):
            continue
        for _ in range(_RINGS):
            is_free = np.zeros(len(after), bool)
            for (_, cells), chosen in zip(blocks, near):
                is_free[cells[chosen]] = True
            near = [np.asarray(is_free[cells].any(axis=1)) for _, cells in blocks]
        patches = [(kind, cells[chosen]) for (kind, cells), chosen in zip(blocks, near)]
        # A node's height and its move are measured by the radius of its smallest element.
        used, radii = np.unique(np.hstack([cells.ravel() for _, cells in patches])), np.full(len(after), np.inf)
        for _, cells in patches:
            np.minimum.at(
                radii, cells, lengths(before[cells] - before[cells].mean(axis=1)[:, None]).max(axis=1)[:, None]
            )
        reach = radii[used] * (is_free[used] & (heights[used] > least_height * radii[used]))
        local = [(kind, np.searchsorted(used, cells)) for kind, cells in patches]
        moved, mended = after.copy(), [own.copy() for own in ratios]
        moved[used] = _relaxed(local, before[used], after[used], reach[:, None], wanted)
        for own, chosen, patch in zip(mended, near, patches):
            own[chosen] = jacobian_ratios(patch, before, moved)
        if (np.hstack(mended) <= 0).sum() <= (np.hstack(ratios) <= 0).sum():
            after, ratios = moved, mended
    return after, np.hstack(ratios)


def _relaxed(
    blocks: list[Block], before: np.ndarray, after: np.ndarray, reach: np.ndarray, wanted: float
) -> np.ndarray:
    from scipy.optimize import minimize

    rests = [1 / rest_jacobians(kind, before[cells]) for kind, cells in blocks]

    def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
        moved, total, slope = after + reach * steps.reshape(-1, 3), _STAYING * steps @ steps, 2 * _STAYING * steps
        for (kind, cells), rest in zip(blocks, rests):
            frames = kind.frames(moved[cells])
            ratios = rest * determinants(frames)
            element, point = short = np.nonzero(ratios < wanted)
            lacks, rows = wanted - ratios[short], frames[short]
            cofactors = np.cross(rows[:, [1, 2, 0]], rows[:, [2, 0, 1]]) * (2 * lacks * rest[short])[:, None, None]
            pulls = kind.gradients[point].swapaxes(1, 2) @ cofactors
            total += lacks @ lacks
            slope -= (reach * sum_by(cells[element].ravel(), pulls.reshape(-1, 3), len(after))).ravel()
        return total, slope

    found = minimize(cost, np.zeros(after.size), jac=True, method="L-BFGS-B", options={"maxiter": 300})
    return after + reach * found.x.reshape(-1, 3)
