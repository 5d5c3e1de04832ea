"""Nearest points and triangles, by position and optionally by normal. The kernels are in csrc/fit/search.h."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.surface import area_vectors, lengths

SLOTS = 8  # Children of a tree node.
SLIVERS = 100  # Triangles get oriented boxes too where their squared sides add up to this many times their area.


@dataclass(frozen=True)
class Hits:
    """For each of Q queries, the nearest spot."""

    elements: np.ndarray  # (Q,) rows of the tree's `elements`
    weights: np.ndarray  # (Q,3) barycentric
    spots: np.ndarray  # (Q,3)
    normals: np.ndarray  # (Q,3) of the element


def spatial_order(points: np.ndarray, threads: int = 1) -> np.ndarray:
    """An order in which runs of points lie close together. It does not depend on the order that they come in."""
    order = np.empty(len(points), np.int32)
    kernels.tree_order(floats(points), order, threads)
    return order


def floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def nearest_rows(asking: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each of (Q,D) descriptors, the nearest of a few hundred others, in single precision."""
    found = np.empty(len(asking), np.int32)
    kernels.nearest_rows(floats(asking), floats(asked.T), found)
    return found


def squared_distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(A,B) between all rows, by one matrix product."""
    return ((one * one).sum(1, keepdims=True) + (other * other).sum(1) - 2 * one @ other.T).clip(0)


def k_nearest(points: np.ndarray, count: int, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The (N,K) distances and numbers of each point's nearest, itself first. The points are of about unit size."""
    shape = len(points), min(count, len(points))
    found, distances = np.empty(shape, np.int32), np.empty(shape, np.float32)
    kernels.k_nearest(*Tree(points, points, threads=threads).arrays, found, distances, threads)
    return distances, found


class Tree:
    """Points with normals, or triangles, in single precision and so of about unit size."""

    def __init__(
        self, vertices: np.ndarray, normals: np.ndarray, faces: np.ndarray | None = None, threads: int = 1
    ) -> None:
        if faces is None:
            self.order = spatial_order(vertices, threads)
            self.elements = self.order[:, None]
            self.is_oriented = False
        else:
            a, b, c = (vertices.take(corner, axis=0) for corner in faces.T)
            self.order = spatial_order(a + b + c, threads)
            self.elements = np.ascontiguousarray(faces.take(self.order, axis=0), np.int32)
            squares = sum(np.einsum("md,md->", side, side) for side in (b - a, c - b, a - c))
            self.is_oriented = bool(squares > SLIVERS * lengths(area_vectors(vertices, self.elements)).sum())
        self._refit(vertices, normals, threads)

    def moved(self, vertices: np.ndarray, normals: np.ndarray, threads: int = 1) -> Tree:
        """The same elements in a new place. Much cheaper than a new tree."""
        tree = copy.copy(self)
        tree._refit(vertices, normals, threads)
        return tree

    def nearest(
        self,
        points: np.ndarray,
        normals: np.ndarray,
        normal_weight: float,
        either_side: bool = False,
        threads: int = 1,
        near: Hits | None = None,
    ) -> Hits:
        """Minimises |p - q|² + normal_weight² |n - m|². With `either_side`, the normals' signs do not count.

        `near` holds the same queries' hits before a small move. A query that still lies over its triangle keeps it,
        except among slivers.
        """
        found = np.full(len(points), -1, np.int32) if near is None else near.elements.copy()
        outputs = found, *np.empty((3, len(points), 3), np.float32)
        kernels.nearest(*self.arrays, floats(points), floats(normals), normal_weight, either_side, *outputs, threads)
        return Hits(*outputs)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """As the kernels take the tree."""
        return self.vertices, self.normals, self.elements, self.nodes

    def corners(self, hits: Hits) -> np.ndarray:
        """The vertices of each element that was hit: (Q,1) or (Q,3)."""
        return self.elements.take(hits.elements, axis=0)

    def _refit(self, vertices: np.ndarray, normals: np.ndarray, threads: int) -> None:
        count = level = -(-len(self.elements) // SLOTS)
        while level > 1:
            level = -(-level // SLOTS)
            count += level
        self.vertices, self.normals = floats(vertices), floats(normals)
        self.nodes = np.empty((count * (1 + self.is_oriented), 2, 6, SLOTS), np.float32)
        kernels.refit(*self.arrays, threads)


@dataclass(frozen=True)
class Closest:
    faces: np.ndarray  # (Q,)
    weights: np.ndarray  # (Q,3) barycentric
    points: np.ndarray  # (Q,3)
    distances: np.ndarray  # (Q,)


class TriangleIndex:
    """Closest points on a mesh of any size and place, in double precision."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        if not len(faces):
            raise ValueError("There are no triangles to search.")
        self._vertices, self._faces = np.asarray(vertices, np.float64), faces
        used = np.zeros(len(vertices), bool)
        used[faces] = True
        low, high = self._vertices[used].min(0), self._vertices[used].max(0)
        self._centre, self._size = (low + high) / 2, float(np.linalg.norm(high - low)) or 1.0
        local = self._local(self._vertices)
        self._tree = Tree(local, local, faces)

    def closest(self, points: np.ndarray, threads: int = 1) -> Closest:
        local = self._local(points)
        hits = self._tree.nearest(local, np.zeros_like(local), 0.0, threads=threads)
        faces, weights = self._tree.order[hits.elements].astype(np.int64), hits.weights.astype(np.float64)
        weights /= weights.sum(1, keepdims=True)
        spots = np.einsum("qc,qcd->qd", weights, self._vertices[self._faces[faces]])
        return Closest(faces, weights, spots, np.linalg.norm(points - spots, axis=1))

    def _local(self, points: np.ndarray) -> np.ndarray:
        return floats(np.clip((points - self._centre) / self._size, -1e6, 1e6))
