"""Turns bare points into a surface: outliers, normals, areas and borders."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.edges import components, spanning_forest
from fitmesh.geometry.search import floats, k_nearest
from fitmesh.geometry.surface import dots, lengths, rows, sum_by, unit
from fitmesh.native.library import cpu_library

NEIGHBOURS = 24  # For a normal: enough to average out noise of half the spacing.
CLOSE = 8  # Neighbours that count as connected.
LONELY = 3.0  # An outlier's CLOSE-th neighbour is this many times further than is usual.
LOPSIDED = 0.3  # At a border the neighbours' centre lies to one side by this share of their radius (0.42 if straight).
FACING = 0.15  # What facing as the largest piece does is worth, against a bulge of 0.3 for a half sphere.
LINING = 0.2  # A piece within another lines a cavity from this share of its area on. A smaller one stands in a room.
STEEP = 0.2  # A link along the normals may join the two sides of a thin part, so it is this much more in doubt.


@dataclass(frozen=True)
class Cloud:
    kept: np.ndarray  # The points that are not outliers; all else is about those.
    normals: np.ndarray  # Outwards, as far as can be told.
    areas: np.ndarray
    border: np.ndarray
    hidden: np.ndarray  # Whether a point lines a cavity.
    pairs: np.ndarray  # (E,2) neighbours on the same side of the surface
    noise: float  # The usual distance from the local plane.


def analyse(points: np.ndarray, threads: int) -> Cloud:
    gaps, around = k_nearest(points, NEIGHBOURS, threads)
    close = min(CLOSE, len(points) - 1)
    is_kept = gaps[:, close] <= LONELY * np.median(gaps[:, close])
    kept = np.flatnonzero(is_kept)
    points, gaps, around, numbers = *(rows(part, kept) for part in (points, gaps, around)), np.cumsum(is_kept) - 1
    around = np.where(is_kept, numbers, -1).take(around)
    around = np.where(around < 0, np.arange(len(kept))[:, None], around)

    patches = points.take(around, axis=0)
    centres = np.full(around.shape[1], 1 / around.shape[1], points.dtype) @ patches
    patches -= centres[:, None]
    scatters = patches.transpose(0, 2, 1) @ patches
    axes, spreads = np.empty_like(scatters), np.empty_like(centres)
    cpu_library().run("svd3", A=scatters, U=axes, S=spreads, Vh=np.empty_like(axes))
    normals = axes[:, :, 2].copy()
    pairs = np.stack([np.repeat(np.arange(len(points)), close), around[:, 1 : close + 1].ravel()], 1)
    areas = np.pi * gaps[:, -1].astype(np.float64) ** 2 / gaps.shape[1]
    signs, piece = _outward_signs(points, normals, pairs, areas)
    hidden = _line_cavities(points, normals * (signs * areas)[:, None], piece, np.bincount(piece, areas))[piece]
    normals = normals * np.where(hidden, -signs, signs)[:, None]
    aside = centres - points
    aside -= normals * np.einsum("nd,nd->n", aside, normals)[:, None]
    pairs = pairs.compress(dots(*(rows(normals, ends) for ends in pairs.T)) > 0, axis=0)
    noise = float(np.sqrt(max(np.median(spreads[:, 2]), 0) / gaps.shape[1]))
    return Cloud(kept, normals, areas, lengths(aside) > LOPSIDED * gaps[:, -1], hidden, pairs, noise)


def _outward_signs(
    points: np.ndarray, normals: np.ndarray, pairs: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Passes the sign along the surest links; then turns each piece, which it also gives, to bulge outwards."""
    count, (one, other) = len(points), (rows(normals, ends) for ends in pairs.T)
    along, agreement = unit(rows(points, pairs[:, 1]) - rows(points, pairs[:, 0])), dots(one, other)
    doubt = floats(1.001 - np.abs(agreement) + STEEP * (np.abs(dots(one, along)) + np.abs(dots(other, along))))
    sure = np.flatnonzero(doubt < 0.5)
    tree = sure[spanning_forest(rows(pairs, sure), doubt[sure], count)]
    (starts, ends), clash = rows(pairs, tree).T, agreement[tree] < 0
    agreeing = [np.stack([starts + side * count, ends + (clash ^ side) * count], 1) for side in (False, True)]
    as_is, other_way = components(np.concatenate(agreeing), 2 * count).reshape(2, count)
    piece, signs = np.minimum(as_is, other_way), np.where(as_is > other_way, -1.0, 1.0)
    area = np.maximum(np.bincount(piece, areas), 1e-30)
    centres = np.stack([np.bincount(piece, areas * column) for column in points.T], 1) / area[:, None]
    bulge = np.bincount(piece, areas * signs * np.einsum("nd,nd->n", points - centres[piece], normals))
    # A small patch may be flat or hollow. If the largest was seen from one side, it faces that way too.
    means, largest = sum_by(piece, normals * (areas * signs)[:, None], len(area)) / area[:, None], area.argmax()
    bulge += FACING * area**1.5 * (area < area[largest] / 4) * (means @ means[largest]) * np.sign(bulge[largest])
    return signs * np.where(bulge[piece] < 0, -1, 1), piece


def _line_cavities(points: np.ndarray, vectors: np.ndarray, piece: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Which pieces lie inside a larger one, by its winding number. `vectors` are normals times areas."""
    outer, inside = piece == area.argmax(), np.zeros(len(area), bool)
    step = outer.sum() // 2000 + 1
    for number in np.flatnonzero((area > LINING * area.max()) & (area < area.max())):
        arms = points[outer][::step] - points[piece == number][:: (piece == number).sum() // 50 + 1, None]
        angles = np.einsum("qnd,nd->qn", arms, step * vectors[outer][::step]) / (lengths(arms) + 1e-9) ** 3
        inside[number] = np.median(angles.sum(1)) > 0.6 * 4 * np.pi
    return inside
