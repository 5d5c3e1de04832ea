"""Outlines drawn on slices, and a line scanner's profiles. Curves have no normals, so a surface is lofted."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.surface import dots, lengths

ALONG = 6  # So many neighbours give a point's tangent.
THIN, CURVES = 0.1, 0.7  # A cloud is of curves if this share of the neighbourhoods has that share of variance across.
PROBES = 200  # So many points tell that, and the distance between the slices.
SLOPE = 2.0  # The next outline may lie about this many times as far aside as it lies above.
MOST = 16  # The most points that are put between two slices, for each on an outline.


def lofted(points: np.ndarray) -> np.ndarray:
    """With points between each outline and the next, or the same array if the cloud is not one of outlines."""
    from scipy.spatial import cKDTree

    probes = np.linspace(0, len(points) - 1, PROBES).astype(int)
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    if len(points) < PROBES or np.mean(_tangents(points[tree.query(points[probes], ALONG + 1)[1]])[1] < THIN) < CURVES:
        return points
    gaps, near = tree.query(points, ALONG + 1)
    curve = components(np.c_[near[:, :1].repeat(ALONG), near[:, 1:].ravel()], len(points))
    spacing, (ups, common) = (
        2 * float(np.median(gaps[:, -1])) / ALONG,
        _slice_normals(_tangents(points[near])[0], curve),
    )
    apart = float(np.median([_to_next_slice(points - points[n], ups[n], ALONG * spacing / 2) for n in probes]))
    if not np.isfinite(apart):
        return points
    # The search stretches the stack, so that it finds the next slice on a slope too, and keeps the two walls apart.
    stretch, walls = np.eye(3) + SLOPE * np.outer(common, common), _are_inner(points, curve, ups, apart) * 100 * apart
    tree = cKDTree(np.c_[points @ stretch, walls])
    above, below = (tree.query(np.c_[(points + side * apart * ups) @ stretch, walls])[1] for side in (1, -1))
    # Where outlines fork or end, the nearest has a nearer partner of its own.
    is_mutual = lengths(points[below[above]] - points) < apart / 2
    starts = np.flatnonzero(is_mutual & (dots(points[above] - points, ups) > apart / 2))
    steps = np.linspace(0, 1, int(np.clip(apart / spacing, 2, MOST)), endpoint=False)[1:, None, None]
    between = points[starts] + steps * (points[above[starts]] - points[starts])
    return np.vstack([points, *between.astype(points.dtype)])


def _tangents(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (N,K,3) neighbourhoods, and the share of the variance that lies across each."""
    patches = patches - patches.mean(1, keepdims=True, dtype=np.float64)
    spreads, axes = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    return axes[:, :, 2], spreads[:, 1] / (spreads[:, 2] + 1e-30)


def _slice_normals(tangents: np.ndarray, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,3) across the tangents of each point's curve, and across those of all, which settle it for a straight one."""
    moments = np.zeros((curve.max() + 1, 3, 3))
    np.add.at(moments, curve, tangents[:, :, None] * tangents[:, None])
    mean = moments.sum(0) / len(curve)
    normals, common = np.linalg.eigh(moments + 3 * ALONG * mean)[1][:, :, 0], np.linalg.eigh(mean)[1][:, 0]
    return (normals * np.where(normals @ common < 0, -1, 1)[:, None])[curve], common


def _are_inner(points: np.ndarray, curve: np.ndarray, ups: np.ndarray, apart: float) -> np.ndarray:
    """(N,) whether other curves of its slice lie all round a point's own."""
    inner, step = np.zeros(curve.max() + 1, bool), len(points) // 10_000 + 1
    for number, first in zip(*np.unique(curve, return_index=True)):
        arms, up = points[::step][curve[::step] != number] - points[first], ups[first]
        arms, across = arms[abs(arms @ up) < apart / 2], np.cross(up, np.eye(3)[abs(up).argmin()])
        angles = np.sort(np.arctan2(arms @ across, arms @ np.cross(up, across)))
        inner[number] = len(angles) and np.diff(angles, append=angles[0] + 2 * np.pi).max() < 0.5
    return inner[curve]


def _to_next_slice(offsets: np.ndarray, up: np.ndarray, least: float) -> float:
    heights, distances = abs(offsets @ up), lengths(offsets)
    is_other = (heights > distances / 2) & (heights > least)
    return float(heights[is_other][distances[is_other].argmin()]) if is_other.any() else np.inf
