"""Proposes maps that keep one region of a candidate, and propagate from it by geodesic distances.

A wrong candidate is mostly right somewhere. From there, a limb that slid or changed over is found again, and no
extremity has to be recognised.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.cells import SHORTLIST
from fitmesh.geometry.isometries import ANCHORS, EXTREMITIES, descriptors, sides
from fitmesh.geometry.search import floats, nearest_rows
from fitmesh.registration.initialization.geodesic import trusted
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis, worth_varying
from fitmesh.registration.preprocess.pair import Pair


def propagated_maps(pair: Pair, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Each call takes new regions, by turns a half and a quarter of the target. Half go to the best candidate."""
    if not candidates[0].is_hard:
        return
    target, (best, *rivals) = pair.target.cells, worth_varying(candidates) or candidates[:1]
    done = sum(candidate.hypothesis.move == "propagate" for candidate in candidates)
    parents = cycle([*(rivals or [best]), *[best] * len(rivals)])
    for count, parent in zip(range(done, done + SHORTLIST // 2), parents):
        nearest_first = np.argsort(target.distances[count // 2 % len(target.seeds)])
        region = nearest_first[: len(nearest_first) // (2, 4)[count % 2] + 1]
        # Cells are in farthest-point order, so the first are spread over the region.
        guesses = _propagated(parent, np.sort(region)[: ANCHORS // 2])
        yield parent.guided("propagate", guesses, is_spectral=not pair.may_be_partial)


def _propagated(candidate: Candidate, anchors: np.ndarray) -> PointConstraints:
    """Gives each target cell the source cell that lies as far from the anchors' partners as it does from the anchors.

    The target asks, since a scan may lack parts of the source.
    """
    scene, deformation = candidate.last.scene, candidate.last.deformation
    source, target = scene.pair.cells
    partners = nearest_rows(floats(scene.placement(target.points[anchors])), deformation.positions(source.seeds))
    size = source.mean_distance * deformation.scale() / scene.placement.scale
    sizes = source.mean_distance, size if scene.pair.may_be_partial else target.mean_distance
    here, there = (
        descriptors(cells.distances[:, keys] / np.float32(unit), sides(cells, keys[:EXTREMITIES]))
        for cells, keys, unit in zip((source, target), (partners, anchors), sizes)
    )
    found = nearest_rows(there, here)
    misses = np.linalg.norm(here[found] - there, axis=1)
    return trusted(source.seeds[found], target.points, misses)
