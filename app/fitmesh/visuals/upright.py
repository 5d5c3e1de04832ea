"""Guesses which way is up and which is the front. Files do not say, and tools disagree."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, lengths, sum_by

SAMPLES = 3000
MIRROR_CELLS = 24  # Across the diagonal, when a shape is compared with its mirror image.
RELIEF_CELLS = 12  # Across the diagonal. The normals within one differ where the surface is uneven.
SYMMETRIC = 0.85  # The share of a shape that must meet its mirror image.
ALIKE = 0.04  # Planes whose shares differ by less are equally good.
OPEN = 0.1  # From this share of the area on, an opening is a neck or a rim and not a hole.
MASK = 0.3  # With an opening above this share of its area, a surface is a mask or a sheet and not a bust.
FACE = 0.65  # Relief that is this one-sided is a face, which looks neither up nor down.
SOLE = 0.04  # The lowest share of the height, on which a shape stands.
SAME_FRAME = np.cos(np.radians(50))  # A source that was turned less than this shares the target's axes.
FLAT = 1e-4  # With less than this share of its variance across it, a shape is its own mirror image.
X, Y, Z = np.eye(3)


def upright(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The rotation whose rows are the shape's right-hand side on screen, its up and its front."""
    points, normals, opening = _survey(vertices, faces)
    centre, size = points.mean(axis=0), float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0
    ground, points = -centre / size, (points - centre) / size
    axes = np.eye(3)
    principal = np.linalg.eigh(points.T @ points)[1].T
    mirrors = _symmetry(points, principal)
    if _symmetry(points, axes).max() < SYMMETRIC < mirrors.max():  # The shape lies askew in its file.
        axes = _levelled(points, np.roll(principal, -mirrors.argmax(), axis=0), opening)
    symmetry, relief = _symmetry(points, axes), _relief(points, normals)
    # A head is nearly its own mirror image from top to bottom too, so only the best plane parts left from right.
    is_sideways = symmetry > max(SYMMETRIC, symmetry.max() - ALIKE)

    def up_score(axis: int, up: np.ndarray) -> float:
        heights = points @ up
        side = max((other for other in range(3) if other != axis), key=lambda other: symmetry[other])
        score = 1.0 * (up @ Y > 0.9) + 0.8 * (up @ Z > 0.9) + 0.3 * np.ptp(heights)
        score += 1.0 * (abs(heights.min() - ground @ up) < 0.01 * np.ptp(heights))
        score -= 2.0 * is_sideways[axis] + 4.0 * (np.ptp(heights) < 0.05)
        score -= 1.0 * (abs(relief @ up) > FACE)
        if abs(opening @ up) > MASK:  # A mask that lies on its back rests on its rim, which is no pair of feet.
            return float(score - 2.0)
        score += 2.0 * (opening @ up < -0.02 - 0.7 * lengths(opening))
        return float(score + _stance(heights, points @ axes[side], points @ np.cross(up, axes[side])))

    axis, up = max(((axis, sign * axes[axis]) for axis in range(3) for sign in (1, -1)), key=lambda it: up_score(*it))

    def front_score(axis: int, front: np.ndarray) -> float:
        usual = front @ (-Y if up @ Z > 0.9 else Z)
        detail = (vertices.mean(axis=0) - centre) @ front / size  # Modellers spend their vertices on the face.
        flat = np.ptp(points @ front) < 0.05
        return float(
            0.015 * usual + detail + 0.2 * (relief @ front) ** 3 - opening @ front + 4 * flat - is_sideways[axis]
        )

    fronts = [(other, sign * axes[other]) for other in range(3) for sign in (1, -1) if other != axis]
    front = max(fronts, key=lambda it: front_score(*it))[1]
    return np.stack([np.cross(up, front), up, front])


def carried(rotation: np.ndarray, source: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """The source's upright rotation, for the frame in which its (N,3) vertices lie at `placed`."""
    left, spreads, right = np.linalg.svd((placed - placed.mean(axis=0)).T @ (source - source.mean(axis=0)))
    hand = np.linalg.det(left @ right)
    if hand < 0 and spreads[2] > FLAT * spreads[0]:  # A mirror image keeps its up and its front, and swaps its sides.
        turn = left @ right @ (np.eye(3) - 2 * np.outer(rotation[0], rotation[0]))
    else:
        turn = left @ np.diag([1, 1, hand]) @ right
    if (np.trace(turn) - 1) / 2 > SAME_FRAME:
        return rotation  # A subject that leans should be seen leaning.
    rotation = rotation @ turn.T
    return rotation.round() if np.abs(rotation).max(axis=1).min() > 0.95 else rotation


def _survey(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spread points, their normals, and the way that the surface is open, as long as the opening's share."""
    random = np.random.default_rng(0)
    vectors = area_vectors(vertices, faces)
    areas = lengths(vectors)
    if not areas.sum() > 0:
        return vertices[random.integers(len(vertices), size=SAMPLES)], np.zeros((SAMPLES, 3)), np.zeros(3)
    drawn = np.searchsorted(np.cumsum(areas), np.linspace(0, areas.sum(), SAMPLES + 2)[1:-1])
    points = np.einsum("sc,scd->sd", random.dirichlet(np.ones(3), SAMPLES), vertices[faces[drawn]])
    normals = vectors[drawn] / areas[drawn, None]
    bulge = np.einsum("sd,sd->", points - points.mean(axis=0), normals)
    return points, normals, vectors.sum(axis=0) / areas.sum() * (1 if bulge < 0 else -1)


def _relief(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Towards where the surface is uneven, as a head is at its face. Of length 1 if that is all on one side."""
    cell = np.unique(np.floor(points * RELIEF_CELLS) @ (1, 1e3, 1e6), return_inverse=True)[1]
    counts = np.bincount(cell)
    weights = (1 - lengths(sum_by(cell, normals, len(counts))) / counts)[cell] ** 2
    return weights @ points / (weights @ lengths(points) + 1e-9)


def _symmetry(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each axis, the share of the centred points whose mirror image lands in a cell that the shape fills."""
    along = points @ axes.T
    cells = np.clip(np.floor(along * MIRROR_CELLS), -MIRROR_CELLS, MIRROR_CELLS - 1).astype(int) + MIRROR_CELLS
    filled = np.zeros((2 * MIRROR_CELLS,) * 3, bool)
    filled[tuple(cells.T)] = True
    shares = np.array([np.flip(filled, axis)[tuple(cells.T)].mean() for axis in range(3)])
    return np.where(np.ptp(along, axis=0) < 1e-6, 1.0, shares)


def _levelled(points: np.ndarray, axes: np.ndarray, opening: np.ndarray) -> np.ndarray:
    """The axes, turned about the first until one points to the opening, or the shape's box touches it the most."""
    angles = np.radians(np.arange(0, 360, 2.0))[:, None]
    ups = np.cos(angles) * axes[1] + np.sin(angles) * axes[2]
    heights = ups @ points.T
    up = ups[(heights < heights.min(axis=1, keepdims=True) + 0.01).sum(axis=1).argmax()]
    if lengths(across := opening - axes[0] * (opening @ axes[0])) > OPEN:
        up = across / lengths(across)
    return np.stack([axes[0], up, np.cross(axes[0], up)])


def _stance(heights: np.ndarray, across: np.ndarray, forward: np.ndarray) -> float:
    """A reward for standing on a broad base, and a larger one for a pair of feet, under the centre of mass."""
    sole = heights <= heights.min() + SOLE * np.ptp(heights)
    paired = np.abs(across[sole]).min() > 0.005 and across[sole].min() < 0 < across[sole].max()
    balanced = forward[sole].min() - 0.04 < 0 < forward[sole].max() + 0.04
    if not paired:
        return 0.5 * float(balanced and sole.mean() > 1.5 * SOLE)  # A ball has the share SOLE down there.
    return float(balanced) * (0.7 + min(60 * float(sole.mean()), 2.0))
