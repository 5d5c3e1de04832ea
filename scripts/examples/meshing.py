"""Turns a solid that lies inside the unit box into a closed mesh of well-shaped triangles."""

from __future__ import annotations

import itertools
from typing import Callable

import numpy as np
from scipy.spatial import Delaunay, KDTree

from examples.solids import Solid, project

Spacing = Callable[[np.ndarray], np.ndarray]  # The wanted edge length at (N,3) points, up to a factor.

SAMPLES_A_VERTEX = 10  # Enough for Lloyd's method to find each vertex's centre.
MOST_SCATTERED = 12_000  # Finer meshes are subdivided from one of at most this many vertices, which is quicker.
CUBE = np.array(list(itertools.product((-1, 1), repeat=3)))
TETRAHEDRON_FACES = np.array([(1, 2, 3), (0, 3, 2), (0, 1, 3), (0, 2, 1)])  # Each lies opposite its own number.


def tessellate(solid: Solid, spacing: Spacing, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` vertices and their outward faces. Each seed gives an unrelated tessellation."""
    if count > MOST_SCATTERED:
        return _subdivide(solid, *tessellate(solid, spacing, (count + 6) // 4, seed))
    vertices, faces = _closed_mesh(solid, _spread(solid, spacing, count, np.random.default_rng(seed)))
    return _closed_mesh(solid, _relax(solid, vertices, faces))


def scatter(solid: Solid, count: int, random: np.random.Generator) -> np.ndarray:
    """At least `count` points on the surface, about evenly spread, in random order."""
    cells, half = np.array([[0.0, 0.5, 0.0]]), 1.0
    while len(cells) < count or half > 0.01:
        half /= 2
        cells = (cells[:, None] + half * CUBE).reshape(-1, 3)
        cells = cells[np.abs(solid(cells)) < 2.2 * half]
    chosen = random.permutation(cells)[:count]
    points = project(solid, chosen + random.uniform(-half, half, chosen.shape), steps=3)
    return points[np.abs(solid(points)) < 1e-3]


def _closed_mesh(solid: Solid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Connects the points, and adds more where a thin part has too few to keep its two sides apart."""
    for _ in range(30):
        faces = _connect(solid, points)
        pinched = _pinched_edges(faces)
        if not len(pinched):
            used, faces = np.unique(faces, return_inverse=True)
            return points[used], faces.reshape(-1, 3)
        points = np.vstack([points, project(solid, points[pinched].mean(axis=1), steps=6)])
    raise ValueError(f"{len(points)} vertices are too few for this solid.")


def _spread(solid: Solid, spacing: Spacing, count: int, random: np.random.Generator) -> np.ndarray:
    """Lloyd's method: each point moves to the centre of the part of the surface that is nearest to it."""
    samples = scatter(solid, SAMPLES_A_VERTEX * count, random)
    density = spacing(samples) ** -2.0
    # Drawing at even steps along an order that keeps neighbours together leaves no region short of points.
    order = KDTree(samples, leafsize=2).indices
    drawn = np.searchsorted(np.cumsum(density[order]), (np.arange(count) + 0.5) / count * density.sum())
    points, weights = samples[order[drawn]], density**2
    for _ in range(10):
        owner = KDTree(points).query(samples)[1]
        mass = np.bincount(owner, weights, count) + 1e-9
        pulls = np.stack([np.bincount(owner, weights * axis, count) for axis in samples.T], axis=1)
        points = (pulls + 1e-9 * points) / mass[:, None]
    return project(solid, points + random.normal(0, 1e-5, points.shape))


def _relax(solid: Solid, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Moves each vertex towards the middle of its neighbours, which widens the narrowest triangles."""
    for _ in range(3):
        sums = np.zeros_like(vertices)
        np.add.at(sums, faces, vertices[faces].mean(axis=1, keepdims=True))
        vertices = project(solid, sums / np.bincount(faces.ravel())[:, None])
    return vertices


def _connect(solid: Solid, points: np.ndarray) -> np.ndarray:
    """The skin of those Delaunay tetrahedra whose circumcentre is inside the solid."""
    delaunay = Delaunay(np.vstack([points, 5.0 * CUBE + np.random.default_rng(0).random(CUBE.shape)]))
    corners = delaunay.points[delaunay.simplices]
    spokes = corners[:, 1:] - corners[:, :1]
    centres = corners[:, 0] + np.linalg.solve(spokes, (spokes**2).sum(axis=2, keepdims=True) / 2)[..., 0]
    inside = solid(centres) < 0
    cell, side = np.nonzero(inside[:, None] & ~inside[delaunay.neighbors])
    faces = delaunay.simplices[cell[:, None], TETRAHEDRON_FACES[side]].astype(np.int64)
    return np.where(np.linalg.det(spokes[cell])[:, None] > 0, faces, faces[:, ::-1])


def _edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (E,2) edges, and the (M,3) number of the edge that leaves each corner."""
    ends = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], axis=2), axis=2)
    keys, number = np.unique(ends[..., 0] << 32 | ends[..., 1], return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), number.reshape(-1, 3)


def _pinched_edges(faces: np.ndarray) -> np.ndarray:
    edges, number = _edges(faces)
    return edges[np.bincount(number.ravel()) != 2]


def _subdivide(solid: Solid, vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges, number = _edges(faces)
    middle = number + len(vertices)
    corners = np.stack([faces, middle, np.roll(middle, 1, axis=1)], axis=2).reshape(-1, 3)
    return np.vstack([vertices, project(solid, vertices[edges].mean(axis=1))]), np.vstack([corners, middle])
