"""The fits of a sequence as animation files."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.meshes import read_file
from fitmesh.io.shape_file import Paint
from fitmesh.io.takes.glb import write_glb
from fitmesh.io.takes.pc2 import write_pc2
from fitmesh.io.takes.take import Take
from fitmesh.io.takes.usd import write_usd
from fitmesh.io.terminal import first_few
from fitmesh.io.winding import REVERSED
from fitmesh.runs.folder import load_run
from fitmesh.runs.ownership import RUN, own_files
from fitmesh.runs.run import Run
from fitmesh.study.job_list import JobList
from fitmesh.study.shape_model import Stack
from fitmesh.visuals.summary_rows import Row
from fitmesh.visuals.take_player import Played, played


def take_files(count: int) -> list[str]:
    """The names of the files of so many sequences."""
    suffixes = (".glb", ".pc2", *[".usdc"] * bool(find_spec("pxr")))
    return [stem + suffix for stem in _stems(count) for suffix in suffixes]


def write_takes(
    folder: Path, rows: Sequence[Row], stage: Path, play: bool
) -> tuple[list[str], list[str], list[Played]]:
    """Returns the files, what is to be said about them, and each take as the page plays it."""
    sequences: dict[tuple[int, float], list[Row]] = {}
    for entry, row in zip(JobList(folder).entries() or [], rows):
        if entry.take:
            sequences.setdefault((entry.take, entry.fps), []).append(row)
    notes, shown = [], []
    for stem, ((_, fps), frames) in zip(_stems(len(sequences)), sequences.items()):
        if not (start := next((row.name for row in frames if row.report), None)):
            notes.append(f"There is no {stem}, since no frame has a result.")
            continue
        run = load_run(folder / start)
        with tempfile.TemporaryFile(dir=stage) as file:
            stack = Stack(file, len(frames), len(run.fit.vertices))
            gaps = _fill(stack, folder, frames, run)
            take = Take(stack, [row.name for row in frames], fps, *_surface(folder / start, run))
            notes += [f"{stem} is the sequence of {start}."] * (len(sequences) > 1)
            notes += [f"In {stem}, these frames are made from their neighbours: {first_few(gaps)}."] * bool(gaps)
            notes += _write(stage, stem, take)
            if play:
                shown.append(played(stem, take, run, [row.status for row in frames]))
    return [name for name in take_files(len(sequences)) if (stage / name).exists()], notes, shown


def _stems(count: int) -> list[str]:
    return ["take"] if count == 1 else [f"take-{number + 1}" for number in range(count)]


def _fill(stack: Stack, folder: Path, frames: Sequence[Row], first: Run) -> list[str]:
    """A frame with no fit of this source is interpolated, so that the take keeps its time. Returns those frames."""
    known = []
    for place, row in enumerate(frames):
        if row.report and np.array_equal((run := load_run(folder / row.name)).source.vertices, first.source.vertices):
            stack[place] = run.fit.vertices
            known.append(place)
    gaps = sorted(set(range(len(frames))) - set(known))
    for place, after in zip(gaps, np.searchsorted(known, gaps)):
        start, end = known[max(after - 1, 0)], known[min(after, len(known) - 1)]
        stack[place] = stack[start] + (stack[end] - stack[start]) * ((place - start) / (end - start or 1))
    return [frames[place].name for place in gaps]


def _surface(folder: Path, run: Run) -> tuple[np.ndarray, Paint]:
    """The faces and the paint of the fitted file; or the source's bare faces, if that file was changed or removed."""
    for name in own_files(folder, RUN):
        with suppress(InputError):
            if name.startswith("fitted.") and (file := read_file(folder / name)).suffix != ".stl":
                file.read_side_files()
                if file.vertices.shape == run.fit.vertices.shape:
                    return file.faces, file.paint()
    return run.source.faces[:, REVERSED] if run.mirrored else run.source.faces, Paint()


def _write(stage: Path, stem: str, take: Take) -> list[str]:
    write_pc2(stage / f"{stem}.pc2", take)
    with suppress(ImportError):
        write_usd(stage / f"{stem}.usdc", take)
    try:
        write_glb(stage / f"{stem}.glb", take)
    except OverflowError:
        return [f"There is no {stem}.glb, since a GLB holds at most 4 GB."]
    return []
