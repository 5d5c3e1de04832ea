"""Fits of a batch's mean to its targets, until the template has left no trace. They are kept for the next atlas."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.reading import counted
from fitmesh.io.regions import KINDS, read_regions
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.terminal import first_few
from fitmesh.registration.options import Options, parse_options
from fitmesh.registration.records import Regions
from fitmesh.runs.folder import load_run
from fitmesh.runs.migration import Record
from fitmesh.runs.run import Run
from fitmesh.study.shape_model import Stack, aligned, distinct, procrustes_mean

FITS, MADE_OF = "fits.npy", "fits.json"
_AT_REST = 0.1  # The mean is at rest once a round moves it by this share of the specimens' distance from it.


def hand(mirrored: bool) -> int:
    """A mirrored specimen is reflected back, through the origin."""
    return -1 if mirrored else 1


def unbias(
    stack: Stack, folders: list[Path], first: Run, file: ShapeFile | None, rounds: int, watch: Callable[[], object]
) -> list[str]:
    """Replaces the fits by those of their mean. Returns notes."""
    from fitmesh.registration.pipeline import register
    from fitmesh.registration.preprocess.template import prepare_template

    source, keys = first.source, {entry.name for entry in fields(Options)}
    options = parse_options({key: first.config[key] for key in keys & first.config.keys()} | {"mirror": False})
    given = {kind: first.config["regions"][kind] for kind in KINDS}
    try:
        regions, notes = read_regions(given, len(source.vertices), file.groups if file else dict)
    except InputError as problem:
        regions, notes = Regions(), [f"The mean was fitted without the batch's regions: {problem}"]
    firsts, places = distinct(source.vertices)
    mean, kept, number, moved = procrustes_mean(stack, source.vertices[firsts]), dict[str, None](), 0, np.inf
    while number < rounds and moved >= _AT_REST:
        number += 1
        rest = superimposed(mean, source.vertices[firsts])[places]
        rest[regions.fixed] = source.vertices[regions.fixed]
        template = prepare_template(replace(source, vertices=rest), regions, options)
        for place, folder in enumerate(folders):
            run = load_run(folder)
            sign = hand(run.mirrored)
            target = replace(run.target, vertices=sign * run.target.vertices, faces=run.target.faces[:, ::sign])
            marks = run.landmarks and replace(run.landmarks, points=sign * run.landmarks.points)
            fit = register(template, target, marks, options, start=stack[place][places])
            if fit.report["status"] == "ok" or run.fit.report["status"] != "ok":
                stack[place] = fit.vertices[firsts]
            else:
                kept[folder.name] = None
            watch()
        before, mean = mean, procrustes_mean(stack, mean)
        spread = np.sqrt(np.mean([((aligned(shape, mean) - mean) ** 2).sum() for shape in stack]))
        moved = np.linalg.norm(mean - before) / max(spread, 1e-3)
    state = "came to rest" if moved < _AT_REST else "was not yet at rest"
    notes.insert(
        0,
        f"The mean {state} after {counted(number, 'round')}: the last moved it by {moved:.0%} of the spread.",
    )
    return notes + [f"The mean fitted these poorly, so their earlier fits count: {first_few(list(kept))}."] * bool(kept)


@dataclass
class Refits:
    """An atlas's own fits, in the scans' frames. With them, an atlas for another table or option costs no fit."""

    scratch: IO[bytes]
    made_of: list[Any]  # All that they depend on, as JSON.
    mirrored: list[bool]
    source: np.ndarray  # (N,3)

    def restore(self, stack: Stack, atlas: Path, ours: Record) -> list[str]:
        """Fills the stack from the last atlas and returns its notes; or nothing, if it was made of other fits."""
        if not (ours.get(FITS) and ours.get(MADE_OF)):  # Without a hash, they may have been edited.
            return []
        if (earlier := json.loads((atlas / MADE_OF).read_bytes()))["made_of"] != self.made_of:
            return []
        firsts = distinct(self.source)[0]
        for place, mirrored in enumerate(self.mirrored):  # Mapped anew each time, since mapped pages stay resident.
            stack[place] = hand(mirrored) * np.load(atlas / FITS, mmap_mode="r")[place, firsts]
        return earlier["notes"]

    def keep(self, stack: Stack) -> None:
        kept, places = Stack(self.scratch, stack.count, len(self.source)), distinct(self.source)[1]
        for place, (mirrored, shape) in enumerate(zip(self.mirrored, stack)):
            kept[place] = hand(mirrored) * shape[places]

    def write(self, stage: Path, notes: list[str]) -> None:
        (stage / MADE_OF).write_bytes(json.dumps({"made_of": self.made_of, "notes": notes}).encode())
        self.scratch.seek(0)
        with open(stage / FITS, "wb") as file:
            shutil.copyfileobj(self.scratch, file)
