"""A table of numbers as people and spreadsheets save it: any separator, decimal commas, titles, headers and names."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

import numpy as np

from fitmesh.io.reading import MOST_COORDINATE, refusal
from fitmesh.io.words import EMPTY, PLAIN, TEXT, Words, as_utf8

_SEPARATORS = ";\t,| "  # The first of equals wins.
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**18, 200  # The layout is worked out from the start of the file.
_UNITS = r"\([^)]{0,20}\)|\[[^\]]{0,20}\]"
_AXIS = re.compile(
    r"(?:pos|position|coord|coordinate|point|vertex|target)?s?([xyz])(?:[cmu]?m|in|pos|coord|coordinate)?"
)
_KNOWN = ({"x", "y", "z"}, {"l", "p", "s"}, {"r", "a", "s"}, {"sourcevertex"}, {"targetvertex"}, {"vertex"})
_SEVERAL_NUMBERS = re.compile(r"[-+]?\d[-+\d.,e]*(\s+[-+]?\d[-+\d.,e]*){2,}")
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")  # With thousands separators.
_NO_VALUE = re.compile(r"(?i)#?n/?a|none|null|[-?]+")


class Table:
    """Columns are numbered as in the commonest row. `header` is in lower case, without units or punctuation."""

    def __init__(self, path: Path, data: bytes) -> None:
        sample = as_utf8(data[:_SAMPLE_BYTES])[0]
        if b"\0" in sample.rstrip(b"\0"):
            raise refusal(path, "it holds binary data, not a table of numbers.")
        sample = b"".join(sample.splitlines(keepends=True)[: None if len(data) < _SAMPLE_BYTES else -1])
        marks = [mark for mark in _SEPARATORS if mark == " " or mark.encode() in sample]
        layout = max((_Layout(Words(path, sample, separator=mark), mark) for mark in marks), key=_Layout.merit)
        if not layout.numeric:
            raise refusal(path, "no row of numbers was found. Separate them by commas, semicolons, tabs or spaces.")
        self.path, self.words = path, Words(path, data, separator=layout.separator)
        self.separator, self.width, self.numeric = layout.separator, layout.width, layout.numeric
        # A name may hold spaces, so between spaces the numbers after it are counted from the end of the row.
        self._from_end = layout.from_end
        self.header, first = layout.header_and_first_row()
        self.titles = [self.words.row(row) for row in range(first)]
        self.keep_rows(first + np.flatnonzero(~_comments(self.words)[first:]))
        self._refuse_split_decimals()

    def keep_rows(self, rows: np.ndarray) -> None:
        self.rows, self.firsts, self.counts = rows, self.words.firsts[rows], self.words.counts[rows]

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
        cells = self.cells(columns, slice(5 * _SAMPLE_ROWS))
        values = self.words.parse(cells[(cells >= 0).all(axis=1)])[0]
        return values[(np.abs(values) <= MOST_COORDINATE).all(axis=1)]

    def numbers(self, columns: list[int]) -> np.ndarray:
        """(rows,columns) values. A cell that is empty or says "n/a" gives NaN, as does a row of mere words."""
        words, cells = self.words, self.cells(columns)
        values, spellings = words.parse(cells)
        values[cells < 0], spellings[cells < 0] = np.nan, EMPTY
        is_number = spellings >= PLAIN
        # Between spaces nothing marks a missing value, so every later one would slip into the wrong column.
        short = self.counts < (self.numeric[-1] + 1 if self.separator == " " and not self._from_end else 0)
        short |= (cells < 0).any(axis=1)
        words.refuse_any(self.firsts, short & is_number.any(axis=1), "this row has too few values. Is it cut off?")
        for row, column in np.argwhere(spellings == TEXT):
            text = words.text(cells[row, column])
            if not _NO_VALUE.fullmatch(text) and (self._has_numbers(row) or re.match(r"\W*\d", text)):
                advice = " Write numbers without units or thousands separators." if re.match(r"\W*\d", text) else ""
                raise words.refusal(cells[row, column], f"{text[:40]!r} is not a number.{advice}")
        words.check_marks(cells, spellings)
        return values

    def vertex_numbers(self, column: int) -> np.ndarray:
        """(rows,) whole numbers, or NaN."""
        values, cells = self.numbers([column])[:, 0], self.cells([column])[:, 0]
        self.words.check_vertex_numbers(cells[np.isfinite(values)])
        return values

    def labels(self, taken: list[int]) -> list[str] | None:
        """Each row's name, if a column that is not `taken` holds names."""
        free = [column for column in range(self.width) if column not in taken]
        titled = self.named("name") or self.named("label") or self.named("landmark")
        columns = titled or [c for c in free if c not in self.numeric] or [c for c in free if c < min(taken)]
        if not columns:
            return None
        first = last = self.cells(columns[:1])[:, 0]
        if self._from_end and columns[0] < min(taken):
            first, last = self.firsts, self.firsts + self.counts - 1
            last = np.where(self.counts > self.width - min(taken), self.cells([min(taken) - 1])[:, 0], last)
        elif self.separator == " " and columns[0] > self.numeric[-1]:
            last = self.firsts + self.counts - 1
        names = [self.words.text(a, b) if a >= 0 else "" for a, b in zip(first, last)]
        if self.separator != " ":
            unclosed = np.array([name.startswith('"') and name.count('"') % 2 == 1 for name in names], bool)
            self.words.refuse_any(first, unclosed, "the quotes of {} are not closed. A name must stay on one line.")
        names = [name.strip('"') if self.separator == " " else name.replace('""', '"') for name in names]
        return names if titled or 2 * len(set(names) - {""}) > len(names) else None  # Remarks repeat, names do not.

    def _has_numbers(self, row: int) -> bool:
        cells = self.cells(self.numeric, slice(row, row + 1))
        return bool((self.words.parse(cells[cells >= 0])[1] >= PLAIN).any())

    def _refuse_split_decimals(self) -> None:
        """1,5,2,25,0,05 might be three numbers or six."""
        if self.separator != "," or not len(self.rows):
            return
        cells = self.cells(self.numeric, slice(_SAMPLE_ROWS))
        cells = cells[cells >= 0]
        if (self.words.parse(cells)[1] > PLAIN).any():
            return
        padded = len(self.numeric) >= 6 and any(re.fullmatch(r"-0|0\d+", self.words.text(cell)) for cell in cells)
        if padded or 0 < len(self.header) < self.numeric[-1] + 1:
            advice = "commas seem to be both separators and decimal marks. Use semicolons, or decimal points."
            raise self.words.refusal(self.firsts[0], advice)


class _Layout:
    """What the start of a file looks like, if `separator` is its separator."""

    def __init__(self, words: Words, separator: str) -> None:
        self.words, self.separator = words, separator
        spellings = words.parse(slice(None))[1]
        is_number, ends = spellings >= PLAIN, np.cumsum(words.counts[:_SAMPLE_ROWS])
        for word in np.flatnonzero(spellings[: ends[-1] if len(ends) else 0] == TEXT):
            is_number[word] = separator != " " and bool(_GROUPED.fullmatch(words.text(word)))  # To be refused by name.
        self.masks = [is_number[first:end] for first, end in zip(words.firsts, ends)]
        self.comments = _comments(words)
        self.scores = [0 if comment else min(int(mask.sum()), 3) for mask, comment in zip(self.masks, self.comments)]
        best = max(self.scores, default=0)
        rows = [row for row, score in enumerate(self.scores) if score == best][::-1]
        self.width, self.alike = Counter(len(self.masks[row]) for row in rows).most_common(1)[0] if rows else (0, 0)
        typical = [row for row in rows if len(self.masks[row]) == self.width]
        shares = np.mean([self.masks[row] for row in typical], axis=0) if best else np.zeros(0)
        self.numeric: list[int] = np.flatnonzero(shares > 0.5).tolist()
        self.from_end = separator == " " and bool(self.numeric) and self.numeric[0] > 0 and shares[-1] > 0.5
        self.lumps = bool(typical) and any(_SEVERAL_NUMBERS.fullmatch(cell[:200]) for cell in words.row(typical[0]))

    def merit(self) -> tuple[bool, int, int]:
        return bool(self.numeric) and not self.lumps, sum(self.scores), self.alike

    def header_and_first_row(self) -> tuple[list[str], int]:
        for row in range(len(self.masks)):
            names = self._names(row)
            if any(known <= set(names) for known in _KNOWN) and not self.masks[row].any():
                if self.from_end or (len(names) == self.width - 1 and self.numeric[0] > 0):  # R names no row names.
                    names = ([""] * self.width + names)[-self.width :]
                if len(names) <= self.width or self.separator != " ":
                    return names, row + 1 + (row + 1 < len(self.masks) and self._is_subtitle(row + 1))
        # What is mostly like a row of data is taken for one, so that a fault in it is refused, not skipped.
        for row, mask in enumerate(self.masks):
            hits = self._hits(row)
            if not self.comments[row] and (hits.all() or (len(mask) == self.width and hits.sum() > 1)):
                return [], row
        return [], 0

    def _hits(self, row: int) -> np.ndarray:
        """Whether the row has numbers where the typical row has its first three."""
        mask = self.masks[row] if row < len(self.masks) else np.zeros(0, bool)
        places = np.array(self.numeric[:3]) + (len(mask) - self.width if self.from_end else 0)
        return np.array([0 <= place < len(mask) and mask[place] for place in places])

    def _is_subtitle(self, row: int) -> bool:
        """Whether the row under a header gives the units, or the count of points as CloudCompare does."""
        cells = self.words.row(row)
        is_count = len(cells) == 1 and cells[0].isdigit() and len(self.numeric) >= 3
        return is_count or all(re.fullmatch(r"\W*([cmuµ]?m|in|px)?\W*", cell) for cell in cells)

    def _names(self, row: int) -> list[str]:
        cells = [re.sub(_UNITS, "", cell[:100].lower()) for cell in self.words.row(row)]
        names = [re.sub(r"[\W_]", "", cell) for cell in cells]
        names = [name for name in names if name] if self.separator == " " else names
        return [axis[1] if (axis := _AXIS.fullmatch(name)) else name for name in names]


def _comments(words: Words) -> np.ndarray:
    """(rows,) which start with #, // or a code fence. "#3" is a name, and "#N/A" and "#REF!" are cells."""
    first = np.frombuffer(words.data, np.uint8).take(words.spans[words.firsts, 0], mode="clip")
    comments = np.isin(first, list(b"#/`"))
    for row in np.flatnonzero(comments):
        comments[row] = bool(re.match(r"#(?!\d|N/A|[A-Z/0]+[!?]$)|//|```", words.text(words.firsts[row])))
    return comments
