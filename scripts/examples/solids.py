"""Signed-distance modelling. A solid maps (N,3) points to (N,) distances, negative inside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

Solid = Callable[[np.ndarray], np.ndarray]
Point = Sequence[float]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nd,nd->n", vectors, vectors))


def ball(centre: Point, radius: float) -> Solid:
    return lambda points: length(points - centre) - radius


def egg(centre: Point, radii: Point, degrees: Point = (0, 0, 0)) -> Solid:
    """An ellipsoid, turned about x, y and z in that order."""
    to_ball = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() / radii

    def distance(points: np.ndarray) -> np.ndarray:
        local = (points - centre) @ to_ball + 1e-12
        reach = length(local)
        return reach * (reach - 1) / length(local / radii)

    return distance


def limb(start: Point, end: Point, start_radius: float, end_radius: float) -> Solid:
    """The hull of two balls."""
    span = float(np.linalg.norm(np.subtract(end, start)))
    axis, taper = np.subtract(end, start) / span, (end_radius - start_radius) / span

    def distance(points: np.ndarray) -> np.ndarray:
        offsets = points - start
        along = offsets @ axis
        across = np.sqrt(np.maximum(np.einsum("nd,nd->n", offsets, offsets) - along**2, 0))
        nearest = np.clip(along + across * taper / np.sqrt(1 - taper**2), 0, span)
        return np.hypot(across, along - nearest) - start_radius - taper * nearest

    return distance


def tube(path: Sequence[Point], radii: Sequence[float], pieces: int) -> Solid:
    """A ball of changing radius, swept along a smooth curve."""
    curve = CubicSpline(np.linspace(0, 1, len(path)), np.column_stack([path, radii]))
    stops = curve(np.linspace(0, 1, pieces + 1))
    limbs = [limb(start[:3], end[:3], start[3], end[3]) for start, end in zip(stops, stops[1:])]
    return lambda points: np.min([piece(points) for piece in limbs], axis=0)


def blend(softness: float, *solids: Solid) -> Solid:
    """The union, with fillets about `softness` wide."""

    def distance(points: np.ndarray) -> np.ndarray:
        nearest = solids[0](points)
        for solid in solids[1:]:
            other = solid(points)
            overlap = np.maximum(softness - np.abs(nearest - other), 0)
            nearest = np.minimum(nearest, other) - overlap**2 / (4 * softness)
        return nearest

    return distance


def carve(softness: float, solid: Solid, hollow: Solid) -> Solid:
    outside = blend(softness, lambda points: -solid(points), hollow)
    return lambda points: -outside(points)


def mirrored(solid: Solid) -> Solid:
    return lambda points: solid(points * (-1, 1, 1))


def pair(solid: Solid) -> Solid:
    """A solid on the side of positive x, and its mirror image."""
    return lambda points: solid(np.column_stack([np.abs(points[:, 0]), points[:, 1:]]))


def project(solid: Solid, points: np.ndarray, steps: int = 2) -> np.ndarray:
    """Points near the surface, moved onto it by Newton's method."""
    nudge = 1e-6
    for _ in range(steps):
        distance = solid(points)
        slope = np.stack([solid(points + nudge * axis) - distance for axis in np.eye(3)], axis=1) / nudge
        points = points - slope * (distance / np.maximum(length(slope) ** 2, 0.2))[:, None]
    return points
