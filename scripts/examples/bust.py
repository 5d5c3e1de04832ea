"""A toy face template, and another person's bust with hair. In metres, y up and z to the front."""

from __future__ import annotations

import numpy as np

from examples.meshing import tessellate
from examples.solids import Solid, ball, blend, carve, egg, limb, pair, project

_NOSE, _CHIN = limb((0, 0.03, 0.09), (0, -0.02, 0.125), 0.008, 0.016), ball((0, -0.095, 0.065), 0.03)
_LIPS, _SOCKETS = egg((0, -0.058, 0.088), (0.028, 0.01, 0.014)), pair(ball((0.035, 0.03, 0.1), 0.02))
_NECK, _SHOULDERS = limb((0, -0.05, -0.02), (0, -0.2, -0.03), 0.05, 0.05), egg((0, -0.25, -0.03), (0.2, 0.08, 0.09))
_HAIR = blend(0.01, egg((0, 0.05, -0.03), (0.092, 0.09, 0.1)), ball((0, 0.1, -0.13), 0.045))

HEAD = carve(0.01, blend(0.012, egg((0, 0, 0), (0.08, 0.12, 0.1)), _NOSE, _CHIN, _LIPS), _SOCKETS)
BUST = blend(0.004, blend(0.02, HEAD, _NECK, _SHOULDERS), _HAIR)


def mesh(solid: Solid, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    return tessellate(solid, lambda at: np.ones(len(at)), count, seed)


def face(count: int = 4000) -> tuple[np.ndarray, np.ndarray]:
    """The front of a head that has about `count` vertices."""
    vertices, faces = mesh(HEAD, count)
    is_front = (vertices[:, 2] > 0.04) & (vertices[:, 1] < 0.08)
    used, faces = np.unique(faces[is_front[faces].all(1)], return_inverse=True)
    return vertices[used], faces.reshape(-1, 3)


def another_person(points: np.ndarray) -> np.ndarray:
    return points * (1.08, 0.95, 1.0) + 0.004 * np.sin(25 * points[:, [1, 0, 1]])


def specimen(points: np.ndarray, number: int) -> np.ndarray:
    """A member of a population of heads, which differ in width, in the length of the nose and in size."""
    width, nose, size = np.random.default_rng(number).uniform(-1, 1, 3)
    snout = np.exp(-((points - (0, -0.02, 0.125)) ** 2).sum(axis=1) / 0.05**2)
    return (points * (1 + 0.12 * width, 1, 1) + np.outer(snout, (0, 0, 0.015 * nose))) * (1 + 0.1 * size)


def of_a_group(points: np.ndarray, number: int, long_chin: bool) -> np.ndarray:
    """A member of that population, or of another that differs from it only in the chin."""
    chin = np.exp(-((points - (0, -0.11, 0.08)) ** 2).sum(axis=1) / 0.06**2)
    return specimen(points, number) + long_chin * np.outer(chin, (0, -0.02, 0.025))


def landmarks() -> dict[str, np.ndarray]:
    spots = {"nose": (0, -0.02, 0.14), "bridge": (0, 0.04, 0.1), "lips": (0, -0.058, 0.1), "chin": (0, -0.115, 0.085)}
    spots |= {"left eye": (0.035, 0.03, 0.08), "right eye": (-0.035, 0.03, 0.08), "crown": (0, 0.12, 0)}
    return dict(zip(spots, project(HEAD, np.array(list(spots.values())), steps=6)))


def expressions(points: np.ndarray) -> dict[str, np.ndarray]:
    def near(centre: tuple[float, float, float], reach: float) -> np.ndarray:
        return np.clip(1 - ((points - centre) ** 2).sum(axis=1, keepdims=True) / reach**2, 0, 1) ** 2

    corners = (near((side * 0.028, -0.058, 0.085), 0.035) * (side * 0.008, 0.01, -0.003) for side in (1, -1))
    return {"jaw-down": points + near((0, -0.1, 0.075), 0.06) * (0, -0.02, -0.005), "smile": points + sum(corners)}


def eyes() -> tuple[np.ndarray, np.ndarray]:
    vertices, faces = mesh(ball((0.035, 0.03, 0.075), 0.012), 150)
    return np.vstack([vertices, vertices - (0.07, 0, 0)]), np.vstack([faces, faces + len(vertices)])


def scanned(points: np.ndarray) -> np.ndarray:
    """That person in a scanner's frame: in millimetres, with z up."""
    return 1000 * another_person(points)[:, [2, 0, 1]] + (300, -200, 1500)
