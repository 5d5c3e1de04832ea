"""The space that a mesh encloses: which points lie in it, and which of them are joined through it."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.borders import WIDE, Borders
from fitmesh.geometry.edges import components
from fitmesh.geometry.polygons import runs
from fitmesh.geometry.repair import clean
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, dots, lengths, spans, sum_by, weld

_NUDGE = 1e-9 * np.array([np.pi, np.e])  # Of a bin. It keeps a line from meeting an edge exactly.


def closed_pieces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(M,3,3) the triangles of the pieces that have no wide border, wound outwards and with their holes capped."""
    mesh = clean(Shape(vertices, faces))
    points, pieces = np.empty_like(mesh.vertices), components(mesh.edges.ends, len(mesh.vertices))
    points[mesh.number[mesh.number >= 0]] = vertices[mesh.number >= 0]
    sides = np.c_[mesh.faces.ravel(), mesh.faces[:, [1, 2, 0]].ravel()].astype(np.int64)
    rim = sides[np.isin(np.sort(sides) @ [len(points), 1], np.sort(mesh.edges.border) @ [len(points), 1])]
    areas = np.bincount(pieces[mesh.faces[:, 0]], lengths(area_vectors(points, mesh.faces)))
    is_closed = np.bincount(pieces[rim[:, 0]], spans(points, rim), len(areas)) < WIDE * areas**0.5
    holes = Borders.of(rim[is_closed[pieces[rim[:, 0]]]])
    counts = np.bincount(holes.loops)
    centres = sum_by(holes.loops, points[holes.edges[:, 0]], len(counts)) / counts[:, None]
    caps = np.concatenate([points[holes.edges[:, ::-1]], centres[holes.loops, None]], axis=1)
    return np.concatenate([points[mesh.faces[is_closed[pieces[mesh.faces[:, 0]]]]], caps])


def bisected(triangles: np.ndarray, longest: float) -> np.ndarray:
    """(M,3,D) triangles, split until no edge is longer. Columns after the third are interpolated along."""
    done = []
    while len(triangles):
        sides = lengths(triangles[:, [1, 2, 0]] - triangles)
        is_long = sides.max(axis=1) > longest
        done.append(triangles[~is_long])
        a, b, c = (triangles[is_long, (sides[is_long].argmax(axis=1) + k) % 3] for k in range(3))
        triangles = np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.concatenate(done)


class Rays:
    """Lines along an axis through (M,3,3) triangles, which are sorted into the bins of a plane across it."""

    def __init__(self, triangles: np.ndarray, axis: int = 2) -> None:
        self._axes = np.roll([0, 1, 2], 2 - axis)
        triangles = triangles[..., self._axes]
        self._origin, self._heights = triangles[..., :2].min(axis=(0, 1)), triangles[..., 2]
        self._pitch = np.sqrt(np.ptp(triangles[..., :2], axis=1).prod(axis=1).mean()) / 2 or 1.0
        self._corners = (triangles[..., :2] - self._origin) / self._pitch
        low, high = self._corners.min(axis=1).astype(np.int64), self._corners.max(axis=1).astype(np.int64)
        sizes, self._counts = high - low + 1, high.max(axis=0) + 1
        faces, places = np.arange(len(low)).repeat(sizes.prod(axis=1)), runs(0 * low[:, 0], sizes.prod(axis=1))
        bins = (low[faces] + np.column_stack(np.divmod(places, sizes[faces, 1]))) @ [self._counts[1], 1]
        order = np.argsort(bins)
        self._bins, self._faces = bins[order], faces[order]

    def crossings(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For the lines through the points: each crossing's line, face and height, and 1 if it enters, else -1."""
        flat = (points[:, self._axes[:2]] - self._origin) / self._pitch + _NUDGE
        bins = np.floor(flat.clip(-1, self._counts)).astype(np.int64) @ [self._counts[1], 1]
        firsts, ends = (np.searchsorted(self._bins, bins + k) for k in (0, 1))
        lines, faces = np.arange(len(points)).repeat(ends - firsts), self._faces[runs(firsts, ends - firsts)]
        x, y = (self._corners.take(faces, axis=0) - flat.take(lines, axis=0)[:, None]).T
        weights = x[[1, 2, 0]] * y[[2, 0, 1]] - y[[1, 2, 0]] * x[[2, 0, 1]]
        hit = (weights > 0).all(axis=0) | (weights < 0).all(axis=0)
        weights, totals = weights[:, hit].T, weights[:, hit].sum(axis=0)
        return lines[hit], faces[hit], dots(weights, self._heights[faces[hit]]) / totals, -np.sign(totals).astype(int)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """By the winding number, so pieces may overlap or lie in each other."""
        lines, _, heights, signs = self.crossings(points)
        return np.bincount(lines, signs * (heights < points[lines, self._axes[2]]), len(points)) > 0


def inner_lattice(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines of the unit lattice, cut to the inside of closed triangles whose edges are no longer than 1.

    Returns points, which are the lattice's own and those where its lines end, and the (L,2) links between them. No link
    spans a gap, however narrow.
    """
    points, ends, shifts = [], [], np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1], [1, 1, 0]])
    for axis in range(3):
        across = np.arange(3) != axis
        lines = _distinct(
            (_distinct(np.ceil(triangles.min(axis=1)) * across)[:, None] + shifts * across).reshape(-1, 3)
        )
        on, _, heights, signs = Rays(triangles, axis).crossings(lines)
        order = np.lexsort([heights, on])
        on, heights, signs = on[order], heights[order], signs[order]
        windings = np.cumsum(signs) - (np.cumsum(signs) - signs)[np.searchsorted(on, on)]
        entries = np.flatnonzero((windings[:-1] > 0) & (on[1:] == on[:-1]))
        firsts = np.ceil(heights[entries]).astype(np.int64)
        counts = np.ceil(heights[entries + 1]).astype(np.int64) - firsts + 2
        along = runs(firsts - 1, counts).clip(heights[entries].repeat(counts), heights[entries + 1].repeat(counts))
        points.append(lines[on[entries]].repeat(counts, axis=0) + np.outer(along, ~across))
        ends.append(counts)
    first, number = weld(joined := np.vstack(points))
    starts = np.delete(np.arange(len(joined)), np.cumsum(np.hstack(ends)) - 1)
    return joined[first], number[np.c_[starts, starts + 1]]


def _distinct(points: np.ndarray) -> np.ndarray:
    return points[weld(points)[0]]
