"""Places each limb's end, such as a head, a foot or a hand, anew as a rigid part.

A small graph cannot see a nose, so the pull of the neck decides how the head sits. Rigid ICP feels no such pull.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.similarity import CUBE_SYMMETRIES, best_similarity, rotations_about
from fitmesh.geometry.surface import lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis
from fitmesh.registration.initialization.limbs import from_tips, limbs_of
from fitmesh.registration.initialization.rigid import PROBES, Motions, best_motions
from fitmesh.registration.initialization.scoring import SCORE
from fitmesh.registration.parameters import FINALS
from fitmesh.registration.preprocess.pair import Pair

END = 0.1  # The length of a limb's end, as a share of the source's diagonal.
NECK = 1.5  # With the joint above it, an end is this many times as long.
IN_PLACE = 0.04  # An end that would move by less than this share of its length stays.
ANY_TURN = CUBE_SYMMETRIES[np.linalg.det(CUBE_SYMMETRIES) > 0]
SMALL_TURN = rotations_about(0.35 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]))


def turned_ends(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Each end may turn any way, with the joint above it. `crossover` then takes whichever ends gained by that."""
    if not candidates[0].is_near_perfect and (found := _placed(candidates[0], ANY_TURN, NECK * END)):
        yield candidates[0].varied("turn", *found)


def settled_ends(candidate: Candidate) -> PointConstraints | None:
    """Where the source belongs, in the candidate's scene, once each end has made a small turn."""
    found = _placed(candidate, SMALL_TURN, END)
    return found and PointConstraints.at_vertices(candidate.last.scene.pair.source_samples.numbers, *found)


def _placed(candidate: Candidate, turns: np.ndarray, longest: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Goals and weights for the pair's source samples, if any end moves. The neck of such an end is left free."""
    last, pair = candidate.last, candidate.last.scene.pair
    limbs, graph, source = limbs_of(pair), pair.template.graph(FINALS), pair.source_samples
    if not limbs:
        return None
    rest, posed = graph.samples, graph.taking_over(last.deformation).surface()
    target = last.scene.placed(pair.target.samples(FINALS))
    nearest = Nearest.of(target, posed, SCORE.normals).corners[:, 0]
    goals, weights = last.deformation.positions(source.numbers), source.areas
    for limb, from_tip in zip(limbs, from_tips(pair, rest)):
        length = min(longest, limb.length)
        own = (from_tip < length) & (rest.areas > 0) & (last.overlap[0].at(rest) > 0.5)
        theirs = (from_tip[nearest] < NECK * length) & (target.areas > 0)
        if min(own.sum(), theirs.sum()) < PROBES:
            continue
        end, there = rest.part(own, rest.areas[own] / rest.areas[own].sum()), target.part(theirs, target.areas[theirs])
        now = best_similarity(end.points, posed.points[own], end.areas)
        starts = Motions.taking(end.centre, now(end.centre), np.full(len(turns), now.scale), now.rotation @ turns)
        motion = best_motions(end, there, starts, True, 1)[0]
        if end.areas @ lengths(motion(end.points) - now(end.points)) > IN_PLACE * longest:
            inside = limb.from_tip < length
            goals[inside] = motion(source.points[inside])
            weights = weights * (inside | (limb.from_tip > NECK * length))
    return None if weights is source.areas else (goals, weights)
