"""Curves as polylines of (N,3) points. A closed one does not repeat its first point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.surface import dots, lengths, unit

STEPS = 16  # A spline has this many points from one control point to the next.


class CurveRows(NamedTuple):
    """The rows of a list of landmarks that make up one curve."""

    first: int
    stop: int
    closed: bool

    @property
    def rows(self) -> slice:
        return slice(self.first, self.stop)


def first_rows(count: int, curves: Sequence[CurveRows]) -> np.ndarray:
    """Where each landmark begins, among `count` rows that hold the single points first and then the curves."""
    return np.array([*range(curves[0].first if curves else count), *(curve.first for curve in curves)], np.int64)


def arc_lengths(points: np.ndarray, closed: bool) -> np.ndarray:
    """From the first point to each, and for a closed curve also back to the first."""
    return np.cumsum(np.r_[0.0, lengths(np.diff(_path(points, closed), axis=0))])


def spline(controls: np.ndarray, closed: bool) -> np.ndarray:
    """A centripetal cubic spline, which makes no loops where the control points are spaced unevenly."""
    from scipy.interpolate import CubicSpline

    knots = np.cumsum(np.r_[0, np.diff(arc_lengths(controls, closed)) ** 0.5])
    places = np.interp(np.arange(STEPS * (len(knots) - 1) + (not closed)) / STEPS, np.arange(len(knots)), knots)
    return CubicSpline(knots, _path(controls, closed), bc_type="periodic" if closed else "not-a-knot")(places)


def evenly(points: np.ndarray, closed: bool, count: int) -> np.ndarray:
    """`count` points at equal distances. Further columns are interpolated along."""
    return _at(points, closed, np.linspace(0, 1, count, endpoint=not closed))


def slid(spots: np.ndarray, curve: np.ndarray, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each spot's partner on a curve of as many evenly spaced points, and the curve's tangent there.

    Partners lie at equal shares of the two lengths. So they keep their order and cover the whole curve, and any spots
    that lie along it in order are their own partners. The direction and the start are those that correlate best.
    """
    count = len(curve)
    own = evenly(spots, closed, count)
    own, ways = own - own.mean(0), np.stack([curve, curve[::-1]])
    if closed:
        products = np.fft.irfft(dots(np.fft.rfft(own, axis=0).conj(), np.fft.rfft(ways, axis=1)), count)
        way, peak = divmod(int(products.argmax()), count)
        before, best, after = products[way].take([peak - 1, peak, peak + 1], mode="wrap")
        start = (peak + (after - before) / (2 * (2 * best - before - after) + 1e-300)) / count
    else:
        way, start = int(dots(ways, own).sum(1).argmax()), 0.0
    curve = ways[way]
    tangents = np.roll(curve, -1, 0) - np.roll(curve, 1, 0) if closed else np.gradient(curve, axis=0)
    places = _shares(spots, closed)[:count] + start
    found = _at(np.hstack([curve, tangents]), closed, places % 1 if closed else places)
    return found[:, :3], unit(found[:, 3:])


def partners(spots: np.ndarray, goals: np.ndarray, curves: Sequence[CurveRows]) -> tuple[np.ndarray, np.ndarray]:
    """For a whole list of landmarks, each row's goal and the direction in which it may slide. That is zero for a single
    point, and for the ends of an open curve."""
    goals, tangents = goals.copy(), np.zeros_like(goals)
    for curve in curves:
        goals[curve.rows], tangents[curve.rows] = slid(spots[curve.rows], goals[curve.rows], curve.closed)
        tangents[[curve.first, curve.stop - 1]] *= curve.closed
    return goals, tangents


def gaps(spots: np.ndarray, goals: np.ndarray, curves: Sequence[CurveRows]) -> np.ndarray:
    """Each row's miss. On a curve that is the larger of two: from its spot to the target's curve, and from its goal
    to the source's. The ends of an open curve are measured to each other."""
    found, tangents = partners(spots, goals, curves)
    misses = lengths(spots - found)
    for curve in curves:
        own, other = spots[curve.rows], found[curve.rows]
        across = np.maximum(_distances(own, goals[curve.rows], curve.closed), _distances(other, own, curve.closed))
        misses[curve.rows] = np.where(tangents[curve.rows].any(1), across, misses[curve.rows])
    return misses


def _distances(points: np.ndarray, curve: np.ndarray, closed: bool) -> np.ndarray:
    path = _path(curve, closed)
    steps, offsets = np.diff(path, axis=0), points[:, None] - path[:-1]
    along = (dots(offsets, steps) / np.maximum(dots(steps, steps), 1e-30)).clip(0, 1)
    return lengths(offsets - along[..., None] * steps).min(1)


def _at(points: np.ndarray, closed: bool, places: np.ndarray) -> np.ndarray:
    shares = _shares(points[:, :3], closed)
    return np.stack([np.interp(places, shares, column) for column in _path(points, closed).T], 1)


def _shares(points: np.ndarray, closed: bool) -> np.ndarray:
    arcs = arc_lengths(points, closed)
    return arcs / max(arcs[-1], 1e-300)


def _path(points: np.ndarray, closed: bool) -> np.ndarray:
    return np.vstack([points, points[:1]]) if closed else points
