"""Landmarks as tables: plain lists, CloudCompare's and 3D Slicer's, many specimens' and files of pairs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fitmesh.geometry.curves import CurveRows
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.reading import refusal
from fitmesh.io.tables.spreadsheet import guarded
from fitmesh.io.tables.table import Table
from fitmesh.io.words import decimals_for, number_texts

_SPECIMEN = re.compile(
    r"(specimen|subject|ind|indiv|individual|sample|case|patient|participant|animal|scan|mesh|model|file|image"
    r"|catalog(ue)?|voucher)s?(id|name|label|code|no|nr|num|number|path)?|id|name"
)
_MOST_NUMBERS = 8  # In a row without a header. More are a whole specimen's, and the last three would be a guess.


def read_table(table: Table) -> list[PointList]:
    """One list, or one for each specimen of a long or a wide table."""
    if wide := wide_columns(table):
        return _read_wide(table, *wide)
    owner = _specimen_column(table)
    if owner is None:
        return [_read_list(table, [])]
    cells = np.array(table.column(owner))
    specimens = cells[np.maximum.accumulate(np.arange(len(cells)) * (cells != ""))]  # Merged cells fill downwards.
    table.words.refuse_any(table.firsts, specimens == "", "this row names no specimen.")
    rows, found = table.rows, []
    for name in dict.fromkeys(specimens.tolist()):
        table.keep_rows(rows[specimens == name])
        found.append(replace(_read_list(table, [owner]), specimen=name))
    return found if len(found) == 1 else [replace(points, rewrite=None) for points in found]


def wide_columns(table: Table) -> tuple[int, list[str], list[list[int]]] | None:
    """If a row holds a whole specimen: the header's row, and each landmark's name and three columns."""
    for row, cells in reversed(list(enumerate(table.titles))):
        cells = [re.sub(r"\s*[(\[].*[)\]]$", "", cell.strip('"')) for cell in cells]
        cells = [""] * (len(cells) == table.width - 1) + cells  # R has no heading over its row names.
        axes: dict[tuple[int, str, str], list[int]] = {}  # By the end where the axis stands, the rest, and the axis.
        for (column, cell), end in itertools.product(enumerate(cells), (0, -1)):
            if cell and (end == 0 or len(cell) > 1):
                axes.setdefault((end, cell[:-1] if end else cell[1:], cell[end].lower()), []).append(column)
        found = sorted(
            (list(columns), rest.strip(" ._-:"))
            for end, rest, axis in axes
            if axis == "x"
            for columns in zip(*(axes.get((end, rest, other), []) for other in "xyz"))
        )
        if all(name.isdecimal() for _, name in found):  # Sorted headings have x10 before x2.
            found.sort(key=lambda landmark: int(landmark[1][:9]))
        triples, names = [columns for columns, _ in found], [name for _, name in found]
        has_one_position = table.header.count("x") == 1 and (len(names) < 3 or "" in names)  # Beside normals, say.
        if len(names) > 1 and (not has_one_position or "".join(names).isdigit()):
            above = table.titles[row - 1] if row and not any(names) else []  # Each name is merged over x, y and z.
            names = [name or max(above[x : z + 1], default="") for name, (x, _, z) in zip(names, triples)]
            table.header = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
            return row, names, triples
    return None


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
    side = partial(PointList, origin, names=names, curves=_curves(table, names))
    on_source = side("vertex", table.vertex_numbers(source[0])[:, None])
    if len(target) == 1:
        return on_source, side("vertex", table.vertex_numbers(target[0])[:, None])
    return on_source, side("position", table.numbers(target))


def from_array(origin: str, array: np.ndarray, names: list[str] | None = None) -> PointList:
    if array.ndim == 1 or array.shape[1:] == (1,):
        return PointList(origin, "vertex", array.astype(np.float64).reshape(-1, 1), names)
    if array.ndim < 2 or array.shape[-1] != 3 or array.size != 3 * array.shape[-2]:
        raise refusal(origin, f"landmarks are (K,3) positions or (K,) vertex numbers, not of the shape {array.shape}.")
    return PointList(origin, "position", array.astype(np.float64).reshape(-1, 3), names)


def table_rows(specimens: Mapping[str, PointList], long: bool = False) -> list[list[str]]:
    """With a header. The columns `space` and `mirrored` are there only if they have something to say."""
    first, *_ = lists = list(specimens.values())
    header = ["specimen", *(["label", *str(first.system).lower()] if first.from_slicer else ["name", *"xyz"])]
    kept = [long, long or first.names is not None, True, True, True]
    kept += [any(one.system and not one.from_slicer for one in lists), any(one.mirrored for one in lists)]
    rows = [[*header, "space", "mirrored"]]
    for specimen, one in specimens.items():
        for name, texts in zip(one.labels() if long else one.names or one.labels(), number_texts(one.values)):
            texts = [text.replace("nan", "NA") for text in texts] if long else texts
            rows.append([guarded(specimen), guarded(name), *texts, one.system or "LPS", str(one.mirrored).lower()])
    return [list(itertools.compress(row, kept)) for row in rows]


def _curves(table: Table, names: list[str] | None) -> tuple[tuple[str, CurveRows], ...]:
    """Runs of rows with one name, whose column `curve` says open or closed."""
    kinds = [cell.lower() for column in table.named("curve") for cell in table.column(column)]
    runs = [(*key, len(list(run))) for key, run in itertools.groupby(zip(names or ["curve"] * len(kinds), kinds))]
    return tuple(
        (name or "curve", CurveRows(stop - count, stop, kind == "closed"))
        for (name, kind, count), stop in zip(runs, itertools.accumulate(run[2] for run in runs))
        if kind in ("open", "closed")
    )


def _read_list(table: Table, others: list[int]) -> PointList:
    origin, others = str(table.path), others + table.named("space") + table.named("mirrored")
    axes = next((axes for axes in ("xyz", "lps", "ras") if table.named(*axes)), "")
    numeric = [column for column in table.numeric if column not in others]
    if not axes and len(numeric) < 3:
        columns = table.named("vertex") or table.named("sourcevertex") or numeric
        if len(columns) != 1:
            cause = "a landmark is x, y and z, or one vertex number. For pairs, use landmarks."
            raise refusal(origin, f"its rows have {len(columns)} numbers, but {cause}")
        return PointList(origin, "vertex", table.vertex_numbers(columns[0])[:, None], table.labels(columns, others))
    if not axes and len(numeric) > _MOST_NUMBERS:
        raise refusal(origin, f"its rows have {len(numeric)} numbers. Head them x,y,z, or x1,y1,z1,x2 and so on.")
    columns = table.named(*axes) or last_three(table)
    points = table.numbers(columns)
    for column in table.named("defined"):
        points[[cell == "0" for cell in table.column(column)]] = np.nan

    def rewrite(positions: np.ndarray) -> bytes:
        return table.words.replaced((table.cells(columns), positions, decimals_for(positions)))

    found = _with_frame(table, PointList(origin, "position", points, table.labels(columns, others), None, rewrite))
    return replace(found, system=axes.upper(), from_slicer=True) if axes in ("lps", "ras") else found


def _read_wide(table: Table, heading: int, names: list[str], triples: list[list[int]]) -> list[PointList]:
    # A first specimen that lacks its first landmark looks like one more title.
    skipped = [row for row, cells in enumerate(table.titles) if row > heading and re.search(r"\d", "".join(cells))]
    rows, columns = np.array([*skipped, *table.rows], np.int64), sum(triples, [])
    free = [column for column in range(len(table.header)) if column not in columns]
    owners = [column for column in free if _SPECIMEN.fullmatch(table.header[column])] or free
    owners.sort(key=lambda column: not table.header[column].startswith("specimen"))
    found = []
    for row in rows:
        table.keep_rows(row[None])
        values, specimen = table.numbers(columns).reshape(-1, 3), table.column(owners[0])[0] if owners else ""
        points = PointList(str(table.path), "position", values, names if all(names) else None, specimen=specimen)
        found.append(_with_frame(table, points))
    return found


def _specimen_column(table: Table) -> int | None:
    """Under any heading but `specimen` itself, its cells must repeat: `id` may as well number the landmarks."""
    counts = {}
    for column, heading in enumerate(table.header):
        if _SPECIMEN.fullmatch(heading) and (count := len(set(table.column(column)) - {""})):
            if heading.startswith("specimen"):
                return column
            is_landmark = heading == "name" and not re.search("landmark|label", " ".join(table.header))
            if 2 * count <= len(table.rows) and not is_landmark:
                counts[column] = count
    return max(counts, key=counts.__getitem__, default=None)


def _with_frame(table: Table, points: PointList) -> PointList:
    """With what the columns `space` and `mirrored` say of the specimen."""
    space, mirrored = (
        {cell.upper() for column in table.named(name) for cell in table.column(column)} - {""}
        for name in ("space", "mirrored")
    )
    if len(space & {"LPS", "RAS"}) > 1:
        raise table.words.refusal(table.firsts[0], "the points of one specimen must be all LPS or all RAS.")
    system = min(space & {"LPS", "RAS"}, default=None)
    return replace(points, system=system, mirrored=bool(mirrored & {"TRUE", "YES", "1", "WAHR", "VRAI"}))
