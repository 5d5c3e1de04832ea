"""A Gaussian pyramid on a surface. It blurs along the surface, so one lip does not mix with the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, diags

from fitmesh.geometry.geodesics import Paths, Voronoi
from fitmesh.geometry.surface import dots, lengths, rows, spans, unit

FEWER = 4  # Each level has this many times fewer nodes than the one before,
FEWEST = 100  # and none has fewer than this.
RIDGE = 0.01  # Neighbours in a line say nothing of the slope across it, so this much of none is added.


@dataclass(frozen=True)
class Level:
    """K nodes, with the sparse operators on their values."""

    pooling: csr_matrix  # (K,J) blurs the values of the level before, and takes them here.
    means: csr_matrix  # (K,K) over each node and its neighbours
    slopes: tuple[csr_matrix, csr_matrix]  # (K,K) the derivatives along two tangents
    areas: np.ndarray  # (K,)

    def blurred(self, values: np.ndarray, times: int) -> np.ndarray:
        for _ in range(times):
            values = self.means @ values
        return values

    def gradients(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(K,C,3) of (K,C) values, when the surface has bent and stretched so that the nodes lie at these points."""
        (u, v), (along_u, along_v) = ([slope @ field for slope in self.slopes] for field in (points, values))
        uu, uv, vv = dots(u, u) + RIDGE, dots(u, v), dots(v, v) + RIDGE
        duals = np.stack([vv[:, None] * u - uv[:, None] * v, uu[:, None] * v - uv[:, None] * u], 1)
        return np.stack([along_u, along_v], 2) @ (duals / (uu * vv - uv**2)[:, None, None])


def pyramid(points: np.ndarray, normals: np.ndarray, areas: np.ndarray, pairs: np.ndarray) -> list[Level]:
    """From fine to coarse. The first level's nodes are the points, and the (E,2) pairs say which are neighbours."""
    levels: list[Level] = []
    means = pooling = _means(pairs, areas)
    while True:
        points, normals = pooling @ points, unit(pooling @ normals)
        levels.append(Level(pooling, means, _slopes(means, points, normals), areas))
        if len(points) < FEWER * FEWEST:
            return levels
        cells, pairs = coarsened(points, pairs, len(points) // FEWER)
        members = csr_matrix((areas, (cells.owners, np.arange(len(areas)))), (len(cells.seeds), len(areas)))
        pooling, areas = _normalised(members) @ means, members @ np.ones_like(areas)
        means = _means(pairs, areas)


def coarsened(points: np.ndarray, pairs: np.ndarray, count: int) -> tuple[Voronoi, np.ndarray]:
    """So many cells, and the pairs of them that touch. They stay smaller where the points are dense."""
    cells = Paths(pairs, spans(points, pairs) ** 0.5, len(points)).farthest(count, int(lengths(points).argmax()))
    return cells, distinct(cells.owners.take(pairs), count)


def distinct(pairs: np.ndarray, count: int) -> np.ndarray:
    """Each pair of two different items once."""
    one, other = pairs.astype(np.int64).T
    return np.stack(
        np.divmod(np.unique((np.minimum(one, other) * count + np.maximum(one, other))[one != other]), count), 1
    )


def tangents(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    one = unit(np.cross(normals, np.eye(3, dtype=normals.dtype)[abs(normals).argmin(1)]))
    return one, np.cross(normals, one)


def _normalised(matrix: csr_matrix) -> csr_matrix:
    return csr_matrix(diags(1 / (matrix @ np.ones(matrix.shape[1]) + 1e-30)) @ matrix, dtype=np.float32)


def _means(pairs: np.ndarray, areas: np.ndarray) -> csr_matrix:
    own = np.arange(len(areas))
    one, other = np.r_[own, pairs.ravel()], np.r_[own, pairs[:, ::-1].ravel()]
    return _normalised(csr_matrix((areas[other] ** 0.5, (one, other)), (len(own), len(own))))


def _slopes(means: csr_matrix, points: np.ndarray, normals: np.ndarray) -> tuple[csr_matrix, csr_matrix]:
    """By least squares over each node's neighbours."""
    owners = np.repeat(np.arange(len(points)), np.diff(means.indptr))
    points, shares = points.astype(np.float64), means.data.astype(np.float64)
    arms = rows(points, means.indices) - rows(means @ points, owners)
    u, v = (dots(arms, rows(tangent, owners)) for tangent in tangents(normals))
    uu, uv, vv = (np.bincount(owners, shares * product) for product in (u * u, u * v, v * v))
    ridge = RIDGE * (uu + vv) + 1e-14
    uu, uv, vv = (np.array([uu + ridge, uv, vv + ridge]) / ((uu + ridge) * (vv + ridge) - uv**2))[:, owners]
    one, other = (
        csr_matrix((shares * part, means.indices, means.indptr), means.shape, np.float32)
        for part in (vv * u - uv * v, uu * v - uv * u)
    )
    return one, other
