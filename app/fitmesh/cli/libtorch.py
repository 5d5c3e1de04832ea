"""Keeps the command from waiting for torch's native library, on Linux. Loading and unloading it take half a fit."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

# The system loads one library at a time. These bring the native modules that would else wait for torch's.
_FIRST = "fitmesh.api", "yaml", "logging.config", "multiprocessing.connection", "decimal", "unicodedata", "uuid"


def load_meanwhile() -> None:
    """On a spare core, while Python imports Hydra and composes the config. `import torch` would hold the GIL."""
    if sys.platform == "linux" and "torch" not in sys.modules and (torch := find_spec("torch")) and torch.origin:
        for name in _FIRST:
            import_module(name)
        threading.Thread(target=_load, args=[Path(torch.origin).with_name("lib")]).start()


def skip_unloading(status: int) -> None:
    """The process will end with `status` once Python has shut down, before torch takes back each of its operators."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)  # The last handler to come runs first.


def _load(folder: Path) -> None:
    """In torch's own order. Whatever fails here is left to `import torch`, which knows more places to look."""
    dlopen = ctypes.CDLL(None).dlopen  # Unlike ctypes.CDLL itself, a foreign function lets go of the GIL.
    dlopen.restype = ctypes.c_void_p
    if dlopen(os.fsencode(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL):
        dlopen(os.fsencode(folder / "libtorch_cpu.so"), os.RTLD_NOW)
