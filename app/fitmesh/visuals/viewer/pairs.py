"""Picked landmark pairs, and the CSV that `landmarks=` reads them from."""

from __future__ import annotations

import csv
import io
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.text import decoded
from fitmesh.runs.publishing import rewrite

HEADER = ["name", "source_vertex", "x", "y", "z"]


@dataclass(frozen=True)
class Pair:
    name: str
    vertex: int  # Of the source, in its file's own order.
    point: np.ndarray  # (3,) in the target's frame


def free_name(pairs: list[Pair]) -> str:
    taken = {pair.name for pair in pairs}
    return next(name for k in itertools.count(len(pairs) + 1) if (name := f"pair {k}") not in taken)


def read_pairs(path: Path, vertex_count: int) -> list[Pair]:
    """Earlier picks. Any other file is refused: it will be rewritten, which would lose what else it holds."""
    try:
        header, *rows = filter(None, csv.reader(decoded(path.read_bytes()).splitlines(keepends=True)))
        pairs = [Pair(name, int(vertex), np.array([x, y, z], float)) for name, vertex, x, y, z in rows]
        if header != HEADER or not all(np.isfinite(pair.point).all() for pair in pairs):
            raise ValueError
    except (OSError, ValueError, csv.Error):
        raise InputError(f"{path} exists, and is not a table of {','.join(HEADER)}. Pick into another file.") from None
    if not all(0 <= pair.vertex < vertex_count for pair in pairs):
        raise InputError(f"{path} names a vertex that the source does not have. Pick into another file.")
    return pairs


def write_pairs(path: Path, pairs: list[Pair]) -> None:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([HEADER, *([p.name, p.vertex, *p.point.tolist()] for p in pairs)])
    rewrite(path, table.getvalue().encode())
