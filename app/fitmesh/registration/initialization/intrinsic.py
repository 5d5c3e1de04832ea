"""Proposes maps that keep distances along the surface, which a change of pose barely alters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.energies.interface import robust_weights
from fitmesh.geometry.isometries import ANCHORS, EXTREMITIES, Isometries, descriptors, sides
from fitmesh.geometry.search import floats, nearest_rows
from fitmesh.registration.initialization.hypothesis import POSED, RELAXED, Candidate, Hypothesis, posed_by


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


def propagated_maps(parent: Candidate, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Each keeps one region of the parent, and propagates from it. Later calls keep other regions.

    A wrong candidate is mostly right somewhere. From there, a limb that slid or changed over is found again.
    """
    pair, target = parent.pair, parent.pair.target.cells
    for count in len(candidates) // 8 + np.arange(3):
        nearest_first = np.argsort(target.distances[count // 2 % len(target.seeds)])
        region = nearest_first[: len(nearest_first) // (2, 4)[count % 2] + 1]
        # Cells are in farthest-point order, so the first are spread over the region.
        guesses = _propagated(parent, np.sort(region)[: ANCHORS // 2])
        yield parent.guided(guesses, POSED if pair.may_be_partial else RELAXED)


def _propagated(candidate: Candidate, anchors: np.ndarray) -> PointConstraints:
    """Gives each target cell the source cell that lies as far from the anchors' partners as it does from the anchors.

    The target asks, since a scan may lack parts of the source.
    """
    scene, deformation = candidate.last.scene, candidate.last.deformation
    source, target = scene.pair.cells
    partners = nearest_rows(floats(scene.placement(target.points[anchors])), deformation.positions(source.seeds))
    size = source.mean_distance / candidate.last.target_scale
    sizes = source.mean_distance, size if scene.pair.may_be_partial else target.mean_distance
    here, there = (
        descriptors(cells.distances[:, keys] / np.float32(unit), sides(cells, keys[:EXTREMITIES]))
        for cells, keys, unit in zip((source, target), (partners, anchors), sizes)
    )
    found = nearest_rows(there, here)
    return _trusted(source.seeds[found], target.points, np.linalg.norm(here[found] - there, axis=1))


def _trusted(vertices: np.ndarray, goals: np.ndarray, misses: np.ndarray) -> PointConstraints:
    weights = robust_weights(misses / max(float(np.median(misses)), 1e-6), "cauchy")
    return PointConstraints.at_vertices(vertices, goals, weights)
