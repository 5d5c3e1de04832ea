"""How many threads a kernel gets, and whose."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from contextvars import ContextVar

LIMIT = ContextVar("threads", default=0)  # A fit sets it, on its own threads only.


def available() -> int:
    """A fit's own count; else torch's, in a program that uses torch; else OMP_NUM_THREADS, or the process's cores."""
    if limit := LIMIT.get():
        return limit
    if "torch" in sys.modules:
        import torch

        return torch.get_num_threads()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked) or cores, cores) if asked.isdecimal() else cores


@functools.cache
def torch_team() -> int:
    """The address of `Team` in csrc/common/parallel.h, from whichever OpenMP runtime torch has loaded; or 0."""
    import torch

    # A library's symbols include those of its dependencies, so the runtime's name does not matter.
    start = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None
    return (start and ctypes.cast(start, ctypes.c_void_p).value) or 0
