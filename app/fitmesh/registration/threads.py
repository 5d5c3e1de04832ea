"""How many cores a fit uses, and how it keeps out of the way of the program around it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fitmesh.errors import check_torch
from fitmesh.native.threads import LIMIT, available
from fitmesh.registration.options import Options

_FAULTS: dict[str, Any] = {"all": "warn", "under": "ignore"}  # Weights are meant to underflow, but a NaN must show.
_lock, _limits = threading.Lock(), list[Any]()  # One entry for each fit that is running.


def thread_count(options: Options) -> int:
    return available() if options.threads == "auto" else int(options.threads)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """The setting of a fit, whatever the caller's is. It is put back afterwards."""
    before = LIMIT.set(threads)
    try:
        with _one_blas_thread(), np.errstate(**_FAULTS):
            yield
    finally:
        LIMIT.reset(before)


@contextmanager
def torch_limited(options: Options) -> Iterator[None]:
    """The same for torch. Only a fit that needs it imports it, since that takes longer than most fits."""
    if not options.needs_torch:
        yield
        return
    check_torch()
    import torch

    before, elsewhere = torch.get_num_threads(), torch.empty(0).device.type != "cpu"
    torch.set_num_threads(thread_count(options))
    try:
        with torch.device("cpu") if elsewhere else nullcontext(), torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        torch.set_num_threads(before)


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Its threads have the setting of the fit that makes it."""
    return ThreadPoolExecutor(threads, initializer=_join_fit, initargs=(LIMIT.get(),))


def _join_fit(threads: int) -> None:
    LIMIT.set(threads)
    np.seterr(**_FAULTS)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Our matrices are thin, and BLAS's idle threads would spin against ours. The last fit to end lifts the limit."""
    with _lock:
        _limits.append(_limits[0] if _limits else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def _before_fork() -> None:
    """A forked child has none of GNU OpenMP's threads, and would wait for them for ever. Both sides start new ones."""
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(1)  # omp_pause_soft


def _in_forked_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
