"""atlas.html: the tests, the shape space with its specimens, and the mean in 3D with its modes and maps."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.heat import RAMP, heat_colours
from fitmesh.io.paths import natural_order
from fitmesh.io.tables.covariates import Covariate
from fitmesh.io.terminal import command_line
from fitmesh.visuals.atlas_figures import LEVEL, Finding, Quality, map_colours, map_top
from fitmesh.visuals.charts import Series, chart, named_dots
from fitmesh.visuals.html import as_base64, document, packed_indices, packed_positions
from fitmesh.visuals.scene import FIT_COLOUR, Placement, framing, lighten
from fitmesh.visuals.upright import upright
from fitmesh.visuals.words import number, percent

_GROUPS = ("#3470b8", "#d9730d", "#188058", "#9a48b8", "#c4202c", "#17a5b8", "#8a6a3c", "#e070b0", "#a0a020", "#1c2330")
_LEFT_OUT = "#d0d4da"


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
    unit: float  # In the scans' units.
    keeps_size: bool


def atlas_page(
    batch: Path,
    space: ShapeSpace,
    quality: Quality,
    tests: Sequence[Finding],
    files: Sequence[str],
    notes: Sequence[str],
) -> str:
    light = lighten(space.mean)
    mean = space.mean.vertices[light.kept]
    place, deviations = Placement.around(mean, upright(mean, light.faces)), space.scores.std(axis=0, ddof=1)
    modes = (sd * mode[light.kept] @ (place.rotation.T / place.diagonal) for sd, mode in zip(deviations, space.modes))
    labels = [f"PC{k} ({percent(share)})" for k, share in enumerate(space.shares, 1)]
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
        has_summary=(batch / "summary.html").exists(),
        command=command_line(["fit-mesh", "atlas", os.path.abspath(batch), "covariates=table.csv"]),
        tests=tests,
        level=LEVEL,
        ramp=RAMP,
        keys=[_dots(one.covariate)[1] for one in tests],
        keeps_size=space.keeps_size,
        curves=_curves(quality),
        by_name=sorted(enumerate(space.names), key=lambda pair: natural_order(pair[1])),
        notes=notes,
        labels=labels,
        plots=[named_dots(scores[:, [a, b]], space.names, space.is_outlier, axes[a], axes[b]) for a, b in planes],
        lines=[
            (k, name, f"../{page}" if (batch / page).exists() else "", score, is_outlier)
            for k, name, page, score, is_outlier in sorted(lines, key=lambda line: -line[3])
        ],
        scene={
            "mean": packed_positions(place(mean)),
            "faces": packed_indices(light.faces),
            "modes": [packed_positions(mode) for mode in modes],
            "scores": (space.scores / deviations).round(3).tolist(),
            "names": space.names,
            "maps": [_map(one, light.kept, place.rotation.T / place.diagonal / space.unit) for one in tests],
            "first": next((str(k) for k, one in enumerate(tests) if one.p_holm <= LEVEL), ""),
            "colour": FIT_COLOUR.tolist(),
            **framing(place(mean), 1.15 * place(mean)),
        },
    )


def _curves(quality: Quality) -> list[str]:
    modes = range(1, len(quality.compactness) + 1)
    held, *errors = (Series(name, modes, curve.tolist()) for name, curve in quality._asdict().items())
    return [
        chart([held], "Modes", "Compactness"),
        chart(errors, "Modes", "RMS distance, in the scans' units"),
    ]


def _map(test: Finding, kept: np.ndarray, to_picture: np.ndarray) -> dict[str, Any]:
    where = f"Coloured where p ≤ {LEVEL}" if test.significant_area else f"No vertex has p ≤ {LEVEL}"
    return {
        "colours": as_base64(map_colours(test)[kept].tobytes()),
        "everywhere": as_base64(map_colours(test, everywhere=True)[kept].tobytes()),
        "change": None if test.change is None else packed_positions(test.change[kept] @ to_picture),
        "top": number(map_top(test)),
        "caption": f"{where}, corrected for all vertices.",
        "dots": _dots(test.covariate)[0],
    }


def _dots(covariate: Covariate) -> tuple[list[str], list[tuple[str, str]]]:
    """Each specimen's colour in the shape space, and the key to those."""
    values, known = covariate.values, np.isfinite(covariate.values)
    if covariate.groups:
        shades = [
            _GROUPS[int(value) % len(_GROUPS)] if is_known else _LEFT_OUT for value, is_known in zip(values, known)
        ]
        key = [(covariate.groups[k], _GROUPS[k % len(_GROUPS)]) for k in np.unique(values[known]).astype(int)]
    else:
        heat = heat_colours(((values - values[known].min()) / np.ptp(values[known])) ** 2, 1.0)
        shades = [f"#{shade.tobytes().hex()}" if is_known else _LEFT_OUT for shade, is_known in zip(heat, known)]
        key = [("least", shades[np.nanargmin(values)]), ("most", shades[np.nanargmax(values)])]
    return shades, key + [("left out", _LEFT_OUT)] * (not known.all())
