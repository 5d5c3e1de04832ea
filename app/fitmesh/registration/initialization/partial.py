"""Proposes rigid placements of an open surface as a part of the other, at any place, turn and size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import starmap

import numpy as np

from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.similarity import Similarity, rotations_about
from fitmesh.geometry.surface import dots, lengths, sum_by, unit
from fitmesh.registration.initialization.given import ALIKE, by_units
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.rigid import FAR, Motions, axes_on_axes, best_motions, radius_of
from fitmesh.registration.parameters import COARSE, FINALS
from fitmesh.registration.preprocess.pair import Pair

SIZES = 3  # How many sizes `parts` tries. From one to the next, the part's share of the whole falls by e.
SPOTS, SPINS = 150, 10  # The part's middle is tried at this many spots of the whole, and at this many angles on each.


def parts(pair: Pair, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Parts of a half to a twelfth of the whole."""
    return _parts(pair, range(SIZES), SEARCH.proposals)


def small_parts(pair: Pair, _: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Down to a hundredth, as a face is of a body. These compete apart, since a small part fits somewhere easily."""
    return _parts(pair, range(SIZES, SIZES + 2), SEARCH.proposals // 2)


def part_scale(pair: Pair, direction: int, rung: int) -> float:
    """With each rung the target is larger against the source (1), or smaller (-1)."""
    return by_units(pair, pair.whole_scale * np.exp(direction * ALIKE * (2 * rung + 1)))


def _parts(pair: Pair, rungs: range, count: int) -> Iterator[Hypothesis]:
    stage = COARSE if rungs.start else FINALS
    for side in () if pair.prealigned else pair.sides:
        if pair.target.is_open:
            part, whole = pair.target_samples.moved(Similarity(), side), pair.source_samples
            whole = pair.template.patches.samples if rungs.start else whole
            scales = {rung: part_scale(pair, -1, rung) for rung in rungs}
            for placement in _part_onto_whole(part, whole, scales, pair.threads)[:count]:
                yield Hypothesis("placed as a part of the source", placement, side)
        if pair.template.is_open:
            whole = pair.target.samples(stage).moved(Similarity(), side)
            scales = {rung: 1 / part_scale(pair, 1, rung) for rung in rungs}
            for motion in _part_onto_whole(pair.source_samples, whole, scales, pair.threads)[:count]:
                yield Hypothesis("placed as a part of the target", motion.inverse(), side)


def _part_onto_whole(part: Samples, whole: Samples, scales: dict[int, float], threads: int) -> list[Similarity]:
    middle, radius = lengths(part.points - part.centre).argmin(0, keepdims=True), FAR * radius_of(part)
    spins = rotations_about(np.outer(np.linspace(0, 2 * np.pi, SPINS, endpoint=False), (0, 0, 1)))
    here = _frames(part, middle, radius)[0]

    def tries(rung: int, scale: float) -> Motions:
        spots = spread_evenly(
            whole.order, whole.areas * whole.thinness ** (rung >= SIZES), int(SPOTS * np.exp(max(rung + 1 - SIZES, 0)))
        )[0]
        rotations = (_frames(whole, spots, radius * scale)[:, None] @ spins @ here.T).reshape(-1, 3, 3)
        goals = np.repeat(whole.points[spots], SPINS, axis=0)
        spun = Motions.taking(part.points[middle], goals, np.full(len(goals), scale), rotations)
        return spun + axes_on_axes(part, whole, scale)

    return best_motions(part, whole, reduce(Motions.__add__, starmap(tries, scales.items())), True, threads)


def _frames(surface: Samples, spots: np.ndarray, radius: float) -> np.ndarray:
    """Rotations whose last column is the normal, averaged over the near side within `radius` of each spot."""
    from scipy.spatial import cKDTree

    near = cKDTree(surface.points[spots]).sparse_distance_matrix(cKDTree(surface.points), radius, output_type="ndarray")
    others = surface.normals[near["j"]]
    weights = surface.areas[near["j"]] * (dots(surface.normals[spots[near["i"]]], others) > 0)
    normals = unit(sum_by(near["i"], others * weights[:, None], len(spots)))
    across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
    return np.stack([across, np.cross(normals, across), normals], 2)
