"""Proposes the best candidate with each part taken from whichever candidate fits it best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.edges import components
from fitmesh.geometry.surface import lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.scoring import SCORE, least_cost, squared_misfits
from fitmesh.registration.parameters import FINALS, FROM_AFAR
from fitmesh.registration.preprocess.pair import Pair


def crossover(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    graph, best = pair.template.graph(FROM_AFAR), candidates[0]
    nodes, count = graph.followed[graph.samples.numbers, 0], len(graph.nodes)
    donors: list[Candidate] = []
    for donor in candidates[1:]:
        if donor.apart(best) < SEARCH.elsewhere and all(donor.apart(one) > SEARCH.different for one in donors):
            donors.append(donor)
    offers, own = [], None
    for donor in donors:
        gaps = lengths(donor.places - best.places) * best.last.scene.placement.scale
        differs = np.bincount(nodes, gaps, count) > 2 * SEARCH.different * np.bincount(nodes, minlength=count)
        if differs.any():
            own = own or _Parts(best)
            other, part = _Parts(donor), components(graph.links[differs[graph.links].all(1)], count)
            offers += [(own.gain(other, part == n), part == n, donor) for n in np.unique(part[differs])]
    places, taken = best.places.copy(), np.zeros(count, bool)
    for gain, region, donor in sorted(offers, key=lambda offer: -offer[0]):
        if gain > 0 and not taken[region].any():
            taken |= region
            region[graph.links[region[graph.links].any(1)]] = True  # A twist begins before it moves anything far.
            places[region[nodes]] = donor.places[region[nodes]]
    if taken.any():
        yield best.varied("crossover", best.last.scene.placement(places), graph.samples.areas)


class _Parts:
    """A candidate's squared misfits and strain, by the node that they belong to."""

    def __init__(self, candidate: Candidate) -> None:
        last, pair = candidate.last, candidate.last.scene.pair
        # A hand's or a hoof's shape shows only on denser samples.
        source = pair.template.graph(FINALS).taking_over(last.deformation).surface()
        target, size = last.scene.placed(pair.target.samples(FINALS)), last.deformation.scale()
        nodes = pair.template.graph(FROM_AFAR).followed[source.numbers, 0]
        # The squares tell a wrung joint from a bent one.
        strains = np.add(*map(cast(GraphDeformation, last.deformation).node_strains, (1, 2)))
        forth, back = (Nearest.of(*sides, SCORE.normals * size) for sides in ((source, target), (target, source)))
        misfits = source.areas * last.overlap[0].at(source) * squared_misfits(forth, size)
        # The score takes the root of the squared misfits, so this is what strain is worth against them.
        worth = 2 * least_cost(pair.template, FINALS) * SCORE.strain
        self.of_nodes = np.bincount(nodes, misfits, len(strains)) + worth * strains
        self.of_target = target.areas * last.overlap[1].at(target) * squared_misfits(back, size)
        self.target_nodes = nodes[back.corners[:, 0]]

    def gain(self, other: _Parts, region: np.ndarray) -> float:
        """A target point counts if either candidate gives it to the region, so that neither gains by leaving it."""
        touched = region[self.target_nodes] | region[other.target_nodes]
        before, after = (parts.of_nodes[region].sum() + parts.of_target[touched].sum() for parts in (self, other))
        return float(before - SEARCH.even * after)
