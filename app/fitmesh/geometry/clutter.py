"""What a scan holds beside its subject: a floor, a stand, and stray pieces."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.search import Tree
from fitmesh.geometry.surface import dots, lengths

FLOOR_SHARE = 0.1  # A floor has at least this share of the area,
FLOOR_THICKNESS = 0.003  # lies within this share of the diagonal of one plane,
FLOOR_COSINE = 0.7  # has normals that agree with that plane's by this much,
BELOW_FLOOR = 0.03  # and has no more than this share of the rest on its other side.
STAND = 0.04, 0.015  # A stand's largest flat side has this share of the area, and its others that.
SIDES, FLAT = 7, 0.98  # It has at most so many, whose normals agree by this much.
APART = 0.15  # Pieces within this share of the subject's diagonal belong to it: occlusion cuts a scan into pieces.
CRUMB = 0.002  # A piece below this share of the largest one's area links no others.


def largest_plane(surface: Samples, noise: float = 0.0, cosine: float = FLOOR_COSINE) -> tuple[np.ndarray, np.ndarray]:
    """Each point's height above the plane that holds the most area, in thicknesses, and whether it lies in it."""
    thickness = max(FLOOR_THICKNESS, 4 * noise)
    picks, shares = spread_evenly(surface.order, surface.areas, 1000)
    points, normals = surface.points[picks], surface.normals[picks]

    def holds(heights: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        return (np.abs(heights) < thickness) & (np.abs(cosines) > cosine)

    inside = holds(points @ normals[::10].T - dots(points[::10], normals[::10]), normals @ normals[::10].T)
    best = int((shares @ inside).argmax())
    chosen, centre, normal = inside[:, best], points[10 * best], normals[10 * best]
    for _ in range(2):
        if chosen.sum() > 3:
            centre = points[chosen].mean(0)
            normal = np.linalg.svd(points[chosen] - centre, full_matrices=False)[2][2]
            chosen = holds((points - centre) @ normal, normals @ normal)
    heights = (surface.points - centre) @ normal
    return heights / thickness, holds(heights, surface.normals @ normal)


def floor_of(scan: Samples, subject: Samples, noise: float) -> np.ndarray | None:
    """The points of a large plane that the scan stands on or before, unless the subject has such a plane itself."""
    height, floor = largest_plane(scan, noise)
    share = scan.areas[floor].sum()
    sides = sorted(scan.areas[side * height > 2].sum() for side in (1, -1))
    if share < FLOOR_SHARE or sides[1] < 0.01 or sides[0] > BELOW_FLOOR * sides[1]:
        return None
    return floor if subject.areas[largest_plane(subject)[1]].sum() < share / 3 else None


def flat_sides(scan: Samples, subject: Samples, noise: float) -> np.ndarray:
    """The points of the planes that may be a stand's, unless the subject has such a plane itself."""
    found, least = np.zeros(len(scan.points), bool), STAND[0]
    for _ in range(SIDES):
        side = largest_plane(replace(scan, areas=scan.areas * ~found + 1e-20), noise, FLAT)[1] & ~found
        if (share := scan.areas[side].sum()) < least:
            break
        if not found.any() and subject.areas[largest_plane(subject, 0, FLAT)[1]].sum() > share / 3:
            break
        found, least = found | side, STAND[1]
    return found


def strays(surface: Samples, piece: np.ndarray, pieces: int = 1) -> np.ndarray:
    """Which pieces are apart from that many of the largest, and from all that is near those."""
    areas = np.bincount(piece, surface.areas)
    kept = np.isin(np.arange(len(areas)), np.argsort(-areas)[:pieces]) & (areas >= CRUMB * areas.max())
    while (waiting := np.flatnonzero(~kept[piece])).size:
        subject = surface.points[(kept & (areas >= CRUMB * areas.max()))[piece]]
        subject = subject[:: len(subject) // 5000 + 1]
        hits = Tree(subject, subject * 0).nearest(surface.points[waiting], np.zeros((len(waiting), 3)), 0.0)
        near = lengths(hits.spots - surface.points[waiting]) < APART * lengths(np.ptp(subject, axis=0))
        if not near.any():
            break
        kept[piece[waiting[near]]] = True
    return ~kept
