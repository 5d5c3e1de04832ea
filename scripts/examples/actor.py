"""A toy face with lids and eyeballs, and an actor who blinks and smiles. In millimetres, y up and z to the front."""

from __future__ import annotations

import functools

import numpy as np
import trimesh
from scipy.spatial import Delaunay

EYES, SLIT = np.array([[-32.0, 25], [32, 25]]), np.array([12.0, 5])  # Their centres, and a slit's half axes.
BALL, LID, SUNK = 13.0, 2.5, 46.0  # An eyeball's radius, a lid's thickness, and the z of the eyeballs' centres.
RING = 40  # Vertices round each slit.
TAKE = [(0, 0), (0.5, 0.2), (1, 0.5), (0.5, 0.8), (0, 1)]  # The blink and the smile of each frame.


@functools.cache
def _layout() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The skin seen from the front, its faces, and which vertices lie on the eyeballs."""
    angles = np.linspace(0, 2 * np.pi, RING, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    rings = [eye + circle * (SLIT + out) for out in (0, 0.4, 1.5, 3, 5) for eye in EYES]
    x, y = np.meshgrid(np.arange(-72, 72, 3.0), np.arange(-90, 75, 2.6))
    grid = np.c_[(x + 1.5 * (np.arange(len(x)) % 2)[:, None]).ravel(), y.ravel()]
    is_free = (np.linalg.norm((grid[:, None] - EYES) / (SLIT + 6.5), axis=2) > 1).all(1)
    points = np.vstack([*rings, grid[is_free & (np.linalg.norm((grid + (0, 8)) / (70, 80), axis=1) < 1)]])
    faces, is_edge = Delaunay(points).simplices, np.arange(len(points)) < 2 * RING
    is_long = np.linalg.norm(points[faces] - points[np.roll(faces, 1, 1)], axis=2).max(1) > 8
    return points, faces[~is_edge[faces].all(1) & ~is_long], is_edge


def _bump(points: np.ndarray, centre: tuple[float, float], reach: tuple[float, float]) -> np.ndarray:
    return np.exp(-(((points - centre) / reach) ** 2).sum(1))


def skin(blink: float = 0, smile: float = 0) -> tuple[np.ndarray, np.ndarray]:
    rest, faces, is_edge = _layout()
    x, y = rest.T
    z = 62 - x**2 / 170 - y**2 / 320 + 24 * _bump(rest, (0, -10), (9, 17)) + 6 * _bump(rest, (0, -72), (18, 10))
    z += sum(5 * _bump(rest, (0, level), (20, 4)) for level in (-41, -51))
    at = rest.copy()
    for centre in EYES:
        across, up = (rest - centre).T
        edge = SLIT[1] * np.sqrt((1 - (across / SLIT[0]) ** 2).clip(0))
        at[:, 1] -= 1.96 * blink * edge * (up > 0) * (1 - (up - edge - 1.5) / 9).clip(0, 1)
        z -= 3 * _bump(rest, tuple(centre), (22, 16))
        squared = ((at - centre) ** 2).sum(1)
        z = np.logaddexp(z, SUNK + np.sqrt(((BALL + LID) ** 2 - squared).clip(0)) - squared.clip(250) + 250)
        on_ball = is_edge & (squared < 400)
        z[on_ball] = SUNK + np.sqrt((BALL + 0.3) ** 2 - squared[on_ball])
    corners = sum(np.outer(_bump(rest, (side * 24, -46), (18, 16)), (side * 5, 4, -2)) for side in (-1, 1))
    return np.c_[at, z] + smile * corners, faces


def eyeballs() -> tuple[np.ndarray, np.ndarray]:
    ball = trimesh.creation.icosphere(2, BALL)
    faces = np.vstack([ball.faces, ball.faces + len(ball.vertices)])
    return np.vstack([ball.vertices + (*centre, SUNK) for centre in EYES]), faces


def template(blink: float = 0, smile: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The skin, and then the eyeballs."""
    (vertices, faces), (balls, their_faces) = skin(blink, smile), eyeballs()
    return np.vstack([vertices, balls]), np.vstack([faces, their_faces + len(vertices)])


def as_the_actor(points: np.ndarray) -> np.ndarray:
    return points * (1.06, 0.97, 1.03) + 1.5 * np.sin(points[:, [1, 0, 1]] / 30)


def lid_gaps(vertices: np.ndarray) -> np.ndarray:
    """For each eye, the distance between the middles of its lids' edges."""
    upper = np.array([0, RING]) + RING // 4
    return np.asarray(np.linalg.norm(vertices[upper] - vertices[upper + RING // 2], axis=1))


def scan(blink: float = 0, smile: float = 0, count: int = 12_000, seed: int = 0) -> np.ndarray:
    """Noisy points on the actor's skin, and on what shows of the eyeballs."""
    random, (vertices, faces) = np.random.default_rng(seed), skin(blink, smile)
    areas = trimesh.triangles.area(vertices[faces])
    corners = vertices[faces[random.choice(len(faces), count, p=areas / areas.sum())]]
    points = [(corners * random.dirichlet(np.ones(3), count)[..., None]).sum(1)]
    for centre in EYES:
        spots = random.uniform(-1, 1, (int(4 * SLIT.prod() * count / areas.sum()), 2))
        edge = np.sqrt(1 - spots[:, 0] ** 2)
        spots = spots[(spots[:, 1] > -edge) & (spots[:, 1] < edge * (1 - 1.96 * blink))] * SLIT
        points.append(np.c_[spots + centre, SUNK + np.sqrt(BALL**2 - (spots**2).sum(1))])
    cloud = as_the_actor(np.vstack(points))
    return cloud + random.normal(0, 0.08, cloud.shape)
