"""A table of what is known about each specimen: its groups, its numbers, its side and its individual."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from fitmesh.io.reading import MOST_LIST_BYTES, as_path, counted, read_bytes, refusal
from fitmesh.io.tables.spreadsheet import csv_bytes
from fitmesh.io.tables.table import refuse_workbook
from fitmesh.io.terminal import first_few
from fitmesh.io.words import PLAIN, Words

_MISSING = re.compile(r"(?i)|#?n/?a|nan|<na>|null|unknown|[-–—?.]+")
_INDIVIDUAL = re.compile(r"(?i)(individual|subject|person|patient|participant|donor)[\W_]*(id|no|number)?|animal.?id")
_CODED = re.compile(r"(?i)group|class|category|species|genus|taxon|site|population|strain|genotype|treatment|batch")
_SIDES = {"l": "left", "left": "left", "r": "right", "right": "right"}
_LIKE_A_NUMBER = re.compile(r"[<>~$€£]?\s*[-+]?\d+([.,'’\s]\d+)*\s*[^\W\d]{0,6}\.?%?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Covariate:
    name: str
    values: np.ndarray  # (K,) each specimen's number, or its place in `groups`; NaN where it is not known
    groups: tuple[str, ...] = ()

    @classmethod
    def of_labels(cls, name: str, labels: list[str]) -> Covariate:
        groups = tuple(sorted(set(labels) - {""}))
        return cls(name, np.array([groups.index(label) if label else np.nan for label in labels]), groups)


@dataclass(frozen=True)
class Covariates:
    origin: Path
    columns: list[Covariate]
    individuals: np.ndarray  # (K,) the same number for specimens of one individual
    notes: list[str]


def read_covariates(given: Any, files: Mapping[str, str]) -> Covariates:
    """`given` is a path, or columns by their headings, as in a dict or a DataFrame. `files` is each specimen's scan."""
    if isinstance(given, (str, os.PathLike)):
        data = read_bytes(path := as_path(given), most=MOST_LIST_BYTES)
    else:
        path = Path("covariates")
        if len({len(given[heading]) for heading in given}) != 1:
            raise refusal(path, "give columns of one length by their headings, or a file.")
        data = csv_bytes([list(given), *zip(*(given[heading] for heading in given))])
    refuse_workbook(path, data)
    sheets = (_Sheet(Words(path, data, separator=mark), mark, files) for mark in ";\t,| ")
    sheet = max(sheets, key=lambda one: (len(one.named), len(one.words)))
    if not sheet.named:
        raise refusal(path, f"no column names the specimens, which are {first_few(list(files))}.")
    header, rows = sheet.header(), sheet.rows_of_specimens()
    notes = []
    if missing := [name for name in files if name not in rows]:
        notes.append(f"{path.name} has no row for {first_few(missing, 100)}.")
    columns, individuals = [], np.arange(len(files))
    for column, heading in enumerate(header):
        if column == sheet.key or not heading or heading.startswith("#"):
            continue
        if header.count(heading) > 1:
            raise refusal(path, f"two columns are called {heading}.")
        texts = [sheet.cell(rows[name], column) if name in rows else "" for name in files]
        texts = ["" if _MISSING.fullmatch(text) else text for text in texts]
        places = np.array([sheet.words.firsts[rows[name]] + column for name, text in zip(files, texts) if text], int)
        if _INDIVIDUAL.fullmatch(heading):
            keys = [text.casefold() or place for place, text in enumerate(texts)]
            individuals = np.array([keys.index(key) for key in keys])
            notes.append(f"By the column {heading}, there are {counted(len(set(keys)), 'individual')}.")
        else:
            columns.append(_covariate(heading, texts, sheet.words, places))
    return Covariates(path, columns, individuals, notes)


class _Sheet:
    """The file as one separator splits it. The column that names the most specimens is the key."""

    def __init__(self, words: Words, separator: str, files: Mapping[str, str]) -> None:
        self.words = words
        self.rows = [[_plain(cell, separator) for cell in words.row(row)] for row in range(len(words.firsts))]
        # A spreadsheet makes 7 of 007, and a name may be given as its file.
        spellings = [(name.lstrip("0") if name.isdigit() else name, name) for name in files]
        spellings += [(Path(file).name, name) for name, file in files.items()]
        counts = Counter(spelling.casefold() for spelling, _ in set(spellings))
        known = {spelling.casefold(): name for spelling, name in spellings if counts[spelling.casefold()] == 1}
        known |= {name.casefold(): name for name in files}
        found = [
            (row, column, name)
            for row, cells in enumerate(self.rows)
            for column, cell in enumerate(cells)
            if (name := known.get(cell.casefold()) or known.get(PureWindowsPath(cell).name.casefold()))
        ]
        merits = Counter(column for column, _ in {(column, name) for _, column, name in found})
        self.key = max(sorted(merits), key=merits.__getitem__, default=0)
        self.named = [(row, name) for row, column, name in found if column == self.key]

    def cell(self, row: int, column: int) -> str:
        return "".join(self.rows[row][column : column + 1])

    def header(self) -> list[str]:
        """The first of the fullest rows above the specimens. Titles have fewer cells."""
        above = self.rows[: self.named[0][0]]
        if not above:
            raise refusal(self.words.path, "it has no header row that names its columns.")
        header = max(above, key=lambda cells: sum(bool(cell) for k, cell in enumerate(cells) if k != self.key))
        for row, _ in self.named:
            for column, cell in enumerate(self.rows[row]):
                if cell and column not in (0, self.key) and not "".join(header[column : column + 1]):
                    cause = f"{cell[:40]!r} stands under no heading. Put a value that holds a separator in quotes."
                    raise self.words.refusal(self.words.firsts[row], cause)
        return header

    def rows_of_specimens(self) -> dict[str, int]:
        rows: dict[str, int] = {}
        for row, name in self.named:
            if self.rows[rows.setdefault(name, row)] != self.rows[row]:
                raise self.words.refusal(self.words.firsts[row], f"{name} has a row already, with other values.")
        return rows


def _plain(cell: str, separator: str) -> str:
    cell = cell.strip('"') if separator == " " else cell.replace('""', '"')
    return re.sub(r"\s+", " ", cell.removeprefix("'")).strip()


def _covariate(heading: str, texts: list[str], words: Words, places: np.ndarray) -> Covariate:
    """`places` are the words of those `texts` that are not empty."""
    known, (numbers, spellings) = [text for text in texts if text], words.parse(places)
    is_number = (spellings >= PLAIN) & np.isfinite(numbers)
    if known and {text.lower() for text in known} <= _SIDES.keys():
        return Covariate.of_labels(heading, [_SIDES.get(text.lower(), "") for text in texts])
    is_measured = [number or bool(_LIKE_A_NUMBER.fullmatch(text)) for number, text in zip(is_number, known)]
    if is_number.any() and 2 * sum(is_measured) > len(known) and not _CODED.fullmatch(heading):
        advice = "Write it without a unit or a thousands separator, or leave the cell empty."
        words.refuse_any(places, ~is_number, f"{{}} is not a number, as others under {heading} are. {advice}")
        words.check_marks(places, spellings)
        is_grouped = np.array([bool(_THOUSANDS.fullmatch(text)) for text in known])
        if np.array_equal(is_grouped, spellings > PLAIN) and (np.abs(numbers[~is_grouped]) >= 100).any():
            words.refuse_any(places, is_grouped, "{} may have a thousands separator. Write it without.")
        values = np.full(len(texts), np.nan)
        values[np.flatnonzero(list(map(bool, texts)))] = numbers
        if len(set(numbers)) > 2:
            return Covariate(heading, values)
        return Covariate.of_labels(heading, [f"{value:.15g}" * bool(text) for value, text in zip(values, texts)])
    firsts = {text.casefold(): text for text in reversed(known)}
    cause = f"{{}} differs from another group under {heading} only in case. Spell them alike, or further apart."
    words.refuse_any(places, np.array([firsts[text.casefold()] != text for text in known], bool), cause)
    return Covariate.of_labels(heading, texts)
