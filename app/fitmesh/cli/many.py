"""A batch or sweep: keep what is still good, launch the rest, show progress and sum up."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from fitmesh.api import Fitter
from fitmesh.batch.earlier import set_aside_in_batch
from fitmesh.batch.fingerprint import is_of_another_method, kept_status
from fitmesh.batch.hydra_jobs import as_multirun
from fitmesh.batch.job import Job, sequences
from fitmesh.batch.launch import launch
from fitmesh.batch.ledger import Chain, Ledger
from fitmesh.batch.plan import Plan
from fitmesh.batch.worker import due
from fitmesh.cli.console import Exit
from fitmesh.cli.progress import showing_progress
from fitmesh.errors import InputError
from fitmesh.io.inputs import check_pairs_with_all, check_template_landmarks
from fitmesh.io.keys import INPUT_KEYS
from fitmesh.io.reading import counted
from fitmesh.io.terminal import complain, first_few, say
from fitmesh.study.job_list import Outcome
from fitmesh.study.landmark_tables import TABLES
from fitmesh.study.rows import read_rows
from fitmesh.study.summary import check_folder, summarise
from fitmesh.study.takes import take_files
from fitmesh.study.weights import WEIGHTS
from fitmesh.visuals.summary_rows import Row


def fit_many(plan: Plan) -> Exit:
    began, ledger = time.perf_counter(), Ledger(plan.folder)
    _check_templates([job for job in plan.jobs if not job.refusal])
    aside = set_aside_in_batch(plan.folder, plan.jobs) if plan.is_default else []
    inputs = {Path(job.values[key]) for job in plan.jobs for key in (*INPUT_KEYS, "jobs") if job.values[key]}
    tables = TABLES * any(job.carries for job in plan.jobs) + (WEIGHTS,) * any(job.values["model"] for job in plan.jobs)
    check_folder(plan.folder, inputs, (*tables, *take_files(len(sequences(plan.jobs)))))
    try:
        with as_multirun(plan.config), ledger.opened(plan.jobs):
            chains = _chains_to_run(plan.jobs, ledger)
            if stale := [job.name for c in chains for job in c if is_of_another_method(plan.folder / job.name)]:
                complain(f"Another version of the method fitted these, so they are done again: {first_few(stale)}")
            with showing_progress(plan.jobs, ledger):
                if chains:
                    launch(chains, ledger, plan.config)
            written = summarise(plan.folder, pictures=any(job.values["visuals"] != "none" for job in plan.jobs))
    except OSError as problem:
        raise InputError(f"{plan.folder} cannot be written: {problem.strerror or problem}.") from None
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Finished results are intact; run the same command to go on.") from None

    rows, kept = read_rows(plan.folder), sum(e.outcome.kept for e in ledger.entries() or [] if e.outcome)
    counts = Counter(row.status for row in rows)
    verdicts = ", ".join(f"{counts[status]} {status}" for status in ("ok", "poor", "failed") if counts[status])
    already = f" ({kept} done before)" if kept else ""
    say(f"{counted(len(rows), 'job')} in {tqdm.format_interval(time.perf_counter() - began)}: {verdicts}{already}")
    say("\n".join([str(written), *aside]))
    _print_warnings(rows)
    poor = [job for job, row in zip(plan.jobs, rows) if row.status == "poor"]
    if poor:
        complain(f"Warning: these fits are poor: {first_few([job.name for job in poor])}")
    for row in rows:
        if row.status == "failed":
            complain(f"Failed: {row.name}: {row.message}")
    if counts["failed"]:
        return Exit.JOBS_FAILED
    return Exit.POOR if any(job.values["strict"] for job in poor) else Exit.OK


def _print_warnings(rows: Sequence[Row]) -> None:
    """Warnings that differ only in their numbers and in the scan's name share a line, which quotes the first."""
    alike: dict[str, list[tuple[str, str]]] = {}
    for row in rows:
        scan = "|".join(map(re.escape, (row.target, Path(row.target).name, Path(row.target).stem)))
        for warning in row.report["warnings"] if row.report else ():
            gist = re.sub(rf"(?<!\w)({scan})(?=[.:,])|[-+]?\d([\d.,]*\d)?(e[-+]?\d+)?", "#", warning)
            alike.setdefault(gist, []).append((row.name, warning))
    for group in alike.values():
        names, (first, warning) = list(dict(group)), group[0]
        example = f" (as for {first}; the summary has each)" if len({text for _, text in group}) > 1 else ""
        complain(f"Warning for {first_few(names)}: {warning}{example}")


def _check_templates(jobs: Sequence[Job]) -> None:
    """What would fail every job is one refusal, and so are landmarks that do not lie on a template of several jobs."""
    uses = Counter((job.values["source"], job.values["source_landmarks"]) for job in jobs)
    for (source, landmarks), count in uses.items():
        if landmarks and (count > 1 or len(uses) == 1):
            check_template_landmarks(source, landmarks)
    partners: dict[tuple[str, str], set[tuple[str, str]]] = {}  # For a scan's list and that scan, the templates'.
    for values in (job.values for job in jobs if job.values["source_landmarks"]):
        if given := values["target_landmarks"] or values["manual_landmarks"]:
            partners.setdefault((given, values["target"]), set()).add((values["source_landmarks"], values["source"]))
    for (given, target), templates in partners.items():
        check_pairs_with_all(given, target, templates)
    refusals = []
    for job in {repr((job.values["source"], job.options)): job for job in jobs}.values():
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
            mended = kept_status(ledger.folder / job.name, job)
            ledger.end(job, Outcome(mended, kept=True) if mended else Outcome("failed", job.refusal))
        else:
            chains.setdefault(job.sequence if job.values["sequence"] else job.number, []).append(job)
    # A new batch need not hash every target before its first fit.
    return [c for c in chains.values() if not (ledger.folder / c[0].name).exists() or next(due(c, ledger), None)]
