"""GLB: a morph target for each frame, and a clip that turns them on one after another."""

from __future__ import annotations

import io
import json
import shutil
import struct
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from fitmesh.geometry.surface import area_vectors, weld
from fitmesh.io.shape_file import needs_doubles
from fitmesh.io.takes.take import Take

MOST_BYTES = 2**32 - 1  # The header has 32 bits for the length.
_FLOAT, _UNSIGNED, _VERTEX_BUFFER, _INDEX_BUFFER = 5126, 5125, 34962, 34963


class _Buffer:
    """The binary chunk, which grows on disk, and the document that describes it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "fit-mesh"}}

    def entry(self, kind: str, **fields: Any) -> int:
        self.document.setdefault(kind, []).append(fields)
        return len(self.document[kind]) - 1

    def view(self, data: bytes, **fields: int) -> int:
        start = self.file.tell()
        if start + len(data) > MOST_BYTES:
            raise OverflowError
        self.file.write(data + bytes(-len(data) % 4))
        return self.entry("bufferViews", buffer=0, byteOffset=start, byteLength=len(data), **fields)

    def array(self, values: np.ndarray, target: int | None = _VERTEX_BUFFER) -> int:
        kind, code = ("<u4", _UNSIGNED) if target == _INDEX_BUFFER else ("<f4", _FLOAT)
        values = values.astype(kind).reshape(len(values), -1)
        return self.entry(
            "accessors",
            bufferView=self.view(values.tobytes(), **({"target": target} if target else {})),
            componentType=code,
            count=len(values),
            type=("SCALAR", "VEC2", "VEC3")[values.shape[1] - 1],
            min=values.min(axis=0).tolist(),
            max=values.max(axis=0).tolist(),
        )


def write_glb(path: Path, take: Take) -> None:
    """Raises OverflowError, and writes nothing, if the take is more than a GLB holds."""
    with tempfile.TemporaryFile(dir=path.parent) as chunk:
        buffer, count = _Buffer(chunk), len(take.names)
        # Positions are floats, but a node's translation has all the digits that a place far away needs.
        origin = take.first.mean(axis=0) * needs_doubles(take.first, np.float32)
        primitives = _primitives(buffer, take, origin)
        buffer.entry("meshes", name="take", primitives=primitives, extras={"targetNames": take.names})
        buffer.entry("nodes", name="take", mesh=0, **({"translation": origin.tolist()} if origin.any() else {}))
        times, weights = np.arange(count) / take.fps, np.eye(count, dtype=np.float32).ravel()
        sampler = {"input": buffer.array(times, None), "output": buffer.array(weights, None), "interpolation": "LINEAR"}
        channel = {"sampler": 0, "target": {"node": 0, "path": "weights"}}
        buffer.entry("animations", name="take", samplers=[sampler], channels=[channel])
        buffer.entry("buffers", byteLength=(size := chunk.tell()))
        text = json.dumps(buffer.document | {"scene": 0, "scenes": [{"nodes": [0]}]}, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        if (total := 28 + len(text) + size) > MOST_BYTES:
            raise OverflowError
        with open(path, "wb") as file:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
            file.write(struct.pack("<I4s", size, b"BIN"))
            chunk.seek(0)
            shutil.copyfileobj(chunk, file)


def _primitives(buffer: _Buffer, take: Take, origin: np.ndarray) -> list[dict[str, Any]]:
    """One for each texture. They share their vertices."""
    first, paint = take.first, take.paint
    rows, faces, uv = _split_at_seams(len(first), take.faces, paint.uv)
    groups = weld(first)[1]
    normals = _normals(first, take.faces, groups)
    attributes = {"POSITION": buffer.array((first - origin)[rows]), "NORMAL": buffer.array(normals[rows])}
    if uv is not None:
        attributes["TEXCOORD_0"] = buffer.array(uv * (1, -1) + (0, 1))
    textures = [_texture(buffer, image) for image in paint.textures] if uv is not None else []
    if paint.colours is not None and (paint.tints or not any(textures)):
        shades = paint.colours[rows] / 255
        linear = np.where(shades <= 0.04045, shades / 12.92, ((shades + 0.055) / 1.055) ** 2.4)
        attributes["COLOR_0"] = buffer.array(linear)
    targets = [
        {
            "POSITION": buffer.array((frame - first)[rows]),
            "NORMAL": buffer.array((_normals(frame, take.faces, groups) - normals)[rows]),
        }
        for frame in take.frames
    ]
    places = paint.materials if paint.materials is not None and any(textures) else np.zeros(len(faces), int)
    primitives = []
    for place in np.unique(places):
        surface = {"metallicFactor": 0, **(textures[place] if 0 <= place < len(textures) else {})}
        material = buffer.entry("materials", pbrMetallicRoughness=surface, doubleSided=True)
        indices = buffer.array(faces[places == place].ravel(), _INDEX_BUFFER)
        primitives.append({"attributes": attributes, "indices": indices, "material": material, "targets": targets})
    return primitives


def _split_at_seams(
    count: int, faces: np.ndarray, uv: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A glTF vertex has one UV, so those on seams are repeated after all others. Returns their rows, faces and UVs."""
    if uv is None or not np.isfinite(uv).any():
        return np.arange(count), faces, None
    pairs, corners = np.unique(np.c_[faces.ravel(), np.nan_to_num(uv).reshape(-1, 2)], axis=0, return_inverse=True)
    vertices = pairs[:, 0].astype(np.int64)
    is_repeat = np.diff(vertices, prepend=-1) == 0
    numbers = np.where(is_repeat, count + np.cumsum(is_repeat) - 1, vertices)
    own = np.zeros((count + is_repeat.sum(), 2))
    own[numbers] = pairs[:, 1:]
    return np.r_[np.arange(count), vertices[is_repeat]], numbers[corners.reshape(-1, 3)], own


def _normals(vertices: np.ndarray, faces: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Of unit length, as glTF demands, and the same for the vertices of a group."""
    corners, areas = groups[faces].ravel(), np.repeat(area_vectors(vertices, faces), 3, axis=0)
    sums = np.column_stack([np.bincount(corners, axis, len(vertices)) for axis in areas.T])[groups]
    sums[~sums.any(axis=1), 2] = 1
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def _texture(buffer: _Buffer, image: bytes | None) -> dict[str, Any]:
    """A material's use of an image file. It is empty if there is none that can be read."""
    from PIL import Image

    if not image:
        return {}
    is_jpeg = image.startswith(b"\xff\xd8")
    if not is_jpeg and not image.startswith(b"\x89PNG"):
        try:
            Image.open(io.BytesIO(image)).convert("RGB").save(converted := io.BytesIO(), "PNG")
        except (OSError, ValueError, Image.DecompressionBombError):
            return {}
        image = converted.getvalue()
    source = buffer.entry("images", bufferView=buffer.view(image), mimeType="image/jpeg" if is_jpeg else "image/png")
    return {"baseColorTexture": {"index": buffer.entry("textures", source=source)}}
