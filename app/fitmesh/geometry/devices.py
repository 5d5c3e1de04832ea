"""Where the stages on triangles keep their arrays and run their kernels: NumPy views on the CPU, tensors on a GPU."""

from __future__ import annotations

import multiprocessing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.errors import InputError
from fitmesh.ops.adjacency import group
from fitmesh.ops.library import Library, cuda_library, load

_SCRATCH = 512 * 513  # Partial sums, as many as the launcher in csrc/fit/cuda.cu asks for.
_KINDS = {"f": np.float32, "i": np.int32, "b": np.bool_}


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
        if place.index is None and worker.isdigit():  # The workers of a batch take the GPUs in turn.
            place = torch.device("cuda", int(worker) % count)
        kernels = cuda_library("fit", place)
        if kernels is None:
            raise InputError(f"device={name}: fit-mesh's CUDA kernels cannot run, as its warning says. Use device=cpu.")
        return cls(place, kernels)

    def run(self, kernel: str, count: int, *arrays: Any, batch: int = 1) -> None:
        """Runs a kernel of csrc/fit/kernels.h. Its outputs come from `empty` or `empty_array`."""
        if self.kernels:
            return self.kernels.run(kernel, batch, count, [self.empty(_SCRATCH, 4), *map(self.packed, arrays)])
        given: list[Any] = [np.ascontiguousarray(array, _KINDS[array.dtype.kind]) for array in map(on_host, arrays)]
        load("fit", "cpu").run_on_arrays(kernel, batch, count, [np.empty((1024, 4), np.float32), *given])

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
        return torch.searchsorted(ordered, torch.arange(count + 1, dtype=torch.int32, device=self.place)), places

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


CPU = Device(torch.device("cpu"))


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, Tensor) else array
