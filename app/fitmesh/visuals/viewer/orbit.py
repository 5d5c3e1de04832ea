"""A camera that follows the mouse, and the balls and rods that mark landmarks."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import unit
from fitmesh.visuals.render import MARGIN, Camera, Layer, turn
from fitmesh.visuals.viewer.window import Drag, Event, Key, Scroll

DEGREES_A_PIXEL = 0.45
ZOOM_A_STEP = 1.15
MOUSE_KEYS = [("Drag", "turn"), ("Right-drag", "move"), ("Scroll", "zoom"), ("R", "reset the view")]


class Orbit:
    def __init__(self, outline: np.ndarray, rotation: np.ndarray) -> None:
        """Starts turned by `rotation`, with all (N,3) points of `outline` in view."""
        seen = rotation @ outline.T
        self._home = rotation
        self._centre = (seen.min(axis=1) + seen.max(axis=1)) / 2 @ rotation
        self._extent = np.maximum(np.ptp(seen[:2], axis=1), 1e-6)
        self._reset()

    def _reset(self) -> None:
        self._rotation, self._zoom, self._shift = self._home, 1.0, np.zeros(2)

    def camera(self, size: tuple[int, int]) -> Camera:
        zoom = self._zoom * (1 - 3 * MARGIN) * float((size / self._extent).min())
        matrix = zoom * np.diag([1.0, -1.0, 1.0]) @ self._rotation
        return Camera(matrix, np.append(np.divide(size, 2) + self._shift, 0) - matrix @ self._centre, zoom, size)

    def follow(self, event: Event, middle: np.ndarray) -> None:
        """`middle` is the picture's centre, in the pixels that events count."""
        if isinstance(event, Drag) and event.turning:
            right, down = DEGREES_A_PIXEL * event.by
            self._rotation = turn(-right, down) @ self._rotation
        elif isinstance(event, Drag):
            self._shift = self._shift + event.by
        elif isinstance(event, Scroll):  # About the pointer.
            zoom = float(np.clip(self._zoom * ZOOM_A_STEP**event.steps, 0.1, 100))
            self._shift = (self._shift + middle - event.at) * zoom / self._zoom + event.at - middle
            self._zoom = zoom
        elif isinstance(event, Key) and event.name == "R":
            self._reset()


def pins(starts: np.ndarray, ends: np.ndarray, colours: np.ndarray, radius: float) -> Layer:
    """A ball at each of the (K,3) starts, drawn out into a spike to its end."""
    rings, around = 7, 10
    polar, angle = np.meshgrid(np.linspace(0, np.pi, rings), np.linspace(0, 2 * np.pi, around + 1)[1:], indexing="ij")
    ball = np.stack([np.sin(polar) * np.cos(angle), np.sin(polar) * np.sin(angle), np.cos(polar)], -1).reshape(-1, 3)
    here = np.arange((rings - 1) * around)
    beside = here - here % around + (here + 1) % around
    faces = np.stack([here, here + around, beside, beside, here + around, beside + around], axis=1).reshape(-1, 3)
    points = starts[:, None] + radius * ball
    far = np.flatnonzero(np.linalg.norm(ends - starts, axis=1) > radius)
    points[far, (unit(ends - starts)[far] @ ball.T).argmax(axis=1)] = ends[far]
    return Layer(
        points.reshape(-1, 3),
        (faces + len(ball) * np.arange(len(starts))[:, None, None]).reshape(-1, 3),
        np.repeat(np.broadcast_to(colours, starts.shape), len(ball), axis=0),
        lift=radius,
    )
