"""Works out how a table is laid out: its separator, its columns of numbers, its header and its first row of data."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fitmesh.io.reading import refusal
from fitmesh.io.text import as_utf8
from fitmesh.io.words import PLAIN, TEXT, Words

_SEPARATORS = ";\t,| "  # The first of equals wins.
_SAMPLE_BYTES, SAMPLE_ROWS = 2**18, 200  # The layout is worked out from the start of the file.
_UNITS = r"\([^)]{0,20}\)|\[[^\]]{0,20}\]"
_AXIS = re.compile(
    r"(?:pos|position|coord|coordinate|point|vertex|target)?s?([xyz])(?:[cmu]?m|in|pos|coord|coordinate)?"
)
# ParaView numbers the components of each array, and writes the points last.
_PARAVIEW = {
    f"{array}{place}": name
    for array, names in {"points": "xyz", "normals": ("nx", "ny", "nz"), "rgb": "rgb", "rgba": "rgba"}.items()
    for place, name in enumerate(names)
}
_DIRECTION = re.compile(r"n|norm(al)?s?|[osqd]|dir\w*|vel\w*|rot\w*|scale|sigma|std|err\w*")
_SURVEY = [
    re.compile(name) for name in ("e|x|east(ing)?", "n|y|north(ing)?", "[huz]|up|height|elev(ation)?|alt(itude)?")
]
_KNOWN = ({"x", "y", "z"}, {"l", "p", "s"}, {"r", "a", "s"}, {"sourcevertex"}, {"targetvertex"}, {"vertex"})
_SEVERAL_NUMBERS = re.compile(r"[-+]?\d[-+\d.,e]*(\s+[-+]?\d[-+\d.,e]*){2,}")
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")  # With thousands separators.


def find_layout(path: Path, data: bytes, is_heading: Callable[[str], bool] | None = None) -> Layout:
    """Tries each separator, and keeps the one that gives the most headings, or else the most rows of numbers."""
    sample = as_utf8(data[: 4 * _SAMPLE_BYTES])[0][:_SAMPLE_BYTES]
    if b"\0" in sample.rstrip(b"\0"):
        raise refusal(path, "it holds binary data, not a table.")
    lines = sample.splitlines(keepends=True)
    sample = b"".join(lines if len(sample) < _SAMPLE_BYTES or len(lines) == 1 else lines[:-1])
    marks = _SEPARATORS[:-1] if is_heading else [mark for mark in _SEPARATORS if mark == " " or mark.encode() in sample]
    layout = max((Layout(Words(path, sample, separator=mark), mark, is_heading) for mark in marks), key=Layout.merit)
    if is_heading and not any(layout.headings):
        raise refusal(path, "it has no header row that names its columns.")
    if not is_heading and not layout.numeric:
        raise refusal(path, "no row of numbers was found. Separate them by commas, semicolons, tabs or spaces.")
    return layout


class Layout:
    """What the start of a file looks like, if `separator` is its separator."""

    def __init__(self, words: Words, separator: str, is_heading: Callable[[str], bool] | None) -> None:
        self.words, self.separator = words, separator
        first_rows = map(words.row, range(min(len(words.firsts), SAMPLE_ROWS)))
        self.headings = [sum(map(is_heading, cells)) for cells in first_rows] if is_heading else []
        spellings = words.parse(slice(None))[1]
        is_number, ends = spellings >= PLAIN, np.cumsum(words.counts[:SAMPLE_ROWS])
        for word in np.flatnonzero(spellings[: ends[-1] if len(ends) else 0] == TEXT).tolist():
            is_number[word] = separator != " " and bool(_GROUPED.fullmatch(words.text(word)))  # To be refused by name.
        self.masks = [is_number[first:end] for first, end in zip(words.firsts, ends)]
        self.comments = comment_rows(words)
        self.scores = [0 if comment else min(int(mask.sum()), 3) for mask, comment in zip(self.masks, self.comments)]
        best = max(self.scores, default=0)
        rows = [row for row, score in enumerate(self.scores) if score == best][::-1]
        self.width, self.alike = Counter(len(self.masks[row]) for row in rows).most_common(1)[0] if rows else (0, 0)
        typical = [row for row in rows if len(self.masks[row]) == self.width]
        shares = np.mean([self.masks[row] for row in typical], axis=0) if best else np.zeros(0)
        self.numeric: list[int] = np.flatnonzero(shares > 0.5).tolist()
        self.from_end = separator == " " and bool(self.numeric) and self.numeric[0] > 0 and shares[-1] > 0.5
        self.lumps = bool(typical) and any(_SEVERAL_NUMBERS.fullmatch(cell[:200]) for cell in words.row(typical[0]))

    def merit(self) -> tuple[int, ...]:
        if self.headings:  # A lone heading fits every separator; then the right one is that which cuts no row.
            below = self.words.counts[np.argmax(self.headings) :]
            return max(self.headings), int(below[0]), -int(below.max())
        return bool(self.numeric) and not self.lumps, sum(self.scores), self.alike

    def header_and_first_row(self) -> tuple[list[str], int]:
        if self.headings:
            return [], int(np.argmax(self.headings)) + 1
        worded = {row: self._names(row) for row, mask in enumerate(self.masks) if not mask.any()}
        for known, (row, names) in itertools.product(_KNOWN, worded.items()):
            if known <= set(names):
                if self.from_end or (len(names) == self.width - 1 and self.numeric[0] > 0):  # R names no row names.
                    names = ([""] * self.width + names)[-self.width :]
                if len(names) <= self.width or self.separator != " ":
                    return names, row + 1 + (row + 1 < len(self.masks) and self._is_subtitle(row + 1))
        if self._opens_with_column_numbers():
            return [], 1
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

    def _opens_with_column_numbers(self) -> bool:
        """pandas heads unnamed columns 0,1,2. It is no point, since every coordinate below has a decimal mark."""
        if len(self.masks) < 2 or self.width < 3:
            return False
        head, below = self.words.row(0), self.words.row(1)
        head = head[head[0] == "" :]
        return head == [str(k) for k in range(len(head))] and sum(bool(re.search("[.,]", cell)) for cell in below) >= 3

    def _is_subtitle(self, row: int) -> bool:
        """Whether the row under a header gives the units, or the count of points as CloudCompare does."""
        cells = self.words.row(row)
        is_count = len(cells) == 1 and cells[0].isdigit() and len(self.numeric) >= 3
        return is_count or all(re.fullmatch(r"\W*([cmuµ]?m|in|px)?\W*", cell) for cell in cells)

    def _names(self, row: int) -> list[str]:
        cells = [re.sub(_UNITS, "", cell[:100].lower()) for cell in self.words.row(row)]
        names = [re.sub(r"[\W_]", "", cell) for cell in cells]
        names = [name for name in names if name] if self.separator == " " else names
        names = [axis[1] if (axis := _AXIS.fullmatch(name)) else _PARAVIEW.get(name, name) for name in names]
        return names if set("xyz") <= set(names) else _with_axes(names)


def _with_axes(names: list[str]) -> list[str]:
    """Renames the one triple that is plainly a position: px, py and pz, or a survey's."""
    marked = [(name[:at], name[at + 1 :]) for name in names for at, letter in enumerate(name) if letter == "x"]
    triples = [[f"{a}{axis}{b}" for axis in "xyz"] for a, b in marked if not _DIRECTION.fullmatch(a + b)]
    triples += [[next(filter(pattern.fullmatch, names), "?") for pattern in _SURVEY]]
    triples = [triple for triple in triples if set(triple) <= set(names)]
    return [dict(zip(triples[0], "xyz")).get(name, name) for name in names] if len(triples) == 1 else names


def comment_rows(words: Words, of_numbers: bool = True) -> np.ndarray:
    """(rows,) which start with #, // or a code fence. "#3" is a name, and "#N/A" and "#REF!" are cells.

    In a table of text, only a code fence is sure to be no cell.
    """
    first = np.frombuffer(words.data, np.uint8).take(words.spans[words.firsts, 0], mode="clip")
    comments = np.isin(first, list(b"#/`" if of_numbers else b"`"))
    for row in np.flatnonzero(comments):
        comments[row] = bool(re.match(r"#(?!\d|N/A|[A-Z/0]+[!?]$)|//|```", words.text(words.firsts[row])))
    return comments
