"""Groupwise refinement: a batch's fits are reviewed through each other, and then fitted again from their mean."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.paths import name_files
from fitmesh.io.terminal import first_few
from fitmesh.runs.migration import Record
from fitmesh.runs.ownership import ATLAS
from fitmesh.runs.run import METHOD
from fitmesh.study.outdated import stamp
from fitmesh.study.review import CORRECTED, DOUBTED, RESCUED, review
from fitmesh.study.shape_model import Stack
from fitmesh.study.unbias import KEPT, unbias
from fitmesh.study.workshop import Workshop
from fitmesh.visuals.summary_rows import Row

FITS, MADE_OF = "fits.npy", "fits.json"
_NOTES = {
    RESCUED: "These poor fits were rescued through similar specimens: {}.",
    CORRECTED: "Similar specimens agree that these fits were wrong, so the atlas has others in their place: {}.",
    DOUBTED: "Similar specimens fit these in other ways, and do not agree, so look at their fits: {}.",
    KEPT: "The mean fitted these poorly, so their earlier fits count: {}.",
}


@dataclass(frozen=True)
class Refined:
    """The runs that an atlas is made of. It keeps them, so that one for another table or option costs no fit."""

    made_of: list[Any]  # All that they depend on, as JSON.
    verdicts: dict[str, tuple[str, bool]]  # Each run's status now, and whether it is mirrored.
    notes: list[str]
    vertices: Callable[[str], np.ndarray]  # A run's (N,3) fit, in its scan's frame.

    def rows(self, rows: Sequence[Row]) -> list[Row]:
        def revised(row: Row, status: str, mirrored: bool) -> Row:
            return replace(row, status=status, report={**(row.report or {}), "mirrored": mirrored})

        return [revised(row, *self.verdicts[row.name]) if row.name in self.verdicts else row for row in rows]

    def write(self, stage: Path, count: int) -> None:
        """`count` is that of the vertices."""
        about = {"made_of": self.made_of, "verdicts": self.verdicts, "notes": self.notes}
        (stage / MADE_OF).write_bytes(json.dumps(about).encode())
        with open(stage / FITS, "wb") as file:
            stack = Stack(file, len(self.verdicts), count)
            for place, name in enumerate(self.verdicts):
                stack[place] = self.vertices(name)


@contextmanager
def refined(work: Workshop, all_rows: Sequence[Row], rounds: int, keep_poor: bool, ours: Record) -> Iterator[Refined]:
    """`ours` are the last atlas's files."""
    atlas, made_of = work.batch / ATLAS, [stamp(all_rows), work.names, rounds, keep_poor, METHOD]
    numbers = {name: number for number, name in enumerate(work.names)}
    is_intact = ours.get(FITS) and ours.get(MADE_OF)  # Without a hash, they may have been edited.
    earlier = json.loads((atlas / MADE_OF).read_bytes()) if is_intact else {}
    if not rounds:
        yield Refined(made_of, {}, [], lambda name: work.first_fit(numbers[name]).vertices)
        return
    if earlier.get("made_of") == made_of:
        places = {name: place for place, name in enumerate(earlier["verdicts"])}
        # The file is mapped anew each time, since mapped pages stay resident.
        yield Refined(**earlier, vertices=lambda name: np.array(np.load(atlas / FITS, mmap_mode="r")[places[name]]))
        return
    with work.opened(made_of):
        rows = [row for row in all_rows if row.name in numbers]
        review(work, rows)
        chosen = [number for number in numbers.values() if keep_poor or work[number].status == "ok"]
        notes = [unbias(work, chosen, rounds), *work.notes]
        stems, verdicts, findings = name_files(row.target for row in rows), {}, dict[str, list[str]]()
        for row, estimate in ((rows[number], work[number]) for number in chosen):
            verdicts[row.name] = estimate.status, estimate.mirrored
            findings.setdefault(estimate.finding, []).append(stems[row.target])
        notes += [note.format(first_few(findings[kind], 100)) for kind, note in _NOTES.items() if kind in findings]
        yield Refined(made_of, verdicts, notes, lambda name: work[numbers[name]].vertices)
