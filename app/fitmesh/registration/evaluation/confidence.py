"""What the search's rivals and the user's landmarks say about a fit, and where it is in doubt."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.search import floats, k_nearest
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import Candidate
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Registration

TEMPERATURE = 0.025  # A candidate is e times less likely when it costs this much more.
# A part is wholly in doubt at this disagreement, or when these shares of it have folded over or lack a partner.
DOUBTFUL = 0.06, 0.3, 0.6
ELSEWHERE = 0.1  # A rival on other pieces of the scan counts as at most this far away.
NEIGHBOURS = 0.01, 0.12  # Nearer landmarks may be reversed by careless picking, and further ones by a pose.


def freedom(template: Template, pinned: np.ndarray) -> float:
    """How much room landmarks at these vertices leave for a wrong answer: about 1/n for n that are evenly spread, and
    1 for any number in one spot."""
    if not len(pinned):
        return 1.0
    cells = template.cells
    return min(float(cells.areas @ cells.distances[cells.owners[pinned]].min(0)) / cells.mean_distance, 1.0) ** 2


def swapped_landmarks(registration: Registration) -> np.ndarray:
    """(P,2) neighbouring landmarks whose goals lie the other way round than the surface around them has turned.

    They are too close to contradict the rest, so the fit bends to meet them.
    """
    template, marks = registration.scene.pair.template, registration.scene.landmarks
    if marks is None or not (count := len(marks.firsts) - len(marks.curves)):
        return np.zeros((0, 2), int)
    marks = PointConstraints(*(part[:count] for part in (marks.corners, marks.barycentric, marks.goals, marks.weights)))
    cells, rest = template.cells, floats(marks.on(template.surface.points))
    owners, neighbours = cells.owners[marks.corners[:, 0]], k_nearest(rest, 8)[1]
    weights = cells.areas * np.exp(-((cells.distances[owners] / NEIGHBOURS[1]) ** 2))
    turns = np.tensordot(weights / weights.sum(1, keepdims=True), registration.deformation.transforms(cells.seeds), 1)
    expected = (rest[neighbours] - rest[:, None]) @ turns.transpose(0, 2, 1)
    is_reversed = lengths(marks.goals[neighbours] - marks.goals[:, None] + expected) < lengths(expected) / 2
    is_close = (lengths(expected) > NEIGHBOURS[0]) & (
        cells.distances[owners[:, None], owners[neighbours]] < NEIGHBOURS[1]
    )
    one, column = np.nonzero(is_reversed & is_close & (marks.weights[:, None] * marks.weights[neighbours] > 0))
    return np.unique(np.sort(np.c_[one, neighbours[one, column]]), axis=0)


def disagreement(finalists: Sequence[Candidate]) -> np.ndarray:
    """(J,) at the smallest graph's nodes, the expected distance from the winner. Cheaper finalists are likelier."""
    winner, graph = finalists[0], finalists[0].pair.template.graph(SMALL)
    chances = np.exp([(winner.cost - other.cost) / TEMPERATURE for other in finalists])
    gaps, weights = chances @ [_gaps(winner, other) for other in finalists], graph.skinning[graph.samples.numbers].T
    return weights @ gaps / (chances.sum() * weights @ np.ones(len(gaps)) + 1e-20)


def _gaps(winner: Candidate, other: Candidate) -> np.ndarray:
    """How far off another subject lies, such as the opposing jaw, says nothing of how likely it is."""
    is_another = not np.array_equal(winner.pair.target.kept_pieces, other.pair.target.kept_pieces)
    return winner.gaps(other).clip(max=ELSEWHERE if is_another else np.inf)


def doubt(disagreements: np.ndarray, folded: np.ndarray, unmatched: np.ndarray) -> np.ndarray:
    """From 0 to 1 at each node."""
    return (np.column_stack([disagreements, folded, unmatched]) / DOUBTFUL).max(1).clip(0, 1)
