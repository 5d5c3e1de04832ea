"""How many threads a kernel gets."""

from __future__ import annotations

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
