"""Proposes what the user gave: an earlier fit, landmarks, or the two shapes as they lie."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import POSED, RIGID, Hypothesis
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.preprocess.pair import PART, Pair
from fitmesh.registration.shared_borders import near_borders
from fitmesh.registration.state import Registration, Scene

ALIKE = 0.25  # Two sizes are alike when their logarithms differ by less. ICP makes up the rest.
STARTS = 16  # So many are tried around a closed curve.


def given(pair: Pair) -> Iterator[Hypothesis]:
    """Only what is placed by the landmarks or by an earlier fit heeds the landmarks from the start."""
    here, there = pair.source_samples.centre, pair.target_samples.centre
    offset, ratio = lengths(pair.as_given(there) - here), pair.as_given.scale / pair.whole_scale
    centred = Similarity(pair.whole_scale, pair.as_given.rotation, here).after(Similarity(shift=-there))
    for side in pair.sides:
        for name, points in ("the previous fit", pair.previous), ("landmarks", pair.landmarks):
            for held in _as_points(pair, points) if points else ():
                for placement in _placed_by(pair, held):
                    yield from either_outline(Hypothesis(name, Scene(pair, placement, side, False, held, True), POSED))
        if pair.prealigned or (1 / PART < ratio < PART and offset < max(ratio, 1) / 2):
            yield from either_outline(Hypothesis("as given", Scene(pair, pair.as_given, side)))
            yield Hypothesis("as given", Scene(pair, pair.as_given, side), RIGID)
        elif not pair.is_mirrored:
            yield from either_outline(Hypothesis("centred", Scene(pair, centred, side)))


def either_outline(hypothesis: Hypothesis) -> Iterator[Hypothesis]:
    """Two open surfaces may end in the same place, or may have been cut anywhere.

    A placement that brings no two borders near each other would make the same trial twice.
    """
    pair, scene = hypothesis.scene.pair, replace(hypothesis.scene, shares_outline=True)
    yield hypothesis
    if pair.template.is_open and pair.target.is_open and not pair.target.is_cloud:
        start = Registration.of(scene, pair.template.graph(SMALL).at_rest())
        if scene.guesses or near_borders(start):
            yield replace(hypothesis, scene=scene)


def by_units(pair: Pair, scale: float) -> float:
    """The scale of the target that a change of units gives, if one is like this scale, and else this scale."""
    nearest = min(pair.unit_scales, key=lambda other: abs(np.log(other / scale)), default=scale)
    return nearest if abs(np.log(nearest / scale)) < ALIKE else scale


def _as_points(pair: Pair, points: PointConstraints) -> Iterator[PointConstraints]:
    """A curve does not say which way it runs, nor where a closed one starts. So for each direction of the longest,
    this finds the start from which a similarity meets all landmarks best."""
    if not points.curves:
        yield points
        return
    spots, longest = points.on(pair.template.surface.points), max(points.curves, key=lambda c: c.stop - c.first)
    even = replace(points, weights=np.repeat(1 / points.sizes / len(points.sizes), points.sizes))
    if pair.prealigned:
        yield even.held(pair.as_given.inverse()(spots))
        return
    # A straight curve leaves a turn open, which the other landmarks' centres settle.
    own, other = (
        np.repeat(np.add.reduceat(side, even.firsts) / even.sizes[:, None], even.sizes, 0)
        for side in (spots, even.goals)
    )
    own[longest.rows], curve = spots[longest.rows], even.goals[longest.rows]

    def tried(way: np.ndarray) -> tuple[float, PointConstraints]:
        other[longest.rows] = way
        held = even.held(best_similarity(own, other, even.weights)(spots))
        return float(even.weights @ lengths(best_similarity(spots, held.goals, even.weights)(spots) - held.goals)), held

    for way in curve, curve[::-1]:
        starts = np.arange(STARTS if longest.closed else 1) * len(way) // STARTS
        yield min((tried(np.roll(way, start, axis=0)) for start in starts), key=lambda found: found[0])[1]


def _placed_by(pair: Pair, points: PointConstraints) -> Iterator[Similarity]:
    spots = points.on(pair.template.surface.points)
    if pair.prealigned:
        yield pair.as_given
    elif len(spots) >= 3:
        yield best_similarity(points.goals, spots, points.weights, pair.whole_scale)
        if pair.may_be_partial:  # Then the areas may say nothing of the size.
            scale = by_units(pair, best_similarity(points.goals, spots, points.weights).scale)
            yield best_similarity(points.goals, spots, points.weights, scale)
