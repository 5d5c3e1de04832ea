"""Files with a row of labels or values for each vertex: tables, NumPy arrays, and a PLY's properties."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.meshes.npy import array_bytes, read_array
from fitmesh.io.meshes.ply import PlyFile, new_ply
from fitmesh.io.reading import read_bytes, refusal, refusing_malformed, stem_and_suffix
from fitmesh.io.tables.spreadsheet import csv_text, guarded
from fitmesh.io.text import decoded

VALUE_SUFFIXES = (".txt", ".csv", ".tsv", ".npy", ".ply")
_SEPARATORS = {".txt": " ", ".csv": ",", ".tsv": "\t"}
_GEOMETRY, _CHANNELS = ("x", "y", "z", "nx", "ny", "nz"), ("red", "green", "blue")
_INDEX = re.compile(r"(?i)|#|v?id|idx|index|(vert(ex)?|point|node)[ _]?(id|index|number)?")
_NO_NUMBER = ("", "na", "n/a", "#n/a")


@dataclass(frozen=True)
class Values:
    path: Path
    columns: list[np.ndarray]  # Each is (N,), or an array's (N,...).
    names: list[str] | None = None
    separator: str = " "
    index: tuple[str, int] | None = None  # The heading and first number of a column that numbers the vertices.
    positions: np.ndarray | None = None  # (N,3), if the file is a mesh.

    def __len__(self) -> int:
        return len(self.columns[0])

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> Values:
        return replace(self, columns=[*map(change, self.columns)])

    def encode(self, out: Path, mesh: Shape) -> bytes:
        """In the format that `out` names. They belong to the vertices of `mesh`."""
        suffix, columns = out.suffix.lower(), [one for some in self.columns for one in some.reshape(len(self), -1).T]
        if suffix not in VALUE_SUFFIXES:
            raise refusal(out, f"labels and values can be written as {' '.join(VALUE_SUFFIXES)}.")
        if suffix in _SEPARATORS:
            return self._table(columns, suffix)
        if any(column.dtype.kind == "U" for column in columns):
            raise refusal(out, f"the labels of {self.path.name} are text, so write them as CSV.")
        if suffix == ".npy":
            return array_bytes(self.columns[0] if len(self.columns) == 1 else np.column_stack(columns))
        named: dict[str, np.ndarray] = {}
        for name, column in zip(self.names or ["value"] * len(columns), columns):
            name = re.sub(r"\W", "_", name, flags=re.ASCII) or "value"
            while name in (*named, *_GEOMETRY, "vertices", "faces", "colours", "space"):
                name = f"{name}_{len(named) + 1}"
            named[name] = column
        has_colours = named.keys() >= set(_CHANNELS)
        colours = (
            np.column_stack([np.nan_to_num(named.pop(c)).clip(0, 255) for c in _CHANNELS]) if has_colours else None
        )
        return new_ply(mesh.vertices, mesh.faces, colours, mesh.space, **named)

    def _table(self, columns: list[np.ndarray], suffix: str) -> bytes:
        separator = self.separator if suffix == stem_and_suffix(self.path)[1] else _SEPARATORS[suffix]
        names = [] if self.names is None else [*map(guarded, self.names)]
        if self.index:
            names, columns = names and [self.index[0], *names], [self.index[1] + np.arange(len(self)), *columns]
        texts = [
            map(guarded, column) if column.dtype.kind == "U" else (column * 1).astype(str).tolist()
            for column in columns
        ]
        is_lone = len(columns) == 1 and separator == " "  # Then a label may hold spaces without quotes.
        return csv_text([*[names] * bool(names), *zip(*texts)], "\t" if is_lone else separator).encode()


def read_values(path: Path, counts: Collection[int]) -> Values:
    """`counts` are the numbers of rows that make sense. They tell a header from a row of labels that are text."""
    suffix = stem_and_suffix(path)[1]
    if suffix not in VALUE_SUFFIXES:
        raise refusal(path, f"labels and values are read from {' '.join(VALUE_SUFFIXES)}, with a row for each vertex.")
    if suffix == ".npy":
        return Values(path, [read_array(path, kinds="fiub")])
    return _of_a_ply(PlyFile(path)) if suffix == ".ply" else _of_a_table(path, counts)


def _of_a_ply(file: PlyFile) -> Values:
    plain = {name: column for name, column in file.points.items() if column.sizes is None and name not in _GEOMETRY}
    if not plain:
        raise refusal(file.path, "its vertices have no property beside their positions and normals.")
    return Values(file.path, [*map(file.body.read, plain.values())], [*plain], positions=file.vertices)


def _of_a_table(path: Path, counts: Collection[int]) -> Values:
    lines = [line.strip(" ") for line in decoded(read_bytes(path)).splitlines()]
    lines = [line for line in lines if line and not line.startswith("# ")] or [""]
    separator = next((mark for mark in "\t;," if mark in lines[0]), " ")
    with refusing_malformed(path, "as a table"):
        if separator == " " and not any(_column([word], " ").dtype.kind != "U" for word in lines[-1].split()[:1]):
            rows = [*csv.reader(lines, delimiter="\t")]  # These are names, which may hold spaces.
        else:
            rows = [*csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    rows = [[cell] for cell in rows[0]] if len(rows) == 1 else rows
    if len(rows) < 2:
        raise refusal(path, "it needs a row for each vertex.")
    is_text = [[_column([cell], separator).dtype.kind == "U" for cell in row] for row in rows[:2]]
    is_worded = any(first and not second for first, second in zip(*is_text)) and len(rows) not in counts
    has_header = is_worded or (
        len(rows) - 1 in counts and len(rows) not in counts and (any(is_text[0]) or not rows[0][0])
    )
    names, rows = (rows[0], rows[1:]) if has_header else (None, rows)
    names = [" ".join(names)] if names and len(rows[0]) == 1 else names
    if uneven := next((row for row in rows if len(row) != len(names or rows[0])), None):
        raise refusal(path, f"not all its rows have {len(names or rows[0])} cells: {separator.join(uneven)[:40]!r}.")
    columns = [_column(cells, separator) for cells in zip(*rows)]
    if len(columns) > 1 and columns[0].dtype.kind == "i" and (not names or _INDEX.fullmatch(names[0].strip())):
        order, first = np.argsort(columns[0]), int(columns[0].min())
        if first in (0, 1) and np.array_equal(columns[0][order], first + np.arange(len(rows))):
            index = names[0] if names else "", first
            return Values(path, [column[order] for column in columns[1:]], names and names[1:], separator, index)
    return Values(path, columns, names, separator)


def _column(cells: Collection[str], separator: str) -> np.ndarray:
    """Whole numbers, else numbers, else text."""
    with suppress(ValueError, OverflowError):
        return np.array([*map(int, cells)], np.int64)
    with suppress(ValueError):
        pointed = (cell.replace(",", ".") if separator != "," else cell for cell in cells)
        return np.array([np.nan if cell.lower() in _NO_NUMBER else float(cell) for cell in pointed])
    return np.array([cell.removeprefix("'") if cell[1:] != guarded(cell[1:]) else cell for cell in cells])
