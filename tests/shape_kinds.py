"""Seeded shapes of the kinds that no animal stands for. Each is about 1 long, and has no exact symmetry."""

from functools import cache

import numpy as np
import trimesh
from examples.meshing import tessellate
from examples.solids import ball, blend, egg, limb

from fit_samples import sheet

MIDDLE = np.array([0, 0.5, 0])  # The mesher looks around here.


def _meshed(solid, tessellation, count=1500):
    vertices, faces = tessellate(lambda at: solid(at - MIDDLE), lambda at: np.ones(len(at)), count, tessellation)
    return trimesh.Trimesh(vertices - MIDDLE, faces, process=False)


def _directions(random, count):
    """Three that lie in no plane, and well apart."""
    axes = (np.eye(3) + random.uniform(-0.3, 0.3, (3, 3)))[:count]
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def flat(random, tessellation):
    corners = np.array([[-0.5, 0, -0.3], [0.5, 0, -0.15], [-0.4, 0, 0.35], [0.3, 0, 0.1]])
    corners[:, ::2] += random.uniform(-0.05, 0.05, (4, 2))
    grid = sheet(30 + 7 * tessellation)
    u, v = grid.vertices.T[::2] + 0.5
    return trimesh.Trimesh(
        np.c_[(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v] @ corners, grid.faces, process=False
    )


def round_(random, tessellation):
    bumps = (ball(0.36 * way, radius) for way, radius in zip(_directions(random, 3), (0.17, 0.12, 0.08)))
    return _meshed(blend(0.03, ball((0, 0, 0), 0.4), *bumps), tessellation)


def tubular(random, tessellation):
    places = np.array([[-0.4, 0.07, 0], [0.1, 0, 0.06], [0.42, -0.04, -0.03]]) + random.uniform(-0.01, 0.01, (3, 3))
    knobs = (ball(place, 0.045) for place in places)
    return _meshed(blend(0.02, limb((-0.5, 0, 0), (0.5, 0, 0), 0.08, 0.055), *knobs), tessellation)


def nearly_symmetric(random, tessellation):
    radii = np.array([0.5, 0.3, 0.2])
    way = np.ones(3) + random.uniform(-0.3, 0.3, 3)
    return _meshed(blend(0.02, egg((0, 0, 0), radii), ball(radii * way / np.linalg.norm(way), 0.06)), tessellation)


def coloured(random, tessellation):
    """Only its colours tell its ends apart."""
    mesh, waves = _meshed(egg((0, 0, 0), (0.5, 0.3, 0.2)), tessellation), random.normal(size=(3, 3))
    mesh.visual.vertex_colors = np.uint8(128 + 120 * np.sin(8 * mesh.vertices @ waves + 1))
    return mesh


def spiral(random, tessellation):
    """A shell, which is like itself at every size."""
    grid, growth = sheet(36 + 7 * tessellation), random.uniform(0.11, 0.15)
    along, around = 2 * np.pi * (grid.vertices.T[::2] - 0.5)
    tube = np.c_[(1 + 0.55 * np.cos(around)) * np.cos(2 * along), (1 + 0.55 * np.cos(around)) * np.sin(2 * along)]
    points = 0.3 * np.exp(2 * growth * along)[:, None] * np.c_[tube, 0.55 * np.sin(around) - 2.2]
    return trimesh.Trimesh(points, grid.faces[:, ::-1])


def in_pieces(random, tessellation):
    solids = (
        egg(0.4 * way, np.array([0.2, 0.13, 0.1]) * size) for way, size in zip(_directions(random, 3), (1, 0.8, 0.6))
    )
    return trimesh.util.concatenate([_meshed(solid, tessellation, 500) for solid in solids])


_MAKERS = flat, round_, tubular, nearly_symmetric, coloured, spiral, in_pieces
KINDS = {kind.__name__.strip("_"): kind for kind in _MAKERS}


@cache
def shape(kind, seed=0, tessellation=0):
    return KINDS[kind](np.random.default_rng(seed), tessellation)
