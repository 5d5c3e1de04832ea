"""The words of a text file and where each lies, so that numbers can be replaced while every other byte stays.

The loops are in csrc/io. Words are named by their number in the file, given as an array or a slice.
"""

from __future__ import annotations

import copy
import importlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Union

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.polygons import runs
from fitmesh.io.reading import MOST_BYTES, refusal
from fitmesh.io.text import as_utf8

_text = importlib.import_module("fitmesh._text")

Where = Union[np.ndarray, slice]

TEXT, EMPTY, PLAIN, POINT, COMMA = range(5)  # How a word is spelled: no number, or a number and its decimal mark.
RESOLUTION = 1e-10  # Of written positions, as a share of the shape's size.
NORMAL_DECIMALS = 6
_CHUNK = 2**16  # Words that are moved at a time. Each of their bytes needs an index.


def decimals_for(points: np.ndarray) -> int:
    """The decimal places that (N,3) points need, wherever they lie and whatever their unit."""
    size = max(np.fmax.reduce(axis, initial=-np.inf) - np.fmin.reduce(axis, initial=np.inf) for axis in points.T)
    return max(1, math.ceil(-math.log10(RESOLUTION) - math.log10(size))) if 0 < size < np.inf else 99


def number_texts(points: np.ndarray) -> list[list[str]]:
    """A few (K,3) points as text."""
    decimals = decimals_for(points)
    return [[repr(round(value, decimals)) for value in point] for point in points.tolist()]


class Words:
    """`separator` " " means any white space. With `statements`, # starts a comment and a backslash continues a line.

    `data` is the text from `begin` on, as UTF-8.
    """

    def __init__(self, path: Path, data: bytes, begin: int = 0, separator: str = " ", statements: bool = False) -> None:
        self.path = path
        self._head = data[:begin]
        self.data, self._encoding = as_utf8(data[begin:])
        if len(self.data) > MOST_BYTES:
            raise refusal(path, f"its text is longer than the limit of {MOST_BYTES:,} bytes.")
        if self.data.endswith(bytes(64)):
            raise refusal(path, "it ends in null bytes. Was it cut off while it was copied?")
        how = self.data, 0, separator, statements
        words, rows = _text.split(*how, np.empty((0, 2), np.uint32), np.empty(0, np.uint32))
        self.spans, bounds = np.empty((words, 2), np.uint32), np.zeros(rows + 1, np.uint32)
        _text.split(*how, self.spans, bounds[1:])
        self.firsts = bounds[:-1].astype(np.int64)  # (rows,) each row's first word
        self.counts = np.diff(bounds).astype(np.int64)  # (rows,) its number of words
        self._mark = "."

    def __len__(self) -> int:
        return len(self.spans)

    def text(self, first: int, last: int | None = None) -> str:
        """A word, or the text from one word to another."""
        return self.data[self.spans[first, 0] : self.spans[first if last is None else last, 1]].decode()

    def row(self, row: int) -> list[str]:
        return [self.text(word) for word in range(self.firsts[row], self.firsts[row] + self.counts[row])]

    def line(self, word: int) -> int:
        before = self._head + self.data[: self.spans[word, 0]]
        return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")

    def refusal(self, word: int, cause: str) -> InputError:
        return refusal(self.path, cause, self.line(word))

    def find(self, keyword: str, among: np.ndarray) -> np.ndarray:
        """The places in `among` of the words that are `keyword`, in either case."""
        spans, letters = self._spans(among), np.frombuffer(self.data, np.uint8)
        found = np.flatnonzero(spans[:, 1] - spans[:, 0] == len(keyword))
        for place, letter in enumerate(keyword.encode()):
            found = found[letters[spans[found, 0] + place] | 0x20 == letter]
        return found

    def parse(self, where: Where, part: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Each word's value, NaN if it has none, and its spelling. `part` picks one of the fields between slashes."""
        spans = self._spans(where)
        values, spellings = np.empty(len(spans)), np.empty(len(spans), np.uint8)
        _text.read(self.data, spans, part, values, spellings)
        shape = (-1,) if isinstance(where, slice) else where.shape
        return values.reshape(shape), spellings.reshape(shape)

    def numbers(self, where: Where, part: int = -1) -> np.ndarray:
        """The words' values; NaN for an empty one. Text is refused."""
        values, spellings = self.parse(where, part)
        self.refuse_any(where, spellings == TEXT, "{} is not a number.")
        self.check_marks(where, spellings)
        return values

    def check_marks(self, where: Where, spellings: np.ndarray) -> None:
        """Beside 2.5, 1,250 could be a thousand and more. Decimal commas that stand alone are also written back."""
        commas = spellings == COMMA
        if commas.any():
            if (spellings == POINT).any():
                self.refuse_any(where, commas, "{} has a comma, but other numbers have a decimal point. Use one mark.")
            self._mark = ","

    def whole_numbers(self, where: Where) -> np.ndarray:
        values = self.numbers(where)
        self.refuse_any(where, ~(np.abs(values) < 2**53) | (values != np.floor(values)), "{} is not a whole number.")
        return values.astype(np.int64)

    def check_vertex_numbers(self, words: np.ndarray) -> None:
        """They may be written as 7.0, but beside a plain 7, 1.000 could be a thousand."""
        values, spellings = self.parse(words)
        self.refuse_any(words, values != np.floor(values), "{} is not a vertex number, which is whole.")
        if (spellings == PLAIN).any():
            marked = words[spellings > PLAIN]
            grouped = np.array([self.text(word)[-4:-3] in (".", ",") for word in marked], bool)
            self.refuse_any(marked, grouped, "{} may have a thousands separator. Write it without.")

    def refuse_any(self, where: Where, wrong: np.ndarray, cause: str) -> None:
        """Refuses the first wrong word, which takes the place of {} in `cause`."""
        if wrong.any():
            place = int(wrong.argmax())
            word = range(len(self))[where][place] if isinstance(where, slice) else int(where.flat[place])
            raise self.refusal(word, cause.replace("{}", repr(self.text(word)[:40])))

    def replaced(self, *changes: tuple[np.ndarray, np.ndarray, int], edit: Callable[[bytes], bytes] = bytes) -> bytes:
        """The file with (words, values, decimals) changes. A word whose value is the same, or NaN, is left alone.

        `edit` may change the text further, while it is UTF-8.
        """
        words = np.concatenate([change[0].ravel() for change in changes])
        values = np.concatenate([change[1].ravel() for change in changes], dtype=np.float64)
        decimals = np.concatenate([np.full(change[0].size, change[2], np.int16) for change in changes])
        known = ~np.isnan(values) & (words >= 0)
        if not known.all():
            words, values, decimals = words[known], values[known], decimals[known]
        if (words[1:] < words[:-1]).any():
            order = np.argsort(words, kind="stable")
            words, values, decimals = words[order], values[order], decimals[order]
        data = _text.replace(self.data, self._spans(words), values, decimals, self._mark)
        return self._head + self._encoding.restored(edit(data))

    def reordered(self, words: np.ndarray, order: np.ndarray) -> Words:
        """A copy in which the ascending `words` stand in this order, each spelled as it was."""
        return self._spliced(words, self._spans(words), self._spans(words[order]))

    def doubled(self, words: np.ndarray) -> Words:
        """A copy that has the ascending `words` twice. Both count as one word, so that all keep their numbers."""
        return self._spliced(words, self.spans[words][:, [0, 0]], self.spans[np.c_[words, words + 1], 0])

    def _spliced(self, words: np.ndarray, old: np.ndarray, new: np.ndarray) -> Words:
        """A copy in which the (K,2) `old` spans, one in each of the words, hold the text of the `new` ones."""
        old, new = old.astype(np.int64), new.astype(np.int64)
        letters, pieces, done = np.frombuffer(self.data, np.uint8), [], 0
        for first in range(0, len(words), _CHUNK):
            holes, fillers = old[first : first + _CHUNK], new[first : first + _CHUNK]
            gaps = np.c_[holes[:, 1], np.append(holes[1:, 0], holes[-1, 1])]
            starts, ends = np.hstack([fillers, gaps]).reshape(-1, 2).T
            pieces += [self.data[done : holes[0, 0]], letters[runs(starts, ends - starts)].tobytes()]
            done = holes[-1, 1]
        growth = np.zeros(self.spans.shape, np.uint32)  # A loss wraps around, and so does the sum.
        growth[words, 1] = (np.diff(new) - np.diff(old))[:, 0]
        twin = copy.copy(self)
        twin.data = b"".join([*pieces, self.data[done:]])
        twin.spans = self.spans + growth.cumsum(dtype=np.uint32).reshape(-1, 2)
        return twin

    def _spans(self, where: Where) -> np.ndarray:
        pairs = self.spans.view(np.uint64)[:, 0]  # One gather instead of two.
        return np.ascontiguousarray(pairs[where]).reshape(-1, 1).view(np.uint32)
