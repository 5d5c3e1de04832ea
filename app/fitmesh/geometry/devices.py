"""Where the stages on triangles keep their arrays and run their kernels: NumPy views on the CPU, tensors on a GPU."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.errors import InputError
from fitmesh.ops.adjacency import group
from fitmesh.ops.library import Library, cuda_library, load

_KINDS = {"f": np.float32, "i": np.int32, "b": np.bool_}
_TENSOR_KINDS = torch.float32, torch.int32, torch.bool


@dataclass(frozen=True)
class Device:
    place: torch.device
    kernels: Library | None = None  # For CUDA or its emulation; None means the CPU's.

    @classmethod
    def choose(cls, name: str) -> Device:
        if name in ("cpu", "auto"):  # No GPU has yet been measured to be faster.
            return CPU
        place, count = torch.device(name), torch.cuda.device_count()
        if (place.index or 0) >= count:
            raise InputError(f"device={name}: PyTorch finds {count} CUDA devices. Use device=cpu.")
        worker = multiprocessing.current_process().name.rpartition("-")[2]
        if place.index is None:
            # The workers of a batch take the GPUs in turn. Otherwise the index is this thread's current one, which the
            # thread that works ahead does not share.
            place = torch.device("cuda", int(worker) % count if worker.isdigit() else torch.cuda.current_device())
        kernels = cuda_library("fit", place)
        if kernels is None:
            raise InputError(f"device={name}: fit-mesh's CUDA kernels cannot run, as its warning says. Use device=cpu.")
        return cls(place, kernels)

    @cached_property
    def native(self) -> _Native:
        """The kernels of csrc/fit/kernels.h, as methods. Their outputs come from `empty` or `empty_array`."""
        return _Native(self, self.kernels or load("fit", "cpu"))

    def partial_sums(self) -> Any:
        """Room for a kernel that sums."""
        return self.empty_array(self.native.library.module.PARTIAL_SUMS, 4)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.place)

    def empty_array(self, *shape: int, kind: str = "float32") -> Any:
        """As the search and the terms take it."""
        if self.kernels:
            return torch.empty(shape, dtype=getattr(torch, kind), device=self.place)
        return np.empty(shape, kind)

    def packed(self, array: Any) -> Tensor:
        """An array or a tensor as the kernels take it, copied only if need be."""
        tensor = array if isinstance(array, Tensor) else torch.from_numpy(np.ascontiguousarray(array))
        kind = torch.float32 if tensor.is_floating_point() else torch.int32
        return tensor.to(self.place, torch.bool if tensor.dtype == torch.bool else kind, non_blocking=True).contiguous()

    def grouped(self, numbers: Tensor, count: int) -> tuple[Any, Any]:
        """Offsets and places: the flat places where `numbers` holds v are places[offsets[v] : offsets[v + 1]]."""
        if not self.kernels:
            return group(numbers.numpy(), count)
        ordered, places = numbers.flatten().sort(stable=True)
        offsets = torch.searchsorted(ordered, torch.arange(count + 1, dtype=torch.int32, device=self.place))
        return offsets.int(), places.int()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device="cpu").to(self.place, non_blocking=True)

    def view(self, tensor: Tensor) -> Any:
        """The tensor as the search and the terms take it."""
        return tensor.detach() if self.kernels else tensor.detach().numpy()

    def array(self, array: np.ndarray) -> Any:
        """The array as the search and the terms take it."""
        if not self.kernels:
            return array
        return self.tensor(array.astype(_KINDS[array.dtype.kind]))


class _Native:
    def __init__(self, device: Device, library: Library) -> None:
        self.library, self._place, self._packed = library, device.place, device.packed if device.kernels else _packed

    def __getattr__(self, name: str) -> Callable[..., None]:
        kernel = getattr(self.library.module, name)

        def run(**arguments: Any) -> None:
            for key, value in arguments.items():
                if isinstance(value, (np.ndarray, Tensor)):
                    arguments[key] = self._packed(value)
            self.library.run(kernel, self._place, arguments)

        return run


def _packed(array: Any) -> Any:
    """As the CPU's kernels take it. A copy is read-only, so that no kernel can write its results into one."""
    if isinstance(array, Tensor):
        if array.dtype in _TENSOR_KINDS and array.is_contiguous():
            return array
        array = array.numpy()
    packed: np.ndarray = np.ascontiguousarray(array, _KINDS[array.dtype.kind])
    if packed is not array:
        packed.flags.writeable = False
    return packed


CPU = Device(torch.device("cpu"))


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, Tensor) else array
