"""Non-rigid ICP: find correspondences, linearise the terms, step the deformation, and soften it a little."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitmesh.energies.interface import Iteration
from fitmesh.geometry.caching import cached
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.surface import lengths
from fitmesh.registration.matchers import Matcher
from fitmesh.registration.parameters import ICP, Resolution
from fitmesh.registration.state import Registration
from fitmesh.registration.terms import DEFAULTS, Settings, TermMaker


@dataclass(frozen=True)
class Stage:
    """One run of non-rigid ICP.

    Its scale falls from step to step, so the template moves as a whole before it follows detail. The terms' weights and
    the search for correspondences follow it.
    """

    resolution: Resolution
    matcher: type[Matcher]
    terms: tuple[TermMaker, ...]
    scales: tuple[float, float]  # At the first step and the last.
    steps: int
    patience: int = 0  # Further steps at the last scale, taken while parts still move.
    noise: float = ICP.noise  # The scale stays above this many times the target's noise.

    @cached
    def schedule(self) -> list[float]:
        return np.pad(np.geomspace(*self.scales, self.steps), (0, self.patience), "edge").tolist()


def nonrigid_icp(
    start: Registration, stage: Stage, settings: Settings = DEFAULTS, device: Device = CPU
) -> Iterator[Registration]:
    """Yields the state after each step."""
    deformation, matcher = start.deformation, stage.matcher(start, stage.resolution, device)
    terms = [term for make in stage.terms for term in make(start, settings, device)]
    surface = deformation.surface()
    for taken, planned in enumerate(stage.schedule, 1):
        pairs = matcher(surface, planned)
        iteration = Iteration(deformation, pairs, float(np.hypot(planned, stage.noise * matcher.noise)))
        residuals = [part for term in terms for part in term.residuals(iteration)]
        stiffness = iteration.scale * settings.options.rigidity.weight**0.5
        energies = float(sum(part.energy() for part in residuals)), (stiffness * deformation.strain()) ** 2
        deformation, before = deformation.stepped(residuals, stiffness, matcher.overlap[0].share), surface
        yield Registration(start.scene, deformation, matcher.overlap, *energies)
        surface = deformation.surface()
        if stage.steps <= taken < len(stage.schedule):
            moving = lengths(surface.points - before.points) > ICP.at_rest * iteration.scale
            if int(moving.sum()) < ICP.stragglers * len(moving):
                return
