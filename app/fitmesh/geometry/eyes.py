"""The eyes of a head, found from its shape alone, and how their upper lids close."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.borders import Borders
from fitmesh.geometry.edges import Edges, components
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import area_vectors, lengths, spans, unit

RIMS = 30  # So many of the longest are looked at.
NOSE = 0.1  # A nose stands out by this share of the distance between the eyes.
# Other lengths are in widths of the eye.
ALIKE, APART = 0.15, (1.5, 3.5)  # Two eyes differ from their mean width by less than this, and lie this far apart,
ALIGNED = 0.85  # and their slits run along the line between them, with this cosine.
HEIGHTS = 0.12, 0.6  # Of a slit that is an open eye.
STEP = 0.05
COLUMNS = STEP * np.arange(-14, 15)  # Where the slit is measured.
THICK = 0.1  # Of a lid.
SOCKET, DEPTH = 0.25, 0.42  # This far behind the slit lie the socket, and the centre of the eyeball.
MARGIN, REACH = 0.1, 0.45  # Up to this far along the skin from its edge a lid moves whole, and from that on it stays.


@dataclass(frozen=True)
class Eye:
    """In its own frame the eyeball's centre is the origin, x runs along the slit, y is up and z to the front."""

    frame: Similarity  # From the mesh's.
    region: np.ndarray  # (K,) the vertices around it,
    points: np.ndarray  # (K,3) where they are,
    drops: np.ndarray  # and (K,) how far each sinks when the lid closes.
    margins: np.ndarray  # (2,C) places in `region`, along the upper and the lower lid's edge where the slit is wide
    ball: np.ndarray  # The vertices of the separate pieces that show in the slit.

    def moves(self, share: float) -> np.ndarray:
        """(K,3) in the eye's frame, as the lid travels this share of its way. It keeps clear of the eyeball."""
        _, y, z = self.points.T
        least = np.minimum(radii(self.points), np.median(radii(self.points[self.margins[1]])) + THICK)
        sunk = y - share * self.drops
        return np.column_stack([0 * y, sunk - y, (z > 0) * (np.sqrt((least**2 - sunk**2).clip(0)) - z).clip(0)])


class _Slit(NamedTuple):
    centre: np.ndarray
    along: np.ndarray
    width: float


def radii(points: np.ndarray) -> np.ndarray:
    """The distances from the x axis, of points in an eye's frame."""
    return np.hypot(points[..., 1], points[..., 2])


def find_eyes(surface: Samples, hidden: np.ndarray, pieces: np.ndarray, is_loose: np.ndarray) -> list[Eye]:
    """Two like slits side by side, at which the skin ends or passes out of sight. Most shapes have none."""
    points, faces = surface.points, np.asarray(surface.faces)
    rims = Borders.of(Edges.of(faces.compress(~(hidden | is_loose).take(faces.T).any(0), axis=0)).border)
    longest = np.argsort(-np.bincount(rims.loops))[:RIMS]
    for pair in combinations([_slit(points[rims.edges[rims.loops == loop, 0]]) for loop in longest], 2):
        across, width = pair[1].centre - pair[0].centre, (pair[0].width + pair[1].width) / 2
        is_alike = abs(pair[0].width - width) < ALIKE * width and APART[0] * width < lengths(across) < APART[1] * width
        if is_alike and all(abs(slit.along @ unit(across)) > ALIGNED for slit in pair):
            up, front = _axes(surface, ~(hidden | is_loose), pair[0].centre + across / 2, across)
            if not up.any():
                continue
            skin = _skin(points, faces, lengths(points - pair[0].centre - across / 2) < lengths(across) + width)
            one = _measured(points, skin, pair[0], up, front)
            if one and (other := _measured(points, skin, pair[1], up, front)):
                return [_eye(points, skin, pieces, *found) for found in (one, other)]
    return []


def _slit(rim: np.ndarray) -> _Slit:
    along = np.linalg.svd(rim - rim.mean(0), full_matrices=False)[2][0]
    ends = rim[[(rim @ along).argmin(), (rim @ along).argmax()]] @ along
    return _Slit(rim.mean(0) + (ends.mean() - rim.mean(0) @ along) * along, along, float(ends[1] - ends[0]))


def _axes(surface: Samples, is_seen: np.ndarray, middle: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, ...]:
    """The face's up and its front. The nose, which stands out furthest between the eyes, is below them.
    Without one, as on a plate with two slots, there is no up."""
    arms = (surface.points - middle) / lengths(across)
    weights, across = surface.areas * is_seen * (lengths(arms) < 0.9), unit(across)
    up = unit(np.cross(weights @ surface.normals, across))
    front = np.cross(across, up)
    tip = arms[np.where((weights > 0) & (abs(arms @ across) < 0.2), arms @ front, -np.inf).argmax()]
    return -np.sign(tip @ up) * (tip @ front > NOSE) * up, front


def _skin(points: np.ndarray, faces: np.ndarray, is_near: np.ndarray) -> np.ndarray:
    """The largest sheet of faces there, without the lashes and films that may be welded to it."""
    faces = faces.compress(is_near.take(faces.T).all(0), axis=0)
    sheets = components(Edges.of(faces).twins // 3, len(faces))
    return faces[sheets == np.bincount(sheets, lengths(area_vectors(points, faces)), 1).argmax()]


def _measured(
    points: np.ndarray, skin: np.ndarray, slit: _Slit, up: np.ndarray, front: np.ndarray
) -> tuple[Similarity, np.ndarray] | None:
    """The eye's frame, and in it the (C,2,3) edges of both lids. The first pass corrects the rim's rough guess."""
    for is_last in False, True:
        ahead = unit(front - (front @ slit.along) * slit.along)
        above = np.cross(ahead, slit.along) * np.sign(np.cross(ahead, slit.along) @ up)
        turn = Similarity(1 / slit.width, np.array([np.cross(above, ahead), above, ahead]))
        frame = turn.after(Similarity(shift=DEPTH * slit.width * ahead - slit.centre))
        local = frame(points)
        is_before, is_level = local[:, 2] > DEPTH - SOCKET, abs(local[:, 1]) < 0.8
        triangles = local[skin[is_before.take(skin.T).all(0) & is_level.take(skin.T).any(0)]]
        low, high = triangles[..., 0].min(1), triangles[..., 0].max(1)
        central = triangles[(low < 0) & (high >= 0)]
        if not HEIGHTS[0] < -np.diff(_edges_at(central, 0.0)[:, 1])[0] < HEIGHTS[1]:  # Most slits end here.
            return None
        edges = np.array([_edges_at(triangles[(low < x) & (high >= x)], x) for x in COLUMNS])
        heights, middle = edges[:, 0, 1] - edges[:, 1, 1], len(COLUMNS) // 2
        runs = np.cumsum(heights == 0)
        edges = edges[(runs == runs[middle]) & (heights > 0)]
        if not 0 < runs[middle] < runs[-1] or len(edges) < 3:
            return None
        if not is_last:
            slit = _slit(frame.inverse()(edges.reshape(-1, 3)))
    return frame, edges


def _eye(points: np.ndarray, skin: np.ndarray, pieces: np.ndarray, frame: Similarity, edges: np.ndarray) -> Eye:
    local, (top, bottom) = frame(points), edges[:, :, 1].T
    is_near, middle = lengths(local - (0, 0, DEPTH)) < 1.2, edges[len(edges) // 2]
    faces = skin[is_near[skin].all(1)]
    own, faces = np.unique(faces, return_inverse=True)
    faces = faces.reshape(-1, 3)
    margins = lengths(edges[:, :, None] - local[own]).argmin(2).T
    ends = Edges.of(faces).with_diagonals(faces)
    paths = Paths(ends, spans(local[own], ends), len(own))
    upper, lower = (paths.distances(np.unique(side)).min(0) for side in margins)
    shares = ((REACH - upper) / (REACH - MARGIN)).clip(0, 1) * (upper < lower)

    # An eyeball reaches across the slit, and stays. Lashes go with the lid that they grow on, and a film is squeezed.
    shows = (abs(local - middle.mean(0)) < (0.25, (middle[0, 1] - middle[1, 1]) / 4, 0.5)).all(1)
    is_ball = np.isin(pieces, pieces[shows]) & (pieces != pieces[own[0]])
    others = np.setdiff1d(np.flatnonzero(is_near & ~is_ball & (local[:, 2] > DEPTH - SOCKET)), own)
    roots = margins.ravel()[lengths(local[others, None] - local[own[margins.ravel()]]).argmin(1)]
    high, low = (np.interp(local[others, 0], edges[:, 0, 0], side) for side in (top, bottom))
    is_film = radii(local[others]) < radii(local[own[roots]]) + MARGIN
    squeezed = ((local[others, 1] - low) / (high - low)).clip(0, 1)
    region, shares = np.r_[own, others], np.r_[shares, np.where(is_film, squeezed, shares[roots])]

    # Further from the edge the skin follows a wider stretch of it, so that the corners do not crease.
    columns, heights = edges[0, 0, 0] + STEP * np.arange(-10, len(edges) + 10), np.pad(top - bottom, 10)
    spreads = STEP / 2 + np.r_[upper.clip(max=REACH), upper[roots]] * 0.8
    weights = np.exp(-(((local[region, :1] - columns) / spreads[:, None]) ** 2)) + 1e-30
    drops = shares * (weights @ heights) / weights.sum(1)
    is_wide = top - bottom > (top - bottom).max() * 0.7
    return Eye(frame, region, local[region], drops, margins[:, is_wide], np.flatnonzero(is_ball))


def _edges_at(triangles: np.ndarray, x: float) -> np.ndarray:
    """(2,3) the upper and the lower end of the widest gap that shows from the front at this x; zeros without one."""
    starts, ends = triangles, np.roll(triangles, 1, 1)
    crosses = (starts[..., 0] < x) != (ends[..., 0] < x)
    starts, ends = starts[crosses], ends[crosses]
    cuts = (starts + (ends - starts) * ((x - starts[:, :1]) / (ends - starts)[:, :1])).reshape(-1, 2, 3)
    cuts = np.where((cuts[:, 0, 1] > cuts[:, 1, 1])[:, None, None], cuts[:, ::-1], cuts)
    cuts = cuts[np.argsort(cuts[:, 0, 1])]
    gaps = cuts[1:, 0, 1] - np.maximum.accumulate(cuts[:-1, 1, 1])
    gaps[abs(cuts[1:, 0, 1] - gaps / 2) > HEIGHTS[1] / 2] = 0
    if gaps.max(initial=0) < 1e-3:
        return np.zeros((2, 3))
    above = gaps.argmax() + 1
    return np.array([cuts[above, 0], cuts[cuts[:above, 1, 1].argmax(), 1]])
