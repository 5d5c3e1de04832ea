"""A batch's landmarks on the mean of its atlas."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.landmarks import list_bytes
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.runs.folder import load_run
from fitmesh.study.consensus import combine
from fitmesh.study.landmark_tables import placed_landmarks
from fitmesh.transfer.carrier import Carrier
from fitmesh.visuals.summary_rows import Row

MEAN_LANDMARKS = "mean_landmarks.csv"
_ENOUGH = 9  # Specimens, to carry the landmarks back from.


def on_the_template(folder: Path, all_rows: Sequence[Row], rows: Sequence[Row]) -> PointList | None:
    """Carried back through the closest of these fits, so that other templates' landmarks count too."""
    placed = {row.name: marks for group, marks in placed_landmarks(all_rows).values() for row in group}
    closest = sorted((row for row in rows if row.name in placed), key=Row.badness, reverse=True)
    estimates = []
    for row in closest[:_ENOUGH]:
        run, marks = load_run(folder / row.name), placed[row.name]
        estimates.append(
            Carrier(run.fit.vertices, run.source.faces, run.source.vertices, run.mirrored).move(marks.values)[0]
        )
    return marks.at(combine(estimates)[0], run.source.space, system=None, mirrored=False) if estimates else None


def mean_landmarks(marks: PointList, source: Shape, mean: np.ndarray) -> bytes:
    positions = Carrier(source.vertices, source.faces, mean).move(marks.values)[0]
    return list_bytes(Path(MEAN_LANDMARKS), marks, positions, source.space)
