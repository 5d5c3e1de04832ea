"""Turning, shifting and scaling as a whole."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any

import numpy as np

from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.native import kernels
from fitmesh.geometry.surface import bounds, lengths

WILD = 4  # A point this many times further out than nine in ten must not set the principal axes.


@dataclass(frozen=True)
class Similarity:
    """x -> scale * rotation @ x + shift."""

    scale: float = 1.0
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.applied(points, np.float64)

    def applied(self, points: np.ndarray, dtype: type) -> np.ndarray:
        """Worked out in double precision, and rounded to this type."""
        points = np.asarray(points)
        points = np.ascontiguousarray(points, np.float32 if points.dtype == np.float32 else np.float64)
        if points.shape[-1] != 3:
            raise ValueError(f"Points have 3 coordinates, not {points.shape[-1]}.")
        moved: np.ndarray = np.empty(points.shape, dtype)
        matrix, shift = (np.ascontiguousarray(part, np.float64) for part in (self.scale * self.rotation, self.shift))
        kernels.affine(points, matrix, shift, moved)
        return moved

    @property
    def reflects(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    def after(self, first: Similarity) -> Similarity:
        return Similarity(self.scale * first.scale, self.rotation @ first.rotation, self(first.shift))

    def inverse(self) -> Similarity:
        return Similarity(1 / self.scale, self.rotation.T, -self.shift @ self.rotation / self.scale)


REFLECTION = Similarity(rotation=np.diag([-1.0, 1, 1]))
# The 48 orthogonal matrices that take a cube onto itself. Half of them reflect.
CUBE_SYMMETRIES = np.array(
    [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)


def rotations_about(vectors: np.ndarray) -> np.ndarray:
    """(K,3,3) about each of (K,3) vectors, by its length in radians. SciPy's Rotation takes 70 ms to import."""
    skews, turns = np.cross(np.eye(3), vectors[:, None]), lengths(vectors)[:, None, None] / np.pi
    return np.eye(3) + np.sinc(turns) * skews + np.sinc(turns / 2) ** 2 / 2 * (skews @ skews)  # Rodrigues' formula


def even_rotations(count: int) -> np.ndarray:
    """(K,3,3) spread evenly over all attitudes, from the quaternions of Alexa's super-Fibonacci spiral."""
    turns = np.arange(count) + 0.5
    radii, angles = np.sqrt([turns / count, 1 - turns / count]), 2 * np.pi * turns / [[2**0.5], [1.533751168755204]]
    w, *axis = *radii * np.sin(angles), *radii * np.cos(angles)
    return rotations_about((2 * np.arccos(w) / np.sqrt(1 - w**2) * axis).T)


def reflection(normal: np.ndarray, through: np.ndarray) -> Similarity:
    """In the plane that has this unit normal and passes through this point."""
    flip = np.eye(3) - 2 * np.outer(normal, normal)
    return Similarity(rotation=flip, shift=through - flip @ through)


def unit_frame(points: np.ndarray) -> Similarity:
    """Centres the points' bounding box and gives it a diagonal of 1."""
    low, high = bounds(points).astype(np.float64)
    scale = 1 / float(np.linalg.norm(high - low))
    return Similarity(scale, shift=-scale * (low + high) / 2)


def principal_turn(points: np.ndarray) -> Similarity:
    """Turns the points onto their principal axes, and so to one attitude, whichever attitude and order they came in."""
    arms = np.ascontiguousarray(points.T, np.float64)
    arms -= np.median(arms, axis=1, keepdims=True)
    radii = lengths(arms.T)
    arms = arms[:, radii <= WILD * np.quantile(radii, 0.9)]
    arms = (arms - arms.mean(1, keepdims=True)) / (np.abs(arms).max() or 1.0)
    # Without the rounding, the order of the sums would choose among a symmetric shape's attitudes.
    axes = np.linalg.eigh(np.round(arms @ arms.T / arms.shape[1], 10) + 0.0)[1].T
    along = axes @ arms
    skews = np.round((along * along * along).mean(1), 10)
    axes = np.where(skews[:, None] < 0, -axes, axes)
    axes[np.abs(skews).argmin()] *= np.sign(np.linalg.det(axes))
    return Similarity(rotation=axes)


def closest_rotations(matrices: Any, device: Device = CPU) -> Any:
    """`ops.closest_rotation` for a device's (...,3,3) arrays."""
    rotations = device.empty_like(matrices)
    device.ops.run("closest_rotation", device.place, A=matrices.ravel().reshape(-1, 3, 3), R=rotations)
    return rotations


def best_similarity(
    start: np.ndarray, end: np.ndarray, weights: np.ndarray | None = None, scale: float | None = None
) -> Similarity:
    """The least-squares motion of `start` onto `end`. A scale that is not given is the ratio of their spreads."""
    shares = np.full(len(start), 1 / len(start)) if weights is None else weights / weights.sum(dtype=np.float64)
    centre, goal = shares @ start, shares @ end
    before, after = start - centre, end - goal
    rotation = closest_rotations((after.T * shares) @ before)
    if scale is None:
        spreads = [float((shares @ side**2).sum()) for side in (before, after)]
        scale = (spreads[1] / spreads[0]) ** 0.5 if min(spreads) > 0 else 1.0
    return Similarity(scale, rotation, goal - scale * rotation @ centre)
