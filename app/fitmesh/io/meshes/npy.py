"""NumPy arrays whose last axis starts with x, y and z, such as (N,3), (N,6) or a depth camera's (H,W,3)."""

from __future__ import annotations

import io
import math
import warnings
from pathlib import Path

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.reading import HEAD_BYTES, check_size, cut_off, file_size, read_bytes, refusal, refusing_malformed
from fitmesh.io.shape_file import Normals, Paint, ShapeFile, as_colours, needs_doubles


class NpyFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._array = array = read_array(path)
        self._turned = array.ndim == 2 and len(array) == 3 and array.shape[1] > 12  # (3,N)
        self._rows = self._rows_of(array)
        self.vertices = np.ascontiguousarray(self._rows[:, :3], "f4" if np.can_cast(array.dtype, "f4") else "f8")

    def normals(self) -> Normals | None:
        columns = self._triple(is_normal=True)
        return Normals(self._rows[:, columns]) if columns else None

    def paint(self) -> Paint:
        columns = self._triple(is_normal=False)
        return Paint(as_colours(self._rows[:, columns]) if columns else None)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        kind = self._array.dtype
        array = self._array.astype(np.float64 if needs_doubles(vertices, kind) else kind, order="C")
        rows = self._rows_of(array)
        for columns, values in (slice(3), vertices), (self._triple(is_normal=True), normals):
            if values is not None:
                rows[:, columns] = np.where(np.isnan(values), rows[:, columns], values)
        return array_bytes(array)

    def _rows_of(self, array: np.ndarray) -> np.ndarray:
        rows = array.T if self._turned else array
        if rows.ndim < 2 or rows.shape[-1] < 3:
            raise refusal(self.path, f"a cloud has the shape (N,3), but this array has {array.shape}.")
        return rows.reshape(-1, rows.shape[-1])

    def _triple(self, is_normal: bool) -> slice | None:
        """Three further columns that hold normals, or else colours."""
        for start in range(3, min(self._rows.shape[1] - 2, 7), 3):
            sample = self._rows[:: max(len(self._rows) // 1000, 1), start : start + 3].astype(np.float64)
            unit = np.mean(np.abs(np.linalg.norm(sample.clip(-2, 2), axis=1) - 1) < 0.01) > 0.5
            if unit if is_normal else not unit and not (sample < 0).any():
                return slice(start, start + 3)
        return None


def read_array(path: Path, kinds: str = "fiu") -> np.ndarray:
    """An array of numbers. Nothing is unpickled, and the header is checked before anything is allocated."""
    stream = io.BytesIO(read_bytes(path, HEAD_BYTES))
    with refusing_malformed(path, "as a NumPy array"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, by_column, kind = read(stream)
    if kind.kind not in kinds:
        raise refusal(path, f"it holds values of the type {kind}, not plain numbers.")
    if len(shape) > 4 or not shape or min(shape) <= 0:
        raise refusal(path, f"an array of the shape {shape} holds no points.")
    count = math.prod(shape)
    if stream.tell() + count * kind.itemsize > file_size(path):
        raise cut_off(path, f"an array of the shape {shape}")
    check_size(path, max(math.prod(shape[:-1]), shape[-1]))
    values = np.frombuffer(read_bytes(path), kind, count, stream.tell())
    return values.reshape(tuple(map(int, shape)), order="F" if by_column else "C")


def array_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()
