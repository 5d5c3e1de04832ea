"""The curves of two lists are paired, and laid on their meshes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.curves import STEPS, CurveRows, arc_lengths, evenly, spline
from fitmesh.geometry.edges import components
from fitmesh.geometry.search import Tree, TriangleIndex
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, lengths, unit, weld
from fitmesh.io.landmarks.point_list import PointList, folded
from fitmesh.io.reading import refusal
from fitmesh.io.terminal import first_few
from fitmesh.registration.records import Landmarks

ROWS = 64, 400  # Within these limits, a curve has two spots for each edge of the source that it passes.
TURN = 0.25  # A unit of difference in normals is worth this share of the distance between control points.
SAG = 0.25  # A spline that is further from a scan than this share of that distance crosses a hole.


@dataclass(frozen=True)
class Curve:
    """A landmark that is a curve, through (K,3) positions or (K,) vertex numbers."""

    points: Any
    closed: bool = False


def paired_curves(on_source: PointList, on_target: PointList, warnings: list[str]) -> list[tuple[str, Any, Any]]:
    """Each pair's name, with its rows on the source and on the target."""
    ours, theirs = ([folded(name) for name, _ in side.curves] for side in (on_source, on_target))
    shared = set(ours) & set(theirs)
    if shared and len(set(ours)) == len(ours) and len(set(theirs)) == len(theirs):
        places = [(place, theirs.index(name)) for place, name in enumerate(ours) if name in shared]
        if lone := [f"'{name}'" for name, _ in (*on_source.curves, *on_target.curves) if folded(name) not in shared]:
            warnings.append(f"Left out, since only one list has them: the curves {first_few(lone)}.")
    elif len(ours) == len(theirs):
        places = [(place, place) for place in range(len(ours))]
    else:
        raise InputError(
            f"The curves cannot be paired: {on_source.origin} has {first_few(ours)} and {on_target.origin} has "
            f"{first_few(theirs)}. Give each the name of its partner."
        )
    pairs = [(*on_source.curves[one], on_target.curves[other][1]) for one, other in places]
    for name, own, partner in pairs:
        if own.closed != partner.closed:
            closed, other = (on_source, on_target) if own.closed else (on_target, on_source)
            raise refusal(closed.origin, f"its curve '{name}' is closed, and that of {other.origin} is open.")
    return pairs


def controls(points: np.ndarray, closed: bool) -> np.ndarray:
    """The rows of those that shape a curve: defined, and no repeat of the one before. None, if too few are left."""
    rows = np.flatnonzero(np.isfinite(points[:, 0]))
    rows = rows[lengths(np.diff(points[rows], axis=0, prepend=np.inf)) > 0]
    if closed and len(rows) and (points[rows[0]] == points[rows[-1]]).all():
        rows = rows[:-1]
    return rows if len(rows) >= 2 + closed else rows[:0]


def with_curve(
    landmarks: Landmarks, name: str, closed: bool, own: np.ndarray, other: np.ndarray, source: Shape, target: Shape
) -> Landmarks:
    """With one more curve, from its control points on the source and on the target."""
    faces = source.faces[TriangleIndex(source.vertices, source.faces).closest(own).faces]
    edge = np.median(lengths(source.vertices[faces] - source.vertices[np.roll(faces, 1, axis=1)]))
    count = int(np.clip(2 * arc_lengths(own, closed)[-1] / max(edge, 1e-300), *ROWS))
    corners, weights = _laid_on(source, own, closed, count)
    first, nearest = len(landmarks.names), lengths(source.vertices[faces] - own[:, None]).argmin(1)
    return replace(
        landmarks,
        names=(*landmarks.names, *[name] * count),
        corners=np.vstack([landmarks.corners, corners]),
        weights=np.vstack([landmarks.weights, weights]),
        points=np.vstack([landmarks.points, draped(target, other, closed, count)]),
        curves=(*landmarks.curves, CurveRows(first, first + count, closed)),
        controls=(*landmarks.controls, (faces[np.arange(len(own)), nearest].tolist(), other.tolist())),
    )


def draped(scan: Shape, points: np.ndarray, closed: bool, count: int) -> np.ndarray:
    """The spline, laid on a mesh wherever that is near."""
    curve, reach = evenly(spline(points, closed), closed, count), SAG * np.diff(arc_lengths(points, closed)).mean()
    if (laid := len(scan.faces) and _around(scan, curve, reach)) and len(laid.faces):
        corners, weights = _laid_on(laid, points, closed, count)
        spots = np.einsum("kc,kcd->kd", weights, scan.vertices[corners])
        is_off = TriangleIndex(laid.vertices, laid.faces).closest(points).distances > reach / 4
        trust = (2 - 2 * lengths(spots - curve) / reach).clip(0, 1) * (not is_off.any())
        curve = curve + trust[:, None] * (spots - curve)
    return evenly(curve, closed, count)


def _around(shape: Shape, points: np.ndarray, reach: float) -> Shape:
    """With only the faces whose boxes come near that of the points."""
    beyond = np.packbits(np.c_[shape.vertices < points.min(0) - reach, shape.vertices > points.max(0) + reach], axis=1)
    return replace(shape, faces=shape.faces[np.bitwise_and.reduce(beyond[shape.faces, 0], axis=1) == 0])


def _laid_on(shape: Shape, points: np.ndarray, closed: bool, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The corners and weights of `count` spots along the spline.

    They keep to the pieces that the control points lie on, and face as those do. So a lid's curve does not sink onto
    the eyeball, and a lip's does not cross to the other lip.
    """
    used, faces = np.unique(shape.faces, return_inverse=True)
    size, faces = arc_lengths(points, closed)[-1], faces.reshape(-1, 3)
    vertices, points = (shape.vertices[used] - points[0]) / size, (points - points[0]) / size
    touched, welded = TriangleIndex(vertices, faces).closest(points).faces, weld(vertices)[1][faces]
    piece = components(np.vstack([welded[:, :2], welded[:, 1:]]), len(vertices))[welded[:, 0]]
    normals, curve = unit(area_vectors(vertices, faces[touched])), spline(points, closed)
    places, period = np.arange(len(curve)) / STEPS, len(points) if closed else None
    facing = [np.interp(places, np.arange(len(points)), column, period=period) for column in normals.T]
    along = evenly(np.column_stack([curve, *facing]), closed, count)
    tree = Tree(vertices, vertices, faces[np.isin(piece, piece[touched])])
    hits = tree.nearest(along[:, :3], unit(along[:, 3:]), 0.0)
    # Only a spot that faces the wrong way is sought again, since normals would also draw the others off the spline.
    is_wrong = ((hits.normals * along[:, 3:]).sum(1) < 0)[:, None]
    turned = tree.nearest(along[:, :3], unit(along[:, 3:]), TURN / len(points))
    corners = np.where(is_wrong, tree.corners(turned), tree.corners(hits))
    weights = np.where(is_wrong, turned.weights, hits.weights).astype(np.float64)
    return used[corners], weights / weights.sum(1, keepdims=True)
