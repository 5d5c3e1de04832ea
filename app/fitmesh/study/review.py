"""Each fit is checked through the specimens that are most like it, which find what the template missed.

The specimens are taken in the order in which a minimum spanning tree grows from the surest fit, and are checked only
through those that have passed. So a group of like specimens cannot confirm a mistake that they share.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitmesh.geometry.likeness import differences, signature
from fitmesh.geometry.surface import lengths
from fitmesh.study.workshop import Estimate, Workshop
from fitmesh.visuals.summary_rows import Row

GUIDES = 3  # The most that are asked about one specimen. Two must agree to replace its fit.
ALIKE, ON_THE_SCAN = 0.07, 0.01  # Two fits agree within the first share of the diagonal, where they are on the scan.
RESCUED, CORRECTED, DOUBTED = "rescued", "corrected", "doubted"


def review(work: Workshop, rows: Sequence[Row]) -> None:
    """`rows` are the workshop's runs."""
    fits = (work.first_fit(number).vertices for number in range(len(rows)))
    apart = differences(np.array([signature(vertices, work.source.faces) for vertices in fits]))
    has_both_sides = len({row.mirrored for row in rows}) > 1
    passed = np.zeros(len(rows), bool)
    for number in _order(apart, rows):
        if (estimate := work[number]).round < 0:
            guides = [int(k) for k in np.argsort(apart[number]) if passed[k]][:GUIDES]
            work[number] = estimate = replace(_reviewed(work, number, estimate, guides, has_both_sides), round=0)
        passed[number] = estimate.status == "ok" and estimate.finding != DOUBTED


def _order(apart: np.ndarray, rows: Sequence[Row]) -> list[int]:
    """Prim's, with the poor fits last."""
    is_poor = np.array([row.status != "ok" for row in rows])
    stretches = np.array([(row.report or {})["stretch"]["mean"] for row in rows])
    order, nearest = [int(np.lexsort([stretches, is_poor])[0])], np.full(len(rows), np.inf)
    while len(order) < len(rows):
        nearest = np.minimum(nearest, apart[order[-1]] + 2 * is_poor)
        order.append(int(np.where(np.isin(np.arange(len(rows)), order), np.inf, nearest).argmin()))
    return order


def _reviewed(work: Workshop, number: int, own: Estimate, guides: list[int], has_both_sides: bool) -> Estimate:
    from fitmesh.registration.restarts import challenged

    is_ok, opinions = own.status == "ok", list[Estimate]()
    may_mirror = work.options.mirror == "auto" and (has_both_sides or not is_ok)
    aids = {"start": own.unmirrored, "find": challenged} if is_ok else {}
    for guide in guides:
        found = work.fitter(work[guide].unmirrored[work.firsts])(number, own, may_mirror, **aids)
        if is_ok and _agree(found, own):
            return own
        if found.status == "ok":
            if earlier := next((other for other in opinions if _agree(found, other)), None):
                return replace(earlier, finding=CORRECTED if is_ok else RESCUED)
            opinions.append(found)
    return replace(own, finding=DOUBTED) if is_ok and opinions else own


def _agree(one: Estimate, other: Estimate) -> bool:
    size = lengths(np.ptp(one.vertices, axis=0))
    counts = np.minimum(one.distances, other.distances) < ON_THE_SCAN * size
    gap = np.average(lengths(one.vertices - other.vertices) ** 2, weights=counts + 1e-9) ** 0.5
    return one.mirrored == other.mirrored and bool(gap < ALIKE * size)
