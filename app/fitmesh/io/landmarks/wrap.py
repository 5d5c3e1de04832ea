"""Wrap's and Scalismo's JSON: [triangle, u, v], [x, y, z], {"x", "y", "z"} or {"coordinates"}, listed or by name."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.landmarks.point_list import PointList


def read_json(path: Path, document: Any) -> PointList:
    names = list(document) if isinstance(document, dict) else None
    entries = list(document.values()) if names is not None else list(document)
    if not any(isinstance(entry, dict) for entry in entries):
        rows = np.array([entry or [np.nan] * 3 for entry in entries], float).reshape(len(entries), 3)
        fractions = rows[np.isfinite(rows[:, 0]), 0] % 1 != 0  # A triangle's number is whole, and an x seldom is.
        return PointList(str(path), "position" if fractions.sum() > len(fractions) / 2 else "triangle", rows, names)
    rows = np.array([entry.get("coordinates") or [entry[axis] for axis in "xyz"] for entry in entries], float)
    names = names or [str(entry.get("name", entry.get("id", ""))) for entry in entries]
    system = entries[0].get("space") if entries[0].get("space") in ("LPS", "RAS") else None

    is_scalismo = all("coordinates" in entry for entry in entries)
    rewrite = partial(moved_json, document, entries, "coordinates", 1) if is_scalismo else None
    return PointList(str(path), "position", rows.reshape(len(names), 3), names, system, rewrite)


def moved_json(document: Any, entries: list[Any], key: str, signs: Any, positions: np.ndarray) -> bytes:
    """The document with new positions under `key` in its `entries`, but for those that are undefined."""
    for entry, position in zip(entries, positions * signs):
        if np.isfinite(position).all():
            entry[key] = position.tolist()
    return json.dumps(document, indent=4).encode()


def new_json(points: PointList) -> bytes:
    entries = []
    for name, point, defined in zip(points.names or [""] * len(points.values), points.values, points.defined()):
        position = dict(zip("xyz", point.tolist() if defined else [None] * 3))
        entry = {"name": name, **position, "space": points.system, "description": points.remark}
        entries.append({key: value for key, value in entry.items() if value or key in "xyz"})
    return json.dumps(entries, indent=2).encode()
