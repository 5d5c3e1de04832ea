"""Regions with weights between 0 and 1.

The fit is the mean, over all thresholds from 0 to 1, of the fit whose regions hold the vertices above that threshold.
So half a weight has half the effect. Weighing the energy would not give that: the target outweighs the rigidity
ten-thousandfold across the surface and not at all along it, so nearly every weight would act as 0 or as 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from fitmesh.deformation.vertices import FreeVertices
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.search import floats
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.prior import Posterior, completed
from fitmesh.registration.refinement import on_graph, on_vertices, vertex_solver
from fitmesh.registration.stages import COARSE, FINALS
from fitmesh.registration.state import Registration
from fitmesh.registration.terms import Settings

LEVELS = 4  # Of more different weights than this, those between two levels are interpolated.
FAINT = 0.02  # They then begin at this share of the largest, so that noise on a black mask makes no region.


class Layer(NamedTuple):
    regions: np.ndarray  # (3,N) whether a vertex is fixed, ignored and stiff
    shares: np.ndarray  # (N,) of this layer's fit in the mean


def layers(weights: np.ndarray) -> list[Layer]:
    """From (3,N) weights below 1. The free fit has the share that they leave."""
    levels = np.unique(np.r_[0, weights.ravel()])
    thicknesses, found = np.diff(levels), dict[bytes, Layer]()
    if len(thicknesses) > LEVELS:
        levels = np.linspace(0, levels[-1], LEVELS + 1)
        thicknesses, levels[0] = np.diff(levels), FAINT * levels[-1]
    for low, high, thickness in zip(levels, levels[1:], thicknesses):
        inside = ((weights - low) / (high - low)).clip(0, 1).max(0)
        for regions, shares in (weights > low, inside), (weights >= high, 1 - inside):
            known = found.get(key := regions.tobytes())
            found[key] = Layer(regions, thickness * shares + (known.shares if known else 0))
    return list(found.values())


def blended(
    start: Registration, free: Registration, settings: Settings, posterior: Posterior | None, device: Device
) -> Iterator[Registration]:
    """`free` is the fit from `start` without those weights."""
    template = start.scene.pair.template
    vertices = on_host(free.deformation.positions())
    moves = np.zeros(vertices.shape)
    for layer in layers(template.weights):
        within = template.within(*layer.regions)
        if not within.ignored.all():
            found = _fitted(start, within, settings, posterior, device)
            places = free.scene.placement.after(found.scene.placement.inverse())(on_host(found.deformation.positions()))
        else:  # Nothing is left to fit, so the source only takes its place.
            motion = free.scene.to_file.inverse().after(free.similarity()).after(template.mesh.frame.inverse())
            places = within.surface.points.copy() if len(within.fixed) else motion(within.surface.points)
        places[within.fixed] = within.surface.points[within.fixed]
        moves += layer.shares[:, None] * (places - vertices)
    yield free.with_(replace(cast(FreeVertices, free.deformation), _x=device.array(floats(vertices + moves))))


def _fitted(
    start: Registration, template: Template, settings: Settings, posterior: Posterior | None, device: Device
) -> Registration:
    state = replace(start, scene=replace(start.scene, pair=replace(start.scene.pair, template=template)))
    *_, state = on_graph(state, FINALS)
    *_, state = on_graph(state, COARSE, settings, device)
    *_, state = on_vertices(
        state,
        on_host(state.deformation.positions()),
        vertex_solver(template, settings.options, device),
        settings,
        device,
    )
    return completed(state, posterior, device)
