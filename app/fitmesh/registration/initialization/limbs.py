"""Proposes moves of whole limbs. ICP cannot turn a hand back round, or take a leg off the other leg."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fitmesh.deformation.graph import MATERIAL
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import dots, lengths, unit
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.scoring import SCORE
from fitmesh.registration.parameters import FROM_AFAR
from fitmesh.registration.preprocess.pair import Pair

# Lengths are shares of the source's diagonal.
LONGEST = 0.22  # A limb is twisted up to this far from its tip.
ALIKE = 0.2  # Two limbs may be swapped when their distances to the other tips agree within this share.
RING = 0.07  # The width of the rings whose centres make a limb's axis, as a share of its length.
TWIST = 2 * np.pi / 3  # With this each way, ICP never has more than a sixth of a turn left to make.


class Limb(NamedTuple):
    from_tip: np.ndarray  # The geodesic distance of each of the pair's source samples.
    length: float  # So short that no two limbs overlap.
    to_tips: np.ndarray


def limbs_of(pair: Pair) -> list[Limb]:
    """The parts around the source's extremities."""
    graph, cells = pair.template.graph(FROM_AFAR), pair.template.cells
    if len(graph.nodes) < FROM_AFAR.nodes // 2 or len(cells.tips) < 3:
        return []
    both = zip(from_tips(pair, graph.samples), cells.distances[cells.tips][:, cells.tips])
    return [Limb(near, float(np.sort(tips)[1]) * (0.5 - RING), tips) for near, tips in both]


def from_tips(pair: Pair, samples: Samples) -> np.ndarray:
    """(T,K) the geodesic distance from each of the source's extremities to each of these samples of it."""
    graph, cells = pair.template.graph(FROM_AFAR), pair.template.cells
    return (graph.skinning[samples.numbers] @ cells.distances[cells.tips][:, cells.owners[graph.seeds]].T).T


def reaching_limbs(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Sends a limb's tip to a part of the target that nothing has reached, and keeps the body where it is.

    Left alone, a hand that fell short sticks to the hip, and the hip grows a spike to cover the target's hand.
    """
    limbs = limbs_of(pair)
    for candidate in _worth_reaching_from(candidates):
        source = candidate.last.deformation.surface()
        for spot in _unreached(candidate):
            gaps = [lengths(source.points[limb.from_tip.argmin()] - spot) for limb in limbs]
            for limb in (limbs[n] for n in np.argsort(gaps)[:2] if gaps[n] < 2 * limbs[n].length):
                tip, goals = limb.from_tip.argmin(), source.points.copy()
                weights = source.areas * (limb.from_tip > limb.length) * (lengths(goals - spot) > 2 * SCORE.off)
                goals[tip], weights[tip] = spot, 1 - weights.sum()
                yield candidate.varied("reach", goals, weights)


def swapped_limbs(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """For each two limbs that are alike, sends each to the other's place."""
    if candidates[0].is_good:
        return
    source = candidates[0].last.deformation.surface()
    for (a, one), (b, other) in combinations(enumerate(limbs_of(pair)), 2):
        unlike = np.delete(abs(one.to_tips - other.to_tips), [a, b]).max() > ALIKE * one.to_tips.mean()
        if unlike or min(one.length, other.length) < LONGEST / 2:
            continue
        goals, depths = source.points.copy(), [limb.from_tip / limb.length for limb in (one, other)]
        for own, others in depths, depths[::-1]:
            goals[own < 1] = axis(source.points, others, own[own < 1])
        yield candidates[0].varied("swap", goals, source.areas * (abs(np.minimum(*depths) - 1) > ALIKE))


def twisted_limbs(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Turns all limbs about their axes, each way. `crossover` then takes whichever limbs gained by that."""
    deformation = candidates[0].last.deformation
    if candidates[0].is_good and deformation.strain() < 0.7 * MATERIAL.yielding:  # No limb has turned far.
        return
    source, limbs = deformation.surface(), limbs_of(pair)
    for angle in (TWIST, -TWIST) if limbs else ():
        yield candidates[0].varied("twist", twisted(source.points, limbs, angle), source.areas)


def twisted(points: np.ndarray, limbs: list[Limb], angle: float) -> np.ndarray:
    """The outer half of each limb turns by the whole angle, and its root not at all."""
    goals = points.copy()
    for limb in limbs:
        depths = limb.from_tip / min(LONGEST, limb.length)
        inside = depths < 1
        outer, pivots, inner = (axis(points, depths, depths[inside] + 2 * RING * step) for step in (-1, 0, 1))
        turns = unit(outer - inner) * angle * (2 - 2 * depths[inside, None]).clip(0, 1)
        goals[inside] = pivots + Rotation.from_rotvec(turns).apply(goals[inside] - pivots)
    return goals


def _worth_reaching_from(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best and its closest rival. After those, only a candidate that clearly gained by reaching tries again."""
    best, *close = (other for other in candidates if other.cost <= SEARCH.close * candidates[0].cost)
    parents = [other.hypothesis.parent for other in candidates if other.hypothesis.move == "reach"]
    if not parents:
        return [best, *[other for other in close if other.apart(best) > SEARCH.elsewhere / 3][:1]]
    for candidate in best, *close:
        parent = candidate.hypothesis.parent
        if parent and candidate.hypothesis.move == "reach" and SEARCH.tie**0.5 * candidate.cost < parent.cost:
            return [] if candidate in parents else [candidate]
    return []


def _unreached(candidate: Candidate) -> Iterator[np.ndarray]:
    """The target's two spots that lie furthest off the source, among others like them, since a lone point is noise."""
    last = candidate.last
    target = last.scene.samples(FROM_AFAR, last.overlap[1])
    found = Nearest.of(target, last.deformation.surface(), SCORE.normals)
    heights = abs(dots(found.hits.spots - target.points, found.hits.normals))
    heights *= (1 - target.rejected) * last.overlap[1].at(target)
    far = heights > SCORE.off / 3
    points, heights = target.points[far], heights[far]
    gaps = lengths(points[:, None] - points)
    for _ in range(2):
        if not heights.any():
            return
        spot = ((gaps < SCORE.off) @ heights * heights).argmax()
        yield points[spot]
        heights = heights * (gaps[spot] > 3 * SCORE.off)


def axis(points: np.ndarray, depths: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The centres of a limb's rings at some depths, which run from 0 at the tip to 1 at the root."""
    inside = depths <= max(2, depths.min())
    near = 1 / (1 + ((at[:, None] - depths[inside]) / RING) ** 2) ** 3
    return near @ points[inside] / near.sum(1, keepdims=True)
