"""What a proposer suggests, and what becomes of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Callable

import numpy as np

from fitmesh.deformation.graph import MATERIAL
from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.caching import cached
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.scoring import least_cost
from fitmesh.registration.parameters import FROM_AFAR
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Parameters:
    """Of the search for a start. Lengths are shares of the source's diagonal."""

    proposals: int = 4  # How many hypotheses a proposer makes of each kind.
    clearly_good: float = 0.005  # A candidate that costs only this much more than a perfect one ends the search.
    near_perfect: float = 0.0022  # At this much more, it is not even varied.
    hard: float = 0.008  # Where the best costs this much more, two generations of offspring are tried.
    clearly_less: float = 0.7  # A wrong candidate rarely costs less than 0.85 of a right one, and next to never this.
    hopeless: float = 3.0  # A trial with this many times the least energy is dropped half way.
    close: float = 1.3  # Candidates within this factor of the least cost may go to the finals,
    different: float = 0.006  # if they lie this far apart on average.
    elsewhere: float = 0.06  # Candidates this far apart are different answers, not variants of one.
    whole: float = 0.7  # A shape counts as whole when this share of it overlaps the other.
    even: float = 1.02  # Costs within this factor differ only by the sampling.
    tie: float = 1.12  # Within this factor of the least cost, the user's own placement wins over another answer.


SEARCH = Parameters()


@dataclass(frozen=True)
class Hypothesis:
    name: str  # For the report.
    placement: Similarity  # Takes the target into the source's frame.
    side: float = 1.0  # -1 turns the target inside out.
    guesses: PointConstraints | None = None  # They pose the source before ICP. Goals are in the target's own frame.
    is_given: bool = False  # The user placed the source so, or gave landmarks.
    is_spectral: bool = False  # ICP in the product space comes first. That takes two whole shapes.
    parent: Candidate | None = None  # The candidate that this varies,
    move: str = ""  # and how.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A hypothesis after ICP."""

    hypothesis: Hypothesis
    steps: list[Registration]
    cost: float
    first_cost: float  # On the smallest graph. Only costs on one graph can be compared.
    is_misled: bool = False  # Its landmarks contradict a clearly better fit without them.

    @property
    def excess(self) -> float:
        """What it cost on the smallest graph, beyond what a perfect candidate would."""
        return self.first_cost - least_cost(self.last.scene.pair.template, FROM_AFAR)

    @property
    def is_good(self) -> bool:
        return self.excess < SEARCH.clearly_good or self.is_unbent

    @property
    def is_unbent(self) -> bool:
        """It fits fairly although no joint has given way, as one bone does on another. Its misfit is then detail."""
        return not self.is_hard and self.last.deformation.strain() < MATERIAL.yielding

    @property
    def is_hard(self) -> bool:
        return self.excess > SEARCH.hard

    @property
    def is_near_perfect(self) -> bool:
        """Not even a hand or a head can be out of place."""
        return self.excess < SEARCH.near_perfect

    @property
    def is_whole(self) -> bool:
        return min(overlap.share for overlap in self.last.overlap) > SEARCH.whole

    @property
    def last(self) -> Registration:
        return self.steps[-1]

    @cached
    def places(self) -> np.ndarray:
        """Where the pair's source samples ended, in the target's own frame."""
        scene = self.last.scene
        return scene.placement.inverse()(self.last.deformation.positions(scene.pair.source_samples.numbers))

    def varied(self, move: str, goals: np.ndarray, weights: np.ndarray, is_spectral: bool = False) -> Hypothesis:
        """The hypothesis that the pair's source samples belong at these goals, which are in this candidate's scene."""
        scene = self.last.scene
        numbers, goals = scene.pair.source_samples.numbers, scene.placement.inverse()(goals)
        return self.guided(move, PointConstraints.at_vertices(numbers, goals, weights), is_spectral)

    def guided(self, move: str, guesses: PointConstraints, is_spectral: bool) -> Hypothesis:
        """The hypothesis of this candidate's placement with other guesses."""
        scene, resize = self.last.scene, Similarity(1 / self.last.deformation.scale())
        placement = scene.placement if scene.pair.prealigned else resize.after(scene.placement)
        return replace(
            self.hypothesis, placement=placement, guesses=guesses, is_spectral=is_spectral, parent=self, move=move
        )

    def apart(self, other: Candidate) -> float:
        return float(lengths(self.places - other.places).mean()) * self.last.scene.placement.scale


# It is given the candidates so far, the best first. The first proposer gets none.
Proposer = Callable[[Pair, Sequence[Candidate]], Iterable[Hypothesis]]


def worth_varying(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best answers that differ and explain most of the target. The better the first, the fewer are needed."""
    chosen: list[Candidate] = []
    best = candidates[0]
    most = 0 if best.is_near_perfect else 1 if best.is_good else SEARCH.proposals - 1
    for candidate in candidates:
        is_wanted = candidate.last.overlap[1].share > SEARCH.whole and len(chosen) < most
        if is_wanted and all(candidate.apart(other) > SEARCH.elsewhere / 2 for other in chosen):
            chosen.append(candidate)
    return chosen


def clearly_below(cost: float, least: float) -> float:
    """What a clearly better candidate would cost, where a perfect one costs `least`."""
    return math.hypot(least, SEARCH.clearly_less * beyond(cost, least))


def beyond(cost: float, least: float) -> float:
    """The part of a cost that can shrink. It adds to the least cost in quadrature."""
    return max(cost**2 - least**2, 0) ** 0.5
