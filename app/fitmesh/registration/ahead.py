"""Keeps a spare core busy with what later stages will need, while the first stages follow one hypothesis."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

from fitmesh.registration.parameters import LARGE, MIDDLE, VERTEX_SAMPLES
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.threads import thread_pool

Task = Callable[[], Any]


@contextmanager
def working_ahead(pair: Pair) -> Iterator[Callable[[Task], Task]]:
    """Gives a function that queues one more task, and returns the way to its result. That is never left waiting: a task
    that has not begun runs when its result is asked for."""
    pool = thread_pool(1)

    def ahead(task: Task) -> Task:
        if pair.threads == 1:
            return task
        future = pool.submit(task)
        return lambda: task() if future.cancel() else future.result()

    template, target = pair.template, pair.target
    try:
        # All of these are cached, so the stages find them done.
        ahead(lambda: template.opened)
        ahead(lambda: (template.graph(MIDDLE).arrays, target.samples(MIDDLE.samples)))
        ahead(lambda: (template.graph(LARGE).arrays, target.samples(LARGE.samples)))
        ahead(lambda: (template.eyes, target.samples(VERTEX_SAMPLES)))
        ahead(lambda: template.crossings)
        ahead(lambda: target.crossings)
        yield ahead
    finally:
        pool.shutdown(cancel_futures=True)
