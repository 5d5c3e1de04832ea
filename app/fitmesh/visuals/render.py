"""Draws meshes and clouds with no display. The rasteriser is csrc/visuals."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

_visuals = importlib.import_module("fitmesh._visuals")

MARGIN = 0.04  # Left free on each side, as a share of the picture.
NO_FACES = np.zeros((0, 3), np.int32)


@dataclass(frozen=True)
class Layer:
    """A mesh, or a cloud if it has no faces. y is up and z is the front."""

    points: np.ndarray  # (N,3)
    faces: np.ndarray  # (M,3)
    colours: np.ndarray  # (3,) or (N,3), 0 to 255
    opacity: float = 1.0
    radius: float = 0.0  # Of a cloud's points.
    lift: float = 0.0  # Towards the viewer, to settle which of two close surfaces shows.


@dataclass(frozen=True)
class Camera:
    """An orthographic view."""

    matrix: np.ndarray  # (3,3) to pixels: x right, y down, z towards the viewer
    shift: np.ndarray  # (3,)
    zoom: float  # Pixels to a unit of length.
    size: tuple[int, int]  # Width and height.

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix.T + self.shift


def turn(yaw: float, pitch: float) -> np.ndarray:
    """The rotation that shows a shape from `yaw` degrees to its left and `pitch` degrees above."""
    (cy, cp), (sy, sp) = np.cos(np.radians([yaw, pitch])), np.sin(np.radians([yaw, pitch]))
    return np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]]) @ np.array([[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]])


def frame(points: np.ndarray, rotations: Iterable[np.ndarray], size: tuple[int, int]) -> list[Camera]:
    """A camera for each rotation. They share the closest zoom at which each one sees all (N,3) points."""
    matrices = [np.diag([1.0, -1.0, 1.0]) @ rotation for rotation in rotations]
    turned = [matrix @ points.T for matrix in matrices]
    widest = max(float((np.ptp(seen[:2], axis=1) / size).max()) for seen in turned)
    zoom = (1 - 2 * MARGIN) / max(widest, 1e-9)
    middle = np.array([*size, 0]) / 2
    return [
        Camera(zoom * matrix, middle - zoom * (seen.min(axis=1) + seen.max(axis=1)) / 2, zoom, size)
        for matrix, seen in zip(matrices, turned)
    ]


def render(layers: Sequence[Layer], camera: Camera) -> np.ndarray:
    """An (H,W,3) uint8 picture on white. A translucent layer must come after those that show through it."""
    return render_with_coats(layers, (), camera)[0]


def render_with_coats(layers: Sequence[Layer], coats: Sequence[np.ndarray], camera: Camera) -> np.ndarray:
    """That picture, and then, at little cost, one of the first layer alone in each of some other (N,3) colours."""
    width, height = camera.size
    images = np.full((1 + len(coats), height, width, 3), 255, np.uint8)
    depth = np.full((height * _visuals.SAMPLES, width * _visuals.SAMPLES), -np.inf, np.float32)
    for index, layer in enumerate(layers):
        seen = _seen(layer, () if index else coats, camera)
        _visuals.paint(*seen, layer.radius * camera.zoom, layer.opacity, images, depth)
    return images


def lit_vertices(layer: Layer, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """A mesh's (N,3) places in pixels and (N,3) colours under the pictures' lights, for the viewer to draw."""
    points, faces, (colours,) = _seen(layer, (), camera)
    _visuals.light_vertices(points, faces, colours)
    return points, colours


def _seen(layer: Layer, coats: Sequence[np.ndarray], camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = np.ascontiguousarray(camera.pixels(layer.points), np.float32)
    points[:, 2] += layer.lift * camera.zoom
    colours = np.array([np.broadcast_to(layer.colours, points.shape), *coats], np.float32, order="C")
    return points, np.ascontiguousarray(layer.faces, np.int32), colours
