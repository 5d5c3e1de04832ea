"""Wrap's JSON: a list of [triangle, u, v], [x, y, z] or {"x", "y", "z"}, or a map from names to those."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.landmarks.point_list import PointList


def read_wrap(path: Path, document: Any) -> PointList:
    names = list(document) if isinstance(document, dict) else None
    entries = list(document.values()) if names is not None else list(document)
    if not any(isinstance(entry, dict) for entry in entries):
        rows = np.array([entry or [np.nan] * 3 for entry in entries], float).reshape(len(entries), 3)
        fractions = rows[np.isfinite(rows[:, 0]), 0] % 1 != 0  # A triangle's number is whole, and an x seldom is.
        return PointList(str(path), "position" if fractions.sum() > len(fractions) / 2 else "triangle", rows, names)
    points = np.array([[entry[axis] for axis in "xyz"] for entry in entries], float).reshape(len(entries), 3)
    return PointList(str(path), "position", points, names or [str(entry.get("name", "")) for entry in entries])


def new_json(names: list[str] | None, points: np.ndarray) -> bytes:
    entries = [dict(zip("xyz", point.tolist() if np.isfinite(point).all() else [None] * 3)) for point in points]
    named = [{"name": name, **entry} if name else entry for name, entry in zip(names or [""] * len(entries), entries)]
    return json.dumps(named, indent=2).encode()
