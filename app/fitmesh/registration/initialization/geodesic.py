"""Proposes maps that keep geodesic distances, which a change of pose barely alters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.energies.interface import robust_weights
from fitmesh.geometry.isometries import ANCHORS, Isometries
from fitmesh.geometry.search import nearest_rows
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.partial import part_scale
from fitmesh.registration.preprocess.pair import Pair


def geodesic_maps(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    if candidates and candidates[0].is_unbent:
        return
    name, (source, target), isometries = "matched along the surface", pair.cells, Isometries(*pair.cells)
    maps = isometries.likeliest()[: 2 * SEARCH.proposals]
    if pair.landmarks is not None and len(pair.landmarks.goals) > 3:
        vertices, goals = pair.landmarks.corners[: ANCHORS // 2, 0], pair.landmarks.goals[: ANCHORS // 2]
        maps.insert(0, isometries.extended(source.owners[vertices], nearest_rows(goals, target.points)))
    for rank, found in enumerate(maps):
        points = trusted(source.seeds, target.points[found.goals], found.misses)
        placement = best_similarity(
            points.goals, points.on(pair.template.surface.points), points.weights, pair.whole_scale
        )
        if not pair.prealigned:
            yield Hypothesis(name, placement, guesses=points, is_spectral=not pair.may_be_partial)
            if pair.target.is_open and rank < SEARCH.proposals:
                yield Hypothesis(
                    name, Similarity(part_scale(pair, -1, 0) / pair.whole_scale).after(placement), guesses=points
                )
        elif not _turns_round(placement):
            yield Hypothesis(name, pair.as_given, guesses=points)


def symmetric_maps(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """The best candidate, composed with each of the source's near-symmetries: back to front, or two limbs exchanged.

    These come from the source alone, so they hold where the target's limbs are fused or cut off.
    """
    best, cells = candidates[0], pair.template.cells
    if best.is_hard:
        places = best.last.scene.placement.inverse()(best.last.deformation.positions(cells.seeds))
        for found in pair.template.symmetries[: SEARCH.proposals]:
            flip = best.guided("flip", trusted(cells.seeds, places[found.goals], found.misses), is_spectral=False)
            if not _turns_round(best_similarity(cells.points, cells.points[found.goals])):
                yield flip
            elif not pair.prealigned:
                yield replace(flip, is_given=False)


def trusted(vertices: np.ndarray, goals: np.ndarray, misses: np.ndarray) -> PointConstraints:
    weights = robust_weights(misses / max(float(np.median(misses)), 1e-6), "cauchy")
    return PointConstraints.at_vertices(vertices, goals, weights)


def _turns_round(motion: Similarity) -> bool:
    """By more than 60 degrees, which the user's own placement rules out."""
    return bool(np.trace(motion.rotation) <= 2)
