"""The Point Cloud Library's PCD: ascii, binary and binary_compressed."""

from __future__ import annotations

import contextlib
import math
import re
import struct
from pathlib import Path

import lzf
import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.records import Binary, Element, Property, RecordFile, Text, locate
from fitmesh.io.reading import HEAD_BYTES, MOST_BYTES, check_size, cut_off, file_size, read_bytes, refusal
from fitmesh.io.shape_file import SURPLUS, Paint
from fitmesh.io.text import decoded
from fitmesh.io.words import Words

_KINDS = {code: np.dtype("<" + code) for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]}
_MOST_VALUES = 10_000  # Of one point. The longest descriptors have about 2,000.
_MOST_LZF_GAIN = 88  # Three bytes stand for at most 264.


class PcdFile(RecordFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        head = read_bytes(path, HEAD_BYTES)
        end = re.search(rb"(?i)[\r\n][ \t]*DATA[ \t]+(ascii|binary_compressed|binary)[ \t]*(\r?\n|\r)", head)
        if end is None:
            raise refusal(path, "this is not a PCD file, or it is cut off: its header has no DATA line.")
        self._header, self._encoding = head[: end.end()], end[1].lower()
        points = _parse_header(path, self._header)
        least = points.count * points.least_size(text=self._encoding == b"ascii")
        if self._encoding != b"binary_compressed" and end.end() + least > file_size(path):
            raise cut_off(path, f"{points.count:,} points")
        check_size(path, points.count)
        data = read_bytes(path)
        if self._encoding == b"binary_compressed":  # It stores one field after the other.
            self.body = Binary(path, _unpack(path, data[end.end() :], least), 0)
            found = locate(self.body, [Element(p.name, points.count, [p]) for p in points.properties])[0]
            self.points = {name: columns[name] for name, columns in found.items()}
        else:
            text = self._encoding == b"ascii"
            self.body = Text(Words(path, data, end.end())) if text else Binary(path, data, end.end())
            found, left_over = locate(self.body, [points])
            self.points = found.get(points.name, {})
            if left_over:
                self.warn(SURPLUS)
        if position := self.first_of("xyz"):
            self.vertices = self.body.table(position)
        elif points.count:
            raise refusal(path, "it has no fields x, y and z.")

    def paint(self) -> Paint:
        """A colour is three bytes of a 32-bit number, which is often passed off as a float."""
        column = self.points.get("rgb") or self.points.get("rgba")
        if column is None or column.kind.itemsize != 4:
            return Paint()
        values = self.body.peek(column)
        if isinstance(self.body, Text):
            values = np.nan_to_num(values, posinf=0, neginf=0)
            whole = np.array_equal(values, np.floor(values)) and np.abs(values).max() < 2**32
            values = values.astype(np.int64).astype("<u4") if whole else values.clip(-3e38, 3e38).astype("<f4")
        return Paint(np.ascontiguousarray(values).view(np.uint8).reshape(-1, 4)[:, 2::-1])

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        changes = self.changes(vertices, normals)
        header, data = _with_doubles(self._header) if changes[0].widens else self._header, self.body.rewritten(changes)
        return header + (_pack(data) if self._encoding == b"binary_compressed" else data[len(self._header) :])


def _entries(header: bytes) -> dict[str, list[str]]:
    entries = {row[0]: row[1:] for row in map(str.split, decoded(header.lower()).splitlines()) if row}
    names = entries.get("fields") or entries.get("columns", [])
    defaults = {key: [value] * len(names) for key, value in (("size", "4"), ("type", "f"), ("count", "1"))}
    return defaults | entries | {"fields": names}


def _with_doubles(header: bytes) -> bytes:
    entries, lines = _entries(header), ""
    for key, double in ("size", "8"), ("type", "f"):
        values = [double if name in ("x", "y", "z") else old for name, old in zip(entries["fields"], entries[key])]
        lines += f"\n{key} {' '.join(values)}".upper()
    header = re.sub(rb"(?i)[\r\n]+[ \t]*(size|type)\s[^\r\n]*", b"", header)
    return re.sub(rb"(?i)(?<![^\r\n])[ \t]*(fields|columns)\s[^\r\n]*", rb"\g<0>" + lines.encode(), header)


def _parse_header(path: Path, header: bytes) -> Element:
    entries = _entries(header)
    names, sizes, types, counts = (entries[key] for key in ("fields", "size", "type", "count"))
    try:
        count = math.prod(int(entries[key][0]) for key in (["points"] if "points" in entries else ["width", "height"]))
        repeats = [int(repeat) for repeat in counts]
        kinds = [_KINDS[kind + size] for kind, size in zip(types, sizes)]
    except (IndexError, KeyError, ValueError):
        raise refusal(path, "its header needs valid FIELDS, SIZE, TYPE and POINTS lines.") from None
    if not len(names) == len(kinds) == len(repeats) or min([count, *repeats]) < 0 or sum(repeats) > _MOST_VALUES:
        raise refusal(path, "the FIELDS, SIZE, TYPE, COUNT and POINTS lines of its header do not agree.")
    fields = zip(names, kinds, repeats)
    return Element("point", count, [Property(name, kind) for name, kind, repeat in fields for _ in range(repeat)])


def _unpack(path: Path, data: bytes, size: int) -> bytes:
    packed = data[8 : 8 + int.from_bytes(data[:4], "little")]
    with contextlib.suppress(ValueError):
        is_possible = size < min(_MOST_LZF_GAIN * len(packed), MOST_BYTES)
        if is_possible and len(out := lzf.decompress(packed, size) or b"") == size:
            return out
    raise refusal(path, "its compressed data is damaged or cut off.")


def _pack(data: bytes) -> bytes:
    packed = lzf.compress(data, 2 * len(data) + 16)
    return struct.pack("<II", len(packed), len(data)) + packed
