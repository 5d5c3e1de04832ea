"""Non-rigid ICP: find correspondences, linearise the terms, step the deformation, and soften it a little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fitmesh.energies.interface import Iteration, Term
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.surface import lengths
from fitmesh.registration.correspondences import Matcher
from fitmesh.registration.parameters import ICP, Stage
from fitmesh.registration.state import Registration
from fitmesh.registration.terms import DEFAULTS, Settings, terms_of


def nonrigid_icp(
    start: Registration, stage: Stage, settings: Settings = DEFAULTS, device: Device = CPU, extra: Sequence[Term] = ()
) -> Iterator[Registration]:
    """Yields the state after each step. `extra` are terms for this run alone."""
    scene, deformation, overlap = start.scene, start.deformation, start.overlap
    terms = [*terms_of(start, stage, settings, device), *extra]
    matcher = Matcher(start, stage, device) if stage.samples else None
    surface = deformation.surface()
    for taken, planned in enumerate(stage.schedule().tolist(), 1):
        pairs = matcher(surface, planned) if matcher else []
        noise = matcher.noise if matcher else scene.noise
        iteration = Iteration(deformation, pairs, float(np.hypot(planned, ICP.noise * noise)))
        residuals = [part for term in terms for part in term.residuals(iteration)]
        stiffness = iteration.scale * settings.options.rigidity.weight**0.5
        energies = float(sum(part.energy() for part in residuals)), (stiffness * deformation.strain()) ** 2
        deformation, before = deformation.stepped(residuals, stiffness), surface
        yield Registration(scene, deformation, matcher.overlap if matcher else overlap, *energies)
        surface = deformation.surface()
        if taken >= stage.steps:
            moving = lengths(surface.points - before.points) > ICP.at_rest * iteration.scale
            if int(moving.sum()) < ICP.stragglers * len(moving):
                return
