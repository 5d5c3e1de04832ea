"""A shape that can be turned and pointed at."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.visuals.render import Camera, Layer
from fitmesh.visuals.scene import Placement, core, lighten, main_view
from fitmesh.visuals.upright import upright
from fitmesh.visuals.viewer.orbit import Orbit
from fitmesh.visuals.viewer.window import Window

NEAR = 8  # Pixels: how close to a cloud's point a click must be, and the size of a marker.
KEY_LIGHT = np.array([-0.42, -0.56, 0.71])  # From the upper left, as on meshes.


class Subject:
    def __init__(self, window: Window, shape: Shape, rotation: np.ndarray | None, colour: np.ndarray) -> None:
        self.light = lighten(shape)
        self.vertices = shape.vertices[self.light.kept].astype(float)
        subject = self.vertices if rotation is None else core(self.vertices)
        self.place = Placement.around(subject, upright(subject, self.light.faces) if rotation is None else rotation)
        self.layer = Layer(self.place(self.vertices), self.light.faces, colour)
        self._normals = None if len(self.light.faces) else window.cloud_normals(self.layer.points)
        self.orbit = Orbit(self.place(subject), main_view(self.place(subject)))

    def lit(self, camera: Camera) -> Layer:
        """A cloud is shaded like a surface, or no feature could be made out on it."""
        if self._normals is None:
            return self.layer
        turned = self._normals @ camera.matrix.T / camera.zoom
        light = np.maximum(np.sign(turned[:, 2]) * (turned @ KEY_LIGHT), 0)
        return replace(self.layer, colours=(0.4 + 0.6 * light)[:, None] * self.layer.colours)

    def hit(self, at: np.ndarray, camera: Camera) -> tuple[int, np.ndarray] | None:
        """The shape's vertex and its exact point that are seen at a pixel."""
        seen, faces = camera.pixels(self.layer.points) - (*at, 0), self.light.faces
        if not len(faces):
            miss = np.linalg.norm(seen[:, :2], axis=1)
            # Of the points around the pointer that lie on the front surface, the closest.
            near = np.flatnonzero(miss < NEAR)
            near = near[seen[near, 2] > seen[near, 2].max(initial=-np.inf) - 3 * NEAR]
            point = near[miss[near].argmin()] if len(near) else None
            return None if point is None else (int(self.light.kept[point]), self.vertices[point])
        x, y, z = seen[faces].transpose(2, 0, 1)
        areas = np.roll(x, -1, axis=1) * np.roll(y, 1, axis=1) - np.roll(y, -1, axis=1) * np.roll(x, 1, axis=1)
        under = np.flatnonzero(((areas >= 0).all(axis=1) | (areas <= 0).all(axis=1)) & (areas.sum(axis=1) != 0))
        if not len(under):
            return None
        weights = areas[under] / areas[under].sum(axis=1, keepdims=True)
        front = (weights * z[under]).sum(axis=1).argmax()
        corners = faces[under[front]]
        return int(self.light.kept[corners[weights[front].argmax()]]), weights[front] @ self.vertices[corners]
