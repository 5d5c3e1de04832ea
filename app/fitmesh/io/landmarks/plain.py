"""Landmarks as tables: plain lists, CloudCompare's and 3D Slicer's, and files of pairs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import refusal
from fitmesh.io.tables.spreadsheet import FORMULA, csv_bytes, csv_text, guarded
from fitmesh.io.tables.table import Table
from fitmesh.io.words import decimals_for, number_texts


def read_table(table: Table) -> PointList:
    origin, system = str(table.path), None
    columns = table.named("x", "y", "z")
    for name in "LPS", "RAS":
        if not columns and (columns := table.named(*name.lower())):
            system = name
    if not columns and len(table.numeric) < 3:
        return _vertex_numbers(table)
    columns = columns or last_three(table)
    points = table.numbers(columns)
    for column in table.named("defined"):
        points[[cell >= 0 and table.words.text(cell) == "0" for cell in table.cells([column])[:, 0]]] = np.nan

    def rewrite(positions: np.ndarray) -> bytes:
        return table.words.replaced((table.cells(columns), positions, decimals_for(positions)))

    return PointList(origin, "position", points, table.labels(columns), system, rewrite)


def last_three(table: Table) -> list[int]:
    """The last three columns of numbers that stand side by side."""
    triples = [table.numeric[k : k + 3] for k in range(len(table.numeric) - 2)]
    return max(triples, key=lambda triple: (triple[2] - triple[0] == 2, triple))


def read_pairs(table: Table) -> tuple[PointList, PointList]:
    """The source's and the target's side of source_vertex,x,y,z or source_vertex,target_vertex."""
    source = table.named("sourcevertex") or table.named("vertex")
    target = table.named("x", "y", "z") or table.named("targetvertex")
    if not table.header and len(table.numeric) in (2, 4):
        source, target = table.numeric[:1], table.numeric[1:]
        if table.titles and "target" in table.titles[-1][0].lower():
            source = []
    if not source or not target:
        raise refusal(
            table.path,
            "pairs need the columns source_vertex,x,y,z or source_vertex,target_vertex. "
            "For two lists of points, use source_landmarks and target_landmarks.",
        )
    origin, names = str(table.path), table.labels(source + target)
    on_source = PointList(origin, "vertex", table.vertex_numbers(source[0])[:, None], names)
    if len(target) == 1:
        return on_source, PointList(origin, "vertex", table.vertex_numbers(target[0])[:, None], names)
    return on_source, PointList(origin, "position", table.numbers(target), names)


def from_array(origin: str, array: np.ndarray, names: list[str] | None = None) -> PointList:
    if array.ndim == 1 or array.shape[1:] == (1,):
        return PointList(origin, "vertex", array.astype(np.float64).reshape(-1, 1), names)
    if array.ndim < 2 or array.shape[-1] != 3 or array.size != 3 * array.shape[-2]:
        raise refusal(origin, f"landmarks are (K,3) positions or (K,) vertex numbers, not of the shape {array.shape}.")
    return PointList(origin, "position", array.astype(np.float64).reshape(-1, 3), names)


def new_table(suffix: str, names: list[str] | None, points: np.ndarray, system: str | None = None) -> bytes:
    header = (["label", *system.lower()] if system else ["name", *"xyz"])[names is None :]
    rows = (([guarded(names[row])] if names else []) + texts for row, texts in enumerate(number_texts(points)))
    return csv_text([header, *rows], "," if suffix == ".csv" else "\t").encode(errors="replace")


def read_specimens(table: Table) -> list[tuple[str, PointList]]:
    """A table with the column `specimen`, and a row for each landmark of each."""
    whole, cells = read_table(table), table.cells(table.named("specimen"))[:, 0]
    names = np.array([table.words.text(cell).replace('""', '"') for cell in cells], object)
    found = []
    for name in dict.fromkeys(names):
        rows = np.flatnonzero(names == name)
        labels = (
            [whole.names[row] for row in rows]
            if whole.names and {"name", "label", "landmark"} & set(table.header)
            else None
        )
        points = replace(whole, values=whole.values[rows], names=labels, rewrite=None)
        found.append((name.removeprefix("'") if name[1:2] in FORMULA else name, points))
    return found


def new_specimens(specimens: Mapping[str, tuple[list[str], np.ndarray]]) -> bytes:
    rows = (
        [guarded(specimen), guarded(name), *(text.replace("nan", "NA") for text in texts)]
        for specimen, (names, points) in specimens.items()
        for name, texts in zip(names, number_texts(points))
    )
    return csv_bytes([["specimen", "name", *"xyz"], *rows])


def _vertex_numbers(table: Table) -> PointList:
    columns = table.named("vertex") or table.named("sourcevertex") or table.numeric
    if len(columns) > 1:
        cause = "its rows have 2 numbers, but a landmark is x, y and z, or one vertex number. For pairs, use landmarks."
        raise refusal(table.path, cause)
    return PointList(str(table.path), "vertex", table.vertex_numbers(columns[0])[:, None], table.labels(columns))
