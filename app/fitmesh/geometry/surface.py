"""Measures and topology of a triangle mesh."""

from __future__ import annotations

import numpy as np


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Over a last axis of 3. Works on tensors too, and is faster than a sum over that axis."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of (N,3) arrays. `np.cross` copies both, and takes twice as long."""
    product = np.empty_like(a)
    for x, y, z in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        np.subtract(a[:, y] * b[:, z], a[:, z] * b[:, y], out=product[:, x])
    return product


def bounds(points: np.ndarray) -> np.ndarray:
    """(2,3) the least and the greatest coordinates. NumPy reduces a column much faster than the rows of a table."""
    return np.array([(column.min(), column.max()) for column in points.T]).T


def lengths(vectors: np.ndarray) -> np.ndarray:
    return dots(vectors, vectors) ** 0.5


def rows(array: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`array[numbers]`, for tensors too. NumPy's `take` is several times as fast as its indexing."""
    return array.take(numbers, axis=0) if isinstance(array, np.ndarray) else array[numbers]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Zero stays zero."""
    return vectors / np.maximum(lengths(vectors), np.finfo(vectors.dtype).tiny)[..., None]


def sum_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Row g of the (count,D) result is the sum of the rows of `values` whose group is g."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)


def weld(vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first vertex in each distinct place, in their order, and each vertex's number among those."""
    # Equal rows have equal projections, so only those that share theirs need the exact but slow comparison.
    keys = sum(column * np.pi**-axis for axis, column in enumerate(vertices.T.astype(np.float64)))
    order = np.argsort(keys)
    repeats = np.r_[False, ~(np.diff(np.take(keys, order)) > 0), False][: len(order) + 1]
    order = np.sort(order[repeats[1:] | repeats[:-1]])
    order = order[np.lexsort(rows(vertices, order).T)]
    ordered = rows(vertices, order)
    new = np.ones(len(order), bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    twin = np.arange(len(vertices))
    twin[order] = order[new][np.cumsum(new) - 1]
    is_first = twin == np.arange(len(vertices))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[twin]


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal times its area."""
    a, b, c = (vertices.take(faces[:, corner], axis=0) for corner in range(3))
    return cross(b - a, c - a) / 2


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return np.bincount(faces.ravel(), np.repeat(lengths(area_vectors(vertices, faces)) / 3, 3), len(vertices))
