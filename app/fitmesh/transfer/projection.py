"""Where a fit's normals meet the scan. Both are given in a frame in which the fit has a diagonal of 1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.geometry.search import Hits, Tree, floats
from fitmesh.geometry.surface import dots, lengths, unit
from fitmesh.transfer.tangents import creased_normals

REACH = 0.03  # What lies farther along a normal is something else.
TOUCHING = 1e-3  # A ray that ends this close to the scan has met it.
STEPS = 4  # Of Newton's method along a ray.
GRAZING = 0.2  # The least cosine between a ray and the scan's normal that a step divides by.
BLENDED = (
    5  # Points of a cloud that give a spot its values. The farthest has next to no weight, so they are continuous.
)
PATCH = 16  # Points of a cloud that give one of them its normal.
LONELY = 3.0  # An outlier's patch is this many times wider than is usual.


def blend(values: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(Q,D) weighted sums of (Q,K) rows of `values`. A sparse product is several times as fast as indexing."""
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    return csr_matrix((weights.ravel(), rows.ravel(), starts), (len(rows), len(values))) @ values


def corners_of(faces: np.ndarray) -> np.ndarray:
    """(Q,3) the rows of these faces in a table with a row for each corner."""
    return 3 * faces[:, None] + np.arange(3)


@dataclass(frozen=True)
class Spots:
    """Places on a scan."""

    elements: np.ndarray  # (Q,) triangles, or (Q,K) points of a cloud
    weights: np.ndarray  # Of a triangle's corners, or of those points.


Planes = tuple[Spots, np.ndarray, np.ndarray, np.ndarray]  # With their positions, normals, and distances.


class MeshScan:
    precision = 1e-6

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self._tree, self._faces = Tree(vertices, vertices, faces), faces
        self._places = np.argsort(self._tree.order).astype(np.int32)

    def closest(self, points: np.ndarray) -> Spots:
        return self.tangent_planes(points)[0]

    def tangent_planes(self, points: np.ndarray, near: np.ndarray | None = None) -> Planes:
        """At the closest spots. A point that lies over its triangle in `near` keeps it, which saves a search."""
        earlier = None if near is None else Hits(self._places[near], points, points, points)
        hits = self._tree.nearest(points, np.zeros_like(points), 0.0, near=earlier)
        return (
            Spots(self._tree.order[hits.elements], hits.weights),
            hits.spots,
            hits.normals,
            lengths(hits.spots - points),
        )

    def normals(self, spots: Spots) -> np.ndarray:
        return blend(self._normals, corners_of(spots.elements), spots.weights)

    @cached_property
    def _normals(self) -> np.ndarray:
        return creased_normals(self._tree.vertices, self._faces).reshape(-1, 3)


class CloudScan:
    """Its surface is a blend of planes through its points."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial import KDTree

        self._points, self._tree = points, KDTree(points, balanced_tree=False)
        self._normals, self._radii = np.zeros_like(points), np.full(len(points), -1, np.float32)
        self._usual_radius = float(np.median(self._nearest(points[:: len(points) // 1000 + 1], PATCH)[0][:, -1]))
        self.precision = min(self._usual_radius / 4, TOUCHING)

    def closest(self, points: np.ndarray) -> Spots:
        distances, nearest = self._nearest(points, BLENDED)
        weights = (1 / (1e-3 + distances / np.maximum(distances[:, -1:], 1e-30)) - 0.99) ** 2
        return Spots(nearest, floats(weights / weights.sum(axis=1, keepdims=True)))

    def tangent_planes(self, points: np.ndarray, near: np.ndarray | None = None) -> Planes:
        spots = self.closest(points)
        centres, normals = blend(self._points, spots.elements, spots.weights), unit(self.normals(spots))
        radii, heights = self._radii[spots.elements[:, 0]], dots(points - centres, normals)
        beyond = (lengths(points - centres - heights[:, None] * normals) - radii / 2).clip(0)
        return spots, centres, normals, np.where(radii > LONELY * self._usual_radius, np.inf, np.hypot(heights, beyond))

    def normals(self, spots: Spots) -> np.ndarray:
        """A point's normal is found when it is first needed, since a cloud may have far more points than the maps."""
        new = np.unique(spots.elements[self._radii[spots.elements] < 0])
        distances, nearest = self._nearest(self._points[new], PATCH)
        patches = self._points[nearest]
        patches -= patches.mean(axis=1, keepdims=True)
        self._normals[new] = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][:, :, 0]
        self._radii[new] = distances[:, -1]
        normals = self._normals.take(spots.elements, axis=0)
        return blend(self._normals, spots.elements, np.copysign(spots.weights, dots(normals, normals[:, :1])))

    def _nearest(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._tree.query(points, list(range(1, min(count, self._tree.n) + 1)))


def project(
    points: np.ndarray, directions: np.ndarray, scan: MeshScan | CloudScan, fit: MeshScan
) -> tuple[Spots, np.ndarray, np.ndarray]:
    """Follows the fit's unit normals to the scan, either way. Returns the spots, their heights, and which were met.

    A ray that meets nothing gets the closest spot and a height of 0. So does one whose spot is much closer to another
    part of the fit, as the lips are when seen from the teeth.
    """
    spots, anchors, normals, gaps = scan.tangent_planes(points)
    ends = Spots(spots.elements.copy(), spots.weights.copy())
    heights, rows = np.zeros(len(points), np.float32), np.arange(len(points))
    starts = points
    for step in range(STEPS + 1):
        cosines = dots(directions.take(rows, axis=0), normals)
        offsets = dots(anchors - starts, normals)
        heights[rows] += (steps := offsets / np.copysign(np.abs(cosines).clip(GRAZING), cosines))
        rows = rows[(np.abs(steps) > scan.precision) & (gaps[rows] < REACH)]
        if step == STEPS or not len(rows):
            break
        starts = points.take(rows, axis=0) + heights[rows, None] * directions.take(rows, axis=0)
        found, anchors, normals, gaps[rows] = scan.tangent_planes(starts, ends.elements[rows])
        ends.elements[rows], ends.weights[rows] = found.elements, found.weights
    met = (gaps <= TOUCHING) & (np.abs(heights) < REACH)
    far = np.flatnonzero(met & (np.abs(heights) > TOUCHING))
    met[far] = 2 * fit.tangent_planes(points[far] + heights[far, None] * directions[far])[3] > np.abs(heights[far])
    ends.elements[~met], ends.weights[~met] = spots.elements[~met], spots.weights[~met]
    return ends, np.where(met, heights, 0), met
