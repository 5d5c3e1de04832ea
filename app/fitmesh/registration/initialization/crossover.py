"""Proposes the best candidate with each part taken from whichever candidate fits it best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis
from fitmesh.registration.parameters import SMALL

DIFFERS = 0.015  # A node belongs to a part that two candidates place differently, from this distance on.


def crossover(best: Candidate, donors: Sequence[Candidate]) -> Iterator[Hypothesis]:
    graph, own = best.pair.template.graph(SMALL), best.score
    nodes, count = graph.followed[graph.samples.numbers, 0], len(graph.nodes)
    donors, links = [donor for donor in donors if donor.pair is best.pair], graph.links
    # The donors' graphs lie side by side, so that one search finds the regions of all.
    firsts = count * np.arange(len(donors))[:, None]
    gaps = lengths(np.array([donor.goals for donor in donors]) - best.goals) * best.last.scene.placement.scale
    differs = np.bincount((firsts + nodes).ravel(), (gaps - DIFFERS).ravel(), count * len(donors)) > 0
    one, other = ((firsts + end).ravel() for end in links.T)
    part = components(np.c_[one, other][differs[one] & differs[other]], len(differs))
    numbers, members = np.unique(part[differs], return_index=True)
    givers, around = np.flatnonzero(differs)[members] // count, np.eye(count, dtype=np.float32)
    around[links, links[:, ::-1]] = 1  # A twist begins before it moves anything far.
    regions = (part.reshape(-1, count)[givers] == numbers[:, None]) @ around > 0
    landed, at_nodes, at_cells = (
        np.array([getattr(donor.score, name) for donor in donors])[givers]
        for name in ("landed", "at_nodes", "at_cells")
    )
    # A place of the target counts if either gives it to the region, so that neither gains by leaving it.
    touched = regions[:, own.landed] | np.take_along_axis(regions, landed, 1)
    after = np.einsum("rn,rn->r", regions, at_nodes) + np.einsum("rc,rc->r", touched, at_cells)
    gains = regions @ own.at_nodes + touched @ own.at_cells - 1.02 * after - 0.001  # A tie is no gain.
    goals, taken = best.goals.copy(), np.zeros(count, bool)
    for number in np.argsort(-gains, kind="stable")[: (gains > 0).sum()]:
        if not taken[(region := regions[number])].any():
            taken |= region
            goals[region[nodes]] = donors[givers[number]].goals[region[nodes]]
    if taken.any():
        yield best.varied(best.last.scene.placement(goals), graph.samples.areas)
