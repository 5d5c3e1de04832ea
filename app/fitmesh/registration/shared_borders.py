"""The borders that both meshes have, such as eyelids, which are drawn to each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import Device, on_host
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
    scene, borders = registration.scene, near_borders(registration)
    if all(len(side.edges) for side in borders):
        normals = scene.pair.template.surface.normals, scene.pair.target.surface.normals @ scene.placement.rotation.T
        here, there = (on_device(rim, device) for rim in map(_rim, borders, _points(registration), normals))
        yield BorderDistance(here, there, weight, along, device)


def near_borders(registration: Registration) -> list[Borders]:
    """The source's loops and the target's that lie near one of the other's."""
    template, target = registration.scene.pair.template, registration.scene.pair.target
    borders = [template.borders.only(~template.ignored[template.borders.edges].any(1)), target.borders]
    if not all(len(side.edges) for side in borders):
        return borders
    borders, points = list(map(_reached, borders, registration.overlap)), _points(registration)
    for _ in borders:  # A loop that is dropped on one side can leave one on the other without a partner.
        if all(len(side.edges) for side in borders):
            borders = list(map(_near, borders, points, borders[::-1], points[::-1]))
    return borders


def _points(registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    scene = registration.scene
    return on_host(registration.deformation.positions()), scene.placement(scene.pair.target.surface.points)


def _reached(borders: Borders, overlap: Overlap) -> Borders:
    """A loop that lies outside the overlap, as the edge of the gums does for crowns, has no partner."""
    chances = overlap.chances[overlap.cells.owners[borders.edges[:, 0]]]
    return borders.only((np.bincount(borders.loops, chances - REACHED) > 0)[borders.loops])


def _near(borders: Borders, points: np.ndarray, other: Borders, others: np.ndarray) -> Borders:
    sides, starts = spans(points, borders.edges), points[borders.edges[:, 0]]
    gaps = lengths(Tree(others, others, other.edges[:, [0, 1, 1]]).nearest(starts, 0 * starts, 0.0).spots - starts)
    length = np.maximum(np.bincount(borders.loops, sides), 1e-20)
    limit = np.clip(ICP.same_border, ICP.loop * length / 2, 2 * ICP.loop * length)
    return borders.only((np.bincount(borders.loops, sides * gaps) / length < limit)[borders.loops])


def _rim(borders: Borders, points: np.ndarray, normals: np.ndarray) -> Samples:
    numbers, edges = np.unique(borders.edges, return_inverse=True)
    edges, counts = edges.reshape(-1, 2), np.bincount(edges.ravel())[:, None]
    shares = np.bincount(edges.ravel(), np.repeat(spans(points, borders.edges) + 1e-20, 2))
    # The teeth of a jagged border would work as a ratchet, so its direction is that of a smoothed copy.
    smooth, along = points[numbers], np.zeros((len(numbers), 3))
    means = csr_matrix((1 / counts[edges.ravel(), 0], (edges.ravel(), edges[:, ::-1].ravel())), (len(numbers),) * 2)
    for _ in range(SMOOTHING):
        smooth = (smooth + means @ smooth) / 2
    along[edges[:, 0]] = along[edges[:, 1]] = smooth[edges[:, 1]] - smooth[edges[:, 0]]
    across = unit(np.cross(along, normals[numbers]))
    rim = Samples.of(points[numbers], across, shares, 0 * shares, edges[:, [0, 1, 1]])
    return replace(rim, numbers=numbers.astype(np.int32))
