"""jobs.json, which lists a batch's jobs, and the notes in .running/ that they leave until the batch ends."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.runs.ownership import JOBS
from fitmesh.runs.publishing import publishing

LEDGER_VERSION = 1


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
    take: int = 0  # Which of the batch's sequences it is a frame of, from 1.
    fps: float = 0  # That sequence's frames a second.


@dataclass(frozen=True)
class JobList:
    folder: Path

    @property
    def _list(self) -> Path:
        return self.folder / "jobs.json"

    @property
    def _notes(self) -> Path:
        return self.folder / ".running"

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

    def write(self, entries: list[Entry]) -> None:
        stored = {"fit-mesh jobs": LEDGER_VERSION, "jobs": list(map(asdict, entries))}
        with publishing(self.folder, JOBS) as stage:
            (stage / self._list.name).write_text(json.dumps(stored, indent=1))

    def mark(self, entry: Entry) -> None:
        """For a job that was fitted again outside its batch."""
        self.write([entry if old.name == entry.name else old for old in self.entries() or []])

    def picture(self, name: str) -> Path:
        """Where a worker leaves a run's thumbnail, so that the summary need not draw them all on one core."""
        return self._notes / f"{hashlib.sha256(os.fsencode(name)).hexdigest()}.jpg"

    def outcome(self, number: int) -> Outcome | None:
        try:
            return Outcome(**json.loads((self._notes / f"{number}.ended").read_bytes()))
        except FileNotFoundError:
            return None
