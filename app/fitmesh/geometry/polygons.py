"""Polygons as triangles."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import area_vectors, dots, sum_by


def runs(starts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """start, start + step, ... for each start, `count` long, joined."""
    return np.repeat(starts - (np.cumsum(counts) - counts) * step, counts) + np.arange(0, counts.sum() * step, step)


def fans(sizes: np.ndarray) -> np.ndarray:
    """(M,3) places in the joined corners of polygons with these sizes. One with under 3 corners gives nothing."""
    if (sizes == 3).all():
        return np.arange(3 * len(sizes)).reshape(-1, 3)
    counts, firsts = np.maximum(sizes - 2, 0), np.cumsum(sizes) - sizes
    seconds = runs(firsts + 1, counts)
    return np.stack([np.repeat(firsts, counts), seconds, seconds + 1], axis=1)


def triangulated(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """As `fans`, but a concave polygon whose fan would fold over is split by ear clipping."""
    places, counts = fans(sizes), np.maximum(sizes - 2, 0)
    if sizes.max(initial=0) < 4:
        return places
    owners, vectors = np.repeat(np.arange(len(sizes)), counts), area_vectors(vertices, corners[places])
    normals, ends = sum_by(owners, vectors, len(sizes)), np.cumsum(counts)
    for polygon in np.unique(owners[dots(vectors, normals[owners]) < 0]):
        from mapbox_earcut import triangulate_float64

        rows = places[ends[polygon] - counts[polygon] : ends[polygon]]
        first, size = rows[0, 0], sizes[polygon]
        outline = np.delete(vertices[corners[first : first + size]], np.abs(normals[polygon]).argmax(), axis=1)
        ears = triangulate_float64(np.array(outline, np.float64, order="C"), np.array([size], np.uint32)).reshape(-1, 3)
        if 0 < len(ears) <= len(rows):
            rows[:] = first  # Corners on a straight side may give no triangle.
            rows[: len(ears)] += np.sort(ears, axis=1)  # In the polygon's own order, and so with its winding.
    return places


def strip_triangles(strips: np.ndarray) -> np.ndarray:
    """Of strips that are separated by -1."""
    places = np.arange(len(strips))
    odd = (places - np.maximum.accumulate(np.where(strips < 0, places + 1, 0)))[:-2] % 2 == 1
    triangles = np.stack([strips[:-2], strips[1:-1], strips[2:]], axis=1)
    triangles[odd] = triangles[odd][:, [1, 0, 2]]
    return triangles[(triangles >= 0).all(axis=1)]
