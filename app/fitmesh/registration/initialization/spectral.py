"""Proposes maps that match the shapes' Laplace-Beltrami eigenfunctions, which depend little on pose or build."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations, product

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.cells import SHORTLIST
from fitmesh.geometry.search import mutual_rows
from fitmesh.geometry.similarity import best_similarity
from fitmesh.geometry.spectra import Spectrum, aligned
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis, worth_varying
from fitmesh.registration.preprocess.pair import Pair

SIGNED = 4  # The signs and the order of this many eigenfunctions are tried,
SWAPPED = 2.5  # and two change places if their eigenvalues are within this factor.
ZOOM = np.geomspace(SIGNED + 1, 20, 6).astype(int)  # The numbers of eigenfunctions through which a map then grows.
ROUGH, GROWN = 100, 250  # So many spread cells are matched to try the signs, and while a map grows.


def spectral_maps(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    if candidates and candidates[0].is_unbent:
        return
    source, target = pair.cells
    if pair.prealigned or pair.may_be_partial or min(len(source.seeds), len(target.seeds)) <= 4 * SIGNED:
        return
    spectra = source.spectrum, target.spectrum
    starts = sorted(_signed(*spectra), key=lambda found: found[0])[:SHORTLIST]
    grown = sorted((_zoomed_out(*spectra, maps) for _, maps in starts), key=lambda found: found[0])
    for number in target.distinct([forth for _, forth in grown])[: 2 * SEARCH.proposals]:
        forth = grown[number][1]
        points = PointConstraints.at_vertices(source.seeds[: len(forth)], target.points[forth])
        placement = best_similarity(points.goals, points.on(pair.template.surface.points), None, pair.whole_scale)
        yield Hypothesis("matched by its spectrum", placement, guesses=points, is_spectral=True)


def spectrally_relaxed(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """The best few candidates again, in the product space. That frees a limb that ICP has left on its neighbour."""
    for candidate in worth_varying(candidates):
        if candidate.is_whole:
            source = candidate.last.deformation.surface()
            yield candidate.varied("relax", source.points, source.areas, is_spectral=True)


def _signed(source: Spectrum, target: Spectrum) -> Iterator[tuple[float, tuple[np.ndarray, np.ndarray]]]:
    here, there = (side.values[:SIGNED] / side.values[:SIGNED].mean() for side in (source, target))
    for order in map(list, permutations(range(SIGNED))):
        if order == sorted(order) or (abs(np.log(here / there[order])) < np.log(SWAPPED)).all():
            for signs in product((1, -1), repeat=SIGNED):
                yield _matched(
                    source.functions[:ROUGH, :SIGNED], target.functions[:ROUGH, order] * np.array(signs, np.float32)
                )


def _zoomed_out(source: Spectrum, target: Spectrum, maps: tuple[np.ndarray, np.ndarray]) -> tuple[float, np.ndarray]:
    """Alternates a functional map with nearest neighbours, on ever more eigenfunctions."""
    for count in ZOOM:
        here, there = aligned(source, target, *maps, count)
        cost, maps = _matched(here[:GROWN], there[:GROWN])
    return cost, maps[0]


def _matched(here: np.ndarray, there: np.ndarray) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
    forth, back = mutual_rows(here, there)
    return float(np.square(here - there[forth]).mean() + np.square(there - here[back]).mean()), (forth, back)
