"""A table as people and spreadsheets save it: any separator, decimal commas, titles, headers and names."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.io.reading import refusal
from fitmesh.io.tables.layout import SAMPLE_ROWS, comment_rows, find_layout
from fitmesh.io.tables.spreadsheet import FORMULA
from fitmesh.io.words import EMPTY, PLAIN, TEXT, Words

_BLOCK = 2**16  # Rows at a time, which keeps a large cloud lean.
_NO_VALUE = re.compile(r"(?i)#?n/?a|none|null|[-?]+")
_TITLES = [
    re.compile(name) for name in ("name|(landmark|lm|point)(name|label)", "label", "(landmark|lm)(id|no|number)?")
]


def refuse_workbook(path: Path, data: bytes) -> None:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise refusal(path, "this is a workbook. Save it as CSV.")


class Table:
    """Columns are numbered as in the commonest row. `header` is in lower case, without units or punctuation.

    A table of numbers shows its layout by them. One of text shows it by the row with the most cells that `is_heading`.
    """

    def __init__(self, path: Path, data: bytes, is_heading: Callable[[str], bool] | None = None) -> None:
        refuse_workbook(path, data)
        layout = find_layout(path, data, is_heading)
        self.path, self.words = path, Words(path, data, separator=layout.separator)
        self.separator, self.width, self.numeric = layout.separator, layout.width, layout.numeric
        # A name may hold spaces, so between spaces the numbers after it are counted from the end of the row.
        self._from_end = layout.from_end
        self.header, first = layout.header_and_first_row()
        self.titles = [self.words.row(row) for row in range(first)]
        self.keep_rows(first + np.flatnonzero(~comment_rows(self.words, of_numbers=not is_heading)[first:]))
        if len(self.rows) and self.words.text(self.firsts[-1]).lower().rstrip(":") in ("total", "sum"):
            self.keep_rows(self.rows[:-1])
        if not is_heading:
            self._refuse_split_decimals()

    def keep_rows(self, rows: np.ndarray) -> None:
        self.rows, self.firsts, self.counts = rows, self.words.firsts[rows], self.words.counts[rows]

    def texts(self, row: int) -> list[str]:
        """The cells of one of the file's rows."""
        return [cell.replace('""', '"') for cell in self.words.row(row)]

    def named(self, *names: str) -> list[int]:
        """The columns with these names, if there are all."""
        return [self.header.index(name) for name in names] if set(names) <= set(self.header) else []

    def cells(self, columns: list[int], rows: slice = slice(None)) -> np.ndarray:
        """(rows,columns) words; -1 where a row is too short."""
        counts = self.counts[rows, None]
        places = np.array(columns) + (counts - self.width if self._from_end else 0)
        return np.where((places >= 0) & (places < counts), self.firsts[rows, None] + places, -1)

    def glance(self, columns: list[int]) -> np.ndarray:
        """The values of the first complete rows, for telling what the columns are."""
        cells = self.cells(columns, slice(5 * SAMPLE_ROWS))
        values = self.words.parse(cells[(cells >= 0).all(axis=1)])[0]
        return values[(np.abs(values) <= MOST_COORDINATE).all(axis=1)]

    def numbers(self, columns: list[int]) -> np.ndarray:
        """(rows,columns) values. A cell that is empty or says "n/a" gives NaN, as does a row of mere words."""
        values = np.empty((len(self.rows), len(columns)))
        for first in range(0, len(values), _BLOCK):
            values[first : first + _BLOCK] = self._block(columns, slice(first, first + _BLOCK))
        return values

    def vertex_numbers(self, column: int) -> np.ndarray:
        """(rows,) whole numbers, or NaN."""
        values, cells = self.numbers([column])[:, 0], self.cells([column])[:, 0]
        self.words.check_vertex_numbers(cells[np.isfinite(values)])
        return values

    def column(self, column: int) -> list[str]:
        """Each row's text in a column."""
        return self._names(cells := self.cells([column])[:, 0], cells)

    def labels(self, positions: list[int], others: Sequence[int] = ()) -> list[str] | None:
        """Each row's name, if a column holds names that is neither one of the `positions` nor of the `others`."""
        free = [column for column in range(self.width) if column not in (*positions, *others)]
        titled = [c for title in _TITLES for c, name in enumerate(self.header) if c in free and title.fullmatch(name)]
        texts = [column for column in free if column not in self.numeric]
        columns = titled or texts or [column for column in free if column < min(positions) and not others]
        if not columns:
            return None
        first = last = self.cells(columns[:1])[:, 0]
        if self._from_end and columns[0] < min(positions) and not others:
            first, last = self.firsts, self.firsts + self.counts - 1
            last = np.where(self.counts > self.width - min(positions), self.cells([min(positions) - 1])[:, 0], last)
        elif self.separator == " " and columns[0] > max(positions) and not self.header:
            last = self.firsts + self.counts - 1
        names = self._names(first, last)
        return names if titled or 2 * len(set(names) - {""}) > len(names) else None  # Remarks repeat, names do not.

    def _names(self, first: np.ndarray, last: np.ndarray) -> list[str]:
        names = [self.words.text(a, b) if a >= 0 else "" for a, b in zip(first, last)]
        if self.separator != " ":
            unclosed = np.array([name.startswith('"') and name.count('"') % 2 == 1 for name in names], bool)
            self.words.refuse_any(first, unclosed, "the quotes of {} are not closed.")
        names = [name.strip('"') if self.separator == " " else name.replace('""', '"') for name in names]
        return [name.removeprefix("'") if name[1:2] in FORMULA else name for name in names]

    def _block(self, columns: list[int], rows: slice) -> np.ndarray:
        words, cells = self.words, self.cells(columns, rows)
        values, spellings = words.parse(cells)
        values[cells < 0], spellings[cells < 0] = np.nan, EMPTY
        # Between spaces nothing marks a missing value, so every later one would slip into the wrong column.
        least = self.numeric[-1] + 1 if self.separator == " " and not self._from_end else 0
        short = ((self.counts[rows] < least) | (cells < 0).any(axis=1)) & (spellings >= PLAIN).any(axis=1)
        words.refuse_any(self.firsts[rows], short, "this row has too few values. Is it cut off?")
        for row, column in np.argwhere(spellings == TEXT):
            text = words.text(cells[row, column])
            nearly = re.match(r"\W*\d", text)
            if not _NO_VALUE.fullmatch(text) and (nearly or self._has_numbers(rows.start + row)):
                advice = " Write numbers without units or thousands separators." if nearly else ""
                raise words.refusal(cells[row, column], f"{text[:40]!r} is not a number.{advice}")
        words.check_marks(cells, spellings)
        return values

    def _has_numbers(self, row: int) -> bool:
        cells = self.cells(self.numeric, slice(row, row + 1))
        return bool((self.words.parse(cells[cells >= 0])[1] >= PLAIN).any())

    def _refuse_split_decimals(self) -> None:
        """1,5,2,25,0,05 might be three numbers or six."""
        if self.separator != "," or not len(self.rows):
            return
        cells = self.cells(self.numeric, slice(SAMPLE_ROWS))
        cells = cells[cells >= 0]
        if (self.words.parse(cells)[1] > PLAIN).any():
            return
        padded = len(self.numeric) >= 6 and any(re.fullmatch(r"-0|0\d+", self.words.text(cell)) for cell in cells)
        if padded or 0 < len(self.header) < self.numeric[-1] + 1:
            advice = "commas seem to be both separators and decimal marks. Use semicolons, or decimal points."
            raise self.words.refusal(self.firsts[0], advice)
