"""Labels and values, from the vertices of one surface to those of another that lies on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.search import Tree
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, dots, lengths, sum_by, unit

# As shares of the fit's diagonal: how far off a vertex still has a counterpart, and how much farther it looks for one
# that faces its way, as on a thin plate or between lips.
_REACH, _FACING = 0.03, 0.01


@dataclass(frozen=True)
class Counterparts:
    """For each of Q vertices, its spot on the other surface."""

    corners: np.ndarray  # (Q,3), or (Q,1) on a cloud
    weights: np.ndarray
    found: np.ndarray  # (Q,) false where the other surface has nothing nearby

    def carry(self, values: np.ndarray) -> np.ndarray:
        """(N,...) to (Q,...). Labels are never blended: the nearest corner gives its own."""
        nearest = values[self.corners[np.arange(len(self.corners)), self.weights.argmax(axis=1)]]
        if not are_labels(values):
            with np.errstate(invalid="ignore"):
                blend = np.einsum("qc,qc...->q...", self.weights, values[self.corners])
            nearest = np.where(np.isfinite(blend), blend, nearest).astype(values.dtype)
        if not self.found.all():
            nearest = nearest.astype(np.int64 if values.dtype.kind == "u" and no_value(values) else values.dtype)
            nearest[~self.found] = no_value(values)
        return nearest


def are_labels(values: np.ndarray) -> bool:
    """Text and whole numbers are, also if they are stored as floats."""
    return values.dtype.kind != "f" or not (np.abs(values - np.rint(np.nan_to_num(values))) > 0).any()


def no_value(values: np.ndarray) -> object:
    """What a vertex without a counterpart gets. It lies outside a mask, and has none of several labels."""
    if values.dtype.kind not in "biuf":
        return ""
    if np.isin(values, (0, 1)).all():
        return 0
    return np.nan if values.dtype.kind == "f" else min(int(values.min()), 0) - 1


def counterparts(asking: Shape, giving: Shape, fit: Shape) -> Counterparts:
    """`fit` is one of the two, and gives the scale."""
    used = fit.vertices[fit.faces.ravel()]
    centre, size = used.mean(axis=0), np.linalg.norm(np.ptp(used, axis=0))
    points, vertices = (((shape.vertices - centre) / size).clip(-1e6, 1e6) for shape in (asking, giving))
    tree = Tree(vertices, _normals(vertices, giving.faces), giving.faces if len(giving.faces) else None)
    hits = tree.nearest(points, np.zeros_like(points), 0.0)
    corners, weights, distances = tree.corners(hits), hits.weights.astype(np.float64), lengths(hits.spots - points)
    if not len(giving.faces):
        spacing = np.sqrt(lengths(area_vectors(fit.vertices, fit.faces)).sum() / len(vertices)) / size
        return Counterparts(corners, np.ones((len(points), 1)), distances < max(_REACH, 2 * spacing))
    normals, found = _normals(points, asking.faces), distances < _REACH
    agreement = np.sign(dots(normals, hits.normals)) * found
    side = np.sign(agreement.sum())
    # Where the windings are mixed, normals tell nothing.
    if abs(agreement.sum()) > 0.6 * np.abs(agreement).sum() and len(rows := np.flatnonzero(side * agreement < 0)):
        again = tree.nearest(points[rows], side * normals[rows], _FACING / 2)
        corners[rows], weights[rows] = tree.corners(again), again.weights
    return Counterparts(corners, weights / weights.sum(axis=1, keepdims=True), found)


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    if not len(faces):
        return np.zeros_like(vertices)
    return unit(sum_by(faces.ravel(), area_vectors(vertices, faces).repeat(3, axis=0), len(vertices)))
