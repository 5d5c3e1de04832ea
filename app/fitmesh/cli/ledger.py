"""What a batch has to do and how far it is, kept in its folder.

jobs.json lists the jobs. While they run, each leaves a note in .running/ when it starts and when it ends: files
reach us from a process that was killed and from another machine alike. At the end the notes move into jobs.json.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from fitmesh.cli.job import Job
from fitmesh.errors import InputError

LEDGER_VERSION = 1
Chain = list[Job]  # Jobs that run in order, each starting from the one before. Outside a sequence, one job.


@dataclass(frozen=True)
class Outcome:
    status: str  # ok, poor or failed
    message: str = ""  # Why it failed.
    kept: bool = False  # An earlier result was still good.


@dataclass(frozen=True)
class Entry:
    """A job as jobs.json lists it."""

    name: str
    source: str
    target: str
    labels: dict[str, str]
    outcome: Outcome | None  # None until it has ended.


@dataclass(frozen=True)
class Ledger:
    folder: Path

    @property
    def _list(self) -> Path:
        return self.folder / "jobs.json"

    @property
    def _notes(self) -> Path:
        return self.folder / ".running"

    @contextlib.contextmanager
    def opened(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Holds the folder for one command, so that a second cannot mix its notes with ours."""
        from filelock import FileLock, Timeout

        self.entries()  # Refuses a jobs.json that is not ours to replace.
        self._notes.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._notes / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another fit-mesh is writing to {self.folder}. Wait, or choose another output.") from None
        except NotImplementedError:
            pass  # Some cluster file systems have no locks, which is no reason to refuse.
        try:
            for stale in self._notes.glob("*.*"):
                stale.unlink()
            self._write_list(jobs)
            yield
        finally:
            self._write_list(jobs)
            shutil.rmtree(self._notes, ignore_errors=True)
            lock.release()

    def entries(self) -> list[Entry] | None:
        """The jobs of the last command, which may have been killed; None if there was none."""
        if not self._list.exists():
            return None
        try:
            stored = json.loads(self._list.read_bytes())
            if stored["fit-mesh jobs"] != LEDGER_VERSION:
                raise ValueError
            return [
                Entry(**{**entry, "outcome": Outcome(**entry["outcome"]) if entry["outcome"] else self.outcome(number)})
                for number, entry in enumerate(stored["jobs"])
            ]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self._list} is not a list of jobs that this fit-mesh wrote. Move it away.") from None

    def hand_over(self, chain: Chain) -> None:
        _write(self._notes / f"{chain[0].number}.chain", list(map(asdict, chain)))

    def take_over(self, number: int) -> Chain:
        """Empty if another worker was first."""
        try:
            taken = (self._notes / f"{number}.chain").replace(self._notes / f"{number}.taken")
        except FileNotFoundError:
            return []
        return [Job(**job) for job in json.loads(taken.read_bytes())]

    def start(self, job: Job) -> None:
        (self._notes / f"{job.number}.started").touch()

    def end(self, job: Job, outcome: Outcome) -> None:
        _write(self._notes / f"{job.number}.ended", asdict(outcome))

    def picture(self, name: str) -> Path:
        """Where a worker leaves a run's thumbnail, so that the summary need not draw them all on one core."""
        return self._notes / f"{hashlib.sha256(os.fsencode(name)).hexdigest()}.jpg"

    def numbers(self, state: str) -> set[int]:
        """The jobs that have "started", or "ended"."""
        return {int(name.partition(".")[0]) for name in os.listdir(self._notes) if name.endswith(f".{state}")}

    def outcome(self, number: int) -> Outcome | None:
        try:
            return Outcome(**json.loads((self._notes / f"{number}.ended").read_bytes()))
        except FileNotFoundError:
            return None

    def _write_list(self, jobs: Sequence[Job]) -> None:
        entries = [
            Entry(
                job.name, job.values["source"] or "", job.values["target"] or "", job.labels, self.outcome(job.number)
            )
            for job in jobs
        ]
        _write(self._list, {"fit-mesh jobs": LEDGER_VERSION, "jobs": list(map(asdict, entries))})


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=1).encode())
