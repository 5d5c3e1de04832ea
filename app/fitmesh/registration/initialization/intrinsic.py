"""Proposes maps that keep distances along the surface, which a change of pose barely alters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.energies.interface import robust_weights
from fitmesh.geometry.isometries import Isometries
from fitmesh.registration.initialization.hypothesis import RELAXED, Candidate, Hypothesis, posed_by


def geodesic_maps(parent: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Between the whole shapes. They owe nothing to the parent but its hand."""
    pair = parent.pair
    for found in Isometries(*pair.cells).likeliest()[:4]:
        points = _trusted(pair.template.cells.seeds, pair.target.cells.points[found.goals], found.misses)
        hypothesis = posed_by("matched along the surface", pair, points, pair.whole_scale)
        for side in pair.sides:
            yield replace(hypothesis, scene=replace(hypothesis.scene, side=side, shares_outline=True))


def symmetric_maps(parent: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """The parent, composed with each of the source's near-symmetries: back to front, or two limbs exchanged.

    These come from the source alone, so they hold where the target's limbs are fused or cut off.
    """
    seeds = parent.pair.template.cells.seeds
    for found in parent.pair.template.symmetries[:4]:
        yield parent.guided(_trusted(seeds, parent.placed(seeds)[found.goals], found.misses))


def spectrally_relaxed(parent: Candidate, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """The parent again, in the product space. That frees a limb that ICP has left on its neighbour."""
    if parent.last.is_whole:
        source = parent.last.deformation.surface()
        yield parent.varied(source.points, source.areas, RELAXED)


def _trusted(vertices: np.ndarray, goals: np.ndarray, misses: np.ndarray) -> PointConstraints:
    weights = robust_weights(misses / max(float(np.median(misses)), 1e-6), "cauchy")
    return PointConstraints.at_vertices(vertices, goals, weights)
