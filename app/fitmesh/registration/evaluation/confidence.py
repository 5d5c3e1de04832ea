"""How likely a fit is right, and where it may not be.

How unlike two shapes are says little: a horse fits a hippopotamus badly, and rightly. A wrong fit gives itself away by
three signs together: candidates that scored nearly as well lie elsewhere, faces fold over, and the graph is wrung.
Landmarks that the fit meets speak for it, as far as they are spread over the source.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate
from fitmesh.registration.initialization.scoring import least_cost
from fitmesh.registration.parameters import FINALS, FROM_AFAR
from fitmesh.registration.preprocess.template import Template

NOISE = 0.002  # Right fits show this much disagreement and folding too.
TEMPERATURE = 0.1  # A candidate counts e times less when it costs more by this share of the winner's excess.
FOLDED = 0.3  # A part is wholly in doubt when this share of it has folded over.
# Right and wrong fits part at about this disagreement, share of flipped faces and strain.
PARTING = 0.012, 0.015, 0.33
POWERS = 1.5, 1.5, 4  # The odds grow with these powers of the three.


@dataclass(frozen=True)
class Signs:
    """Each is a factor on the odds that the fit is wrong, which is 1 at the value where right and wrong fits part."""

    disagreement: float
    folding: float
    strain: float
    freedom: float

    @classmethod
    def of(cls, disagreement: float, flipped_share: float, strain: float, freedom: float) -> Signs:
        signs = disagreement + NOISE, flipped_share + NOISE, strain
        apart, folded, wrung = ((sign / parting) ** power for sign, parting, power in zip(signs, PARTING, POWERS))
        return cls(apart, folded, wrung, freedom)

    @property
    def confidence(self) -> float:
        return 1 / (1 + self.disagreement * self.folding * self.strain * self.freedom)


def freedom(template: Template, pinned: np.ndarray) -> float:
    """How much room landmarks at these vertices leave for a wrong answer: about 1/n for n that are evenly spread, and
    1 for any number in one spot."""
    if not len(pinned):
        return 1.0
    cells = template.cells
    return min(float(cells.areas @ cells.distances[cells.owners[pinned]].min(0)) / cells.mean_distance, 1.0) ** 2


def disagreement(candidates: list[Candidate]) -> np.ndarray:
    """(J,) at the smallest graph's nodes, the expected distance from the winner, if each finalist is as likely as its
    cost says. A user's own placement has settled which answer is meant."""
    winner, template = candidates[0], candidates[0].last.scene.pair.template
    if winner.hypothesis.is_given:
        candidates = [other for other in candidates if other.apart(winner) <= SEARCH.elsewhere]
    costs, seeds = np.array([other.cost for other in candidates]).clip(max=1), template.graph(FROM_AFAR).seeds
    excess = max(costs.min() - least_cost(template, FINALS), 0) + NOISE / 2
    chances = np.exp((costs.min() - costs) / (TEMPERATURE * excess))
    places = np.array(
        [other.last.scene.placement.inverse()(other.last.deformation.positions(seeds)) for other in candidates]
    )
    return chances @ lengths(places - places[0]) * winner.last.scene.placement.scale / chances.sum()


def doubt(disagreements: np.ndarray, folded_shares: np.ndarray) -> np.ndarray:
    """From 0 to 1 at each node."""
    return np.maximum(disagreements / SEARCH.elsewhere, folded_shares / FOLDED).clip(0, 1)
