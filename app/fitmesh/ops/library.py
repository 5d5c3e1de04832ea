"""Finds and calls the compiled kernel libraries, fitmesh/PART.VARIANT.so. csrc/common/call.h is the other side."""

from __future__ import annotations

import ctypes
import functools
import warnings
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fitmesh

LEVELS = {"baseline": 16, "avx2": 32, "avx512": 64}  # The bytes in a vector of each instruction set
_BUILD_CUDA = "With nvcc on the PATH, run `pip install . -C cmake.define.FITMESH_CUDA=ON` in fit-mesh's source folder."
_UPDATE_DRIVER = "The driver is older than the CUDA toolkit that built them. Update it, or build with an older nvcc."


class Library:
    """The kernels of one part, built for one instruction set, for CUDA, or for CUDA's emulation on the host."""

    def __init__(self, file: Path) -> None:
        self.variant = file.suffixes[0][1:]
        self.functions = ctypes.CDLL(str(file))  # Its calls release the GIL.
        self._run, self._on_gpu = self.entry("fitmesh_run"), self.variant == "cuda"

    def run(self, kernel: str, batch: int, count: int, tensors: Sequence[torch.Tensor]) -> None:
        """Runs a kernel on batch x count items. The first tensor sets the precision and the device."""
        device, size = tensors[0].device, tensors[0].element_size()
        arrays: list[int] = []
        for tensor in tensors:
            if not (tensor.device == device if self._on_gpu else tensor.is_cpu) or not tensor.is_contiguous():
                raise ValueError(f"{kernel}: the {self.variant} kernels need contiguous tensors, all on their device.")
            arrays += tensor.data_ptr(), tensor.numel() * tensor.element_size()
        if not self._on_gpu:
            return _call(self._run, kernel, batch, count, size, torch.get_num_threads(), 0, arrays)
        with torch.cuda.device(device):  # The launch changes the thread's device; this puts it back.
            _call(self._run, kernel, batch, count, size, device.index, torch.cuda.current_stream().cuda_stream, arrays)

    def run_on_arrays(self, kernel: str, batch: int, count: int, arrays: Sequence[np.ndarray]) -> None:
        """`run` for contiguous NumPy arrays in single precision. Each call of PyTorch would give up the GIL."""
        places = [number for part in arrays for number in (part.ctypes.data, part.nbytes)]
        _call(self._run, kernel, batch, count, 4, torch.get_num_threads(), 0, places)

    def probe(self, index: int) -> None:
        """Raises if these CUDA kernels cannot be launched on the GPU of this number."""
        _call(self.entry("fitmesh_probe"), "the launch failed", 0, 0, 0, index, 0, [])

    def entry(self, name: str) -> Any:
        function = getattr(self.functions, name)
        function.restype = ctypes.c_char_p
        return function


def _call(
    entry: Any, name: str, batch: int, count: int, size: int, workers: int, stream: int, arrays: list[int]
) -> None:
    error = entry(name.encode(), array("q", [batch, count, size, workers, stream, len(arrays) // 2, *arrays]).tobytes())
    if error:
        raise RuntimeError(f"{name}: {error.decode()}")


def locate(name: str) -> Path | None:
    # An editable install keeps compiled files in a second folder of the package's path.
    return next((file for folder in fitmesh.__path__ if (file := Path(folder, name)).exists()), None)


@functools.cache
def load(part: str, variant: str) -> Library:
    file = locate(f"{part}.{variant}.so")
    if file is None:
        raise ImportError(f"fit-mesh's {part}.{variant}.so was not built. Run `pip install .` in its source folder.")
    return Library(file)


@functools.cache
def cpu_levels() -> tuple[str, ...]:
    """The instruction sets that were built and that this CPU runs, the best last."""
    widest = load("ops", "baseline").functions.fitmesh_vector_bytes()
    return tuple(level for level, size in LEVELS.items() if size <= widest and locate(f"ops.{level}.so"))


@functools.cache
def cpu_library() -> Library:
    return load("ops", cpu_levels()[-1])


def cuda_library(part: str, device: torch.device) -> Library | None:
    """The part's CUDA kernels. Where they cannot run on this device: None, and one warning."""
    return _cuda_library(part, torch.cuda.current_device() if device.index is None else device.index)


@functools.cache
def _cuda_library(part: str, index: int) -> Library | None:
    try:
        library = load(part, "cuda")
        with torch.cuda.device(index):
            library.probe(index)
        return library
    except ImportError:
        _warn_once("were not built", _BUILD_CUDA)
    except (OSError, RuntimeError) as error:
        is_driver = "driver" in str(error).lower() or "toolchain" in str(error).lower()
        _warn_once(f"cannot run on this GPU ({error})", _UPDATE_DRIVER if is_driver else _BUILD_CUDA)
    return None


@functools.cache
def _warn_once(cause: str, cure: str) -> None:
    message = f"fit-mesh's CUDA kernels {cause}, so CUDA tensors take the slower plain PyTorch path. {cure}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def build_lists(name: str, count: int, *arrays: np.ndarray) -> None:
    """Runs a function of csrc/ops/setup.cpp on contiguous arrays, whose vertex numbers are int32 and below `count`."""
    places = [number for part in arrays for number in (part.ctypes.data, part.nbytes)]
    _call(load("ops", "baseline").entry("fitmesh_setup"), name, 1, count, 0, 1, 0, places)
