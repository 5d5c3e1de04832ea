"""Finds the landmarks that contradict the rest, such as a pair with left and right swapped, and does without them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.deformation.graph import MATERIAL
from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, clearly_below
from fitmesh.registration.initialization.scoring import least_cost
from fitmesh.registration.initialization.search import initialize
from fitmesh.registration.parameters import FINALS
from fitmesh.registration.preprocess.pair import Pair

WRUNG = 1.5 * MATERIAL.yielding  # Beyond this strain, the source may have been wrung to meet a wrong landmark.


def initialize_without_outliers(pair: Pair) -> list[Candidate]:
    """The finalists, the winner first. In their scenes the outliers have no weight."""
    candidates, landmarks = initialize(pair), pair.landmarks
    if landmarks is None or len(landmarks.weights) <= 3:  # So few cannot outvote one.
        return candidates
    misses = _misses(landmarks, candidates[0])
    if not candidates[0].is_good or candidates[0].last.deformation.strain() > WRUNG:
        unguided = initialize(replace(pair, landmarks=None))[0]
        others = _misses(landmarks, unguided)
        if unguided.cost < clearly_below(candidates[0].cost, least_cost(pair.template, FINALS)):
            if np.median(others) > SEARCH.elsewhere / 2:
                return [replace(candidates[0], is_misled=True), *candidates[1:]]
            misses = others
    sound = misses <= max(SEARCH.elsewhere, 3 * np.median(misses))
    if sound.all():
        return candidates
    return initialize(replace(pair, landmarks=replace(landmarks, weights=sound / sound.sum())))


def _misses(landmarks: PointConstraints, candidate: Candidate) -> np.ndarray:
    return lengths(landmarks.moved(candidate.last.scene.placement).offsets(candidate.last.deformation))
