"""A GPU as a fit's device. Its arrays are tensors."""

from __future__ import annotations

import multiprocessing
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from fitmesh.errors import InputError
from fitmesh.geometry.devices import KINDS, Device
from fitmesh.geometry.sparse import SparseMatrix
from fitmesh.native.library import Library, cuda_library


class Gpu(Device):
    out_of_memory = torch.cuda.OutOfMemoryError, MemoryError

    def __init__(self, place: torch.device, kernels: Library) -> None:
        """With the emulated kernels, the place is the CPU."""
        self.place, self.kernels = place, kernels

    @classmethod
    def named(cls, name: str) -> Gpu:
        place, count = torch.device(name), torch.cuda.device_count()
        if (place.index or 0) >= count:
            raise InputError(f"device={name}: PyTorch finds {count} CUDA devices. Use device=cpu.")
        worker = multiprocessing.current_process().name.rpartition("-")[2]
        if place.index is None:
            # The workers of a batch take the GPUs in turn. Otherwise the index is this thread's current one, which the
            # thread that works ahead does not share.
            place = torch.device("cuda", int(worker) % count if worker.isdigit() else torch.cuda.current_device())
        kernels = cuda_library("fit", place)
        if kernels is None or not all(cuda_library(part, place) for part in ("ops", "trials")):
            raise InputError(f"device={name}: fit-mesh's CUDA kernels cannot run, as its warning says. Use device=cpu.")
        return cls(place, kernels)

    def empty_array(self, *shape: int, kind: str = "float32") -> Tensor:
        return torch.empty(shape, dtype=getattr(torch, kind), device=self.place)

    def empty_like(self, array: Tensor) -> Tensor:
        return array.new_empty(array.shape)

    def array(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(KINDS[array.dtype.kind], "C")).to(self.place, non_blocking=True)

    def packed(self, array: Any) -> Tensor:
        tensor = array if isinstance(array, Tensor) else self.array(array)
        kind = torch.float32 if tensor.is_floating_point() else torch.int32
        return tensor.to(self.place, torch.bool if tensor.dtype == torch.bool else kind, non_blocking=True).contiguous()

    def sparse(self, matrix: csr_matrix) -> SparseMatrix:
        return SparseMatrix(matrix, self.place)

    def grouped(self, numbers: Tensor, count: int) -> tuple[Tensor, Tensor]:
        ordered, places = numbers.flatten().sort(stable=True)
        offsets = torch.searchsorted(ordered, torch.arange(count + 1, dtype=torch.int32, device=self.place))
        return offsets.int(), places.int()
