"""One fit that the command is to do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fitmesh.io.keys import KEYS_OF_A_TARGET, nest

COMMAND_KEYS = ("output", "jobs", "sequence", "fps", "strict", "live")  # These steer the command and change no fit.


@dataclass(frozen=True)
class Job:
    values: dict[str, Any]  # Every key, dotted.
    labels: dict[str, str] = field(default_factory=dict)  # The settings that tell it from the other jobs.
    name: str = ""  # Its run folder, within the batch's.
    number: int = 0
    sequence: str = ""  # Jobs that share this are the frames of one sequence.
    refusal: str | None = None  # Why it cannot be tried.
    hydra: dict[str, Any] | None = None  # Its "settings" and the "config_dir", if Hydra is to run it.

    @property
    def options(self) -> dict[str, Any]:
        """What a Fitter takes beside the source: all that is the same for many targets."""
        apart = ("source", "target", "source_landmarks", "refine", *KEYS_OF_A_TARGET, *COMMAND_KEYS)
        return nest({key: value for key, value in self.values.items() if key not in apart})

    @property
    def carries(self) -> bool:
        """Whether it places the source's landmarks on the target."""
        return bool(self.values["source_landmarks"] and not self.values["target_landmarks"] and not self.refusal)

    @property
    def is_guided(self) -> bool:
        return bool(self.values["landmarks"] or self.values["target_landmarks"])

    @property
    def marks(self) -> dict[str, Any]:
        """What one fit takes beside the target."""
        keys = "source_landmarks", "refine", *KEYS_OF_A_TARGET
        return {key.removeprefix("regions."): self.values[key] for key in keys}


def sequences(jobs: Iterable[Job]) -> dict[str, float]:
    """The frames a second of each sequence."""
    return {job.sequence: job.values["fps"] for job in jobs if job.values["sequence"]}
