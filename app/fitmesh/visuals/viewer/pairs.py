"""Picked pairs of points and of curves, and the CSV that `landmarks=` reads them from."""

from __future__ import annotations

import csv
import io
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.text import decoded
from fitmesh.registration.records import Landmarks
from fitmesh.runs.publishing import rewrite

HEADER = ["name", "source_vertex", "x", "y", "z", "curve"]  # A file without curves lacks the last.


@dataclass(frozen=True)
class Pair:
    """One point on either side, or any number of a curve's control points."""

    name: str
    vertices: tuple[int, ...]  # Of the source, in its file's own order.
    points: tuple[tuple[float, ...], ...]  # In the target's frame.
    curve: str = ""  # Or "open", or "closed".


def free_name(pairs: list[Pair], stem: str) -> str:
    taken = {pair.name for pair in pairs}
    return next(name for k in itertools.count(len(pairs) + 1) if (name := f"{stem} {k}") not in taken)


def pairs_of(given: Landmarks) -> list[Pair]:
    vertices = given.corners[np.arange(len(given.names)), given.weights.argmax(axis=1)].tolist()
    count = len(given.labels) - len(given.curves)
    return [Pair(given.names[k], (vertices[k],), (tuple(given.points[k].tolist()),)) for k in range(count)] + [
        Pair(given.names[curve.first], tuple(own), tuple(map(tuple, other)), "closed" if curve.closed else "open")
        for curve, (own, other) in zip(given.curves, given.controls)
    ]


def read_pairs(path: Path, vertex_count: int) -> list[Pair]:
    """Earlier picks. Any other file is refused: it will be rewritten, which would lose what else it holds."""
    try:
        header, *rows = filter(None, csv.reader(decoded(path.read_bytes()).splitlines(keepends=True)))
        if header not in (HEADER, HEADER[:-1]) or any(len(row) != len(header) for row in rows):
            raise ValueError
        pairs = []
        for (name, curve), run in itertools.groupby(rows, lambda row: (row[0], "".join(row[5:]))):
            own = list(run)
            pairs += [_pair(name, own, curve)] if curve else [_pair(name, [row], "") for row in own]
    except (OSError, ValueError, csv.Error):
        columns = ",".join(HEADER[:-1])
        raise InputError(f"{path} exists, and is not a table of {columns}. Pick into another file.") from None
    if not all(0 <= vertex < vertex_count for pair in pairs for vertex in pair.vertices):
        raise InputError(f"{path} names a vertex that the source does not have. Pick into another file.")
    return pairs


def write_pairs(path: Path, pairs: list[Pair]) -> None:
    """The side of a curve that has fewer points leaves its cells empty."""
    rows: list[list[Any]] = [HEADER]
    for pair in pairs:
        sides = itertools.zip_longest(pair.vertices, pair.points)
        rows += [[pair.name, vertex, *(point or [None] * 3), pair.curve] for vertex, point in sides]
    table, width = io.StringIO(), len(HEADER) - (not any(pair.curve for pair in pairs))
    csv.writer(table, lineterminator="\n").writerows(row[:width] for row in rows)
    rewrite(path, table.getvalue().encode())


def _pair(name: str, rows: list[list[str]], curve: str) -> Pair:
    vertices = tuple(int(row[1]) for row in rows if row[1] or not curve)
    points = tuple(tuple(map(float, row[2:5])) for row in rows if any(row[2:5]) or not curve)
    if curve not in ("", "open", "closed") or not np.isfinite(points).all():
        raise ValueError
    return Pair(name, vertices, points, curve)
