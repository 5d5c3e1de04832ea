"""Where a batch's jobs run: in one worker process, or through a Hydra launcher. A job that dies stops no other."""

from __future__ import annotations

import contextlib
import copy
import functools
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from fitmesh.batch.compose import escaped
from fitmesh.batch.job import Job
from fitmesh.batch.ledger import Chain, Ledger
from fitmesh.batch.worker import end_with, run_chain
from fitmesh.errors import InputError

_LARGEST_ARRAY = 1000  # SLURM's default MaxArraySize admits no more tasks.


def launch(chains: list[Chain], ledger: Ledger, config: Any) -> None:
    """Returns when every job has ended."""
    config = copy.deepcopy(config)
    hydra = config.hydra  # A launcher's tasks are not the jobs, so Hydra's job machinery is off for them.
    hydra.output_subdir, hydra.job.chdir, hydra.job.env_set, hydra.callbacks = None, False, {}, {}
    hydra.job_logging = {"version": 1, "root": None}
    hydra.sweep.dir, hydra.sweep.subdir = escaped(str(ledger.folder)), ""
    kind = config.hydra.launcher._target_.rpartition(".")[2]
    if kind == "BasicLauncher":
        _run_in_a_worker(chains, ledger)
    elif kind == "JoblibLauncher":
        _run_with_joblib(chains, ledger, config)
    elif kind in ("SlurmLauncher", "LocalLauncher"):
        _run_with_submitit(chains, ledger, config, local=kind == "LocalLauncher")
    else:
        _send(chains, ledger, config)
        ledger.fail(chains, "The launcher did not run it.")


def _run_in_a_worker(chains: list[Chain], ledger: Ledger) -> None:
    while chains := ledger.unfinished(chains):
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=(chains, ledger, os.getpid()))
        with _starting_workers():
            worker.start()
        try:
            worker.join()
        finally:  # Only an interrupt finds it still alive.
            worker.terminate()
            worker.join(2)
            worker.kill()
        ledger.fail(chains, _cause_of_death(worker.exitcode or 0), most=1)


@contextlib.contextmanager
def _starting_workers() -> Iterator[None]:
    """Processes that start now ignore Ctrl-C, so that only the command answers it."""
    with contextlib.ExitStack() as undo:
        if sys.platform == "win32":
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        else:  # A blocked signal is delivered afterwards, whereas an ignored one would be lost.
            resource_tracker.ensure_running()  # Its own start unblocks the signal.
            blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked_before)
        yield


def _work(chains: list[Chain], ledger: Ledger, command: int) -> None:
    end_with(command)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Lets a save under way clear up.
    try:
        for chain in chains:
            run_chain(chain, ledger)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python would print an exception that interrupts its exit.


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"Its process ended with status {code}."
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"Its process was killed by {name}{', perhaps for lack of memory' * (name == 'SIGKILL')}."


def _run_with_joblib(chains: list[Chain], ledger: Ledger, config: Any) -> None:
    import joblib
    from joblib.externals.loky.backend import resource_tracker as loky_tracker
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    if config.hydra.launcher.n_jobs == 0:
        raise InputError("hydra.launcher.n_jobs must be a count of workers, or -1 for one a core.")
    workers = min(joblib.effective_n_jobs(config.hydra.launcher.n_jobs), len(chains))
    if workers == 1:
        return _run_in_a_worker(chains, ledger)  # joblib would use the command's own process.
    config.hydra.launcher.n_jobs, config.hydra.launcher.batch_size = workers, "1"
    chains = _with_threads(chains, joblib.cpu_count() // workers)
    while chains := ledger.unfinished(chains):
        try:
            loky_tracker.ensure_running()
            with _starting_workers():  # joblib keeps this pool, and starts none while it serves.
                joblib.Parallel(workers)(joblib.delayed(int)() for _ in range(workers))
            _send(chains, ledger, config, workers)
        except TerminatedWorkerError:
            # One death ends the whole pool. Running each job that was under way alone shows whose it was.
            taken, chains = ledger.numbers("taken"), ledger.unfinished(chains)
            _run_in_a_worker([chain for chain in chains if chain[0].number in taken] or chains[:1], ledger)


def _run_with_submitit(chains: list[Chain], ledger: Ledger, config: Any, local: bool) -> None:
    import joblib
    import submitit

    cores = config.hydra.launcher.cpus_per_task or 1
    at_once = max(joblib.cpu_count() // cores, 1) if local else _LARGEST_ARRAY  # The local executor has no queue.
    logs = Path(config.hydra.launcher.submitit_folder.partition("%")[0])
    for first in range(0, len(chains), at_once):
        part, earlier = _with_threads(chains[first : first + at_once], cores), set(logs.rglob("*_submitted.pkl"))
        try:
            _send(part, ledger, config)
        except (RuntimeError, OSError) as problem:
            sent = set(logs.rglob("*_submitted.pkl")) - earlier
            if not sent:
                cause = " ".join(str(problem).split())
                raise InputError(f"The jobs could not be submitted: {cause}") from None
            for task in sent:  # The launcher gives up at the first task that dies, while the others run on.
                name = task.name.removesuffix("_submitted.pkl")
                if local:  # A local job is named after its process, and only its first handle can wait for it.
                    with contextlib.suppress(ChildProcessError):
                        os.waitpid(int(name), 0)
                else:
                    submitit.SlurmJob(task.parent, name).wait()
        ledger.fail(part, f"Its task was killed, or ran out of time or memory. The logs are in {logs}.")


def _send(chains: list[Chain], ledger: Ledger, config: Any, workers: int = 0) -> None:
    """The jobs are composed already, so they travel by the ledger. Each chain is one task of the launcher.

    With `workers` on this machine, there are only that many tasks, and each takes the next chain when it is free:
    Hydra composes its config anew for every task, which would cost a fifth of a fit's time.
    """
    for chain in chains:
        ledger.hand_over(chain)
    numbers = [chain[0].number for chain in chains]
    shares = [numbers] * workers or [[number] for number in numbers]
    task = functools.partial(_task, ledger, shares, os.getcwd(), os.getpid() if workers else None)
    context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
    launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=task, config=config)
    for result in launcher.launch([[] for _ in shares], initial_job_idx=0):
        result.return_value  # noqa: B018  Raises what the task raised.


def _task(ledger: Ledger, shares: list[list[int]], working_directory: str, command: int | None, config: Any) -> None:
    if command:
        end_with(command)
    os.chdir(working_directory)
    if working_directory not in sys.path:
        sys.path.append(working_directory)
    for number in shares[HydraConfig.get().job.num]:
        run_chain(ledger.take_over(number), ledger)


def _with_threads(chains: list[Chain], share: int) -> list[Chain]:
    """threads=auto is the worker's share of the cores."""

    def shared(job: Job) -> Job:
        return replace(job, values={**job.values, "threads": max(share, 1)}) if job.values["threads"] == "auto" else job

    return [list(map(shared, chain)) for chain in chains]
