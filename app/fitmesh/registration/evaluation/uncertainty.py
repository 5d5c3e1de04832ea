"""How far each vertex may be off: the root-mean-square distance from its true place that is to be expected."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.devices import on_host
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.surface import lengths, spans
from fitmesh.registration.parameters import CLOSE, SMALL
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Registration

SLIDING, POWER = 0.85, 1.5  # A vertex slides by this many roots of the area, times the stretch around it to this power.
FACETS = 0.1  # It also slides by this share of the spacing of the vertices, to where flat faces fit best.
DRIFT = 0.1  # Without a model, the error beyond the scan grows by this share of the distance from it.


def uncertainty(
    registration: Registration,
    distances: np.ndarray,
    stretch: np.ndarray,
    rivalry: np.ndarray,
    modelled: np.ndarray | None,
) -> np.ndarray:
    """(N,) from each vertex's distance to the target, its stretch, how far the search's rivals put each node of the
    smallest graph, and the errors of a model's own specimens."""
    template, beyond = registration.scene.pair.template, beyond_the_scan(registration)
    graph, areas = template.graph(SMALL), template.even_surface.areas * (beyond == 0) + 1e-20
    around = graph.skinning.T @ (areas * stretch) / (graph.skinning.T @ areas + 1e-30)
    strain = (graph.skinning @ around + np.average(stretch, weights=areas)) / 2
    faceting = FACETS * (template.area / len(strain)) ** 0.5
    parts = [np.hypot(sliding(template, strain), faceting), distances * (beyond == 0), graph.skinning @ rivalry]
    return np.linalg.norm([*parts, DRIFT * beyond if modelled is None else modelled], axis=0)


def sliding(template: Template, stretch: np.ndarray) -> np.ndarray:
    return SLIDING * template.area**0.5 * stretch**POWER


def beyond_the_scan(registration: Registration) -> np.ndarray:
    """(N,) the geodesic distance from the nearest vertex that the target, a landmark or the user holds in place."""
    scene, template, overlap = registration.scene, registration.scene.pair.template, registration.overlap[0]
    is_held = (overlap.chances[overlap.cells.owners] > 0.5) & ~template.absent | template.is_loose
    if not is_held.all():  # The overlap's cells are coarse.
        loose = np.flatnonzero(~is_held & ~template.absent)
        points, surface = on_host(registration.deformation.positions())[loose], scene.surface
        hits = surface.tree.nearest(points, 0 * points, 0.0)
        is_held[loose] = lengths(points - hits.spots) < CLOSE + 3 * scene.noise
        is_held[template.fixed] = True
        if marks := scene.landmarks:
            is_held[marks.corners[marks.weights > 0]] = True
    if is_held.all() or not is_held.any():
        return np.zeros(len(is_held))
    # One more point, tied to all that are held, makes this a search from a single source.
    count, held = len(is_held), np.flatnonzero(is_held)
    pairs = np.vstack([template.pairs, np.c_[held, np.full(len(held), count)]])
    steps = np.r_[spans(template.surface.points, template.pairs), np.zeros(len(held))]
    return np.where(is_held, 0, Paths(pairs, steps, count + 1).distances(np.array([count]))[0, :count])
