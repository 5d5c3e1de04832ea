"""Proposes rigid placements: of one whole shape on the other, and of an open surface as a part of the other."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

import numpy as np

from fitmesh.geometry.rigid_icp import FAR, Motions, RigidIcp, Round, axes_on_axes, polished, radius_of, spun_frames
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.similarity import Similarity, even_rotations
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.given import ALIKE, by_units, either_outline
from fitmesh.registration.initialization.hypothesis import RIGID, Hypothesis
from fitmesh.registration.parameters import LARGE, MIDDLE
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.state import Scene

WHOLE_ROUNDS = Round(32, 0, 120), Round(96, 3, 24), Round(300, 6, 5)
PART_ROUNDS = Round(12, 0, 4000), Round(32, 0, 400), Round(32, 3, 100), Round(72, 3, 30), Round(216, 6, 4)
SIZES = 3  # How many sizes `parts` tries. From one to the next, the part's share of the whole falls by e.


def wholes(pair: Pair) -> Iterator[Hypothesis]:
    """From attitudes all round, since a round shape has no principal axes."""
    for side in () if pair.prealigned else pair.sides:
        source, target = pair.source_samples, pair.target_samples.moved(Similarity(), side)
        starts = Motions.taking(target.centre, source.centre, pair.whole_scale, even_rotations(300))
        starts += axes_on_axes(target, source, pair.whole_scale)
        found = RigidIcp(target, source, threads=pair.threads).screened(starts, WHOLE_ROUNDS)[0]
        # The axes of the meshes themselves place a copy exactly, even a flat one, on which ICP finds no hold.
        by_axes = axes_on_axes(pair.target.surface, pair.template.even_surface, pair.whole_scale)
        exact = polished(target, pair.template.surface, found + by_axes)
        yield Hypothesis("turned", Scene(pair, exact, side), RIGID)
        for placement in found.each():
            yield from either_outline(Hypothesis("turned", Scene(pair, placement, side)))


def parts(pair: Pair) -> Iterator[Hypothesis]:
    """Parts of a half to a twelfth of the whole."""
    return _parts(pair, range(SIZES))


def small_parts(pair: Pair) -> Iterator[Hypothesis]:
    """Down to a hundredth, as a face is of a body. These compete apart, since a small part fits somewhere easily."""
    return _parts(pair, range(SIZES, SIZES + 2))


def shrunk(rung: int) -> float:
    """The size of a part at this rung, against one with the whole's area."""
    return float(np.exp(-ALIKE * (2 * rung + 1)))


def _parts(pair: Pair, rungs: range) -> Iterator[Hypothesis]:
    def scales(direction: int) -> dict[int, float]:
        return {rung: by_units(pair, pair.whole_scale * shrunk(rung) ** -direction) for rung in rungs}

    for side in () if pair.prealigned else pair.sides:
        if pair.target.is_open:
            whole = pair.template.patches(LARGE).samples if rungs.start else pair.source_samples
            for placement in part_onto_whole(pair.target_samples.moved(Similarity(), side), whole, scales(-1), pair):
                yield Hypothesis("placed as a part of the source", Scene(pair, placement, side))
        if pair.may_be_part:
            whole = pair.target.samples((LARGE if rungs.start else MIDDLE).samples).moved(Similarity(), side)
            inverses = {rung: 1 / scale for rung, scale in scales(1).items()}
            for motion in part_onto_whole(pair.source_samples, whole, inverses, pair):
                yield Hypothesis("placed as a part of the target", Scene(pair, motion.inverse(), side))


def part_onto_whole(part: Samples, whole: Samples, scales: dict[int, float], pair: Pair) -> list[Similarity]:
    """The part's middle is tried at spots all over the whole, and at 10 angles on each."""
    middle, radius = lengths(part.points - part.centre).argmin(0, keepdims=True), FAR * radius_of(part)
    here, starts = spun_frames(part, middle, radius), []
    for rung, scale in scales.items():
        count = int(150 * np.exp(max(rung + 1 - SIZES, 0)))
        spots = spread_evenly(whole.order, whole.areas * whole.thinness ** (rung >= SIZES), count)[0]
        frames = spun_frames(whole, spots, radius * scale, 10)
        starts += [frames.from_frame(here, scale), axes_on_axes(part, whole, scale)]
    icp = RigidIcp(part, whole, rescale=True, threads=pair.threads)
    return icp.screened(reduce(Motions.__add__, starts), PART_ROUNDS)[0].each()
