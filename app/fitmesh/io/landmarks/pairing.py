"""Two lists of points become a fit's landmarks."""

from __future__ import annotations

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import counted
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.records import Landmarks

# A point this far from its mesh, as a share of the mesh's diagonal, was picked on something else.
_OFF_THE_MESH = 0.1


def pair_up(
    on_source: PointList, on_target: PointList, source: ShapeFile, target: ShapeFile
) -> tuple[Landmarks, list[str]]:
    """The pairs that are defined on both sides, each once, and warnings."""
    warnings: list[str] = []
    order = partner_rows(on_source, on_target, warnings)
    names = _names(on_source, on_target, order)
    points = on_target.positions(target.vertices, target.numbered_faces, target.space, "the target")[order]
    defined = on_source.defined() & (np.abs(points) <= MOST_COORDINATE).all(axis=1)
    if not defined.any():
        raise InputError(f"{_both(on_source, on_target)}: no landmark is defined on both the source and the target.")
    if not defined.all():
        warnings.append(f"Left out, since they are undefined on one side: the landmarks {_listed(names[~defined])}.")
    names, points = names[defined], points[defined]

    if on_source.kind == "position":
        picked = on_source.positions(source.vertices, source.faces, source.space, "the source")[defined]
        closest = TriangleIndex(source.vertices, source.faces).closest(picked)
        corners, weights = source.faces[closest.faces], closest.weights
        _warn_if_off(names, closest.distances, source, "source", warnings)
    else:
        corners, weights = (
            part[defined] for part in on_source.spots(len(source.vertices), source.numbered_faces, "the source")
        )
    low, high = target.bounds
    _warn_if_off(names, np.linalg.norm(points - points.clip(low, high), axis=1), target, "target", warnings)

    once = np.sort(np.unique(np.hstack([corners, weights, points]), axis=0, return_index=True)[1])
    return Landmarks(tuple(names[once]), corners[once], weights[once], points[once]), warnings


def check_on_the_source(points: PointList, source: ShapeFile, warnings: list[str]) -> None:
    """For a list that is to be carried."""
    defined = points.defined()
    if not defined.any():
        raise InputError(f"{points.origin}: none of its landmarks is defined.")
    picked = points.positions(source.vertices, source.numbered_faces, source.space, "the source")[defined]
    gaps = TriangleIndex(source.vertices, source.faces).closest(picked).distances
    _warn_if_off(np.array(points.labels(), object)[defined], gaps, source, "source", warnings)


def partner_rows(on_source: PointList, on_target: PointList, warnings: list[str]) -> np.ndarray:
    """For each source point, the row of its partner."""
    ours, theirs = ([name.strip().casefold() for name in side.names or []] for side in (on_source, on_target))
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


def _names(on_source: PointList, on_target: PointList, order: np.ndarray) -> np.ndarray:
    """The source's names, else the target's, else the vertex or the place in the list."""
    ours, theirs = (side.names or [""] * len(order) for side in (on_source, on_target))
    numbered = enumerate(on_source.values[:, 0], 1)
    stand_ins = [f"vertex {v:.0f}" if on_source.kind == "vertex" and np.isfinite(v) else f"#{k}" for k, v in numbered]
    return np.array([ours[k] or theirs[row] or stand_ins[k] for k, row in enumerate(order)], object)


def _warn_if_off(names: np.ndarray, gaps: np.ndarray, mesh: ShapeFile, side: str, warnings: list[str]) -> None:
    off = gaps > _OFF_THE_MESH * np.linalg.norm(mesh.bounds[1] - mesh.bounds[0])
    if off.any():
        warnings.append(
            f"The landmarks {_listed(names[off])} lie far from the {side}. "
            "Were they picked on this file, in its units and its coordinate system (LPS or RAS)?"
        )


def _listed(names: np.ndarray | list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _both(on_source: PointList, on_target: PointList) -> str:
    return " and ".join(dict.fromkeys([on_source.origin, on_target.origin]))
