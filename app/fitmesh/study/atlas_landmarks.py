"""A batch's landmarks on the mean of its atlas, and on each specimen after groupwise refinement."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.landmarks import list_bytes
from fitmesh.io.landmarks.plain import table_rows
from fitmesh.io.landmarks.tps import new_tps
from fitmesh.io.tables.spreadsheet import csv_bytes
from fitmesh.runs.carried import LANDMARKS
from fitmesh.study.consensus import combine
from fitmesh.study.landmark_tables import TPS, Placed
from fitmesh.transfer.carrier import Carrier
from fitmesh.visuals.summary_rows import Row

MEAN_LANDMARKS = "mean_landmarks.csv"
LANDMARK_FILES = LANDMARKS, TPS, MEAN_LANDMARKS
_ENOUGH = 25  # Specimens, to carry the landmarks back from.


def atlas_landmarks(
    placed: dict[str, Placed], rows: Sequence[Row], mean: Shape, fit_of: Callable[[str], np.ndarray], is_refined: bool
) -> dict[str, bytes]:
    """`placed` are the batch's, and `rows` the atlas's. A specimen that is not in the atlas keeps its landmarks.

    The vertices drift a little along the surface with each round, so the landmarks do not ride on them. They are
    carried back to the mean from the specimens, of which the template counts as much as all others together.
    """
    by_name = {row.name: row for row in rows}
    runs = {name: (run, by_name[run.name]) for name, one in placed.items() for run in one.runs if run.name in by_name}
    templates = [name for name, (run, _) in runs.items() if os.path.abspath(run.source) == os.path.abspath(run.target)]
    others = sorted(runs.keys() - templates, key=lambda name: (runs[name][0].badness(), name))[-_ENOUGH:]

    def carried_back(name: str) -> np.ndarray:
        row = runs[name][1]
        carrier = Carrier(fit_of(row.name), mean.faces, mean.vertices, row.mirrored)
        return carrier.move(placed[name].marks.values, picked=True)[0]

    points = np.mean([combine([*map(carried_back, names)])[0] for names in (templates, others) if names], axis=0)
    lists = {name: one.marks for name, one in placed.items()}
    good = {name: one.runs[0].status == "ok" for name, one in placed.items()}
    for name, (before, now) in runs.items():
        if is_refined and name not in templates:
            values = Carrier(mean.vertices, mean.faces, fit_of(now.name), now.mirrored).move(points, picked=True)[0]
            mirrored = lists[name].mirrored != (now.mirrored != before.mirrored)
            lists[name], good[name] = replace(lists[name], values=values, mirrored=mirrored), now.status == "ok"
    on_mean = replace(next(iter(lists.values())), system=None, mirrored=False)
    return {
        LANDMARKS: csv_bytes(table_rows(lists, long=True)),
        TPS: new_tps({name: marks for name, marks in lists.items() if good[name]}),
        MEAN_LANDMARKS: list_bytes(Path(MEAN_LANDMARKS), on_mean, points, mean.space),
    }
