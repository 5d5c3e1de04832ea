"""VTK's XML polygon data. Arrays may be text, base64 or appended, and packed with zlib or LZMA."""

from __future__ import annotations

import base64
import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.markup import parse_xml, tag_end
from fitmesh.io.meshes.vtk_cells import LINE, POLYGON, STRIP, Cells, PolyData, cell_reversal
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal, refusing_malformed
from fitmesh.io.shape_file import single_rounding
from fitmesh.io.words import Words

_CELLS = {"Verts": LINE, "Lines": LINE, "Polys": POLYGON, "Strips": STRIP}
_APPENDED = re.compile(rb"<AppendedData[^>]*>\s*_")
_CODECS: dict[str, Any] = {
    "vtkZLibDataCompressor": (zlib.compress, zlib.decompressobj),
    "vtkLZMADataCompressor": (lzma.compress, lzma.LZMADecompressor),
}
_BLOCK_BYTES = 2**15


@dataclass(frozen=True)
class _Array:
    parent: str
    roles: dict[str, str]  # The parent's attributes, which name its normals, scalars and texture coordinates.
    piece: int
    attributes: dict[str, str]
    start: int  # Of its tag.


class VtpFile(PolyData):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._data = data = read_bytes(path)
        appended = _APPENDED.search(data)
        self._base = appended.end() if appended else len(data)
        self._is_raw = bool(appended and b"raw" in appended[0])
        self._file: dict[str, str] = {}
        self._pieces: list[dict[str, str]] = []
        self._all: list[_Array] = []
        self._parent: tuple[str, dict[str, str]] = "", {}
        parse_xml(path, data[: appended.start()] + b"</VTKFile>" if appended else data, self._note)
        if self._file.get("type") != "PolyData":
            raise refusal(path, "it holds no VTK polygon data. In ParaView, apply Extract Surface and save a VTP.")
        if self._file.get("compressor", "") not in ("", *_CODECS):
            raise refusal(path, f"{self._file['compressor']!r:.40} cannot be unpacked. Save it with zlib compression.")
        self._order: Any = ">" if self._file.get("byte_order") == "BigEndian" else "<"
        self._changing: dict[str, list[_Array]] = {}
        self._surfaces: list[
            tuple[_Array, _Array, int]
        ] = []  # The connectivity, offsets and type of polygons or strips.
        with refusing_malformed(path, "VTP"):
            self._counter = np.dtype(self._order + ("u8" if self._file.get("header_type") == "UInt64" else "u4"))
            self._read_pieces()

    def rounding(self, vertices: np.ndarray) -> float:
        return single_rounding(vertices) if self._kind(self._changing["points"][0]).itemsize == 4 else 0.0

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        edits: list[tuple[int, int, bytes]] = []
        ranges: dict[int, np.ndarray] = {}
        changes = {"points": vertices, "normals": normals, "cell normals": self.cell_normals(vertices, mirrored)}
        for name, new in changes.items():
            for array in [] if new is None else self._changing[name]:
                old = self._values(array)
                own, new = np.split(np.asarray(new), [len(old)])
                own = np.where(np.isnan(own), old, own).astype(self._kind(array))
                ranges[array.start] = np.linalg.norm(own, axis=1)
                edits.append((*self._span(array), self._encoded(array, own)))
        for array, numbers in self._reversed_cells() if mirrored else ():
            ranges[array.start] = numbers
            edits.append((*self._span(array), self._encoded(array, numbers[:, None].astype(self._kind(array)))))
        growth = [(start - self._base, len(new) - (end - start)) for start, end, new in edits if start >= self._base]
        for array in self._all:
            end = tag_end(self._data, array.start)
            tag, values = self._data[array.start : end], dict[str, float]()
            if "offset" in array.attributes:
                offset = int(array.attributes["offset"])
                values["offset"] = offset + sum(more for start, more in growth if start < offset)
            if len(lengths := ranges.get(array.start, np.zeros(0))):
                values |= {"RangeMin": lengths.min().item(), "RangeMax": lengths.max().item()}
            for key, value in values.items():
                tag = re.sub(rf"""(\s{key}\s*=\s*["'])[^"']*""".encode(), rf"\g<1>{value}".encode(), tag)
            edits.append((array.start, end, tag))
        pieces, done = [], 0
        for start, end, content in sorted(edits):
            pieces += [self._data[done:start], content]
            done = end
        return b"".join([*pieces, self._data[done:]])

    def _reversed_cells(self) -> Iterator[tuple[_Array, np.ndarray]]:
        """The arrays that change, with their new numbers."""
        for connectivity, offsets, kind in self._surfaces:
            corners, ends = self._whole(connectivity), self._whole(offsets)
            sizes = np.diff(ends, prepend=0)
            order, is_strip = cell_reversal(sizes, np.full(len(sizes), kind))
            firsts = (ends - sizes)[is_strip]
            yield connectivity, np.insert(corners[order], firsts, corners[firsts])
            if len(firsts):
                yield offsets, ends + np.cumsum(is_strip)

    def _note(self, tag: str, attributes: dict[str, str], parser: expat.XMLParserType) -> None:
        if tag == "VTKFile":
            self._file = attributes
        elif tag == "Piece":
            self._pieces.append(attributes)
        elif tag in ("DataArray", "Array"):
            self._all.append(_Array(*self._parent, len(self._pieces) - 1, attributes, parser.CurrentByteIndex))
        elif tag in ("FieldData", "PointData", "CellData", "Points", *_CELLS):
            self._parent = tag, attributes

    def _read_pieces(self) -> None:
        counts = [int(piece["NumberOfPoints"]) for piece in self._pieces]
        check_size(self.path, sum(counts))
        for array in self._all:
            if role := _role(array):
                self._changing.setdefault(role, []).append(array)
            if array.attributes.get("Name") == "SPACE" and b"RAS" in self._bytes(array):
                self.space = "RAS"
        self.arrays = {name: np.vstack([*map(self._values, arrays)]) for name, arrays in self._changing.items()}
        self.vertices = self.arrays.pop("points")
        if self.vertices.shape != (sum(counts), 3):
            raise cut_off(self.path, f"{sum(counts):,} points")
        if self._kind(self._changing["points"][0]).kind != "f":
            self.unwritable = "it stores positions as whole numbers, which cannot hold the result. Use Float32."
        cells: list[Cells] = []
        for piece, first in enumerate(np.cumsum(counts) - counts):
            for parent, kind in _CELLS.items():
                if int(self._pieces[piece].get(f"NumberOf{parent}", 0)):
                    own = {a.attributes.get("Name"): a for a in self._all if (a.piece, a.parent) == (piece, parent)}
                    corners, ends = self._whole(own["connectivity"]), self._whole(own["offsets"])
                    if kind != LINE:
                        self._surfaces.append((own["connectivity"], own["offsets"], kind))
                    cells.append((corners + first, np.diff(ends, prepend=0), np.full(len(ends), kind)))
        self.set_cells(cells)

    def _kind(self, array: _Array) -> np.dtype:
        return np.dtype(array.attributes["type"].lower()).newbyteorder(self._order)

    def _span(self, array: _Array) -> tuple[int, int]:
        if array.attributes["format"] != "appended":
            start = tag_end(self._data, array.start) + 1
            content = self._data[start : self._data.index(b"<", start)]
            return start + len(content) - len(content.lstrip()), start + max(len(content.rstrip()), 0)
        start, last = self._base + int(array.attributes["offset"]), self._data.rfind(b"</AppendedData")
        if last < start:
            raise cut_off(self.path, "appended data")
        starts = (self._base + int(other.attributes.get("offset", -1)) for other in self._all)
        return start, min((other for other in starts if other > start), default=last)

    def _values(self, array: _Array) -> np.ndarray:
        if array.attributes["format"] == "ascii":
            values = Words(self.path, self._data[slice(*self._span(array))]).numbers(slice(None))
        else:
            kind = self._kind(array)
            values = np.frombuffer(self._bytes(array), kind).astype(kind.newbyteorder("="))
        return values.reshape(-1, int(array.attributes.get("NumberOfComponents", 1)))

    def _whole(self, array: _Array) -> np.ndarray:
        return self._values(array)[:, 0].astype(np.int64)

    def _bytes(self, array: _Array) -> bytes:
        if array.attributes["format"] == "ascii":
            return self._values(array).astype(np.uint8).tobytes()
        data, size = self._data[slice(*self._span(array))], self._counter.itemsize
        if not (self._is_raw and array.attributes["format"] == "appended"):
            data = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", data)))  # The header may be padded apart.
        count = int(np.frombuffer(data, self._counter, 1)[0])
        if not self._file.get("compressor"):
            if size + count > len(data):
                raise cut_off(self.path, f"an array of {count:,} bytes")
            return data[size : size + count]
        _, whole, _, *packed = np.frombuffer(data, self._counter, 3 + count).tolist()
        ends, unpacker = np.cumsum([size * (3 + count), *packed]), _CODECS[self._file["compressor"]][1]
        try:
            return b"".join(unpacker().decompress(data[a:b], max(whole, 1)) for a, b in zip(ends, ends[1:]))
        except (zlib.error, lzma.LZMAError) as problem:
            raise refusal(self.path, f"its compressed data is damaged ({problem}).") from None

    def _encoded(self, array: _Array, values: np.ndarray) -> bytes:
        if array.attributes["format"] == "ascii":
            return "\n".join(map(" ".join, values.astype(str))).encode()
        data = values.tobytes()
        parts = [np.array(len(data), self._counter).tobytes() + data]
        if name := self._file.get("compressor"):
            blocks = [_CODECS[name][0](data[k : k + _BLOCK_BYTES]) for k in range(0, len(data), _BLOCK_BYTES)]
            header = [len(blocks), _BLOCK_BYTES, len(data) % _BLOCK_BYTES, *map(len, blocks)]
            parts = [np.array(header, self._counter).tobytes(), b"".join(blocks)]
        is_raw = self._is_raw and array.attributes["format"] == "appended"
        return b"".join(parts if is_raw else map(base64.b64encode, parts))


def _role(array: _Array) -> str | None:
    attributes, name = array.attributes, array.attributes.get("Name", "")
    width = attributes.get("NumberOfComponents")
    if array.parent == "Points":
        return "points"
    if name == array.roles.get("Normals", "Normals") and width == "3":
        return {"PointData": "normals", "CellData": "cell normals"}.get(array.parent)
    if array.parent == "PointData" and name == array.roles.get("TCoords") and width in ("2", "3"):
        return "uv"
    is_colour = attributes["type"] == "UInt8" and width in ("3", "4") and name == array.roles.get("Scalars", name)
    return "colours" if array.parent == "PointData" and is_colour else None
