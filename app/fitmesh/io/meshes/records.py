"""Tables of typed records, as text or binary: the body of a PLY, PCD or VTK file.

A place in the body is a byte's offset in a binary file and a word's number in a text file.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional, Union

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.reading import cut_off, refusal
from fitmesh.io.words import NORMAL_DECIMALS, Where, Words, decimals_for


@dataclass(frozen=True)
class Property:
    name: str
    kind: np.dtype
    counter: np.dtype | None = None  # For a list: the type of its length.


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property]

    def least_size(self, text: bool) -> int:
        """Of one record, in bytes."""
        return sum(1 if text else (p.kind if p.counter is None else p.counter).itemsize for p in self.properties)


@dataclass(frozen=True)
class Column:
    """Where all the values of one property lie."""

    kind: np.dtype
    places: Where
    sizes: np.ndarray | None = None  # For a list: its length in each record,
    counters: Column | None = None  # and where those lengths lie.

    def part(self, rows: np.ndarray) -> Column:
        return Column(self.kind, _as_array(self.places)[rows])


@dataclass(frozen=True)
class Reversal:
    """The edits that reverse a body's faces."""

    orders: list[tuple[Column, np.ndarray]] = field(default_factory=list)  # Each column's values take this order.
    doubled: list[Column] = field(default_factory=list)  # The first vertices of strips, which are written twice.
    counts: list[tuple[Column, np.ndarray]] = field(default_factory=list)  # The lengths and offsets that this changes.


Vectors = tuple[list[Column], Optional[np.ndarray]]  # Three columns, and their new values if they have any.


class Binary:
    def __init__(self, path: Path, data: bytes, begin: int) -> None:
        self.path, self.begin, self.end, self._data = path, begin, len(data), data

    def size(self, kind: np.dtype) -> int:
        return kind.itemsize

    def length_at(self, kind: np.dtype, place: int) -> int:
        return struct.unpack_from(kind.byteorder.replace("|", "=") + "?BH?I???Q"[kind.itemsize], self._data, place)[0]

    def read(self, column: Column) -> np.ndarray:
        return _everywhere(self._data, column.kind)[column.places]

    def peek(self, column: Column) -> np.ndarray:
        return self.read(column)

    def whole(self, column: Column) -> np.ndarray:
        return self.read(column).astype(np.int64)

    def table(self, columns: list[Column]) -> np.ndarray:
        single = all(column.kind.itemsize == 4 and column.kind.kind == "f" for column in columns)
        return np.stack([self.read(column) for column in columns], axis=1).astype("f4" if single else "f8", copy=False)

    def line_of(self, column: Column, record: int) -> None:
        return None

    def has_more(self, starts: list[Where], end: int) -> bool:
        return bool(self._data[end : end + 4096].strip(b"\0\r\n \x1a"))

    def rounding(self, column: Column, values: np.ndarray) -> float:
        return float(np.abs(values).max() * np.finfo(column.kind).eps / 2) if column.kind.kind == "f" else 0.5

    def rewritten(
        self, position: list[Column], vertices: np.ndarray, *normals: Vectors, reversal: Reversal | None = None
    ) -> bytes:
        data = bytearray(self._data)
        for columns, vectors in (position, vertices), *normals:
            for column, values in zip(columns, [] if vectors is None else vectors.T):
                values = _storable(self.path, column, np.where(np.isnan(values), self.read(column), values))
                _everywhere(data, column.kind)[column.places] = values
        if reversal is None:
            return bytes(data)
        for column, values in (
            *((column, self.read(column)[order]) for column, order in reversal.orders),
            *reversal.counts,
        ):
            _everywhere(data, column.kind)[column.places] = values
        letters = np.frombuffer(data, np.uint8)
        for column in reversal.doubled[::-1]:  # From the back, so that the other places hold.
            places = _as_array(column.places)[:, None].repeat(column.kind.itemsize, axis=1)
            letters = np.insert(letters, places.ravel(), letters[places + np.arange(column.kind.itemsize)].ravel())
        return letters.tobytes()


class Text:
    def __init__(self, words: Words) -> None:
        self.path, self.begin, self.end, self._words = words.path, 0, len(words), words

    def size(self, kind: np.dtype) -> int:
        return 1

    def length_at(self, kind: np.dtype, place: int) -> int:
        word = self._words.text(place)
        if not (word.isascii() and word.isdigit() and len(word) < 10):
            raise self._words.refusal(
                place, f"{word[:40]!r} is not the length of a list. Does the header fit the data?"
            )
        return int(word)

    def read(self, column: Column) -> np.ndarray:
        return self._words.numbers(column.places) if column.kind.kind == "f" else self.whole(column)

    def peek(self, column: Column) -> np.ndarray:
        return self._words.parse(column.places)[0]

    def whole(self, column: Column) -> np.ndarray:
        return self._words.whole_numbers(column.places)

    def table(self, columns: list[Column]) -> np.ndarray:
        return np.stack([self._words.numbers(column.places) for column in columns], axis=1)

    def line_of(self, column: Column, record: int) -> int:
        return self._words.line(_as_array(column.places)[record])

    def has_more(self, starts: list[Where], end: int) -> bool:
        """Also refuses records that have slipped against the lines."""
        if end == self.end:
            return False
        for places in map(_as_array, [*starts, np.array([end])]):
            slipped = ~np.isin(places, self._words.firsts)
            self._words.refuse_any(places - 1, slipped, "the values up to {} do not match what the header lists.")
        return True

    def by_lines(self, elements: list[Element]) -> dict[str, dict[str, Column]] | None:
        """The columns, if each record has a line to itself and some lines hold surplus values."""
        words, found, first, has_surplus = self._words, dict[str, dict[str, Column]](), 0, False
        if len(words.firsts) != sum(element.count for element in elements):
            return None
        for element in elements:
            lines, first = slice(first, first + element.count), first + element.count
            places, ends = words.firsts[lines], words.firsts[lines] + words.counts[lines]
            for entry in element.properties:
                if (places >= ends).any():
                    return None
                places = (
                    places + 1 + (0 if entry.counter is None else self.whole(Column(entry.counter, places)).clip(0))
                )
            if (places > ends).any():
                return None
            has_surplus |= bool((places < ends).any())
        firsts = np.split(words.firsts, np.cumsum([element.count for element in elements]))
        for element, starts in zip(elements, firsts) if has_surplus else ():
            found.setdefault(element.name, _columns(self, element, starts))
        return found or None

    def rounding(self, column: Column, values: np.ndarray) -> float:
        return 0.0 if column.kind.kind == "f" else 0.5

    def rewritten(
        self, position: list[Column], vertices: np.ndarray, *normals: Vectors, reversal: Reversal | None = None
    ) -> bytes:
        groups = [(position, vertices, decimals_for(vertices))]
        groups += [(columns, values, NORMAL_DECIMALS) for columns, values in normals if values is not None]
        changes = []
        for columns, values, decimals in groups:
            places = np.stack([_as_array(column.places) for column in columns], axis=1)
            stored = np.stack([_storable(self.path, column, axis) for column, axis in zip(columns, values.T)], axis=1)
            changes.append((places, stored, decimals))
        words = self._words
        if reversal is not None:
            for column, order in reversal.orders:
                words = words.reordered(_as_array(column.places), order)
            for column in reversal.doubled:
                words = words.doubled(_as_array(column.places))
            changes += [(_as_array(column.places), values, 0) for column, values in reversal.counts]
        return words.replaced(*changes)


Body = Union[Binary, Text]


def locate(body: Body, elements: list[Element]) -> tuple[dict[str, dict[str, Column]], bool]:
    """The columns of each element by name, and whether data is left over."""
    elements = [element for element in elements if element.count and element.properties]
    if isinstance(body, Text) and (by_lines := body.by_lines(elements)):
        return by_lines, True
    found: dict[str, dict[str, Column]] = {}
    place, all_starts = body.begin, []
    for element in elements:
        starts, place = _record_starts(body, element, place)
        all_starts.append(starts)
        found.setdefault(element.name, _columns(body, element, starts))
    return found, body.has_more(all_starts, place)


def _record_starts(body: Body, element: Element, begin: int) -> tuple[Where, int]:
    """Where each record starts, and where the last ends."""
    steps = [
        (p.counter, body.size(p.kind), 0 if p.counter is None else body.size(p.counter)) for p in element.properties
    ]

    def record_end(place: int, lengths: list[tuple[np.dtype, int, int]] | None = None) -> int:
        for counter, size, counter_size in steps:
            length = 1
            if counter is not None and place + counter_size <= body.end:
                length = body.length_at(counter, place)
                if lengths is not None:
                    lengths.append((counter, place, length))
            place += counter_size + length * size
        if place > body.end:
            raise cut_off(body.path, f"{element.count:,} of the element '{element.name}'")
        return place

    # Most files repeat their first record's layout, which can be checked without a loop.
    lengths: list[tuple[np.dtype, int, int]] = []
    stride = record_end(begin, lengths) - begin
    total = stride * element.count
    if begin + total <= body.end and all(
        (body.peek(Column(counter, slice(place, place + total, stride))) == length).all()
        for counter, place, length in lengths
    ):
        return slice(begin, begin + total, stride), begin + total
    if not lengths:
        raise cut_off(body.path, f"{element.count:,} of the element '{element.name}'")
    starts = np.empty(element.count, np.int64)
    for record in range(element.count):
        starts[record], begin = begin, record_end(begin)
    return starts, begin


def _columns(body: Body, element: Element, places: Where) -> dict[str, Column]:
    columns = {}
    for entry in element.properties:
        if entry.counter is None:
            columns[entry.name] = Column(entry.kind, places)
            places = _shifted(places, body.size(entry.kind))
        else:
            counters = Column(np.dtype(entry.counter.str.replace("i", "u")), places)
            sizes = body.whole(counters)
            firsts = _as_array(places) + body.size(entry.counter)
            columns[entry.name] = Column(entry.kind, runs(firsts, sizes, body.size(entry.kind)), sizes, counters)
            places = firsts + sizes * body.size(entry.kind)
    return columns


def _everywhere(data: bytes | bytearray, kind: np.dtype) -> np.ndarray:
    """The value that starts at each byte."""
    return np.ndarray((max(len(data) - kind.itemsize + 1, 0),), kind, data, strides=(1,))


def _shifted(places: Where, by: int) -> Where:
    return slice(places.start + by, places.stop + by, places.step) if isinstance(places, slice) else places + by


def _as_array(places: Where) -> np.ndarray:
    return np.arange(places.start, places.stop, places.step) if isinstance(places, slice) else places


def _storable(path: Path, column: Column, values: np.ndarray) -> np.ndarray:
    if column.kind.kind == "f":
        return values
    limits, values = np.iinfo(column.kind), np.rint(values)
    if (values < limits.min).any() or (values > limits.max).any():
        raise refusal(path, f"it stores positions as {column.kind.name}, which cannot hold the result. Use float.")
    return values
