"""Finds the compiled kernel modules, fitmesh._PART_VARIANT. csrc/common/bind.h is the other side."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from fitmesh.native import threads

LEVELS = {"baseline": 16, "avx2": 32, "avx512": 64}  # The bytes in a vector of each instruction set
_BUILD_CUDA = "With nvcc on the PATH, run `pip install . -C cmake.define.FITMESH_CUDA=ON` in fit-mesh's source folder."
_UPDATE_DRIVER = "The driver is older than the CUDA toolkit that built them. Update it, or build with an older nvcc."


class Library:
    """The kernels of one part, built for one instruction set, for CUDA, or for CUDA's emulation on the host."""

    def __init__(self, module: ModuleType) -> None:
        self.module, self.variant = module, module.__name__.rpartition("_")[2]

    def run(self, name: str, device: Any = None, /, **arguments: Any) -> None:
        """Calls a function of the module on the host's threads, or on torch's current stream of a GPU."""
        kernel = getattr(self.module, name)
        if self.variant != "cuda":
            return kernel(**arguments, threads=threads.available())
        import torch

        with torch.cuda.device(device):  # The launch changes the thread's device; this puts it back.
            kernel(**arguments, device=device.index, stream=torch.cuda.current_stream().cuda_stream)


def locate(part: str, variant: str) -> Path | None:
    spec = importlib.util.find_spec(f"fitmesh._{part}_{variant}")
    return Path(spec.origin) if spec and spec.origin else None


@functools.cache
def load(part: str, variant: str) -> Library:
    name = f"fitmesh._{part}_{variant}"
    if locate(part, variant) is None:
        raise ModuleNotFoundError(f"{name} was not built. Run `pip install .` in fit-mesh's source folder.", name=name)
    return Library(importlib.import_module(name))


def setup() -> ModuleType:
    """The functions of csrc/ops/setup.cpp. They trust that every vertex number has been checked."""
    return load("ops", "setup").module


@functools.cache
def cpu_levels() -> tuple[str, ...]:
    """The instruction sets that were built and that this CPU runs, the best last."""
    widest = setup().vector_bytes()
    return tuple(level for level, size in LEVELS.items() if size <= widest and locate("ops", level))


@functools.cache
def cpu_library() -> Library:
    return load("ops", cpu_levels()[-1])


def cuda_library(part: str, device: Any) -> Library | None:
    """The part's CUDA kernels. Where they cannot run on this torch.device: None, and one warning."""
    import torch

    return _cuda_library(part, torch.cuda.current_device() if device.index is None else device.index)


@functools.cache
def _cuda_library(part: str, index: int) -> Library | None:
    import torch

    try:
        library = load(part, "cuda")
        with torch.cuda.device(index):
            library.module.probe(device=index)
        return library
    except ModuleNotFoundError:
        _warn_once("were not built", _BUILD_CUDA)
    except (ImportError, RuntimeError) as error:
        is_driver = "driver" in str(error).lower() or "toolchain" in str(error).lower()
        _warn_once(f"cannot run on this GPU ({error})", _UPDATE_DRIVER if is_driver else _BUILD_CUDA)
    return None


@functools.cache
def _warn_once(cause: str, cure: str) -> None:
    message = f"fit-mesh's CUDA kernels {cause}, so CUDA tensors take the slower plain PyTorch path. {cure}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
