"""A batch's progress, read from its ledger, so that it looks the same wherever the jobs run."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from fitmesh.batch.job import Job
from fitmesh.batch.ledger import Ledger
from fitmesh.cli.console import progress_bar
from fitmesh.io.terminal import complain

_POLL_SECONDS = 0.25


@contextlib.contextmanager
def showing_progress(jobs: Sequence[Job], ledger: Ledger) -> Iterator[None]:
    """A bar on a terminal; elsewhere, as in a log, a line for each job. Both give the time left."""
    stop = threading.Event()
    follower = threading.Thread(target=_follow, args=(jobs, ledger, ledger.numbers("ended"), stop), daemon=True)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()


def _follow(jobs: Sequence[Job], ledger: Ledger, seen: set[int], stop: threading.Event) -> None:
    first_ending, fits_since, left, last_look = None, 0, "", False
    with progress_bar(len(jobs), "{n_fmt}/{total_fmt} |{bar}| {elapsed}{desc}", initial=len(seen)) as bar:
        while not last_look:
            last_look = stop.wait(_POLL_SECONDS)
            now = time.monotonic()
            for number in sorted(ledger.numbers("ended") - seen):
                seen.add(number)
                bar.update()
                outcome = ledger.outcome(number)
                if outcome is None or outcome.kept:
                    continue
                # The pace counts from the first result, since starting up or queueing says nothing about the rest.
                if first_ending is None and outcome.status != "failed":
                    first_ending = now
                elif first_ending is not None and now > first_ending:
                    fits_since += 1
                    left = f", {tqdm.format_interval((now - first_ending) / fits_since * (len(jobs) - len(seen)))} left"
                if bar.disable or outcome.status != "ok":
                    bar.clear()
                    complain(f"[{len(seen)}/{len(jobs)}{left}] {jobs[number].name}: {outcome.status}")
            bar.set_description_str(left)
