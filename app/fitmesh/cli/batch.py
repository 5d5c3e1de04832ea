"""A batch or sweep: keep what is still good, launch the rest, show progress and sum up."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from fitmesh.api import Fitter
from fitmesh.cli.console import Exit, complain, counted, progress_bar
from fitmesh.cli.fingerprint import digest, kept_status
from fitmesh.cli.job import Job
from fitmesh.cli.launch import launch
from fitmesh.cli.ledger import Chain, Ledger, Outcome
from fitmesh.cli.plan import Plan
from fitmesh.cli.summary import check_folder, write_summary
from fitmesh.errors import InputError

_POLL_SECONDS = 0.25


def fit_many(plan: Plan) -> Exit:
    began, ledger = time.perf_counter(), Ledger(plan.folder)
    _check_shared_source([job for job in plan.jobs if not job.refusal])
    check_folder(plan.folder, plan.jobs)
    try:
        with ledger.opened(plan.jobs):
            chains = _chains_to_run(plan.jobs, ledger)
            with _showing_progress(plan.jobs, ledger):
                if chains:
                    launch(chains, ledger, plan.config)
        written = write_summary(plan.folder, pictures=any(job.values["visuals"] != "none" for job in plan.jobs))
    except OSError as problem:
        raise InputError(f"{plan.folder} cannot be written: {problem.strerror or problem}.") from None

    outcomes = {entry.name: entry.outcome for entry in ledger.entries() or [] if entry.outcome}
    counts, kept = Counter(outcome.status for outcome in outcomes.values()), sum(o.kept for o in outcomes.values())
    verdicts = ", ".join(f"{counts[status]} {status}" for status in ("ok", "poor", "failed") if counts[status])
    already = f" ({kept} done before)" if kept else ""
    print(
        f"{counted(len(outcomes), 'job')} in {tqdm.format_interval(time.perf_counter() - began)}: {verdicts}{already}"
    )
    print(written, flush=True)
    poor = [job for job in plan.jobs if outcomes[job.name].status == "poor"]
    if poor:
        names = ", ".join(job.name for job in poor[:10]) + ", ..." * (len(poor) > 10)
        complain(f"Warning: probably wrong, for the reasons in the summary: {names}")
    for name, outcome in outcomes.items():
        if outcome.status == "failed":
            complain(f"Failed: {name}: {outcome.message}")
    if counts["failed"]:
        return Exit.JOBS_FAILED
    return Exit.POOR if any(job.values["strict"] for job in poor) else Exit.OK


def _check_shared_source(jobs: Sequence[Job]) -> None:
    """What would fail every job is one refusal. Reading stops at the first source and options that are sound."""
    tried, refusals = [], []
    for job in jobs:
        if (job.values["source"], job.options) not in tried:
            tried.append((job.values["source"], job.options))
            try:
                Fitter(job.values["source"], **job.options)
                return
            except InputError as refusal:
                refusals.append(refusal)
    raise refusals[0]


def _chains_to_run(jobs: Sequence[Job], ledger: Ledger) -> list[Chain]:
    """Ends at once the jobs that are refused or up to date, so that no worker or cluster task is started for them."""
    chains: dict[object, Chain] = {}
    for job in jobs:
        if job.refusal:
            ledger.end(job, Outcome("failed", job.refusal))
        else:
            chains.setdefault(job.sequence if job.values["sequence"] else job.number, []).append(job)
    return [chain for chain in chains.values() if not _keep_what_is_done(chain, ledger)]


def _keep_what_is_done(chain: Chain, ledger: Ledger) -> bool:
    before = ""
    for job in chain:
        folder = ledger.folder / job.name
        if not folder.exists():
            return False  # Saves hashing every target of a new batch before the first fit.
        before = digest(job, before)
        status = kept_status(folder, before)
        if status is None:
            return False
        ledger.end(job, Outcome(status, kept=True))
    return True


@contextlib.contextmanager
def _showing_progress(jobs: Sequence[Job], ledger: Ledger) -> Iterator[None]:
    """A bar on a terminal; elsewhere, as in a log, a line for each job. Both give the time left."""
    seen, stop = ledger.numbers("ended"), threading.Event()
    at_first, began = len(seen), time.monotonic()
    layout = "{n_fmt}/{total_fmt} |{bar}| {elapsed}, {remaining} left"

    def show(job: Job, bar: tqdm) -> None:
        seen.add(job.number)
        bar.update()
        outcome = ledger.outcome(job.number)
        if outcome and not outcome.kept and (bar.disable or outcome.status != "ok"):
            left = (time.monotonic() - began) / (len(seen) - at_first) * (len(jobs) - len(seen))
            line = f"[{len(seen)}/{len(jobs)}, {tqdm.format_interval(left)} left] {job.name}: {outcome.status}"
            bar.write(line, file=sys.stderr)

    def follow() -> None:
        with progress_bar(len(jobs), layout, initial=at_first, smoothing=0.05, mininterval=0) as bar:
            last_look = False
            while not last_look:
                last_look = stop.wait(_POLL_SECONDS)
                for number in sorted(ledger.numbers("ended") - seen):
                    show(jobs[number], bar)
                bar.refresh()

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()
