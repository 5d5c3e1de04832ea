"""The borders that both meshes have, such as eyelids, which are drawn to each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import lengths, spans
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.parameters import ICP
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class BorderDistance:
    """Point-to-point distance in both directions, since a border has no plane. Far pairs let go."""

    source: Samples  # Each is a surface of triangles without width.
    target: Samples
    weight: float
    device: Device

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        rim, goal = (
            self.source.at(iteration.deformation.positions(self.source.numbers), self.source.normals),
            self.target,
        )
        forth, back = (Nearest.of(*sides, 0.0, device=self.device) for sides in ((rim, goal), (goal, rim)))
        for pairs in (
            forth.from_source(rim.areas, rim.points - forth.hits.spots, ICP.same_border),
            back.from_target(goal.areas, back.hits.spots - goal.points, ICP.same_border),
        ):
            weights = self.weight * pairs.robust("cauchy")
            yield Residuals(pairs.corners, pairs.barycentric, pairs.offsets, pairs.offsets, 0 * weights, weights)


def shared_borders(registration: Registration, weight: float, device: Device) -> Iterator[BorderDistance]:
    """The term, if any loops lie near each other."""
    scene = registration.scene
    template, target = scene.pair.template, scene.pair.target
    if not len(template.borders.edges) or not len(target.borders.edges):
        return
    borders = [template.borders.only(~template.ignored[template.borders.edges].any(1)), target.borders]
    points = on_host(registration.deformation.positions()), scene.surface.points
    for _ in borders:  # A loop that is dropped on one side can leave one on the other without a partner.
        if all(len(side.edges) for side in borders):
            rims = list(map(_rim, borders, points))
            borders = list(map(_near, borders, points, rims[::-1]))
    if all(len(side.edges) for side in borders):
        here, there = (on_device(rim, device) for rim in map(_rim, borders, points))
        yield BorderDistance(here, there, weight, device)


def _near(borders: Borders, points: np.ndarray, other: Samples) -> Borders:
    sides, starts = spans(points, borders.edges), points[borders.edges[:, 0]]
    gaps = lengths(other.tree.nearest(starts, 0 * starts, 0.0).spots - starts)
    length = np.maximum(np.bincount(borders.loops, sides), 1e-20)
    limit = np.clip(ICP.same_border, ICP.loop * length / 2, 2 * ICP.loop * length)
    return borders.only((np.bincount(borders.loops, sides * gaps) / length < limit)[borders.loops])


def _rim(borders: Borders, points: np.ndarray) -> Samples:
    numbers, edges = np.unique(borders.edges, return_inverse=True)
    edges = edges.reshape(-1, 2)
    shares = np.bincount(edges.ravel(), np.repeat(spans(points, borders.edges) + 1e-20, 2))
    rim = Samples.of(points[numbers], 0 * points[numbers], shares, 0 * shares, edges[:, [0, 1, 1]])
    return replace(rim, numbers=numbers.astype(np.int32))
