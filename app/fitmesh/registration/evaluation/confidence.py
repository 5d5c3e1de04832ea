"""What the search's rivals and the user's landmarks say about a fit, and where it is in doubt."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fitmesh.registration.initialization.hypothesis import Candidate
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.preprocess.template import Template

TEMPERATURE = 0.025  # A candidate is e times less likely when it costs this much more.
# A part is wholly in doubt at this disagreement, or when these shares of it have folded over or lack a partner.
DOUBTFUL = 0.06, 0.3, 0.6


def freedom(template: Template, pinned: np.ndarray) -> float:
    """How much room landmarks at these vertices leave for a wrong answer: about 1/n for n that are evenly spread, and
    1 for any number in one spot."""
    if not len(pinned):
        return 1.0
    cells = template.cells
    return min(float(cells.areas @ cells.distances[cells.owners[pinned]].min(0)) / cells.mean_distance, 1.0) ** 2


def disagreement(finalists: Sequence[Candidate]) -> np.ndarray:
    """(J,) at the smallest graph's nodes, the expected distance from the winner. Cheaper finalists are likelier."""
    winner, graph = finalists[0], finalists[0].pair.template.graph(SMALL)
    chances = np.exp([(winner.cost - other.cost) / TEMPERATURE for other in finalists])
    gaps, weights = chances @ [winner.gaps(other) for other in finalists], graph.skinning[graph.samples.numbers].T
    return weights @ gaps / (chances.sum() * weights @ np.ones(len(gaps)) + 1e-20)


def doubt(disagreements: np.ndarray, folded: np.ndarray, unmatched: np.ndarray) -> np.ndarray:
    """From 0 to 1 at each node."""
    return (np.column_stack([disagreements, folded, unmatched]) / DOUBTFUL).max(1).clip(0, 1)
