"""A batch's fits as one array, and their mean. One fit is in memory at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitmesh.geometry.procrustes import superimposed
from fitmesh.io.heat import heat_colours
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.terminal import first_few
from fitmesh.runs.folder import load_run
from fitmesh.study.shape_model import Stack, distinct, procrustes_mean
from fitmesh.visuals.summary_rows import Row

STACK, MEAN = "stacked_vertices.npy", "mean_shape.ply"


def write_shapes(folder: Path, rows: Sequence[Row], stage: Path) -> tuple[list[str], list[str]]:
    """Returns the runs in the stack, and what was left out of the mean, or why there is none."""
    done = [row for row in rows if row.report]
    if not done:
        return [], ["There is no mean shape, since no run has a result."]
    if len({row.source for row in done}) > 1:
        return [], ["There is no mean shape, since the runs have different sources."]
    if len({row.target for row in rows}) < len(rows):
        return [], ["There is no mean shape, since a target was fitted more than once."]
    source = load_run(folder / done[0].name).source
    names, (firsts, places) = [row.name for row in done], distinct(source.vertices)
    with open(stage / STACK, "w+b") as file:
        stack = Stack(file, len(done), len(source.vertices))
        for place, row in enumerate(done):
            run = load_run(folder / row.name)
            if not np.array_equal(run.source.vertices, source.vertices):
                file.close()
                (stage / STACK).unlink()
                return [], [f"There is no mean shape, since the source changed between {done[0].name} and {row.name}."]
            stack[place] = run.fit.vertices
        if not (trusted := sum(row.status == "ok" for row in done)):
            return names, ["There is no mean shape, since every fit is poor."]
        fits, rest = _Trusted(stack, done, firsts), source.vertices[firsts]
        mean = superimposed(procrustes_mean(fits, rest), rest)
        spread = np.sqrt(sum(((superimposed(fit, mean) - mean) ** 2).sum(axis=1) for fit in fits) / trusted)[places]
    heat = heat_colours(spread, spread.max() or 1.0)
    (stage / MEAN).write_bytes(new_ply(mean[places], source.faces, heat, run.source.space, spread=spread))
    left_out = [f"{row.name} ({row.status})" for row in rows if row.status != "ok"]
    return names, [f"Left out of the mean shape: {first_few(left_out, 100)}."] * bool(left_out)


@dataclass(frozen=True)
class _Trusted:
    """The fits that are ok. Mirrored ones are reflected back."""

    stack: Stack
    rows: Sequence[Row]
    vertices: np.ndarray  # Those that count.

    def __iter__(self) -> Iterator[np.ndarray]:
        for place, row in enumerate(self.rows):
            if row.status == "ok":
                yield self.stack[place][self.vertices] * (-1 if row.mirrored else 1)
