"""Places each limb's end, such as a head, a foot or a hand, anew as a rigid part.

A small graph cannot see a nose, so the pull of the neck decides how the head sits. Rigid ICP feels no such pull.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.rigid_icp import Motions, RigidIcp, Round
from fitmesh.geometry.similarity import Similarity, best_similarity, rotations_about
from fitmesh.geometry.surface import lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.hypothesis import Candidate
from fitmesh.registration.initialization.limbs import from_tips, limbs_of
from fitmesh.registration.initialization.scoring import score
from fitmesh.registration.parameters import MIDDLE, TURN
from fitmesh.registration.stages import RESETTLED, SHIFTED
from fitmesh.registration.trials.batching import alone
from fitmesh.registration.trials.stages import staged

END = 0.1  # The length of a limb's end, as a share of the source's diagonal.
NECK = 1.5  # With the joint above it, an end is this many times as long.
IN_PLACE = 0.04  # An end that would move by less than this share of its length stays.
TURNS = rotations_about(0.35 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]))


def settled_ends(winner: Candidate) -> Candidate:
    """Once each end has made a small turn, unless that clearly costs more. A rigid winner stays as it is."""
    if not (found := winner.hypothesis.stages and _placed(winner)):
        return winner
    scene = replace(winner.last.scene, guesses=winner.varied(*found).scene.guesses)
    *_, shifted = alone(staged(replace(winner.last, scene=scene), SHIFTED))
    steps = [*winner.steps, *alone(staged(shifted, RESETTLED))]
    return replace(winner, steps=steps) if score(steps[-1], MIDDLE).cost < winner.cost + 0.02 else winner


def _placed(candidate: Candidate) -> tuple[np.ndarray, np.ndarray] | None:
    """Goals and weights for the pair's source samples, if any end moves. The neck of such an end is left free."""
    last, pair = candidate.last, candidate.last.scene.pair
    limbs, graph, source = limbs_of(pair), pair.template.graph(MIDDLE), pair.source_samples
    if not limbs:
        return None
    rest, posed = graph.samples, last.deformation.surface()
    target = last.scene.placed(pair.target.samples(MIDDLE.samples))
    nearest = Nearest.of(target, posed, TURN).corners[:, 0]
    goals, weights = last.deformation.positions(source.numbers), source.areas
    for limb, from_tip in zip(limbs, from_tips(pair, rest)):
        length = min(END, limb.length)
        own = (from_tip < length) & (rest.areas > 0) & (last.overlap[0].at(rest) > 0.5)
        theirs = (from_tip[nearest] < NECK * length) & (target.areas > 0)
        if min(own.sum(), theirs.sum()) < 24:
            continue
        end, there = rest.part(own, rest.areas[own] / rest.areas[own].sum()), target.part(theirs, target.areas[theirs])
        now = best_similarity(end.points, posed.points[own], end.areas)
        starts = Motions.taking(end.centre, now(end.centre), now.scale, now.rotation @ TURNS)
        best, misfit = RigidIcp(end, there, rescale=True).screened(starts, [Round(72, 3, 8), Round(216, 6, 1)])
        # An end that bends on the target, as a tail does, fits worse in any rigid place than where it is.
        bent = RigidIcp(posed.part(own, end.areas), there).screened(Motions.of([Similarity()]), [Round(216, 0, 1)])[1]
        motion, is_rigid = best.each()[0], misfit[0] < 1.1 * bent[0]
        if is_rigid and end.areas @ lengths(motion(end.points) - now(end.points)) > IN_PLACE * END:
            inside = limb.from_tip < length
            goals[inside] = motion(source.points[inside])
            weights = weights * (inside | (limb.from_tip > NECK * length))
    return None if weights is source.areas else (goals, weights)
