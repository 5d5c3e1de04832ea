"""Tries the proposers' hypotheses by ICP on the small graphs, and ranks the results."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import islice

from fitmesh.energies.distances import PointDistance
from fitmesh.registration.icp import nonrigid_icp
from fitmesh.registration.initialization.crossover import crossover
from fitmesh.registration.initialization.extremities import matched_extremities
from fitmesh.registration.initialization.geodesic import geodesic_maps, symmetric_maps
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis, Proposer
from fitmesh.registration.initialization.limbs import reaching_limbs
from fitmesh.registration.initialization.partial import parts, small_parts
from fitmesh.registration.initialization.principal_axes import principal_axes
from fitmesh.registration.initialization.product_space import ProductSpaceDistance
from fitmesh.registration.initialization.propagation import propagated_maps
from fitmesh.registration.initialization.rigid_ends import settled_ends, turned_ends
from fitmesh.registration.initialization.scoring import SCORE, cost, least_cost, partiality
from fitmesh.registration.initialization.spectral import spectral_maps, spectrally_relaxed
from fitmesh.registration.parameters import FINALS, FROM_AFAR, FROM_NEAR, GUIDED, ICP, PLACED, SETTLED, SPECTRAL
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.refinement import on_graph
from fitmesh.registration.state import Registration, Scene
from fitmesh.registration.threads import thread_pool

# From cheap and likely to costly. They stop after the first whose result is clearly good.
PROPOSERS: list[Proposer] = [given, principal_axes, parts, small_parts, geodesic_maps, spectral_maps]
# These vary the best candidates, since one thin limb in the wrong place adds little to the cost.
VARIATIONS: list[Proposer] = [spectrally_relaxed, matched_extremities, symmetric_maps, *3 * [reaching_limbs]]
# These come last, and mend the best candidate's parts and ends.
FINISHES: list[Proposer] = [propagated_maps, turned_ends, crossover]
SAVED = FROM_NEAR.steps - 2  # The steps that a hopeless trial goes without.


def initialize(pair: Pair) -> list[Candidate]:
    """The finalists, the winner first."""
    candidates: list[Candidate] = []
    with thread_pool(pair.threads) as pool:
        for proposer in PROPOSERS:
            trials = list(pool.map(partial(_Trial, pair), proposer(pair, candidates)))
            candidates = _ranked([*candidates, *pool.map(_Trial.finished, _promising(trials, candidates))])
            if candidates and candidates[0].excess < SEARCH.clearly_good:
                break
        proposed, candidates = candidates, _varied(pair, candidates, VARIATIONS, pool)
        if candidates[0].is_hard:
            candidates = _ranked([*candidates, *_offspring(pair, proposed, pool)])
            candidates = _ranked([*candidates, *_offspring(pair, candidates, pool)])
        candidates = _varied(pair, candidates, FINISHES, pool)
        finalists = _ranked(pool.map(_refined, _finalists(candidates)))
    best = finalists[0]
    users = next((candidate for candidate in finalists if candidate.hypothesis.is_given), best)
    margin = (SEARCH.tie - 1) * least_cost(pair.template, FINALS)
    winner = users if users.cost < best.cost + margin and users.apart(best) > SEARCH.elsewhere else best
    return [_settled(winner), *(other for other in finalists if other is not winner)]


def tried(pair: Pair, hypothesis: Hypothesis) -> Candidate:
    return _Trial(pair, hypothesis).finished()


def _varied(pair: Pair, candidates: list[Candidate], proposers: list[Proposer], pool: Executor) -> list[Candidate]:
    for proposer in proposers:
        candidates = _ranked([*candidates, *pool.map(partial(tried, pair), proposer(pair, candidates))])
    return candidates


def _offspring(pair: Pair, parents: list[Candidate], pool: Executor) -> list[Candidate]:
    """They are varied apart from the rest, since a slightly cheaper rival would else take their turn."""
    offspring = _ranked(pool.map(partial(tried, pair), propagated_maps(pair, parents)))
    return offspring and _varied(pair, offspring, VARIATIONS, pool)


class _Trial:
    """ICP on one hypothesis, paused a few steps before its end."""

    def __init__(self, pair: Pair, hypothesis: Hypothesis) -> None:
        scene, graph = Scene(pair, hypothesis.placement, hypothesis.side), pair.template.graph(FROM_AFAR)
        if hypothesis.guesses is None:
            start, stage = Registration.of(scene, graph.at_rest()), FROM_AFAR
        else:
            points = hypothesis.guesses.moved(hypothesis.placement)
            radius = 2 * (pair.template.area / min(len(points.goals), FROM_AFAR.samples)) ** 0.5
            start = Registration.of(scene, graph.through(points.corners[:, 0], points.goals, points.weights, radius))
            (*_, start), stage = nonrigid_icp(start, GUIDED, extra=[PointDistance(points, ICP.landmarks)]), FROM_NEAR
            if hypothesis.is_spectral:
                *_, start = nonrigid_icp(start, SPECTRAL, extra=[ProductSpaceDistance(scene)])
        self._hypothesis, self._stage, self._rest = hypothesis, stage, nonrigid_icp(start, stage)
        self.steps = list(islice(self._rest, stage.steps - SAVED))

    def finished(self) -> Candidate:
        steps = [*self.steps, *self._rest]
        found = cost(steps[-1], self._stage)
        return Candidate(self._hypothesis, steps, found, found)


def _promising(trials: list[_Trial], earlier: list[Candidate]) -> list[_Trial]:
    paused = [trial.steps[-1] for trial in trials] + [candidate.steps[-SAVED - 1] for candidate in earlier]
    # A small overlap has little energy, and a trial without any correspondences has none. Neither may set the limit.
    shares = [max(step.overlap[0].share * step.overlap[1].share, 1e-9) for step in paused]
    energies = [(step.data + step.rigidity) / share for step, share in zip(paused, shares) if step.data]
    limit = SEARCH.hopeless * min(energies, default=float("inf"))
    return [trial for trial, step in zip(trials, paused) if not (step.data + step.rigidity) * partiality(step) > limit]


def _refined(candidate: Candidate) -> Candidate:
    steps = list(on_graph(candidate.last, FINALS))
    return replace(candidate, steps=candidate.steps + steps, cost=cost(steps[-1], FINALS))


def _settled(winner: Candidate) -> Candidate:
    """With its ends placed anew, unless that costs more. The smallest graph would pull them back."""
    if (
        winner.excess < SEARCH.near_perfect / 2
        or winner.last.scene.pair.may_be_partial
        or not (points := settled_ends(winner))
    ):
        return winner
    *_, start = nonrigid_icp(winner.last, PLACED, extra=[PointDistance(points, ICP.landmarks, "none")])
    steps = list(nonrigid_icp(start, SETTLED))
    found = cost(steps[-1], FINALS)
    return replace(winner, steps=winner.steps + steps, cost=found) if found < SEARCH.even * winner.cost else winner


def _ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """By cost. Among close variants of the best, squared strain counts too, since it shows a hoof wrung round.

    It must not choose between different answers, where it would favour whichever bends least.
    """
    ranked = sorted(candidates, key=lambda candidate: candidate.cost)
    close = [other for other in ranked if other.cost < SEARCH.tie * ranked[0].cost]
    variants = [other for other in close if other.apart(ranked[0]) < SEARCH.elsewhere / 3]
    variants.sort(key=lambda other: other.cost + SCORE.strain * other.last.deformation.strain() ** 2)
    return [*variants, *(other for other in ranked if other not in variants)]


def _finalists(candidates: list[Candidate]) -> list[Candidate]:
    """The best few that differ, and with them the best that is another answer, and the user's own."""
    best, *close = (candidate for candidate in candidates if candidate.cost <= SEARCH.close * candidates[0].cost)
    chosen, most = [best], 3 if best.is_good else 2 * SEARCH.proposals
    for candidate in close:
        # Each further finalist has to differ more, so that variants of one answer do not take all places.
        gap = SEARCH.different * len(chosen) ** 0.5
        is_new = len(chosen) < most and all(candidate.apart(other) > gap for other in chosen)
        if is_new or candidate.apart(best) > SEARCH.elsewhere >= max(other.apart(best) for other in chosen):
            chosen.append(candidate)
    users = next((candidate for candidate in (best, *close) if candidate.hypothesis.is_given), None)
    if users is None:
        return chosen
    if users.apart(best) < SEARCH.different and users.cost < SEARCH.tie**0.5 * best.cost:
        chosen[0] = users
    alike = [users.apart(other) <= SEARCH.elsewhere for other in chosen]
    chosen = [replace(other, hypothesis=replace(other.hypothesis, is_given=like)) for other, like in zip(chosen, alike)]
    return chosen if any(alike) else [*chosen, users]
