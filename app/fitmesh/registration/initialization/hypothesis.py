"""What a move proposes, and what becomes of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.caching import cached
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.clutter import without_clutter
from fitmesh.registration.icp import Stage
from fitmesh.registration.initialization.scoring import Score, score, scored
from fitmesh.registration.parameters import MIDDLE, SMALL
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.refinement import handed_over
from fitmesh.registration.stages import FINALS, FROM_AFAR, FROM_NEAR, GUESSED, SPECTRAL
from fitmesh.registration.state import Registration, Scene
from fitmesh.registration.trials.batching import Trial, alone
from fitmesh.registration.trials.stages import staged

# The stages by which a hypothesis is tried.
RIGID: tuple[Stage, ...] = ()
PLACED, POSED, RELAXED = (FROM_AFAR,), (GUESSED, FROM_NEAR), (GUESSED, SPECTRAL, FROM_NEAR)


@dataclass(frozen=True)
class Hypothesis:
    name: str  # For the report.
    scene: Scene
    stages: tuple[Stage, ...] = PLACED


@dataclass(frozen=True, eq=False)
class Candidate:
    """A hypothesis after ICP."""

    hypothesis: Hypothesis
    steps: list[Registration]
    score: Score
    _distances: WeakKeyDictionary[Candidate, float] = field(default_factory=WeakKeyDictionary, init=False)

    @property
    def cost(self) -> float:
        return self.score.cost

    @property
    def last(self) -> Registration:
        return self.steps[-1]

    @property
    def pair(self) -> Pair:
        return self.last.scene.pair

    @cached
    def goals(self) -> np.ndarray:
        return self.placed(self.pair.source_samples.numbers)

    @property
    def is_turned_round(self) -> bool:
        """By more than 60 degrees from where the user put it."""
        turn = best_similarity(self.pair.source_samples.points, self.pair.as_given(self.goals)).rotation
        return bool(np.trace(turn) <= 2)

    def placed(self, vertices: np.ndarray) -> np.ndarray:
        """Where these ended, in the target's own frame."""
        return self.last.scene.placement.inverse()(self.last.deformation.positions(vertices))

    def gaps(self, other: Candidate) -> np.ndarray:
        """How far the other puts each of the pair's source samples from where this one does."""
        theirs = other.goals
        if other.pair is not self.pair:
            change = self.pair.target.frame.after(other.pair.target.frame.inverse())
            theirs = change(other.placed(self.pair.source_samples.numbers))
        return lengths(self.goals - theirs) * self.last.scene.placement.scale

    def distance(self, other: Candidate) -> float:
        """The mean gap where either has a partner. Elsewhere the source only hangs on, and differs by chance."""
        if other not in self._distances:
            weights = np.maximum(*(one.last.overlap[0].at(self.pair.source_samples) for one in (self, other))) + 1e-9
            self._distances[other] = float(self.gaps(other) @ weights / weights.sum())
        return self._distances[other]

    def varied(self, goals: np.ndarray, weights: np.ndarray, stages: tuple[Stage, ...] = POSED) -> Hypothesis:
        """The hypothesis that the pair's source samples belong at these goals, which are in this candidate's scene."""
        goals = self.last.scene.placement.inverse()(goals)
        return self.guided(PointConstraints.at_vertices(self.pair.source_samples.numbers, goals, weights), stages)

    def guided(self, guesses: PointConstraints, stages: tuple[Stage, ...] = POSED) -> Hypothesis:
        """The hypothesis of this candidate's placement with other guesses."""
        scene, resize = self.last.reviewed().scene, Similarity(1 / self.last.deformation.scale())
        placement = scene.placement if scene.pair.prealigned else resize.after(scene.placement)
        return Hypothesis(self.hypothesis.name, replace(scene, placement=placement, guesses=guesses), stages)


def posed_by(name: str, pair: Pair, guesses: PointConstraints, scale: float) -> Hypothesis:
    """`scale` gives the target the source's size."""
    spots = guesses.on(pair.template.surface.points)
    placement = pair.as_given if pair.prealigned else best_similarity(guesses.goals, spots, guesses.weights, scale)
    return Hypothesis(name, Scene(pair, placement, guesses=guesses), POSED if pair.may_be_partial else RELAXED)


def tried(hypothesis: Hypothesis) -> Candidate:
    return alone(trial(hypothesis))


def promoted(candidate: Candidate) -> Candidate:
    return alone(promotion(candidate))


def trial(hypothesis: Hypothesis) -> Trial[Candidate]:
    scene, template = hypothesis.scene, hypothesis.scene.pair.template
    graph = template.graph(SMALL)
    if points := scene.guesses and scene.guesses.moved(scene.placement):
        radius = 2 * (template.area / min(len(points.goals), SMALL.samples)) ** 0.5
        steps = [Registration.of(scene, graph.through(points.corners[:, 0], points.goals, points.weights, radius))]
    else:
        steps = [Registration.of(scene, graph.at_rest())]
    for stage in hypothesis.stages:
        steps = yield from staged(steps[-1], stage)
    return Candidate(hypothesis, steps, (yield from scored(steps[-1], SMALL)))


def promotion(candidate: Candidate) -> Trial[Candidate]:
    """On the middle graph, unless it is rigid: ICP on samples would only disturb an exact fit."""
    start = candidate.last.reviewed()
    steps = (yield from staged(handed_over(start, MIDDLE), FINALS)) if candidate.hypothesis.stages else [start]
    return Candidate(candidate.hypothesis, [*candidate.steps, *steps], (yield from scored(steps[-1], MIDDLE)))


def decluttered(winner: Candidate) -> Candidate:
    steps = without_clutter(winner.last)
    return replace(winner, steps=[*winner.steps, *steps], score=score(steps[-1], MIDDLE)) if steps else winner


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.cost)
