"""Regions: a shape's vertices, from its own groups, from lists, masks and tables, or from Python values."""

from __future__ import annotations

import difflib
import fnmatch
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.meshes.npy import read_array
from fitmesh.io.objects import as_array
from fitmesh.io.reading import as_path, read_bytes, refusal
from fitmesh.io.tables.table import Table
from fitmesh.io.text import as_utf8
from fitmesh.io.words import Words
from fitmesh.registration.options import unknown_key
from fitmesh.registration.records import Regions

KINDS = tuple(entry.name for entry in fields(Regions))
Groups = Callable[[], dict[str, np.ndarray]]
_TO_SPACES = bytes.maketrans(b',;|"[]', b" " * 6)
_UNSEPARATED_ROW = re.compile(rb'(?<![^\r\n])[ "]*\d[^,;\t\r\n]*(?![^\r\n])')
_VERTEX = re.compile(r"(?i)\W*((source|target)?\W?_?(vert\w*|point\w*)|v?id|idx|index|v)\W*")


def read_regions(given: Mapping[str, Any], vertex_count: int, groups: Groups = dict) -> tuple[Regions, list[str]]:
    """`given` maps kinds to files, names of groups, vertex numbers or masks. Also returns warnings."""
    found, warnings = {}, []
    for kind, value in given.items():
        if kind not in KINDS:
            raise unknown_key(f"regions.{kind}", (f"regions.{known}" for known in (*KINDS, "target_ignore")))
        if value is not None:
            found[kind] = read_region(value, f"regions.{kind}", vertex_count, groups)
            if not len(found[kind]):
                warnings.append(f"regions.{kind} lists no vertices.")
    return Regions(**found), warnings


def group_names(value: Any) -> str | None:
    """The names in a region, between commas, unless it is a file or numbers."""
    if isinstance(value, (list, tuple)) and value and all(isinstance(name, str) for name in value):
        return ",".join(value)
    is_path = isinstance(value, str) and (os.path.isfile(as_path(value)) or re.search(r"/|\.(txt|[ct]sv|npy)$", value))
    return value if isinstance(value, str) and not is_path else None


def read_region(value: Any, origin: str, count: int, groups: Groups = dict, side: str = "source") -> np.ndarray:
    if (names := group_names(value)) is not None:
        return _members(names, origin, groups(), side)
    out_of_range = f"there is no vertex {{}}: the {side} has {count}, numbered from 0."
    if isinstance(value, (str, os.PathLike)):
        path = as_path(value)
        origin, is_array = str(path), path.suffix.lower() == ".npy"
        array = read_array(path, kinds="fiub") if is_array else _read_text(path, count, out_of_range)
    else:
        array = as_array(sorted(value) if isinstance(value, (set, frozenset)) else value, origin)
    if array.ndim == 2 and array.shape[1] == 2 and len(array) > 1 and _are_weights(array[:, 1]):
        array = array[_flags(array[:, 1], origin), 0]
    elif array.dtype == bool or (array.size > 2 and _are_weights(array)):  # Nobody lists two vertices so often.
        if array.size != count:
            raise refusal(origin, f"a mask needs one entry for each of the {count} vertices, and has {array.size}.")
        return np.flatnonzero(_flags(array, origin))
    wrong = ~((array >= 0) & (array < count) & (array == np.floor(array)))
    if wrong.any():
        raise refusal(origin, out_of_range.format(array[wrong][0]))
    return np.unique(array.astype(np.int64))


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


def _flags(weights: np.ndarray, origin: object) -> np.ndarray:
    if not np.isin(weights, (0, 1)).all():
        raise refusal(origin, "it holds weights, but a vertex is either in a region or not. Use flags of 0 and 1.")
    return weights.astype(bool)


def _read_text(path: Path, count: int, out_of_range: str) -> np.ndarray:
    text = as_utf8(read_bytes(path))[0]
    text = re.sub(rb"(?i)\b(?:(true|yes)|false|no)\b(?![. ]+\w)", lambda flag: b"1" if flag[1] else b"0", text)
    if grouped := re.search(rb'"\d{1,3},\d{3}"', text):
        cause = f"{grouped[0].decode()} may have a thousands separator. Write it without."
        raise refusal(path, cause, text.count(b"\n", 0, grouped.start()) + 1)
    if not re.search(rb"[^,;\t\r\n](?![^\r\n])", text):  # Every row ends with a separator.
        text = re.sub(rb"[,;\t](?![^\r\n])", b"", text)
    words = Words(path, text.translate(_TO_SPACES), statements=True)
    # Leading rows of words are a title or a header, unless they go on with a list.
    rows = enumerate(words.text(first, first + size - 1) for first, size in zip(words.firsts, words.counts))
    first = next((row for row, line in rows if re.search(r"^\W*\d|\s\d+\s+\d+\s+\d+$", line)), len(words.firsts))
    if first == len(words.firsts) > 0:
        raise words.refusal(0, "it holds no row of vertex numbers.")
    is_indexed = bool(re.match(rb'("")?[,;\t]"?\w', text))  # pandas and R write row numbers, with no heading.
    widths = words.counts[max(first, is_indexed) :]
    has_empty_cells = widths.max(initial=0) > 1 and b"[" not in text and not _UNSEPARATED_ROW.search(text)
    if len(widths) > 1 and (widths.min() > 1 or has_empty_cells) and (first or is_indexed or widths[0] <= 2):
        columns = _read_table(Table(path, text), is_indexed, count)
        if columns is not None:
            return columns
    places = np.arange(words.firsts[first] if len(words) else 0, len(words))
    numbers = words.numbers(places)
    if len(numbers) <= 2 or not _are_weights(numbers):
        words.check_vertex_numbers(places)
        words.refuse_any(places, ~((numbers >= 0) & (numbers < count)), out_of_range)
    return numbers


def _read_table(table: Table, is_indexed: bool, count: int) -> np.ndarray | None:
    """A column of vertex numbers or flags, or one of each. None for a mere list that has several numbers a line."""
    if is_indexed and not table.titles:
        table.titles.append(table.texts(table.rows[0]))
        table.keep_rows(table.rows[1:])
    headings = table.titles[-1] if table.titles else []
    is_indexed |= table.separator != " " and 0 < len(headings) == table.width - 1 and table.words.data[:1] == b'"'
    headings = [""] * (table.width - len(headings)) + headings if is_indexed else headings
    columns = [column for column in range(table.width) if column not in table.named("x", "y", "z")]
    named = [column for column in columns if len(headings) == table.width and _VERTEX.fullmatch(headings[column])]
    if not is_indexed and not named and (table.width != 2 or (table.counts != 2).any()):
        return None
    values = table.numbers(columns)
    if not is_indexed and not named and (values[:, 1:] > 1).any():
        return None
    table.words.refuse_any(table.firsts, np.isnan(values).any(axis=1), "this row lacks a number.")
    counts_rows = len(values) == count and (np.diff(values[:, 0]) == 1).all()
    if is_indexed and (named or counts_rows or not _are_weights(values[:, 1:])):
        columns, values = columns[1:], values[:, 1:]
    if named and named[0] != columns[0]:
        values = values[:, ::-1]
    if values.shape[1] == 1 or (values.shape[1] == 2 and _are_weights(values[:, 1])):
        return values
    if is_indexed or named:
        raise refusal(table.path, "a region's table holds vertex numbers, and at most one column of flags, 0 or 1.")
    return None
