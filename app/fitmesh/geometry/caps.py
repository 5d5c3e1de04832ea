"""Caps, by which a segmentation is closed where its image ends, or a cut scan by a hole filler."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.search import floats
from fitmesh.geometry.surface import area_vectors, dots, lengths, rows, spans, sum_by, unit

SEEDS = 1000  # Planes are tried through this many faces, and as many vertices.
SMALLEST = 0.002  # A cap has at least this share of the area,
WIDE = 3.0  # and a radius of this many edges.
# The cross-section half an edge below a cap, over that two edges below, lies between these. A dome's ratio is a
# quarter, that of a tube's side a half, and that of a foot's sole well above 1.
ABRUPT = 0.6, 1.25
LEVEL = 0.1, 0.3  # Within that share of an edge, the plane holds this share of a cap. A fan's hub stands for a third.
MOST = 0.5  # A shape of which a larger share is flat was made so.
ACROSS = 0.5  # A filling's normals meet those of the whole at a cosine below this.
SHARES = 0.003, 0.15  # Each filling has at least that share of the area, and all that lies across at most this.
ONE_WAY = 0.5  # A filling's mean normal is at least this long.


def caps(surface: Samples, piece: np.ndarray) -> np.ndarray:
    """(M,) the faces within an edge's length of a plane at which their piece ends abruptly.

    Depths tell this better than normals do, since a cap may have a rounded or a jagged rim.
    """
    points, faces = surface.points, np.asarray(surface.faces)
    vectors, found = area_vectors(points, faces), np.zeros(len(faces), bool)
    areas, columns = lengths(vectors), np.ascontiguousarray(faces.T, np.intp)
    whole = areas.sum()
    picks, shares = spread_evenly(np.arange(len(faces)), areas, SEEDS)
    edge = float(np.median(np.min([spans(points, np.roll(faces[picks], n, 1)[:, :2]) for n in range(3)], 0)))
    hubs = spread_evenly(np.arange(len(points)), np.bincount(faces.ravel(), areas.repeat(3)), SEEDS)[0]
    corners, spots = np.r_[faces[picks, 0], hubs], np.vstack([points[faces[picks]].mean(1), points[hubs]])
    normals, count = np.vstack([unit(vectors[picks]), surface.normals[hubs]]), len(picks)

    def heights_above(seeds: np.ndarray, others: slice) -> np.ndarray:
        heights = normals[seeds] @ spots[others].T - dots(normals[seeds], spots[seeds])[:, None]
        if piece.any():
            heights[piece[corners[seeds], None] != piece[corners[others]]] = -np.inf
        return heights

    seeds = np.arange(len(spots))
    for step in 40, 5, 1:  # A few of the faces rule out most planes.
        seeds = seeds[heights_above(seeds, slice(0, count, step)).max(1) < edge]
    heights = heights_above(seeds, slice(count))
    sections = floats(shares[:, None] * normals[:count])
    shallow, deep = (dots(floats(heights > -depth * edge) @ sections, normals[seeds]) for depth in (0.5, 2))
    least = max(SMALLEST, np.pi * (WIDE * edge) ** 2 / whole)
    likely, tried = shallow > np.maximum(least, ABRUPT[0] * deep), np.zeros(len(points), bool)
    for seed in seeds[likely][np.argsort(-shallow[likely])]:
        if not tried[corners[seed]]:
            near = _around(corners[seed], columns, points @ normals[seed] > spots[seed] @ normals[seed] - 3 * edge)
            # A seed near the rim is tilted, so the plane is that of the faces around it that agree.
            around, own = rows(vectors, near), rows(faces, near)
            if not (facing := around @ normals[seed] > 0.9 * areas[near]).any():
                continue
            normal = unit(around[facing].sum(0))
            levels = (points @ normal).take(own.T)
            depths = (np.median(levels[:, facing]) - levels) / edge
            middles, section, tried[own] = depths.mean(0), around @ normal / whole, True
            top, below = section @ (abs(middles) < 0.5), section @ (middles < 2)
            is_level = section @ (abs(depths) < LEVEL[0]).mean(0) > LEVEL[1] * below
            if is_level and max(least, ABRUPT[0] * below) < top < ABRUPT[1] * below:
                found[near[middles < 1]] = True
    return found & (areas @ found < MOST * whole)


def fillings(part: Samples, whole: Samples) -> np.ndarray:
    """(M,) the faces of a placed fragment that lie across the inside of the whole, whatever their form."""
    faces = np.asarray(part.faces)
    vectors, centres = area_vectors(part.points, faces), part.points[faces].mean(1)
    vectors /= lengths(vectors).sum()
    is_across = dots(whole.tree.nearest(centres, 0 * centres, 0.0).normals, unit(vectors)) < ACROSS
    region = components(np.vstack([faces[is_across, :2], faces[is_across, 1:]]), len(part.points))[faces[:, 0]]
    areas = np.bincount(region, lengths(vectors) * is_across)
    means = lengths(sum_by(region, vectors * is_across[:, None], len(areas)))
    return is_across & ((areas > SHARES[0]) & (means > ONE_WAY * areas))[region] & (areas.sum() < SHARES[1])


def _around(vertex: int, columns: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The numbers of the (3,M) faces that are connected to the vertex through vertices that are inside."""
    near = np.flatnonzero(inside.take(columns[0]))
    near = near[inside.take(columns[1:].take(near, axis=1)).all(0)]
    a, b, c = columns.take(near, axis=1)
    part = components(np.column_stack([a, b, b, c]).reshape(-1, 2), len(inside))
    return near[part[a] == part[vertex]]
