"""atlas.html: the shape space with its specimens, and the mean in 3D with a slider for each mode."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.visuals.charts import named_dots
from fitmesh.visuals.html import document, packed_indices, packed_positions
from fitmesh.visuals.scene import FIT_COLOUR, Placement, framing, lighten
from fitmesh.visuals.upright import upright
from fitmesh.visuals.words import percent


@dataclass(frozen=True)
class ShapeSpace:
    mean: Shape
    modes: np.ndarray  # (M,N,3) of unit length
    shares: np.ndarray  # (M,) of the variance
    scores: np.ndarray  # (K,M)
    names: list[str]  # (K,)
    runs: list[str]  # (K,) their folders in the batch
    outlier_scores: np.ndarray  # (K,)
    is_outlier: np.ndarray  # (K,)


def atlas_page(batch: Path, space: ShapeSpace, files: Sequence[str], notes: Sequence[str]) -> str:
    light = lighten(space.mean)
    mean = space.mean.vertices[light.kept]
    place, deviations = Placement.around(mean, upright(mean, light.faces)), space.scores.std(axis=0, ddof=1)
    modes = (sd * mode[light.kept] @ (place.rotation.T / place.diagonal) for sd, mode in zip(deviations, space.modes))
    labels = [f"PC{number} ({percent(share)})" for number, share in enumerate(space.shares, 1)]
    scores, axes = np.c_[space.scores, np.zeros((len(space.names), 2))], [*labels, "", ""]
    planes = [(0, 1), *[(0, 2)] * (len(labels) > 2)]
    pages = (f"{run}/report.html" for run in space.runs)
    lines = zip(range(len(space.names)), space.names, pages, space.outlier_scores, space.is_outlier)
    return document(
        "atlas.html",
        f"Atlas of {Path(os.path.abspath(batch)).name}",
        ("gl.js", "orbit.js", "atlas.js"),
        ("atlas.css",),
        files=files,
        notes=notes,
        labels=labels,
        plots=[named_dots(scores[:, [a, b]], space.names, space.is_outlier, axes[a], axes[b]) for a, b in planes],
        lines=[
            (number, name, f"../{page}" if (batch / page).exists() else "", score, is_outlier)
            for number, name, page, score, is_outlier in sorted(lines, key=lambda line: -line[3])
        ],
        scene={
            "mean": packed_positions(place(mean)),
            "faces": packed_indices(light.faces),
            "modes": [packed_positions(mode) for mode in modes],
            "scores": (space.scores / deviations).round(3).tolist(),
            "names": space.names,
            "colour": FIT_COLOUR.tolist(),
            **framing(place(mean), 1.15 * place(mean)),
        },
    )
