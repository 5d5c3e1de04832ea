"""Where the per-vertex stage keeps its arrays: NumPy views on the CPU, tensors on a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fitmesh.errors import InputError
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.samples import Samples
from fitmesh.ops.library import Library, cuda_library


@dataclass(frozen=True)
class Device:
    place: torch.device
    kernels: Library | None = None  # The CUDA search; None means the CPU's.

    @classmethod
    def choose(cls, name: str) -> Device:
        if name in ("cpu", "auto"):  # No GPU has yet been measured to be faster.
            return CPU
        place = torch.device(name)
        if (place.index or 0) >= torch.cuda.device_count():
            raise InputError(f"device={name}: PyTorch finds {torch.cuda.device_count()} CUDA devices. Use device=cpu.")
        kernels = cuda_library("fit", place)
        if kernels is None:
            raise InputError(f"device={name}: fit-mesh's CUDA kernels cannot run, as its warning says. Use device=cpu.")
        return cls(place, kernels)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.place)

    def view(self, tensor: Tensor) -> Any:
        """The tensor as the search and the terms take it."""
        return tensor.detach() if self.kernels else tensor.detach().numpy()

    def array(self, array: np.ndarray) -> Any:
        """The array as the search and the terms take it."""
        if not self.kernels:
            return array
        return self.tensor(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))

    def samples(self, samples: Samples) -> Samples:
        return on_device(samples, self.place, self.kernels) if self.kernels else samples


CPU = Device(torch.device("cpu"))


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, Tensor) else array
