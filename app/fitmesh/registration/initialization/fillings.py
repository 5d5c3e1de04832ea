"""Finds what a hole filler has closed a fragment with, whatever its form: it lies across the inside of the whole.

Flat caps can be told from one shape alone. A jagged fan or a dome needs the other shape, so it is sought only when the
two fit badly as they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitmesh.geometry.caps import fillings
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.placements import SIZES, part_onto_whole, shrunk
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.preprocess.subjects import without_faces

MOST = 0.9  # A fragment has less than this share of the whole's area.


def without_fillings(hands: list[Pair]) -> Iterator[Pair]:
    """The pair in each hand, with one side as a fragment of the other, if it can be one."""
    source, target = hands[0].template, hands[0].target
    if target.surface.faces is not None and not target.is_open:
        tries = [(hand.target.surface, hand.target_samples, source.surface, hand.source_samples) for hand in hands]
        if (cut := _filling(tries, hands[0].whole_scale, hands[0])).any():
            fragment = without_faces(target.unmirrored, cut)
            for hand in hands:
                yield replace(hand.onto(fragment.mirrored() if hand.is_mirrored else fragment), is_cut=True)
    if not source.is_open and not len(source.fixed):
        tries = [(source.even_surface, hand.source_samples, hand.target.surface, hand.target_samples) for hand in hands]
        if (cut := _filling(tries, 1 / hands[0].whole_scale, hands[0])).any():
            opened = source.without_faces(cut)
            yield from (replace(hand, template=opened, is_cut=True) for hand in hands)


def _filling(tries: list[tuple[Samples, Samples, Samples, Samples]], whole_scale: float, pair: Pair) -> np.ndarray:
    """(M,) which faces of the part lie across the whole, where it fits best. Each try has both, with their samples."""
    found = []
    for part, few, whole, some in tries:
        for placement in part_onto_whole(few, some, {n: whole_scale * shrunk(n) for n in range(SIZES)}, pair):
            if (placement.scale / whole_scale) ** 2 < MOST:
                points = placement(few.points)
                gaps = lengths(whole.tree.nearest(points, 0 * points, 0.0).spots - points)
                found.append((few.areas @ gaps / placement.scale, part.moved(placement), whole))
    return fillings(*min(found, key=lambda one: one[0])[1:]) if found else np.zeros(0, bool)
