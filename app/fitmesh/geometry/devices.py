"""Where a fit runs its kernels, and where the stages on triangles keep their arrays. `gpu.py` has tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.native.library import Library, cpu_library, load
from fitmesh.native.lists import group

KINDS = {"f": np.float32, "i": np.int32, "b": np.bool_}


class Device:
    """The CPU, whose arrays are NumPy's."""

    place: Any = "cpu"  # As torch takes it.
    kernels: Library | None = None  # For CUDA or its emulation; None means the CPU's.
    out_of_memory: tuple[type[Exception], ...] = ()  # After these errors, the CPU may still manage.

    @staticmethod
    def choose(name: str) -> Device:
        if name in ("cpu", "auto"):  # No GPU has yet been measured to be faster.
            return CPU
        from fitmesh.geometry.gpu import Gpu

        return Gpu.named(name)

    @cached_property
    def native(self) -> _Native:
        """The kernels of csrc/fit/kernels.h, as methods. Their outputs come from `empty_array`."""
        return _Native(self, self.kernels or load("fit", "cpu"))

    @cached_property
    def trials(self) -> Library:
        """The kernels of csrc/trials/kernels.h, which take the host's arrays."""
        return load("trials", self.kernels.variant if self.kernels else "cpu")

    @property
    def ops(self) -> Library:
        """The kernels of csrc/ops/kernels.h."""
        return load("ops", self.kernels.variant) if self.kernels else cpu_library()

    def partial_sums(self) -> Any:
        """Room for a kernel that sums."""
        return self.empty_array(self.native.library.module.PARTIAL_SUMS, 4)

    def full(self, value: float, *shape: int, kind: str = "float32") -> Any:
        array = self.empty_array(*shape, kind=kind)
        array[...] = value
        return array

    def empty_array(self, *shape: int, kind: str = "float32") -> Any:
        return np.empty(shape, kind)

    def empty_like(self, array: Any) -> Any:
        return np.empty(array.shape, array.dtype)

    def array(self, array: np.ndarray) -> Any:
        """The array as the search and the terms take it."""
        return array

    def packed(self, array: Any) -> Any:
        """As the kernels take it, copied only if need be."""
        return np.asarray(array, KINDS[array.dtype.kind], "C")

    def sparse(self, matrix: csr_matrix) -> Any:
        """The matrix, to multiply this device's (N,D) arrays by."""
        return matrix.astype(np.float32)

    def grouped(self, numbers: Any, count: int) -> tuple[Any, Any]:
        """Offsets and places: the flat places where `numbers` holds v are places[offsets[v] : offsets[v + 1]]."""
        return group(numbers, count)


class _Native:
    def __init__(self, device: Device, library: Library) -> None:
        self.library, self._device = library, device

    def __getattr__(self, name: str) -> Callable[..., None]:
        def run(**arguments: Any) -> None:
            for key, value in arguments.items():
                if hasattr(value, "__dlpack__"):  # An array or a tensor, but none of NumPy's scalars.
                    packed = arguments[key] = self._device.packed(value)
                    if packed is not value and isinstance(packed, np.ndarray):
                        packed.flags.writeable = False  # So that no kernel can write its results into a copy.
            self.library.run(name, self._device.place, **arguments)

        return run


CPU = Device()


def on_host(array: Any) -> np.ndarray:
    return array.cpu().numpy() if hasattr(array, "cpu") else array
