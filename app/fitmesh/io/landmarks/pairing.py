"""Two lists of points become a fit's landmarks."""

from __future__ import annotations

from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.search import TriangleIndex
from fitmesh.io.landmarks.curves import controls, paired_curves, with_curve
from fitmesh.io.landmarks.point_list import RAS_TO_LPS, PointList, folded
from fitmesh.io.reading import counted, refusal
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.terminal import first_few
from fitmesh.registration.records import Landmarks

# A point this far from its mesh, as a share of the mesh's diagonal, was picked on something else.
_OFF_THE_MESH = 0.1
_ADVICE = "Were they picked on this file, in its units and its coordinate system (LPS or RAS)?"


def pair_up(
    on_source: PointList, on_target: PointList, source: ShapeFile, target: ShapeFile
) -> tuple[Landmarks, list[str]]:
    """The pairs that are defined on both sides, each once, and warnings.

    Unless both lists have curves, the control points of one are single points.
    """
    warnings: list[str] = []
    sides, has_curves = (on_source, on_target), bool(on_source.curves and on_target.curves)
    curves = paired_curves(*sides, warnings) if has_curves else []
    rows, theirs = (_single_rows(side) if has_curves else np.arange(len(side.values)) for side in sides)
    singles = on_source.only(rows), on_target.only(theirs)
    order = partner_rows(*singles, warnings)
    names, placed = _names(*singles, order), on_the_target(on_target, target, warnings)
    placed, origins = on_target.at(placed, target.space).values, " and ".join(dict.fromkeys(s.origin for s in sides))
    points = placed[theirs[order]]
    defined = on_source.defined()[rows] & np.isfinite(points[:, 0])
    if not (defined.any() or curves):
        raise refusal(origins, "no landmark is defined on both the source and the target.")
    if not defined.all():
        warnings.append(f"Left out, since they are undefined on one side: the landmarks {_listed(names[~defined])}.")
    names, points, spots = names[defined], points[defined], on_the_source(on_source, source, warnings)
    corners, weights = (part[rows[defined]] for part in spots)
    once = np.sort(np.unique(np.hstack([corners, weights, points]), axis=0, return_index=True)[1])
    found = Landmarks(tuple(names[once]), corners[once], weights[once], points[once])
    picked = np.where(on_source.defined()[:, None], Landmarks((), *spots, placed).on(source.vertices), np.nan)
    for name, own, other in curves:
        ends = [side[controls(side, own.closed)] for side in (picked[own.rows], placed[other.rows])]
        if min(map(len, ends)):
            found = with_curve(found, name, own.closed, ends[0], ends[1], source.shape, target.shape)
        else:
            warnings.append(f"Left out, since it has too few defined points on one side: the curve '{name}'.")
    if not found.names:
        raise refusal(origins, "an open curve needs two points on either side, and a closed one three.")
    return found, warnings


def on_the_source(points: PointList, source: ShapeFile, warnings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The (K,3) corners and weights of each point's spot. A list that plainly lies elsewhere is refused."""
    if not (defined := points.defined()).any():
        raise refusal(points.title, "none of its landmarks is defined.")
    if points.kind != "position":
        return points.spots(len(source.vertices), source.numbered_faces, "the source")
    picked = np.nan_to_num(points.values * points.signs(source.space))
    index, size = TriangleIndex(source.vertices, source.faces), _diagonal(source.bounds)
    closest, picked = index.closest(picked), picked[defined]
    gap, turned = np.median(closest.distances[defined]), np.median(index.closest(picked * RAS_TO_LPS).distances)
    # Points within a mesh, such as joints, are off its surface too, but by less than their own spread.
    is_shrunk = gap > max(_diagonal(picked), 1e-5 * size)
    is_outside = gap > _OFF_THE_MESH * size and np.median(_beyond(source, picked)) > 0
    if is_outside or (len(picked) > 2 and (is_shrunk or gap > max(10 * turned, size / 100))):
        cause = f"its points do not lie on {source.path.name}: they are {gap:.3g} off, and it measures {size:.3g}."
        raise refusal(points.title, f"{cause} {_ADVICE}")
    _warn_if_off(points, np.where(defined, closest.distances, 0) / size, "source", warnings)
    return source.faces[closest.faces], closest.weights


def on_the_target(points: PointList, target: ShapeFile, warnings: list[str]) -> np.ndarray:
    """(K,3) positions. Some may lie beyond a partial scan, but not all."""
    picked = points.positions(target.vertices, target.numbered_faces, target.space, "the target")
    gaps = _beyond(target, picked) / _diagonal(target.bounds)
    if (gaps > _OFF_THE_MESH).sum() == points.defined().sum() > 2:
        raise refusal(points.title, f"all its points lie far from {target.path.name}. {_ADVICE}")
    _warn_if_off(points, gaps, "target", warnings)
    return picked


def partner_rows(on_source: PointList, on_target: PointList, warnings: list[str]) -> np.ndarray:
    """For each source point, the row of its partner."""
    ours, theirs = ([*map(folded, side.names or [])] for side in (on_source, on_target))
    counts = len(on_source.values), len(on_target.values)
    rows = {name: row for row, name in enumerate(theirs)}
    if ours and sorted(ours) == sorted(rows) and counts[0] == counts[1]:
        return np.array([rows[name] for name in ours])
    unmatched = _listed(sorted(set(ours) ^ set(theirs)))
    shared = set(ours) & set(theirs) - {""}
    if counts[0] != counts[1]:
        raise InputError(
            f"The landmarks cannot be paired: {on_source.origin} has {counted(counts[0], 'point')} and "
            f"{on_target.origin} has {counts[1]}."
            + (f" Only one of them has {unmatched}." if shared and unmatched else "")
        )
    if any(a != b and a in shared and not a.isdigit() for a, b in zip(ours, theirs)):
        why = f"only one list has {unmatched}" if unmatched else "a name is used twice"
        warnings.append(f"The landmarks were paired by order, against their names, since {why}.")
    return np.arange(counts[0])


def _single_rows(points: PointList) -> np.ndarray:
    return np.setdiff1d(range(len(points.values)), [row for _, at in points.curves for row in range(at.first, at.stop)])


def _names(on_source: PointList, on_target: PointList, order: np.ndarray) -> np.ndarray:
    """The source's names, else the target's, else the vertex or the place in the list."""
    ours, theirs = (side.names or [""] * len(order) for side in (on_source, on_target))
    numbered = enumerate(on_source.values[:, 0], 1)
    stand_ins = [f"vertex {v:.0f}" if on_source.kind == "vertex" and np.isfinite(v) else f"#{k}" for k, v in numbered]
    return np.array([ours[k] or theirs[row] or stand_ins[k] for k, row in enumerate(order)], object)


def _warn_if_off(points: PointList, gaps: np.ndarray, side: str, warnings: list[str]) -> None:
    if (off := gaps > _OFF_THE_MESH).any():
        warnings.append(f"The landmarks {_listed(np.array(points.labels())[off])} lie far from the {side}. {_ADVICE}")


def _beyond(mesh: ShapeFile, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - points.clip(*mesh.bounds), axis=1)


def _diagonal(points: Any) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def _listed(names: np.ndarray | list[str]) -> str:
    return first_few([f"'{name}'" for name in names])
