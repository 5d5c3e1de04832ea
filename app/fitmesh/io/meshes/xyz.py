"""Point clouds as text tables: XYZ, PTS, TXT and CSV."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal
from fitmesh.io.shape_file import Normals, Paint, ShapeFile, as_colours
from fitmesh.io.tables.table import Table
from fitmesh.io.words import NORMAL_DECIMALS, decimals_for

_NO_POSITION = re.compile(
    r"(?i)intens|reflect|time|label|class|confid|quality|index|^(id|[rgb]|red|green|blue|n[xyz]|)$"
)


class XyzFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._table = table = Table(path, read_bytes(path))
        if self.suffix == ".pts":
            _check_counts(table)
        check_size(path, len(table.rows))
        self._position = position_columns(table)
        self.vertices = table.numbers(self._position)
        if not table.named("x", "y", "z") and len(table.numeric) > 3 and (headings := _headings(table)):
            taken = ", ".join(headings[column] for column in self._position)
            self.warn(f"its columns {taken} were taken for the position. If they are not, call the right ones x, y, z.")

    def normals(self) -> Normals | None:
        columns = self._normal_columns()
        return Normals(self._values(columns)) if columns else None

    def paint(self) -> Paint:
        table = self._table
        columns = table.named("r", "g", "b") or table.named("red", "green", "blue") or table.named("rf", "gf", "bf")
        if not table.header:
            rest = [column for column in table.numeric if column > self._position[2]]
            rest = [column for column in rest if column not in self._normal_columns()]
            has_alpha = len(rest) == 4 and (table.glance(rest[3:]) == 255).all()
            columns = rest[:3] if has_alpha else rest[-3:]  # An intensity comes before the colours.
            if len(columns) < 3 or (table.glance(columns) < 0).any():
                columns = []
        return Paint(as_colours(self._values(columns)) if columns else None)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        changes = [(self._table.cells(self._position), vertices, decimals_for(vertices))]
        if normals is not None:
            changes.append((self._table.cells(self._normal_columns()), normals, NORMAL_DECIMALS))
        return self._table.words.replaced(*changes)

    def _values(self, columns: list[int]) -> np.ndarray:
        cells = self._table.cells(columns)
        return np.where(cells < 0, np.nan, self._table.words.parse(cells)[0])

    def _normal_columns(self) -> list[int]:
        table = self._table
        if table.header:
            return table.named("nx", "ny", "nz") or table.named("normalx", "normaly", "normalz")
        rest = [column for column in table.numeric if column > self._position[2]]
        for columns in (rest[start : start + 3] for start in range(len(rest) - 2)):
            lengths = np.linalg.norm(table.glance(columns), axis=1)
            if len(lengths) and np.mean(np.abs(lengths - 1) < 0.01) > 0.9:
                return columns
        return []


def position_columns(table: Table) -> list[int]:
    """Those called x, y and z; else the first three with numbers, after any that is plainly something else."""
    if named := table.named("x", "y", "z"):
        return named
    if len(table.numeric) < 3:
        raise refusal(table.path, f"a point needs x, y and z, but its rows have {len(table.numeric)} numbers.")
    headings = _headings(table)
    left = [column for column in table.numeric if headings and not _NO_POSITION.search(headings[column])]
    if 3 <= len(left) < len(table.numeric):
        return left[:3]
    if len(table.numeric) > 3:
        values = table.glance(table.numeric[:4])
        first, whole = values[:, 0], values % 1 == 0
        counts_up = (np.diff(first) == 1).all()
        if whole[:, 0].all() and (counts_up or (len(set(first)) == len(first) and not whole[:, 1:].all())):
            return table.numeric[1:4]
    return table.numeric[:3]


def _headings(table: Table) -> list[str]:
    """The row above the numbers, if it has a word for each column."""
    cells = table.titles[-1] if table.titles else []
    return cells if len(cells) == table.width and all(re.search(r"[^\W\d]", cell) for cell in cells[1:]) else []


def _check_counts(table: Table) -> None:
    """A PTS file gives the count before each scan that it holds."""
    lone = table.counts == 1
    counts = [row[0] for row in table.titles if not any(row[1:])] + [
        table.words.text(w) for w in table.firsts[lone][:99]
    ]
    table.keep_rows(table.rows[~lone])
    promised = sum(int(count) for count in counts if count.isascii() and count.isdigit() and len(count) < 20)
    if promised > len(table.rows):
        raise cut_off(table.path, f"{promised:,} points")
