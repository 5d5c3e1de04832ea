"""The container of a glTF or GLB file: its JSON, its buffers, and the arrays in them."""

from __future__ import annotations

import base64
import copy
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from fitmesh.io.bundle import Bundle, find_reference
from fitmesh.io.reading import check_size, cut_off, optional_library, parse_json, read_bytes, refusal
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.text import decoded

_FLOAT, _UNSIGNED = 5126, 5125
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963
_KINDS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", _UNSIGNED: "<u4", _FLOAT: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_DRACO, _MESHOPT = "KHR_draco_mesh_compression", ("EXT_meshopt_compression", "KHR_meshopt_compression")
# Extensions that are applied here, or that cannot change where a surface lies.
_UNDERSTOOD = re.compile(rf"{_DRACO}|KHR_mesh_quantization|(KHR|EXT|MSFT)_(materials|texture|lights|xmp|animation)_.*")
_BUFFER_SUFFIXES = (".bin", ".glbin", ".glbuf", ".raw", ".dat")


class Store:
    def __init__(self, file: ShapeFile) -> None:
        self.path = path = file.path
        data = read_bytes(path)
        self._is_binary = data.startswith(b"glTF")
        text, embedded, self._other_chunks = _chunks(path, data) if self._is_binary else (data, b"", b"")
        if not decoded(text[:1024]).lstrip().startswith("{"):
            raise refusal(path, "this is not a glTF or GLB file.")
        self.document: dict[str, Any] = parse_json(path, text.rstrip(b"\0") if self._is_binary else text)
        if not str(self.document["asset"]["version"]).startswith("2"):
            raise refusal(path, "only glTF 2 can be read.")
        required, used = (self.document.get(key, []) for key in ("extensionsRequired", "extensionsUsed"))
        for name in (*required, *used):
            if name in _MESHOPT:
                raise refusal(path, f"it is compressed with {name}, which cannot be decoded. Export it uncompressed.")
            if name in required and not _UNDERSTOOD.fullmatch(name):
                raise refusal(path, f"it requires the unknown extension {name!r:.80}. Export it without, or as OBJ.")
        self._buffers: list[Any] = []
        self._written: set[tuple[int, int]] = set()  # By address.
        self._places: dict[int, str] = {}  # Of the buffers that are files.
        for number, entry in enumerate(self.document.get("buffers", [])):
            content = embedded if "uri" not in entry else data_uri(entry["uri"])
            if content is None:
                found = find_reference(path.parent, unquote(entry["uri"]), _BUFFER_SUFFIXES)
                if found is None:
                    raise refusal(path, f"its buffer {entry['uri'][:200]!r} is missing, or not a local .bin file.")
                content = file.side_files[found] = file.side_files.get(found) or read_bytes(found)
                self._places[number] = file.place_of(found)
            if len(content) < entry["byteLength"]:
                raise cut_off(path, f"a buffer of {entry['byteLength']:,} bytes")
            self._buffers.append(content)
        self._decoded: dict[int, np.ndarray] = {}  # The accessors of compressed primitives.
        if _DRACO in (*required, *used):
            file.unwritable = f"it is compressed with {_DRACO}, so it can only be a target. Export it uncompressed."
            for mesh in self.document.get("meshes", []):
                for primitive in mesh["primitives"]:
                    self._decompress(primitive)

    def entry(self, kind: str, number: int) -> Any:
        if not isinstance(number, int) or not 0 <= number < len(self.document.get(kind, [])):
            raise refusal(self.path, f"it refers to entry {number!r:.40} of its {kind}, which is out of range.")
        return self.document[kind][number]

    def view(self, number: int) -> memoryview:
        entry = self.entry("bufferViews", number)
        self.entry("buffers", entry["buffer"])
        buffer, start, length = self._buffers[entry["buffer"]], entry.get("byteOffset", 0), entry["byteLength"]
        if min(start, length) < 0 or start + length > len(buffer):
            raise cut_off(self.path, f"{start + length:,} bytes in a buffer")
        return memoryview(buffer)[start : start + length]

    def read(self, number: int, width: int | None = None, may_be_zeros: bool = False) -> np.ndarray:
        """(count,width) an accessor's values."""
        entry = self.entry("accessors", number)
        kind, shape = np.dtype(_KINDS[entry["componentType"]]), (entry["count"], _WIDTHS[entry["type"]])
        if width not in (None, shape[1]):
            raise refusal(self.path, f"accessor {number} has the wrong type for its use.")
        if number in self._decoded:
            values = self._decoded[number].reshape(-1, shape[1])
        elif "bufferView" not in entry and "sparse" not in entry and not may_be_zeros:
            raise refusal(self.path, f"accessor {number} has no data.")
        elif "bufferView" in entry:
            values = self._array(entry, kind, shape)
        else:
            check_size(self.path, shape[0])
            values = np.zeros(shape, kind)
        if sparse := entry.get("sparse"):
            indices = sparse["indices"]
            rows = self._array(indices, np.dtype(_KINDS[indices["componentType"]]), (sparse["count"], 1))
            values = values.copy()
            values[rows[:, 0]] = self._array(sparse["values"], kind, (sparse["count"], shape[1]))
        if entry.get("normalized") and kind.kind != "f":
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def address(self, number: int) -> tuple[int, int]:
        """The same for two accessors that share their bytes."""
        entry = self.entry("accessors", number)
        if "bufferView" not in entry:
            return -1, number
        view = self.entry("bufferViews", entry["bufferView"])
        return view["buffer"], view.get("byteOffset", 0) + entry.get("byteOffset", 0)

    def editable(self) -> Store:
        twin = copy.copy(self)
        twin.document, twin._buffers = copy.deepcopy(self.document), [bytearray(b) for b in self._buffers]
        twin._written = set()
        return twin

    def write(self, number: int, values: np.ndarray, of_vertices: bool = True) -> int:
        """Stores new values for an accessor, in place the first time. Returns the accessor that holds them."""
        entry, values = self.entry("accessors", number), values.astype("<f4")
        is_plain = entry["componentType"] == _FLOAT and "bufferView" in entry and "sparse" not in entry
        shared = (address := self.address(number)) in self._written
        if shared:
            number, entry = len(self.document["accessors"]), copy.deepcopy(entry)
            self.document["accessors"].append(entry)
        if shared or not is_plain:
            for key in "byteOffset", "normalized", "sparse":
                entry.pop(key, None)
            entry.update(bufferView=self._append(values, _VERTEX_BUFFER if of_vertices else None), componentType=_FLOAT)
        else:
            self._array(entry, values.dtype, values.shape)[:] = values
        self._written |= {address, self.address(number)}
        if "min" in entry or "max" in entry:
            entry.update(min=values.min(axis=0).tolist(), max=values.max(axis=0).tolist())
        return number

    def add(self, values: np.ndarray, kind: str) -> int:
        """A new accessor, for what is not a vertex attribute."""
        self.document["accessors"].append({"componentType": _FLOAT, "count": len(values), "type": kind})
        return self.write(len(self.document["accessors"]) - 1, values, of_vertices=False)

    def write_indices(self, corners: np.ndarray, over: int | None) -> int:
        """Stores them over an accessor's own, if it is plain and as long, or else anew. Returns their accessor."""
        entry = {} if over is None else self.entry("accessors", over)
        if over is not None and entry["count"] == len(corners) and "bufferView" in entry and "sparse" not in entry:
            self._array(entry, np.dtype(_KINDS[entry["componentType"]]), (len(corners), 1))[:, 0] = corners
            return over
        view = self._append(corners.astype("<u4"), _INDEX_BUFFER)
        entry = {"bufferView": view, "componentType": _UNSIGNED, "count": len(corners), "type": "SCALAR"}
        self.document["accessors"].append(entry)
        return len(self.document["accessors"]) - 1

    def encode(self, bundle: Bundle) -> bytes:
        embedded = b""
        for number, (entry, content) in enumerate(zip(self.document["buffers"], map(bytes, self._buffers))):
            if number in self._places:
                relink(entry, bundle.add(self._places[number], content))
            elif "uri" in entry:
                entry["uri"] = "data:application/octet-stream;base64," + base64.b64encode(content).decode()
            else:
                embedded = embedded or content
        if not self._is_binary:
            return json.dumps(self.document, indent=2).encode()
        text = json.dumps(self.document, separators=(",", ":")).encode()
        chunks = _chunk(b"JSON", text, b" ") + (embedded and _chunk(b"BIN\0", embedded, b"\0")) + self._other_chunks
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks

    def _append(self, values: np.ndarray, target: int | None) -> int:
        """A new view, at the end of the first buffer."""
        buffer = self._buffers[0]
        buffer += bytes(-len(buffer) % 4)
        view = {"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes}
        buffer += values.tobytes()
        self.document["bufferViews"].append(view | {"target": target} if target else view)
        self.document["buffers"][0]["byteLength"] = len(buffer)
        return len(self.document["bufferViews"]) - 1

    def _decompress(self, primitive: dict[str, Any]) -> None:
        if packed := primitive.get("extensions", {}).get(_DRACO):
            mesh = optional_library(self.path, "DracoPy").decode(bytes(self.view(packed["bufferView"])))
            for name, number in packed["attributes"].items():
                self._decoded[primitive["attributes"][name]] = mesh.get_attribute_by_unique_id(number)["data"]
            if "indices" in primitive:
                self._decoded[primitive["indices"]] = mesh.faces

    def _array(self, place: dict[str, Any], kind: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        data, start, size = self.view(place["bufferView"]), place.get("byteOffset", 0), kind.itemsize * shape[1]
        stride = self.entry("bufferViews", place["bufferView"]).get("byteStride") or size
        if start < 0 or stride < size or start + (shape[0] - 1) * stride + size > len(data):
            raise cut_off(self.path, f"an accessor of {shape[0]:,} entries")
        return np.ndarray(shape, kind, data, start, (stride, kind.itemsize))


def data_uri(uri: str) -> bytes | None:
    return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else None


def relink(entry: dict[str, Any], name: str) -> None:
    if unquote(entry["uri"]) != name:
        entry["uri"] = quote(name, errors="surrogateescape")


def _chunks(path: Path, data: bytes) -> tuple[bytes, bytes, bytes]:
    """A GLB's JSON, its buffer, and whatever follows them."""
    total = int.from_bytes(data[8:12], "little")
    text_end = 20 + int.from_bytes(data[12:16], "little")
    if max(total, text_end) > len(data):
        raise cut_off(path, f"{max(total, text_end):,} bytes")
    has_buffer = data[text_end + 4 : text_end + 8] == b"BIN\0"
    end = text_end + 8 + int.from_bytes(data[text_end : text_end + 4], "little") if has_buffer else text_end
    return data[20:text_end], data[text_end + 8 : end], data[end:total]


def _chunk(kind: bytes, content: bytes, filler: bytes) -> bytes:
    padding = filler * (-len(content) % 4)
    return b"".join([struct.pack("<I4s", len(content) + len(padding), kind), content, padding])
