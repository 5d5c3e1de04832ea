"""Checks what users pass, so that a mistake is an error that names it and never reaches a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.native.lists import checked_numbers

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def floats(name: str, value: Any, *trailing: int | str) -> Tensor:
    """`value`, if it is a float32 or float64 tensor whose shape ends in `trailing` (a first "N" is any size)."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}.")
    known = trailing[1:] if trailing[0] == "N" else trailing
    if value.ndim < len(trailing) or value.shape[-len(known) :] != known:
        raise ValueError(f"{name} must have shape (..., {', '.join(map(str, trailing))}), not {tuple(value.shape)}.")
    if value.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor, not {value.layout}.")
    if value.dtype in (torch.float32, torch.float64):
        return value
    if value.dtype in (torch.float16, torch.bfloat16) and torch._C._is_any_autocast_enabled():
        return value.float()  # Like torch's own linear algebra, the ops leave half precision under autocast.
    raise TypeError(f"{name} must have dtype float32 or float64, not {value.dtype}. Convert it with .float().")


def triangles(faces: Any) -> Tensor:
    """Faces as an integer tensor of shape (M,3) or (B,M,3). Their values are checked where they are first read."""
    if faces is None:
        raise TypeError("faces must be given, as integers of shape (M, 3) or (B, M, 3).")
    if not isinstance(faces, Tensor):
        array = np.array(faces)
        faces = torch.from_numpy(array.astype(np.int64) if array.dtype.kind == "u" else array)
    if faces.dtype not in _INTEGERS:
        raise TypeError(f"faces must have an integer dtype, not {faces.dtype}.")
    if faces.ndim not in (2, 3) or faces.shape[-1] != 3:
        raise ValueError(f"faces must have shape (M, 3) or (B, M, 3), not {tuple(faces.shape)}.")
    return faces


def as_tensor(value: Any) -> Tensor:
    """A tensor as it is; anything else as a float tensor of its own, float64 unless it was float32."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    return torch.from_numpy(np.array(array, np.float32 if array.dtype == np.float32 else np.float64, order="C"))


def as_array(value: Any) -> np.ndarray:
    if not isinstance(value, Tensor):
        return np.asarray(value)
    try:
        return value.detach().cpu().numpy()
    except RuntimeError:  # Inside torch.func.grad a tensor shows no memory, but it can still be listed.
        return np.array(value.tolist(), str(value.dtype).removeprefix("torch.")).reshape(value.shape)


def vertex_numbers(name: str, numbers: Any, count: int) -> np.ndarray:
    """`numbers` as a contiguous int32 array, if each is one of `count` vertices."""
    return checked_numbers(name, as_array(numbers), count)
