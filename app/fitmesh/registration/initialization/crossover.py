"""Proposes the best candidate with each part taken from whichever candidate fits it best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis
from fitmesh.registration.parameters import SMALL

DIFFERS = 0.015  # A node belongs to a part that two candidates place differently, from this distance on.


def crossover(best: Candidate, donors: Sequence[Candidate]) -> Iterator[Hypothesis]:
    graph, own = best.pair.template.graph(SMALL), best.score
    nodes, count = graph.followed[graph.samples.numbers, 0], len(graph.nodes)
    offers = []
    for donor in (donor for donor in donors if donor.pair is best.pair):
        differs = np.bincount(nodes, best.gaps(donor), count) > DIFFERS * np.bincount(nodes, minlength=count)
        part, other = components(graph.links[differs[graph.links].all(1)], count), donor.score
        for region in (part == number for number in np.unique(part[differs])):
            region[graph.links[region[graph.links].any(1)]] = True  # A twist begins before it moves anything far.
            # A place of the target counts if either gives it to the region, so that neither gains by leaving it.
            touched = region[own.landed] | region[other.landed]
            before, after = (side.at_nodes[region].sum() + side.at_cells[touched].sum() for side in (own, other))
            offers.append((before - 1.02 * after - 0.001, region, donor))  # A tie is no gain.
    goals, taken = best.goals.copy(), np.zeros(count, bool)
    for gain, region, donor in sorted(offers, key=lambda offer: -offer[0]):
        if gain > 0 and not taken[region].any():
            taken |= region
            goals[region[nodes]] = donor.goals[region[nodes]]
    if taken.any():
        yield best.varied(best.last.scene.placement(goals), graph.samples.areas)
