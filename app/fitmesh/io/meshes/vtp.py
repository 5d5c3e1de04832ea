"""VTK's XML polygon data and unstructured grids. Arrays may be text, base64 or appended, and zlib or LZMA."""

from __future__ import annotations

import base64
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.vtk_cells import LINE, POLYGON, STRIP, Cells, PolyData, as_text, reversed_cells
from fitmesh.io.reading import check_size, cut_off, read_bytes, refusal, refusing_malformed, stem_and_suffix
from fitmesh.io.shape_file import needs_doubles
from fitmesh.io.words import Words

_CELLS = {"Verts": LINE, "Lines": LINE, "Polys": POLYGON, "Strips": STRIP, "Cells": 0}
_APPENDED = re.compile(rb"<AppendedData[^>]*>\s*_")
_CODECS: dict[str, Any] = {
    "vtkZLibDataCompressor": (zlib.compress, zlib.decompressobj),
    "vtkLZMADataCompressor": (lzma.compress, lzma.LZMADecompressor),
}
_TYPES = {np.dtype(code).name: code for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")}
_BLOCK_BYTES = 2**15
_SPACE = "*[@Name='SPACE']"  # The array of field data in which 3D Slicer says LPS or RAS.


class VtpFile(PolyData):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._data = read_bytes(path)
        with refusing_malformed(path, self.suffix[1:].upper()):
            file = _Document(path, self._data)
            counts = [int(piece.attrib["NumberOfPoints"]) for piece in file.pieces]
            check_size(path, sum(counts))
            if any(b"RAS" in file.content(array) for array in file.root.iterfind(f".//FieldData/{_SPACE}")):
                self.space = "RAS"
            self.arrays = {role: np.vstack([*map(file.read, arrays)]) for role, arrays in file.roles().items()}
            if self.arrays["points"].shape != (sum(counts), 3):
                raise cut_off(path, f"{sum(counts):,} points")
            firsts = dict(zip(file.pieces, np.cumsum(counts) - counts))
            self.set_geometry([(cells[0] + firsts[piece], *cells[1:]) for piece, _, cells in file.cells()])

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        file = _Document(self.path, self._data)
        for role, values in self.new_arrays(vertices, normals, mirrored).items():
            for array in file.roles()[role]:
                own, values = np.split(values, [len(file.read(array))])
                if role == "points" and needs_doubles(vertices, file.kind(array)):
                    array.set("type", "Float64")
                file.write(array, own, role == "points")
        for _, (connectivity, offsets), cells in file.cells() if mirrored else ():
            corners, sizes = reversed_cells(cells)
            file.write(connectivity, corners[:, None])
            file.write(offsets, np.cumsum(sizes)[:, None])
        return file.encode()

    def labelled(self, data: bytes, space: str) -> bytes:
        file = _Document(self.path, data)
        polygons = file.root.findall(file.root.attrib["type"])[0]
        if polygons.find("FieldData") is None:
            polygons.insert(0, Element("FieldData"))
        fields = polygons.findall("FieldData")[0]
        for array in fields.findall(_SPACE):
            fields.remove(array)
        array = ElementTree.SubElement(fields, "Array", type="String", Name="SPACE", NumberOfTuples="1", format="ascii")
        array.text = " ".join(map(str, [*space.encode(), 0]))
        return file.encode()


class _Document:
    def __init__(self, path: Path, data: bytes) -> None:
        self._path, tail = path, b""
        if appended := _APPENDED.search(data):  # What follows may be raw bytes, which are no XML.
            data, tail = data[: appended.end()] + b"</AppendedData></VTKFile>", data[appended.end() :]
            tail = tail[: tail.rindex(b"</AppendedData")]
        if b"<!ENTITY" in data:
            raise refusal(path, "it declares an XML entity, and those are never expanded.")
        self.root = root = ElementTree.fromstring(data, ElementTree.XMLParser(encoding="utf-8"))
        if root.get("type") != ("UnstructuredGrid" if stem_and_suffix(path)[1] == ".vtu" else "PolyData"):
            raise refusal(path, "it holds no VTK polygon data. In ParaView, apply Extract Surface and save a VTP.")
        if root.get("compressor", "") not in ("", *_CODECS):
            raise refusal(path, f"{root.get('compressor')!r:.40} cannot be unpacked. Save it with zlib compression.")
        self.pieces, self._codec = root.findall("*/Piece"), _CODECS.get(root.get("compressor", ""))
        self._order: Any = ">" if root.get("byte_order") == "BigEndian" else "<"
        self._counter = np.dtype(self._order + ("u8" if root.get("header_type") == "UInt64" else "u4"))
        self._is_raw = root.find("AppendedData[@encoding='raw']") is not None
        starts = {array: int(array.attrib["offset"]) for array in root.iterfind(".//*[@format='appended']")}
        bounds = sorted({*starts.values(), len(tail)})
        self._appended = {array: tail[start : bounds[bounds.index(start) + 1]] for array, start in starts.items()}

    def roles(self) -> dict[str, list[Element]]:
        """The arrays that are used, piece by piece."""
        found: dict[str, list[Element]] = {}
        for parent in (parent for piece in self.pieces for parent in piece):
            for array in parent.iterfind("DataArray"):
                if role := _role(parent, array):
                    found.setdefault(role, []).append(array)
        return found

    def cells(self) -> Iterator[tuple[Element, list[Element], Cells]]:
        """Each group's piece, its connectivity and offsets, and its cells."""
        for piece in self.pieces:
            for tag in (tag for tag in _CELLS if int(piece.get(f"NumberOf{tag}", 0))):
                arrays = [piece.findall(f"{tag}/*[@Name='{name}']")[0] for name in ("connectivity", "offsets")]
                corners, ends = (self.read(array)[:, 0].astype(np.int64) for array in arrays)
                listed = piece.find(f"{tag}/*[@Name='types']")
                types = np.full(len(ends), _CELLS[tag]) if listed is None else self.read(listed)[:, 0].astype(np.int64)
                yield piece, arrays, (corners, np.diff(ends, prepend=0), types)

    def kind(self, array: Element) -> np.dtype:
        return np.dtype(_TYPES[array.attrib["type"].lower()]).newbyteorder(self._order)

    def read(self, array: Element) -> np.ndarray:
        kind = self.kind(array)
        if array.attrib["format"] == "ascii":
            values = Words(self._path, (array.text or "").encode()).numbers(slice(None))
        else:
            values = np.frombuffer(self.content(array), kind).astype(kind.newbyteorder("="))
        return values.reshape(-1, int(array.get("NumberOfComponents", 1)))

    def content(self, array: Element) -> bytes:
        if array.attrib["format"] == "ascii":
            return bytes(map(int, (array.text or "").split()))
        data, size = self._appended.get(array, (array.text or "").encode()), self._counter.itemsize
        if not (self._is_raw and array in self._appended):
            data = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", data)))  # The header may be padded apart.
        count = int(np.frombuffer(data, self._counter, 1)[0])
        if not self._codec:
            if size + count > len(data):
                raise cut_off(self._path, f"an array of {count:,} bytes")
            return data[size : size + count]
        _, whole, _, *packed = np.frombuffer(data, self._counter, 3 + count).tolist()
        ends = np.cumsum([size * (3 + count), *packed])
        return b"".join(self._codec[1]().decompress(data[a:b], max(whole, 1)) for a, b in zip(ends, ends[1:]))

    def write(self, array: Element, values: np.ndarray, are_points: bool = False) -> None:
        if "RangeMin" in array.attrib and len(lengths := np.linalg.norm(values, axis=1)):
            array.attrib.update(RangeMin=str(lengths.min()), RangeMax=str(lengths.max()))
        if array.attrib["format"] == "ascii":
            array.text = f"\n{as_text(values, are_points).decode()}\n"
            return
        data = values.astype(self.kind(array)).tobytes()
        parts = [np.array(len(data), self._counter).tobytes() + data]
        if self._codec:
            blocks = [self._codec[0](data[k : k + _BLOCK_BYTES]) for k in range(0, len(data), _BLOCK_BYTES)]
            header = [len(blocks), _BLOCK_BYTES, len(data) % _BLOCK_BYTES, *map(len, blocks)]
            parts = [np.array(header, self._counter).tobytes(), b"".join(blocks)]
        if array in self._appended:
            self._appended[array] = b"".join(parts if self._is_raw else map(base64.b64encode, parts))
        else:
            array.text = b"".join(map(base64.b64encode, parts)).decode()

    def encode(self) -> bytes:
        tail = bytearray()
        for array in self.root.iterfind(".//*[@format='appended']"):
            array.set("offset", str(len(tail)))
            tail += self._appended[array]
        text = b'<?xml version="1.0"?>\n' + ElementTree.tostring(self.root, "unicode").encode() + b"\n"
        return _APPENDED.sub(lambda start: start[0] + tail, text)


def _role(parent: Element, array: Element) -> str | None:
    name, width = array.get("Name", ""), array.get("NumberOfComponents")
    if parent.tag == "Points":
        return "points"
    if name == parent.get("Normals", "Normals") and width == "3":
        return {"PointData": "normals", "CellData": "cell normals"}.get(parent.tag)
    if parent.tag == "PointData" and name == parent.get("TCoords") and width in ("2", "3"):
        return "uv"
    is_colour = array.get("type") == "UInt8" and width in ("3", "4") and name == parent.get("Scalars", name)
    return "colours" if parent.tag == "PointData" and is_colour else None
