"""What a batch has to do and how far it is, kept in its folder.

jobs.json lists the jobs. While they run, each leaves a note in .running/ when it ends: files reach us from a
process that was killed and from another machine alike. At the end the notes move into jobs.json.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from fitmesh.batch.job import Job, sequences
from fitmesh.runs.publishing import locked, rewrite
from fitmesh.study.job_list import Entry, JobList, Outcome

Chain = list[Job]  # Jobs that run in order, each starting from the one before. Outside a sequence, one job.


class Ledger(JobList):
    @contextlib.contextmanager
    def opened(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Holds the folder for one command, so that a second cannot mix its notes with ours."""
        with locked(self._notes, self.folder), contextlib.ExitStack() as ending:
            ending.callback(shutil.rmtree, self._notes, ignore_errors=True)
            for stale in self._notes.glob("*.*"):
                stale.unlink()
            self._write_list(jobs)
            ending.callback(self._write_list, jobs)
            yield

    def hand_over(self, chain: Chain) -> None:
        rewrite(self._notes / f"{chain[0].number}.chain", json.dumps(list(map(asdict, chain))).encode())

    def take_over(self, number: int) -> Chain:
        """Empty if another worker was first."""
        try:
            taken = (self._notes / f"{number}.chain").replace(self._notes / f"{number}.taken")
        except FileNotFoundError:
            return []
        return [Job(**job) for job in json.loads(taken.read_bytes())]

    def end(self, job: Job, outcome: Outcome) -> None:
        rewrite(self._notes / f"{job.number}.ended", json.dumps(asdict(outcome)).encode())

    def numbers(self, state: str) -> set[int]:
        """The jobs that have "ended", or the first of each chain that was "taken"."""
        return {int(name.partition(".")[0]) for name in os.listdir(self._notes) if name.endswith(f".{state}")}

    def unfinished(self, chains: Sequence[Chain]) -> list[Chain]:
        ended = self.numbers("ended")
        return [chain for chain in chains if any(job.number not in ended for job in chain)]

    def fail(self, chains: Sequence[Chain], cause: str, most: int | None = None) -> None:
        """Ends the jobs that have not ended, or only the first `most` of them."""
        ended = self.numbers("ended")
        for job in [job for chain in chains for job in chain if job.number not in ended][:most]:
            self.end(job, Outcome("failed", cause))

    def _write_list(self, jobs: Sequence[Job]) -> None:
        takes = {key: (number, fps) for number, (key, fps) in enumerate(sequences(jobs).items(), 1)}

        def entry(job: Job) -> Entry:
            source, target = (job.values[key] or "" for key in ("source", "target"))
            take, fps = takes.get(job.sequence, (0, 0))
            return Entry(job.name, source, target, job.labels, self.outcome(job.number), take, fps)

        self.write(list(map(entry, jobs)))
