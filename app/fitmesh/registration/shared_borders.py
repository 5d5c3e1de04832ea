"""The borders that both meshes have, such as eyelids, which are drawn to each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.edges import neighbour_means
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Tree
from fitmesh.geometry.surface import lengths, spans, unit
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.overlap import Overlap
from fitmesh.registration.parameters import ICP
from fitmesh.registration.state import Registration

SMOOTHING = 12  # Passes along a loop, which reach about three edges.
REACHED = 0.3  # The overlap reaches a loop if its mean there is above this.


@dataclass(frozen=True)
class BorderDistance:
    """The distance across the target's border, in both directions, so that they slide along each other. Far pairs let
    go."""

    source: Samples  # Each is a surface of triangles without width, whose normals lie in the mesh, across its border.
    target: Samples
    weight: float
    along: float  # The share of that weight along the border.
    device: Device

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        rim, goal = (
            self.source.at(iteration.deformation.positions(self.source.numbers), self.source.normals),
            self.target,
        )
        forth, back = (Nearest.of(*sides, 0.0, device=self.device) for sides in ((rim, goal), (goal, rim)))
        for pairs, across in (
            (forth.from_source(rim.areas, rim.points - forth.hits.spots, ICP.same_border), forth.corners[:, 0]),
            (back.from_target(goal.areas, back.hits.spots - goal.points, ICP.same_border), slice(None)),
        ):
            weights = self.weight * pairs.robust("cauchy")
            normals = goal.normals[across]
            yield Residuals(pairs.corners, pairs.barycentric, pairs.offsets, normals, weights, self.along * weights)


def shared_borders(registration: Registration, weight: float, along: float, device: Device) -> Iterator[BorderDistance]:
    """The term, if any loops lie near each other."""
    if sides := near_borders(registration):
        here, there = (on_device(_rim(side), device) for side in sides)
        yield BorderDistance(here, there, weight, along, device)


class _Loops(NamedTuple):
    """Borders whose edges number only the vertices on them."""

    borders: Borders
    numbers: np.ndarray
    points: np.ndarray
    normals: np.ndarray


def near_borders(registration: Registration) -> list[_Loops]:
    """The source's loops and the target's that lie near one of the other's, or nothing if either has none."""
    template, target = registration.scene.pair.template, registration.scene.pair.target
    borders = [template.borders.only(~template.ignored[template.borders.edges].any(1)), target.borders]
    if not all(len(side.edges) for side in borders):
        return []
    (here, own), (there, other) = map(_renumbered, map(_reached, borders, registration.overlap))
    placement, surface = registration.scene.placement, target.surface
    sides = [
        _Loops(here, own, on_host(registration.deformation.positions(own)), template.surface.normals[own]),
        _Loops(there, other, placement(surface.points[other]), surface.normals[other] @ placement.rotation.T),
    ]
    for _ in range(2):  # A loop that is dropped on one side can leave one on the other without a partner.
        counts = [len(side.borders.edges) for side in sides]
        sides = list(map(_near, sides, sides[::-1])) if all(counts) else sides
        if counts == [len(side.borders.edges) for side in sides]:
            break
    return sides if all(len(side.borders.edges) for side in sides) else []


def _renumbered(borders: Borders) -> tuple[Borders, np.ndarray]:
    numbers, edges = np.unique(borders.edges, return_inverse=True)
    return Borders(edges.reshape(-1, 2), borders.loops), numbers.astype(np.int32)


def _reached(borders: Borders, overlap: Overlap) -> Borders:
    """A loop that lies outside the overlap, as the edge of the gums does for crowns, has no partner."""
    chances = overlap.chances[overlap.cells.owners[borders.edges[:, 0]]]
    return borders.only((np.bincount(borders.loops, chances - REACHED) > 0)[borders.loops])


def _near(side: _Loops, other: _Loops) -> _Loops:
    borders, tree = side.borders, Tree(other.points, other.points, other.borders.edges[:, [0, 1, 1]])
    steps, starts = spans(side.points, borders.edges), side.points[borders.edges[:, 0]]
    gaps = lengths(tree.nearest(starts, 0 * starts, 0.0).spots - starts)
    length = np.maximum(np.bincount(borders.loops, steps), 1e-20)
    limit = np.clip(ICP.same_border, ICP.loop * length / 2, 2 * ICP.loop * length)
    is_near = np.bincount(borders.loops, steps * gaps) / length < limit
    return side._replace(borders=borders.only(is_near[borders.loops]))


def _rim(side: _Loops) -> Samples:
    borders, kept = _renumbered(side.borders)
    edges, points, count = borders.edges, side.points[kept], len(kept)
    shares = np.bincount(edges.ravel(), np.repeat(spans(points, edges) + 1e-20, 2))
    # The teeth of a jagged border would work as a ratchet, so its direction is that of a smoothed copy.
    smooth, along, means = points, np.zeros((count, 3)), neighbour_means(edges, count)
    for _ in range(SMOOTHING):
        smooth = (smooth + means @ smooth) / 2
    along[edges[:, 0]] = along[edges[:, 1]] = smooth[edges[:, 1]] - smooth[edges[:, 0]]
    rim = Samples.of(points, unit(np.cross(along, side.normals[kept])), shares, 0 * shares, edges[:, [0, 1, 1]])
    return replace(rim, numbers=side.numbers[kept])
