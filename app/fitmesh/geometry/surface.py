"""Measures of a triangle mesh. The kernels are in csrc/fit/measures.cpp."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.native import kernels


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Over a last axis of 3. Works on tensors too, and is faster than a sum over that axis."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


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


def spans(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The distance within each of (E,2) pairs of points."""
    found = np.empty(len(pairs), np.result_type(points, np.float32))
    kernels.spans(np.ascontiguousarray(points, found.dtype), np.ascontiguousarray(pairs, np.int32), found)
    return found


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's normal times its area."""
    vectors = np.empty((len(faces), 3), np.result_type(vertices, np.float32))
    kernels.area_vectors(np.ascontiguousarray(vertices, vectors.dtype), np.ascontiguousarray(faces, np.int32), vectors)
    return vectors


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return np.bincount(faces.ravel(), np.repeat(lengths(area_vectors(vertices, faces)) / 3, 3), len(vertices))
