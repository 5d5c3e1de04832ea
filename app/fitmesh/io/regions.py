"""Regions: a shape's vertices, from its own groups, from lists, masks and tables, or from Python values.

Each vertex has a weight from 0 to 1.
"""

from __future__ import annotations

import difflib
import fnmatch
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.masks import MASK_SUFFIXES, grey_levels, read_mask
from fitmesh.io.meshes.npy import read_array
from fitmesh.io.objects import as_array
from fitmesh.io.reading import as_path, read_bytes, refusal
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.text import as_utf8
from fitmesh.io.words import Words
from fitmesh.registration.records import Regions

KINDS = ("fixed", "ignore", "stiff")
_TO_SPACES = bytes.maketrans(b',;|"[]', b" " * 6)
_FLAG = re.compile(rb"(?i)\b(?:(true|yes|wahr|vrai)|false|no|falsch|faux)\b(?![. ]+\w)")
_ROW_OF_DATA = re.compile(rb"^\W*\d|\s\d+[\s,;]+\d+[\s,;]+\d+$|[,;\t]\s*[\d.]+$")
_VERTEX = re.compile(r"(source|target)?(vert|point|node)\w*|v?id|idx|index|v")


def read_regions(given: Mapping[str, Any], count: int, file: ShapeFile | None = None) -> tuple[Regions, list[str]]:
    """`given` maps kinds to files, names of groups, vertex numbers or masks. Also returns warnings."""
    found, between, warnings = {}, {}, []
    for kind, value in given.items():
        if value is not None:
            weights = read_weights(value, f"regions.{kind}", count, file)
            found[kind] = np.flatnonzero(weights == 1)
            if (weights % 1).any():
                between[kind] = weights
            if not weights.any():
                warnings.append(f"regions.{kind} lists no vertices.")
    return Regions(**found, weights=between), warnings


def group_names(value: Any) -> str | None:
    """The names in a region, between commas, unless it is a file or numbers."""
    if isinstance(value, (list, tuple)) and value and all(isinstance(name, str) for name in value):
        return ",".join(value)
    if not isinstance(value, str) or os.path.isfile(as_path(value)):
        return None
    return None if "/" in value or value.endswith((".txt", ".csv", ".tsv", ".npy")) else value


def read_region(value: Any, origin: str, count: int, file: ShapeFile | None = None, side: str = "source") -> np.ndarray:
    """The vertex numbers of a region that can have no weights."""
    weights = read_weights(value, origin, count, file, side)
    if (weights % 1).any():
        cause = f"it holds weights, but {origin} takes only flags of 0 and 1."
        raise refusal(value if isinstance(value, (str, os.PathLike)) else origin, cause)
    return np.flatnonzero(weights)


def read_weights(
    value: Any, origin: str, count: int, file: ShapeFile | None = None, side: str = "source"
) -> np.ndarray:
    """(N,) from 0 to 1. Names of groups and images need the shape's `file`."""
    weights = np.zeros(count)
    if (names := group_names(value)) is not None:
        weights[_members(names, origin, file.groups() if file else {}, side)] = 1
        return weights
    out_of_range = f"there is no vertex {{}}: the {side} has {count}, numbered from 0."
    if isinstance(value, (str, os.PathLike)):
        path = as_path(value)
        origin, suffix = str(path), path.suffix.lower()
        if suffix in MASK_SUFFIXES:
            return read_mask(path, count, file)
        array = read_array(path, kinds="fiub") if suffix == ".npy" else _read_text(path, count, out_of_range)
        is_table = suffix != ".npy" and array.ndim == 2
    elif is_table := isinstance(value, Mapping):
        array = as_array([*value.items()], origin).reshape(-1, 2)
    else:
        array = as_array(sorted(value) if isinstance(value, (set, frozenset)) else value, origin)
    if is_table or (array.ndim == 2 and array.shape[1] == 2 and len(array) > 1 and _are_weights(array[:, 1])):
        return _scattered(_table(array, origin)[:, 0], array[:, 1], count, origin, out_of_range)
    if array.shape in ((count, 3), (count, 4)):
        return grey_levels(array / (1 if _are_weights(array) else 255), origin)
    if not _is_mask(array, count):
        return _scattered(array.ravel(), np.ones(array.size), count, origin, out_of_range)
    if array.size != count:
        raise refusal(origin, f"a mask needs one entry for each of the {count} vertices, and has {array.size}.")
    if not _are_weights(array) and not np.isin(array, (0, array.max())).all() or array.min() < 0:
        raise refusal(origin, "it holds labels, or weights beyond 0 to 1. Give each vertex a weight from 0 to 1.")
    return array.ravel() / max(float(array.max()), 1)


def _scattered(vertices: np.ndarray, values: np.ndarray, count: int, origin: str, out_of_range: str) -> np.ndarray:
    wrong = ~((vertices >= 0) & (vertices < count) & (vertices == np.floor(vertices)))
    if wrong.any():
        raise refusal(origin, out_of_range.format(f"{vertices[wrong][0]:.15g}"))
    weights = np.zeros(count)
    np.maximum.at(weights, vertices.astype(np.int64), values)
    return weights


def _members(names: str, origin: str, groups: dict[str, np.ndarray], side: str) -> np.ndarray:
    found = []
    for name in [names] if names in groups else [name.strip() for name in names.split(",")]:
        matches = [name] if name in groups else [g for g in groups if fnmatch.fnmatchcase(g.lower(), name.lower())]
        if not matches:
            nearest = difflib.get_close_matches(name, groups, n=12, cutoff=0)
            has = f"It has {', '.join(map(repr, nearest))}." if groups else "It has none."
            cause = f"there is no such file, and no group, object or material of the {side} is called so"
            raise InputError(f"{origin}: {name!r}: {cause}. {has}")
        found += [groups[match] for match in matches]
    return np.unique(np.concatenate(found))


def _are_weights(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _is_mask(values: np.ndarray, count: int) -> bool:
    """Nobody lists a few vertices so often. An image's mask is 0 or 255."""
    kinds = len(np.unique(values))
    is_repetitive = (values.size == count and 2 * kinds < count) or (kinds == 2 and values.size > 8)
    has_fractions = values.size == count and values.dtype.kind == "f" and bool((values != np.floor(values)).any())
    return values.dtype == bool or (values.size > 2 and _are_weights(values)) or is_repetitive or has_fractions


def _table(table: np.ndarray, origin: object) -> np.ndarray:
    """Checks that it has vertex numbers, and then weights."""
    if table.shape[1] != 2 or not _are_weights(table[:, 1]) or (len(table) > 2 and _are_weights(table)):
        raise refusal(
            origin, "a region's table holds vertex numbers, and at most one column of flags or of weights from 0 to 1."
        )
    return table


def _read_text(path: Path, count: int, out_of_range: str) -> np.ndarray:
    """Vertex numbers, a mask, or a (K,2) table."""
    text = _FLAG.sub(lambda flag: b"1" if flag[1] else b"0", as_utf8(read_bytes(path))[0])
    if grouped := re.search(rb'"\d{1,3},\d{3}"', text):
        cause = f"{grouped[0].decode()} may have a thousands separator. Write it without."
        raise refusal(path, cause, text.count(b"\n", 0, grouped.start()) + 1)
    text = re.sub(rb"(?<=[;\t][01]),(?=\d)", b".", text)  # A weight's decimal comma.
    text = re.sub(rb"#(?=N/A|[A-Z/0]+[!?])", b"", text)  # A spreadsheet's error is no comment.
    words = Words(path, text.translate(_TO_SPACES), statements=True)
    # Leading rows of words are a title or a header, unless they go on with a list. The header of pandas may be ",0".
    rows = enumerate(text[words.spans[k, 0] : words.spans[k + n - 1, 1]] for k, n in zip(words.firsts, words.counts))
    is_indexed = bool(re.match(rb'("")?[,;\t]"?\w', text))
    first = next((row for row, line in rows if row >= is_indexed and _ROW_OF_DATA.search(line)), None)
    if first is None:
        words.refuse_any(words.firsts, words.counts > 0, "it holds no row of vertex numbers.")
        return np.zeros(0)  # Only comments, as when nothing was painted.
    header = text.splitlines()[words.line(words.firsts[first - 1]) - 1].decode() if first else ""
    places = np.arange(words.firsts[first], len(words))
    numbers, firsts, counts = words.numbers(places), words.firsts[first:], words.counts[first:]
    if columns := _table_columns(header, numbers, firsts - places[0], counts, count):
        words.refuse_any(firsts, counts <= max(columns), "this row lacks a number.")
        numbers = words.numbers(places := firsts + columns[0])
    chosen = _table(words.numbers(firsts[:, None] + columns), path) if len(columns) > 1 else numbers
    if not _is_mask(numbers, count):
        words.check_vertex_numbers(places)
        words.refuse_any(places, ~((numbers >= 0) & (numbers < count)), out_of_range)
    return chosen


def _table_columns(header: str, numbers: np.ndarray, firsts: np.ndarray, counts: np.ndarray, count: int) -> list[int]:
    """Those that choose, with the vertex numbers first. Empty for a mere list, also of several numbers a line."""
    cells = re.split(r"[,;\t|]", header.rstrip(",;\t| "))
    headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in (cells if len(cells) > 1 else header.split())]
    width = int(counts.max())
    if len(cells) > width and any(map(_VERTEX.fullmatch, headings)) and "x" not in headings:
        return list(range(len(cells)))  # A whole column is empty.
    headings = [""] * (header.startswith('"') and len(headings) == width - 1) + headings  # Over R's row names.
    values = numbers[firsts[counts == width, None] + np.arange(width)]
    is_flag = [len(values) > (1 if column else 2) and _are_weights(values[:, column]) for column in range(width)]
    if len(headings) != width or (len(cells) == 1 and headings[0] and not any(map(_VERTEX.fullmatch, headings))):
        is_constant = len(values) > 2 and (values == values[0]).all(axis=0).any()
        if width == 1 or not (any(is_flag) or is_constant) or (width > 2 and _are_weights(numbers)):
            return []
        headings = ["?"] * width
    columns = [column for column, heading in enumerate(headings) if heading not in ("x", "y", "z") or width < 4]
    counts_rows = len(values) == count and (np.diff(values[:, 0]) == 1).all()
    if not headings[0] and (counts_rows or len(columns) > 2 or not _are_weights(values[:, 1:])):
        columns = columns[1:]  # pandas and R number the rows, under no heading.
    return sorted(columns, key=lambda column: (not _VERTEX.fullmatch(headings[column]), is_flag[column]))
