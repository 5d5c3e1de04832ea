"""Proposes a candidate's trunk with each limb sent to the target's limb that grows from the same place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.geometry.cells import DISTINCT, Cells
from fitmesh.geometry.search import floats, nearest_rows
from fitmesh.registration.initialization.hypothesis import POSED, RELAXED, Candidate, Hypothesis

TRUNK = 0.4  # This share of the cells, the most central, is the trunk.
RING = 0.07  # The width of the rings whose centres make a limb's axis, as a share of its length.
# Two tips are compared by the distance between their signatures, which are unit vectors.
STAYING = 0.1  # What it adds to move a tip by the mean geodesic distance.
UNLIKE = 0.6  # Beyond this, a tip is left where it is.


def matched_extremities(candidate: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """The geodesic distances from a tip to the trunk, less their mean, depend on neither the limb's pose nor length.

    Two legs may grow from nearly one place, so the three exchanges that cost least are proposed too.
    """
    pair = candidate.pair
    source, target = pair.cells
    samples = pair.source_samples
    if not len(source.tips) or not len(target.tips):
        return
    trunk = np.argsort(source.distances @ source.areas)[: int(TRUNK * len(source.seeds)) + 1]
    axes = np.linalg.svd(source.points[trunk] - source.points[trunk].mean(0), full_matrices=False)[0]
    from scipy.optimize import linear_sum_assignment  # A fifth of a second, which an easy fit never needs.

    last = candidate.last
    places = floats(last.scene.placement(target.points))
    landed = nearest_rows(last.deformation.positions(source.seeds), places)
    (here, own), (there, others) = _limbs(source, trunk, axes), _limbs(target, landed[trunk], axes)
    ways = target.distances[landed[source.tips]][:, target.tips] / target.mean_distance
    costs = np.linalg.norm(here[:, None] - there, axis=2) + STAYING * ways.clip(max=0.5)
    rows, columns = linear_sum_assignment(costs.clip(max=UNLIKE))
    chosen = costs[rows][:, columns]
    regrets = np.triu(chosen + chosen.T - np.add.outer(*[chosen.diagonal()] * 2), 1) + np.tri(len(rows)) * UNLIKE
    swaps = [np.unravel_index(n, regrets.shape) for n in np.argsort(regrets, None)[:3] if regrets.flat[n] < UNLIKE]
    for swap in [], *map(list, swaps):
        partners, goals, weights = columns.copy(), last.deformation.surface().points.copy(), samples.areas.copy()
        partners[swap] = partners[swap[::-1]]
        moving = [(a, b) for a, b in zip(rows, partners) if costs[a, b] < UNLIKE and ways[a, b] > DISTINCT / 2]
        for a, b in moving:
            depths = own[a, source.owners[samples.numbers]]
            limb = (depths < 1) & (own.argmin(0) == a)[source.owners[samples.numbers]]
            goals[limb] = _axis(places, others[b], depths[limb])
            weights[limb] *= 4 * (1 - depths[limb]) ** 4
        for stages in [POSED, RELAXED][: bool(moving) * (1 + (last.is_whole and not swap))]:
            yield candidate.varied(goals, weights, stages)


def _limbs(cells: Cells, trunk: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tip's signature, and each cell's depth from it: 0 at the tip, and 1 where the trunk begins."""
    distances = cells.distances[cells.tips]
    to_trunk = distances[:, trunk]
    signatures = to_trunk @ axes
    reach = to_trunk.min(1, keepdims=True) + cells.spacing
    return signatures / (np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-12), distances / reach


def _axis(points: np.ndarray, depths: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The centres of a limb's rings at some depths, which run from 0 at the tip to 1 at the root."""
    inside = depths <= max(2, depths.min())
    near = 1 / (1 + ((at[:, None] - depths[inside]) / RING) ** 2) ** 3
    return near @ points[inside] / near.sum(1, keepdims=True)
