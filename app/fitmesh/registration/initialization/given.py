"""Proposes what the user gave: an earlier fit, landmarks, or the two shapes as they lie."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.preprocess.pair import Pair

UNITS = (1.0, 10.0, 100.0, 1000.0, 0.1, 0.01, 0.001, 25.4, 1 / 25.4)  # The ratios of common units of length.
ALIKE = 0.25  # Two sizes are alike when their logarithms differ by less. ICP makes up the rest.
WHOLE, PART = 3, 10  # In one frame, a whole shape may be this many times smaller than the other, and an open one this.


def given(pair: Pair, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    for name, placement, guesses in _placements(pair):
        yield from (Hypothesis(name, placement, side, guesses, is_given=True) for side in pair.sides)


def by_units(pair: Pair, scale: float) -> float:
    """The scale of the target that a change of units gives, if one is like this scale, and else this scale."""
    nearest = min((pair.as_given.scale * unit for unit in UNITS), key=lambda other: abs(np.log(other / scale)))
    return nearest if abs(np.log(nearest / scale)) < ALIKE else scale


def _placements(pair: Pair) -> Iterator[tuple[str, Similarity, PointConstraints | None]]:
    for name, points in ("the previous fit", pair.previous), ("landmarks", pair.landmarks):
        if points is not None:
            yield from ((name, placement, points) for placement in _placed_by(pair, points))
    here, there = pair.source_samples.centre, pair.target_samples.centre
    offset, ratio = lengths(pair.as_given(there) - here), pair.as_given.scale / pair.whole_scale
    smaller, larger = (PART if side.is_open else WHOLE for side in (pair.target, pair.template))
    if pair.prealigned or (1 / smaller < ratio < larger and offset < max(ratio, 1) / 2):
        yield "as given", pair.as_given, None
    if not pair.prealigned and max(abs(np.log(ratio)), offset) > SEARCH.elsewhere:
        yield "centred", Similarity(pair.whole_scale, shift=here - pair.whole_scale * there), None


def _placed_by(pair: Pair, points: PointConstraints) -> Iterator[Similarity]:
    spots = points.on(pair.template.surface.points)
    if pair.prealigned:
        yield pair.as_given
    elif len(spots) >= 3:
        yield best_similarity(points.goals, spots, points.weights, pair.whole_scale)
        if pair.may_be_partial:  # Then the areas may say nothing of the size.
            scale = by_units(pair, best_similarity(points.goals, spots, points.weights).scale)
            if abs(np.log(scale / pair.whole_scale)) > SEARCH.elsewhere:
                yield best_similarity(points.goals, spots, points.weights, scale)
