"""The template at each resolution: its graph, its samples and their patches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fitmesh.deformation.graph import FOLLOWED, DeformationGraph
from fitmesh.geometry.caching import cached
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import lengths, spans
from fitmesh.registration.parameters import LARGE, MIDDLE, SMALL, Resolution

if TYPE_CHECKING:
    from fitmesh.registration.preprocess.template import Template

# A template is dense where its detail matters, so a vertex weighs as its area to this power, which is below 1.
EVENNESS = 0.7
AREAS = 0.02, 4  # Outside these multiples of the mean, an area moves no more nodes.
JOINT = 0.3  # The way through a joint counts as this much longer, so that each piece follows its own nodes.
COARSE = 6.0  # Edges that span this many of the search's samples leave much of the surface without a vertex.


@dataclass
class Level:
    """Its parts are built when they are first needed."""

    template: Template
    resolution: Resolution
    seeds: np.ndarray
    nearest: tuple[np.ndarray, np.ndarray]

    @cached
    def samples(self) -> Samples:
        """Vertices that are few, or lie far apart as a CAD mesh's do, cannot stand for the surface. Triangles can."""
        template = self.template
        seen, absent = template.outside, template.absent
        if absent.any():  # Only the rim stays, to show where the rest ends.
            kept = ~absent | (np.bincount(template.pairs.ravel(), ~absent[template.pairs[:, ::-1].ravel()]) > 0)
            seen = seen.part(kept, seen.areas[kept])
        is_coarse = template.cells.coarseness > COARSE * (template.area / SMALL.samples) ** 0.5
        return (
            seen
            if len(seen.points) <= (MIDDLE if is_coarse else SMALL).samples
            else seen.sampled(self.resolution.samples)
        )

    @cached
    def graph(self) -> DeformationGraph:
        template = self.template
        samples = template.surface if self.resolution == LARGE else self.samples  # The large graph meets triangles.
        material = template.firmness, template.hidden, template.joints
        return DeformationGraph(template.surface, samples, *material, self.seeds, self.nearest)

    @cached
    def patches(self) -> Patches:
        return Patches(self.samples, (self.template.area / self.resolution.samples) ** 0.5)


def levels_of(template: Template) -> dict[Resolution, Level]:
    """Nested graphs by geodesic farthest-point sampling, with the nodes as dense as the samples."""
    resolutions, surface, pairs = (SMALL, MIDDLE, LARGE), template.surface, template.pairs
    areas = surface.areas ** (1 / EVENNESS)
    density = (areas / areas.mean()).clip(*AREAS) ** ((EVENNESS - 1) / 2) * np.sqrt(surface.thinness)
    density = density / (1 + template.hidden)
    steps = spans(surface.points, pairs) * (density[pairs[:, 0]] + density[pairs[:, 1]]) / 2
    steps[template.joints.numbers] += JOINT
    paths = Paths(pairs, steps, len(areas))
    cells = paths.farthest(LARGE.nodes, int(lengths(surface.points).argmax()))
    found = paths.nearest_seeds(cells, [level.nodes for level in resolutions], FOLLOWED + 1)
    return {level: Level(template, level, cells.seeds[: level.nodes], near) for level, near in zip(resolutions, found)}
