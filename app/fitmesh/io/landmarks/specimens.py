"""The lists of several specimens: which is whose, and which rows are the same landmark."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.landmarks.point_list import PointList, folded
from fitmesh.io.reading import refusal, stem_and_suffix

# What picking tools and people add to a scan's name; MeshLab suggests NAME_picked_points.pp.
_WORD = r"(?:picked[_ ]points|landmarks?|lmk?s?|points|markups|marks|fiducials|pairs|mask|ignore)"
DECORATION = re.compile(rf"^{_WORD}(?:[._ -]+|$)|[._ -]+{_WORD}$", re.IGNORECASE)


def records_of(mesh: Path, records: Sequence[PointList]) -> list[PointList]:
    """Those that name this mesh. A lone one need not name any, and an ID may be a mere count, as tpsDig's is."""
    stem, folder = stem_and_suffix(mesh)[0], mesh.absolute().parent.name
    for wanted in f"{folder}_{stem}", mesh.name, stem:
        for spelled in str, lambda name: DECORATION.sub("", re.sub(r"^.*[/\\]|\.[a-z]{3}$", "", folded(name))):
            if found := [one for one in records if spelled(one.specimen) in (wanted, folded(wanted))]:
                return found
    name = DECORATION.sub("", records[0].specimen)
    is_free = name in ("", folder) or (name.isdigit() and not stem.isdigit())
    return list(records) if len(records) == 1 and is_free else []


def lined_up(lists: Sequence[PointList]) -> list[PointList]:
    """Lists of positions in which a row is the same landmark in each. What a list lacks becomes undefined."""
    named = [one for one in lists if any(one.names or [])] or lists[:1]
    first, order = named[0], _keys(named[0])
    labels, agree = dict[str, str](), all(_keys(one) == order for one in named)
    for one in named:
        if not agree and len(set(one.names or [])) < len(one.values):
            raise refusal(one.title, "a name is used twice, so it cannot be lined up with the other lists.")
        if not set(_keys(one)) & set(order):
            raise refusal(one.title, f"it shares no landmark's name with {first.title}. Give them the same names.")
        labels |= {key: label for key, label in zip(_keys(one), one.labels()) if key not in labels}
    lined = []
    for one in lists:
        if not any(one.names or []) and not (agree and len(one.values) == len(order)):
            counts = f"it has {len(one.values)} and {first.title} has {len(order)}"
            raise refusal(one.title, f"its points have no names to line them up by, and the lists differ: {counts}.")
        points = dict(zip(order if agree else _keys(one), one.values))
        values = np.array([points.get(key, [np.nan] * 3) for key in labels])
        lined.append(replace(one, values=values, names=first.names and list(labels.values())))
    return lined


def mirror_images(lists: Mapping[str, PointList]) -> list[str]:
    """Of lined-up lists, those that plainly fit the first better on the other side than they are said to be of."""
    first, found = next(iter(lists.values())), []
    for name, one in lists.items():
        known = first.defined() & one.defined()
        goal, points = first.values[known], one.values[known] * (1 if one.mirrored == first.mirrored else -1)
        if known.sum() > 3 and np.ptp(points, axis=0).any():
            as_said, reflected = (np.linalg.norm(superimposed(hand * points, goal) - goal) for hand in (1, -1))
            found += [name] * bool(as_said > max(2 * reflected, 1e-3 * np.ptp(goal, axis=0).max()))
    return found


def _keys(points: PointList) -> list[str]:
    """3D Slicer calls points after their list, so of skull7-1 and skull7-2 only the numbers count."""
    labels = points.labels()
    parts = [label.rpartition("-") for label in labels]
    if len({part[:2] for part in parts}) == 1 and all(part[2].isdigit() for part in parts):
        return [part[2] for part in parts]
    return [*map(folded, labels)] if len({*map(folded, labels)}) == len(labels) else labels
