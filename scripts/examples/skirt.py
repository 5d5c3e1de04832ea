"""A pleated skirt, and a scan of a wider one whose slanted hem lies flat on an underskirt. In metres, with y up."""

from __future__ import annotations

import json

import numpy as np

LENGTH = 0.5


def _tube(around: int, down: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex's angle and its share of the way down, and the faces."""
    angles, shares = np.meshgrid(np.arange(around) * 2 * np.pi / around, np.linspace(0, 1, down))
    here = np.arange(around * (down - 1))
    beside = here - here % around + (here + 1) % around
    faces = np.stack([here, here + around, beside, beside, here + around, beside + around], 1).reshape(-1, 3)
    return angles.ravel(), shares.ravel(), faces


def cloth(angles: np.ndarray, depths: np.ndarray, is_worn: bool) -> np.ndarray:
    radii = 0.15 + 0.2 * depths + 0.04 * depths * np.cos(5 * angles) + 0.01 * is_worn
    return np.c_[radii * np.sin(angles), -depths, 0.75 * radii * np.cos(angles)]


def template(around: int = 64, down: int = 24) -> tuple[np.ndarray, np.ndarray]:
    angles, shares, faces = _tube(around, down)
    return cloth(angles, LENGTH * shares, False), faces


def scan(around: int = 100, down: int = 40) -> tuple[np.ndarray, np.ndarray]:
    """It goes on above the waist and below the hem, so its surface shows neither."""
    angles, shares, faces = _tube(around, down)
    return cloth(angles, 0.8 * shares - 0.08, True), faces


def hem(angles: np.ndarray) -> np.ndarray:
    return cloth(angles, 0.48 - 0.06 * np.cos(angles), True)


def controls(is_worn: bool) -> np.ndarray:
    """Of the hem. On the scan there are more, and they start elsewhere and run the other way."""
    if is_worn:
        return hem(2 - np.arange(28) * 2 * np.pi / 28)
    return cloth(np.arange(16) * 2 * np.pi / 16, np.full(16, LENGTH), False)


def markups(is_worn: bool) -> bytes:
    """As 3D Slicer saves the hem."""
    points = [{"label": f"hem-{k}", "position": at} for k, at in enumerate(controls(is_worn).round(5).tolist(), 1)]
    return json.dumps(
        {"markups": [{"type": "ClosedCurve", "coordinateSystem": "LPS", "controlPoints": points}]}
    ).encode()


def waistband(vertices: np.ndarray) -> np.ndarray:
    """The weight 1 at the waist, and a half just below it."""
    return (vertices[:, 1] > -0.03) / 2 + (vertices[:, 1] > -0.08) / 2
