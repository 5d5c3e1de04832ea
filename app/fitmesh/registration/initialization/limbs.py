"""The source's limbs, and a proposer for those that fell short of the target's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis
from fitmesh.registration.parameters import SMALL, TURN
from fitmesh.registration.preprocess.pair import Pair

LENGTH = 0.43  # Of a limb, as a share of the way to the nearest other tip. Below a half, no two limbs overlap.
SPOT = 0.04  # The radius of a spot that nothing has reached.


class Limb(NamedTuple):
    from_tip: np.ndarray  # The geodesic distance of each of the pair's source samples.
    length: float


def limbs_of(pair: Pair) -> list[Limb]:
    """The parts around the source's extremities."""
    graph, cells = pair.template.graph(SMALL), pair.template.cells
    if len(graph.nodes) < SMALL.nodes // 2 or len(cells.tips) < 3:
        return []
    both = zip(from_tips(pair, graph.samples), cells.distances[cells.tips][:, cells.tips])
    return [Limb(near, float(np.sort(tips)[1]) * LENGTH) for near, tips in both]


def from_tips(pair: Pair, samples: Samples) -> np.ndarray:
    """(T,K) the geodesic distance from each of the source's extremities to each of these samples of it."""
    graph, cells = pair.template.graph(SMALL), pair.template.cells
    return (graph.skinning[samples.numbers] @ cells.distances[cells.tips][:, cells.owners[graph.seeds]].T).T


def reaching_limbs(candidate: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Sends a limb's tip to a part of the target that nothing has reached, and keeps the body where it is.

    Left alone, a hand that fell short sticks to the hip, and the hip grows a spike to cover the target's hand.
    """
    limbs = limbs_of(candidate.pair)
    source = candidate.last.deformation.surface()
    for spot in _unreached(candidate) if limbs else ():
        gaps = [lengths(source.points[limb.from_tip.argmin()] - spot) for limb in limbs]
        for limb in (limbs[n] for n in np.argsort(gaps)[:2] if gaps[n] < 2 * limbs[n].length):
            tip, goals = limb.from_tip.argmin(), source.points.copy()
            weights = source.areas * (limb.from_tip > limb.length) * (lengths(goals - spot) > 2 * SPOT)
            goals[tip], weights[tip] = spot, 1 - weights.sum()
            yield candidate.varied(goals, weights)


def _unreached(candidate: Candidate) -> Iterator[np.ndarray]:
    """The target's two spots that lie furthest off the source, among others like them, since a lone point is noise."""
    last = candidate.last
    target = last.scene.samples(SMALL.samples, last.overlap[1])
    found = Nearest.of(target, last.deformation.surface(), TURN)
    heights = abs(dots(found.hits.spots - target.points, found.hits.normals))
    heights *= (1 - target.rejected) * last.overlap[1].at(target)
    far = heights > SPOT / 3
    points, heights = target.points[far], heights[far]
    gaps = lengths(points[:, None] - points)
    for _ in range(2):
        if not heights.any():
            return
        spot = ((gaps < SPOT) @ heights * heights).argmax()
        yield points[spot]
        heights = heights * (gaps[spot] > 3 * SPOT)
