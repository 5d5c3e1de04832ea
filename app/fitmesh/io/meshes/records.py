"""Tables of typed records, as text or binary: the body of a PLY or PCD file.

A place in the body is a byte's offset in a binary file and a word's number in a text file.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Union

import numpy as np

from fitmesh.geometry.polygons import runs
from fitmesh.io.reading import cut_off
from fitmesh.io.shape_file import Normals, ShapeFile, needs_doubles
from fitmesh.io.words import NORMAL_DECIMALS, Where, Words, decimals_for

_NORMALS = ("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")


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


@dataclass(frozen=True)
class Change:
    column: Column
    values: np.ndarray  # NaN leaves a value as it is.
    decimals: int = 0
    widens: bool = False  # Whether the column becomes one of doubles.


class Binary:
    def __init__(self, path: Path, data: bytes, begin: int) -> None:
        self.path, self.begin, self.end, self._data = path, begin, len(data), data

    def size(self, kind: np.dtype) -> int:
        return kind.itemsize

    def length_at(self, kind: np.dtype, place: int) -> int:
        return struct.unpack_from(kind.byteorder.replace("|", "=") + "?BH?I???Q"[kind.itemsize], self._data, place)[0]

    def read(self, column: Column) -> np.ndarray:
        return _everywhere(self._data, column.kind)[column.places]

    peek = read

    def whole(self, column: Column) -> np.ndarray:
        return self.read(column).astype(np.int64)

    def table(self, columns: list[Column]) -> np.ndarray:
        single = all(column.kind.itemsize == 4 and column.kind.kind == "f" for column in columns)
        return np.stack([self.read(column) for column in columns], axis=1).astype("f4" if single else "f8", copy=False)

    def line_of(self, column: Column, record: int) -> None:
        return None

    def has_more(self, starts: list[Where], end: int) -> bool:
        return bool(self._data[end : end + 4096].strip(b"\0\r\n \x1a"))

    def rewritten(
        self, changes: list[Change], orders: Iterable[tuple[Column, np.ndarray]] = (), doubled: Column | None = None
    ) -> bytes:
        """The file with the `changes`, with columns' values in new `orders`, and with the `doubled` values twice."""
        new = [(column, self.read(column)[order]) for column, order in orders]
        new += [] if doubled is None else [(doubled, self.read(doubled).repeat(2))]
        for change in changes:
            kind = np.dtype(change.column.kind.byteorder + "f8") if change.widens else change.column.kind
            values = np.where(np.isnan(change.values), self.read(change.column), change.values)
            new.append((change.column, values.astype(kind)))
        data, ends, surplus = bytearray(self._data), [], []
        for column, values in new:  # The bytes that do not fit into a value's place are inserted after it.
            size, places = column.kind.itemsize, as_array(column.places)
            letters = values.view(np.uint8).reshape(len(places), values.nbytes // max(len(places), 1) or size)
            _everywhere(data, column.kind)[places] = letters[:, :size].copy().view(column.kind)[:, 0]
            ends.append((places + size).repeat(letters.shape[1] - size))
            surplus.append(letters[:, size:].ravel())
        return np.insert(np.frombuffer(data, np.uint8), np.hstack(ends), np.hstack(surplus)).tobytes()


class Text:
    def __init__(self, words: Words) -> None:
        self.path, self.begin, self.end, self.words = words.path, 0, len(words), words

    def size(self, kind: np.dtype) -> int:
        return 1

    def length_at(self, kind: np.dtype, place: int) -> int:
        word = self.words.text(place)
        if not (word.isascii() and word.isdigit() and len(word) < 10):
            raise self.words.refusal(place, f"{word[:40]!r} is not the length of a list. Does the header fit the data?")
        return int(word)

    def read(self, column: Column) -> np.ndarray:
        return self.words.numbers(column.places) if column.kind.kind == "f" else self.whole(column)

    def peek(self, column: Column) -> np.ndarray:
        return self.words.parse(column.places)[0]

    def whole(self, column: Column) -> np.ndarray:
        return self.words.whole_numbers(column.places)

    def table(self, columns: list[Column]) -> np.ndarray:
        return np.stack([self.words.numbers(column.places) for column in columns], axis=1)

    def line_of(self, column: Column, record: int) -> int:
        return self.words.line(as_array(column.places)[record])

    def has_more(self, starts: list[Where], end: int) -> bool:
        """Also refuses records that have slipped against the lines."""
        for places in map(as_array, [*starts, np.array([end])] if end < self.end else []):
            slipped = ~np.isin(places, self.words.firsts)
            self.words.refuse_any(places - 1, slipped, "the values up to {} do not match what the header lists.")
        return end < self.end

    def rewritten(
        self, changes: list[Change], orders: Iterable[tuple[Column, np.ndarray]] = (), doubled: Column | None = None
    ) -> bytes:
        words = self.words if doubled is None else self.words.doubled(as_array(doubled.places))
        for column, order in orders:
            words = words.reordered(as_array(column.places), order)
        return words.replaced(*((as_array(c.column.places), c.values, c.decimals) for c in changes))


Body = Union[Binary, Text]


class RecordFile(ShapeFile):
    body: Body
    points: dict[str, Column]  # The vertices' properties.

    def line_of(self, vertex: int) -> int | None:
        return self.body.line_of(self.points["x"], vertex)

    def normals(self) -> Normals | None:
        return Normals(self.body.table(columns)) if (columns := self.first_of(*_NORMALS)) else None

    def first_of(self, *choices: Sequence[str]) -> list[Column]:
        plain = {name: column for name, column in self.points.items() if column.sizes is None}
        return next(([plain[name] for name in names] for names in choices if plain.keys() >= set(names)), [])

    def changes(self, vertices: np.ndarray, normals: np.ndarray | None) -> list[Change]:
        """The position's come first."""
        position = self.first_of("xyz")
        widens = needs_doubles(vertices, *(column.kind for column in position))
        changes = [Change(*pair, decimals_for(vertices), widens) for pair in zip(position, vertices.T)]
        for column, values in zip(self.first_of(*_NORMALS), () if normals is None else normals.T):
            if column.kind.kind != "f":  # Such normals are scaled to the type's range.
                values = np.rint(values * np.iinfo(column.kind).max)
            changes.append(Change(column, values, NORMAL_DECIMALS))
        return changes


def locate(body: Body, elements: list[Element]) -> tuple[dict[str, dict[str, Column]], bool]:
    """The columns of each element by name, and whether data is left over."""
    elements = [element for element in elements if element.count and element.properties]
    found: dict[str, dict[str, Column]] = {}
    counts, has_more = [element.count for element in elements], False
    if isinstance(body, Text) and len(body.words.firsts) == sum(counts):  # Each record has a line to itself.
        lines = (np.split(values, np.cumsum(counts)) for values in (body.words.firsts, body.words.counts))
        for element, firsts, lengths in zip(elements, *lines):
            columns, ends = _columns(body, element, firsts, firsts + lengths)
            found.setdefault(element.name, columns)
            has_more |= bool((ends < firsts + lengths).any())
        return found, has_more
    place, all_starts = body.begin, []
    for element in elements:
        starts, place = _record_starts(body, element, place)
        all_starts.append(starts)
        found.setdefault(element.name, _columns(body, element, starts)[0])
    return found, body.has_more(all_starts, place)


def as_array(places: Where) -> np.ndarray:
    return np.arange(places.start, places.stop, places.step) if isinstance(places, slice) else places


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


def _columns(
    body: Body, element: Element, places: Where, line_ends: np.ndarray | None = None
) -> tuple[dict[str, Column], Where]:
    """Also where the records end, which must be within their lines."""

    def check(is_short: np.ndarray) -> None:
        if isinstance(body, Text) and line_ends is not None:
            body.words.refuse_any(line_ends - 1, is_short, "it has fewer values than the header lists. Is it cut off?")

    columns = {}
    for entry in element.properties:
        if line_ends is not None:
            check(places >= line_ends)
        if entry.counter is None:
            columns[entry.name], size = Column(entry.kind, places), body.size(entry.kind)
            places = (
                slice(places.start + size, places.stop + size, places.step)
                if isinstance(places, slice)
                else places + size
            )
        else:
            counters = Column(np.dtype(entry.counter.str.replace("i", "u")), places)
            sizes, firsts = body.whole(counters), as_array(places) + body.size(entry.counter)
            places = firsts + sizes * body.size(entry.kind)
            if line_ends is not None:
                check((sizes < 0) | (places > line_ends))
            columns[entry.name] = Column(entry.kind, runs(firsts, sizes, body.size(entry.kind)), sizes, counters)
    return columns, places


def _everywhere(data: bytes | bytearray, kind: np.dtype) -> np.ndarray:
    """The value that starts at each byte."""
    return np.ndarray((max(len(data) - kind.itemsize + 1, 0),), kind, data, strides=(1,))
