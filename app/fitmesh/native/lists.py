"""The lists that kernels gather over: for each vertex, what touches it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fitmesh.native.library import setup


def checked_numbers(name: str, array: np.ndarray, count: int) -> np.ndarray:
    """As a contiguous int32 array, if each number is one of `count` vertices."""
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must have an integer dtype, not {array.dtype}.")
    if max(3 * array.size, 2 * count) >= 2**31:
        raise ValueError(f"{name} is too large: the kernels count vertices and edges in 32 bits.")
    if array.size and (array.min() < 0 or array.max() >= count):
        place = np.argwhere((array < 0) | (array >= count))[0].tolist()
        raise IndexError(f"{name}{place} is {array[tuple(place)]}, which is out of range for {count} vertices.")
    return np.ascontiguousarray(array, np.int32)


def group(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and places: the flat places where checked `numbers` holds v are places[offsets[v] : offsets[v + 1]]."""
    offsets, places = np.empty(count + 1, np.int32), np.empty(numbers.size, np.int32)
    setup().group(numbers=numbers, offsets=offsets, places=places)
    return offsets, places


class Fans(NamedTuple):
    """The faces around each vertex, as `wedges` in csrc/ops/setup.cpp lists them. Arrays or tensors."""

    offsets: Any  # (2V+1,), where V is N, or B * N if the meshes of a batch differ
    wedges: Any  # (about 3M,3)


def fans_around(faces: np.ndarray, count: int) -> Fans:
    """From checked (M,3) faces."""
    rim_offsets, corners = group(faces, count)
    rims = faces.take([1, 2, 2, 0, 0, 1], axis=1).reshape(-1, 2).take(corners, axis=0)
    offsets, wedges = np.empty(2 * count + 1, np.int32), np.empty((3 * faces.size, 3), np.int32)
    setup().wedges(rims=rims, rim_offsets=rim_offsets, offsets=offsets, wedges=wedges)
    return Fans(offsets, wedges[: offsets[-1]].copy())
