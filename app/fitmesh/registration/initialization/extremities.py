"""Proposes a candidate's trunk with its limbs sent elsewhere: to the target's, or to each other's places."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.cells import DISTINCT, Cells
from fitmesh.geometry.search import floats, nearest_rows
from fitmesh.registration.initialization.hypothesis import POSED, RELAXED, Candidate, Hypothesis

RING = 0.07  # The width of the rings whose centres make a limb's axis, as a share of its length.
# Two tips are compared by the distance between their signatures, which are unit vectors.
STAYING = 0.1  # What it adds to move a tip by the mean geodesic distance.
UNLIKE = 0.6  # Beyond this, a tip is left where it is.
TWINS, APART = 2, 0.8  # So many pairs of limbs are exchanged. Their tips lie this share of the mean distance apart.


class Limbs(NamedTuple):
    signatures: np.ndarray  # (T,3) of the distances from each tip to the trunk, which no pose or length changes.
    lengths: np.ndarray
    depths: np.ndarray  # (T,C) of each cell: 0 at the tip, and 1 where the trunk begins.

    @classmethod
    def of(cls, cells: Cells, trunk: np.ndarray, axes: np.ndarray) -> Limbs:
        distances = cells.distances[cells.tips]
        signatures, lengths = distances[:, trunk] @ axes, distances[:, trunk].min(1) + cells.spacing
        signatures /= np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-12
        return cls(signatures, lengths, distances / lengths[:, None])


def matched_extremities(candidate: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Each limb goes to the target's limb that grows from the same place."""
    from scipy.optimize import linear_sum_assignment  # A fifth of a second, which an easy fit never needs.

    (source, target), last = candidate.pair.cells, candidate.last
    (trunk, axes), places = source.trunk, floats(last.scene.placement(target.points))
    landed = nearest_rows(last.deformation.positions(source.seeds), places)
    own, other = Limbs.of(source, trunk, axes), Limbs.of(target, landed[trunk], axes)
    ways = target.distances[landed[source.tips]][:, target.tips] / target.mean_distance
    costs = np.linalg.norm(own.signatures[:, None] - other.signatures, axis=2) + STAYING * ways.clip(max=0.5)
    matches = zip(*linear_sum_assignment(costs.clip(max=UNLIKE)))
    if moving := [(a, other.depths[b]) for a, b in matches if costs[a, b] < UNLIKE and ways[a, b] > DISTINCT / 2]:
        for stages in [POSED, RELAXED][: 1 + last.is_whole]:
            yield candidate.varied(*_sent(candidate, own, moving, places), stages)


def exchanged_limbs(candidate: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Two legs grow from nearly one place. The source alone says which are alike, so the target's may be fused."""
    source, last = candidate.pair.template.cells, candidate.last
    own, gaps = Limbs.of(source, *source.trunk), source.distances[source.tips][:, source.tips]
    costs = np.linalg.norm(own.signatures[:, None] - own.signatures, axis=2)
    costs += abs(np.log(own.lengths[:, None] / own.lengths))
    together = gaps < np.maximum.outer(own.lengths, own.lengths)  # On one limb, as a knee and its foot are.
    costs[together | (gaps < APART * source.mean_distance)] = np.inf
    for _twins in range(TWINS):
        if costs.min(initial=np.inf) > 2 * UNLIKE:
            return
        a, b = np.unravel_index(costs.argmin(), costs.shape)
        costs[together[a] | together[b]] = costs[:, together[a] | together[b]] = np.inf
        sent = _sent(candidate, own, [(a, own.depths[b]), (b, own.depths[a])], last.deformation.positions(source.seeds))
        yield candidate.varied(*sent, RELAXED if last.is_whole else POSED)


def _sent(
    candidate: Candidate, own: Limbs, moving: Iterable[tuple[int, np.ndarray]], places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Goals and weights that lay each moving limb along the centres of another's rings, from the depths of `places`."""
    samples = candidate.pair.source_samples
    depths = own.depths[:, candidate.pair.template.cells.owners[samples.numbers]]
    goals, weights = candidate.last.deformation.positions(samples.numbers), samples.areas.copy()
    for number, other in moving:
        limb, inside = (depths[number] < 1) & (depths.argmin(0) == number), other <= max(2, other.min())
        near = 1 / (1 + ((depths[number, limb, None] - other[inside]) / RING) ** 2)
        near *= near * near
        goals[limb] = near @ places[inside] / near.sum(1, keepdims=True)
        weights[limb] *= 4 * (1 - depths[number, limb]) ** 4
    return goals, weights
