"""Geodesic Voronoi cells: a surface cut into a few hundred parts, with the geodesic distance between any two."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_matrix, csr_matrix

from fitmesh.geometry.caching import cached
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.native import in_registers
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import REFLECTION
from fitmesh.geometry.spectra import Spectrum
from fitmesh.geometry.surface import dots, lengths, spans, sum_by, unit

CELLS = 500  # About 3 around a forearm.
TIP = 0.25  # An extremity is the remotest cell within this share of the mean geodesic distance.
TRUNK = 0.4  # This share of the cells, the most central, is the trunk.
DISTINCT = 0.175  # Two places differ when they lie this share of the mean geodesic distance apart.


@dataclass(frozen=True)
class Cells:
    """In farthest-point order, so the first few are the extremities."""

    seeds: np.ndarray  # (C,) the point that each cell grew from
    owners: np.ndarray  # (N,) each point's cell
    points: np.ndarray  # (C,3)
    normals: np.ndarray  # (C,3)
    areas: np.ndarray  # (C,) shares of the whole
    distances: np.ndarray  # (C,C)
    pairs: np.ndarray  # (E,2) cells that touch, both ways
    rim: np.ndarray  # (C,) whether a cell touches a border
    coarseness: float  # The longest step from a typical point to a neighbour. A CAD mesh's spans a whole side.
    reflection_of: Cells | None = None  # What depends on the distances alone is the same there.

    @classmethod
    def of(cls, surface: Samples, pairs: np.ndarray, is_open: bool) -> Cells:
        """`pairs` connect all of the surface's points."""
        steps, longest = spans(surface.points, pairs), np.zeros(len(surface.points), np.float32)
        paths = Paths(pairs, steps, len(surface.points))
        for ends in pairs.T:
            np.maximum.at(longest, ends, steps)
        tip = int(paths.distances(lengths(surface.points).argmax(0, keepdims=True))[0].argmax())
        seeds, owners, _ = paths.farthest(CELLS, tip)
        count, points = len(seeds), surface.points[seeds]
        (one, other), touches = owners.take(pairs.T), np.zeros((count, count), bool)
        touches.put(one * count + other, True)
        links = np.divmod(np.flatnonzero((touches | touches.T) & ~np.eye(count, dtype=bool)), count)
        touching = csr_matrix((np.ones(len(links[0]), bool), links), touches.shape)
        near = np.stack((touching + touching @ touching).nonzero(), 1)  # Two rings straighten the paths.
        near = near.compress(near[:, 0] < near[:, 1], axis=0)
        distances = Paths(near, spans(points, near), count).all_distances()
        normals = unit(sum_by(owners, surface.normals * surface.areas[:, None], count))
        areas = np.bincount(owners, surface.areas, count)
        rim, pairs = is_open & (np.bincount(owners, surface.rejected, count) > 0), np.stack(touching.nonzero(), 1)
        return cls(
            seeds, owners, points, normals, areas / areas.sum(), distances, pairs, rim, float(surface.areas @ longest)
        )

    def mirrored(self) -> Cells:
        return replace(self, points=REFLECTION(self.points), normals=REFLECTION(self.normals), reflection_of=self)

    @cached
    def least_distances(self) -> np.ndarray:
        """(C,C) what the distances are at least on the whole surface, where a geodesic may cross what is missing."""
        to_border = self.distances[:, self.rim].min(1, initial=np.inf)
        return np.minimum(self.distances, to_border[:, None] + to_border)

    @cached
    def mean_distance(self) -> float:
        return float(self.areas @ self.distances @ self.areas)

    @cached
    def spacing(self) -> float:
        return float(self.distances[tuple(self.pairs.T)].mean()) if len(self.pairs) else 1.0

    @cached
    def spectrum(self) -> Spectrum:
        return self.reflection_of.spectrum if self.reflection_of else Spectrum.of(self.distances, self.spacing)

    @cached
    def tips(self) -> np.ndarray:
        """The cells that lie further from the rest than any cell near them does."""
        remote = self.distances @ self.areas
        near = self.distances < TIP * self.mean_distance
        tips = np.flatnonzero(np.where(near, remote, 0).argmax(1) == np.arange(len(remote)))
        return tips[np.argsort(-remote[tips])[:10]]

    @cached
    def trunk(self) -> tuple[np.ndarray, np.ndarray]:
        """Its cells, and their coordinates along its principal axes."""
        trunk = np.argsort(self.distances @ self.areas)[: int(TRUNK * len(self.seeds)) + 1]
        return trunk, np.linalg.svd(self.points[trunk] - self.points[trunk].mean(0), full_matrices=False)[0]

    @cached
    def influence(self) -> np.ndarray:
        """Weights between all cells that fall so fast with distance that the nearest rule. They span a float."""
        if self.reflection_of:
            return self.reflection_of.influence
        return in_registers(np.exp(37 - 2 * np.minimum(self.distances / np.float32(self.spacing), 60)))

    @cached
    def directions(self) -> np.ndarray:
        """(2,C,C): [:, a, b] is the direction at b that leads away from a, in axes that turn left about b's normal."""
        if self.reflection_of:
            return self.reflection_of.directions * floats(np.array([1, -1]))[:, None, None]
        one, other = self.pairs.T
        across = unit(np.cross(self.normals, np.eye(3)[np.abs(self.normals).argmin(1)]))
        steps, directions = unit(self.points[other] - self.points[one]), []
        for axis in across, np.cross(self.normals, across):
            slope = coo_matrix((floats(dots(steps, axis[one])), (one, other)), self.distances.shape).tocsr()
            directions.append((slope @ self.distances - np.asarray(slope.sum(1)) * self.distances).T)
        x, y = directions
        return floats(np.array([x, y]) / np.maximum(np.sqrt(x * x + y * y), np.float32(1e-18)))
