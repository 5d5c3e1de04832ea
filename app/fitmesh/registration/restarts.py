"""Cheap stand-ins for the search, where an earlier fit is probably right."""

from __future__ import annotations

from dataclasses import replace

from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import Candidate, promoted, ranked, tried
from fitmesh.registration.initialization.placements import wholes
from fitmesh.registration.initialization.search import Outcome
from fitmesh.registration.preprocess.pair import Pair

DIFFERENT, MARGIN = (
    0.04,
    0.03,
)  # A challenger lies this far from the earlier fit, and costs this much less.
HANDICAP = 0.05  # A mirror image has to cost this much less again.


def followed(pair: Pair, mirror: bool | str) -> Outcome:
    """Goes on from the earlier fit."""
    return Outcome([promoted(_incumbent(pair))], None, None)


def challenged(pair: Pair, mirror: bool | str) -> Outcome:
    """The same, unless a rigid placement does clearly better. That finds the answer if the two shapes are alike."""
    incumbent = _incumbent(pair)
    hands = [incumbent.pair, *([incumbent.pair.mirrored(HANDICAP)] if mirror else [])]
    others = ranked(tried(seed) for hand in hands for seed in wholes(hand))
    rivals = [one for one in others if one.cost < incumbent.cost and one.distance(incumbent) > DIFFERENT]
    best = promoted(incumbent)
    better = [one for one in map(promoted, rivals[:2]) if one.cost < best.cost - MARGIN]
    return Outcome(ranked([best, *better])[:1], None, None)


def _incumbent(pair: Pair) -> Candidate:
    """It is scored without the gain of staying near the earlier fit."""
    plain = {one: replace(one, previous=None) for one in pair.alternatives()}
    seeds = [seed for one in plain for seed in given(one) if seed.scene.guesses is one.previous]
    return ranked(tried(replace(seed, scene=replace(seed.scene, pair=plain[seed.scene.pair]))) for seed in seeds)[0]
