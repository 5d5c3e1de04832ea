"""The faces around each vertex, for batches and as tensors, remembered from call to call."""

from __future__ import annotations

import weakref
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fitmesh.native.lists import Fans, fans_around
from fitmesh.ops.arguments import vertex_numbers

_REMEMBERED = 8  # Topologies whose fans are kept: building them costs more than the normals do.


def packed_faces(faces: np.ndarray, count: int) -> np.ndarray:
    """The checked (B,M,3) faces of B meshes of `count` vertices, as those of one mesh of B * count vertices."""
    starts = np.arange(len(faces))[:, None, None] * count
    return vertex_numbers("faces", (faces + starts).reshape(-1, 3), len(faces) * count)


class Snapshot:
    """A tensor's values. To know it by its identity would not do: NumPy or `.data` can change it unnoticed."""

    def __init__(self, tensor: Tensor) -> None:
        self._kind = tensor.shape, tensor.dtype, tensor.device
        self._content = bytearray(tensor.contiguous().numpy().data) if tensor.is_cpu else tensor.clone()

    def equals(self, tensor: Tensor) -> bool:
        if self._kind != (tensor.shape, tensor.dtype, tensor.device):
            return False
        if isinstance(self._content, Tensor):
            return torch.equal(self._content, tensor)
        return self._content == tensor.contiguous().numpy().data  # By memcmp, several times as fast as torch.equal


class _Remembered(NamedTuple):
    key: tuple[object, ...]
    content: Snapshot
    fans: Fans
    last_given: weakref.ref[Tensor]


_recent: list[_Remembered] = []


def fans_of(given: Tensor, count: int, device: torch.device, *, unchanged: bool = False) -> Fans:
    """Remembered by the faces' values.

    With `unchanged`, the caller vouches for the tensor since it was last given, as autograd does for a saved one.
    """
    global _recent
    faces = given[0] if given.ndim == 3 and len(given) and given.stride(0) == 0 else given
    key = faces.shape, faces.dtype, faces.device, count, device
    candidates = [entry for entry in _recent if entry.key == key]
    for entry in candidates if unchanged else ():
        if entry.last_given() is given:
            return entry.fans

    match = next((entry for entry in candidates if entry.content.equals(faces)), None)
    if match:
        content, fans = match.content, match.fans
    else:
        fans = _build_fans(vertex_numbers("faces", faces, count), count, device)
        content = Snapshot(faces)
    others = [entry for entry in _recent if entry.fans is not fans]  # A new list, so that threads do not collide
    _recent = [_Remembered(key, content, fans, weakref.ref(given)), *others[: _REMEMBERED - 1]]
    return fans


def _build_fans(faces: np.ndarray, count: int, device: torch.device) -> Fans:
    if faces.ndim == 3:
        all_alike = len(faces) and (faces == faces[0]).all()
        faces, count = (faces[0], count) if all_alike else (packed_faces(faces, count), len(faces) * count)
    return Fans(*(torch.from_numpy(part).to(device) for part in fans_around(faces, count)))
