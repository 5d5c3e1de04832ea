"""An atlas, and the tables, maps and page that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitmesh.geometry.procrustes import superimposition, transformed
from fitmesh.geometry.shape import Shape
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.tables.spreadsheet import csv_bytes, guarded
from fitmesh.runs.publishing import write_files
from fitmesh.study.model import MODEL, Model
from fitmesh.visuals.atlas_figures import Finding, Quality, map_colours
from fitmesh.visuals.atlas_page import ShapeSpace, atlas_page
from fitmesh.visuals.summary_rows import Row

OUTLIER = 3.5  # The outlier score from which a specimen is named.
PAGE, STATISTICS, SEMILANDMARKS = "atlas.html", "statistics.csv", "semilandmarks.tps"
TABLES = ("scores.csv", "specimens.csv", "quality.csv", MODEL)
_COLUMNS = ("specimens", "individuals", "paired", "df", "df_residual", "f", "r2", "p", "p_holm", "distance")


@dataclass(frozen=True)
class Atlas:
    folder: Path
    specimens: list[str]
    sizes: np.ndarray  # (K,) centroid sizes, in the targets' units
    model: Model
    quality: Quality
    statistics: list[Finding]
    notes: list[str]  # How the mean came to rest, what was left out, and the outliers.


def write_atlas(stage: Path, atlas: Atlas, rows: Sequence[Row], source: Shape, files: Sequence[str]) -> None:
    """`files` are all that the page links to."""
    model, names = atlas.model, [guarded(name) for name in atlas.specimens]
    header = ["specimen", "size", *(f"PC{k + 1}" for k in range(len(model.modes)))]
    scores = ([name, size, *own] for name, size, own in zip(names, atlas.sizes.tolist(), model.scores.tolist()))
    mirrored = [str(row.mirrored).lower() for row in rows]
    originals = [names[k] * (k != own) for own, k in enumerate(model.originals)]
    figures = model.distances.tolist(), model.outlier_scores.tolist()
    facts = zip(names, (row.status for row in rows), mirrored, *figures, originals)
    curves = zip(range(1, len(model.modes) + 1), *(curve.tolist() for curve in atlas.quality))
    tables: dict[str, Sequence[Sequence[object]]] = {
        "scores.csv": [header, *scores],
        "specimens.csv": [["specimen", "status", "mirrored", "distance", "outlier_score", "duplicate_of"], *facts],
        "quality.csv": [["modes", *Quality._fields], *curves],
    }
    if STATISTICS in files:
        tables[STATISTICS] = _statistics(stage, atlas, source)
    space = ShapeSpace(
        Shape(model.mean, model.faces), model.modes, model.variances / (model.total_variance or 1), model.scores,
        atlas.specimens, [row.name for row in rows], model.outlier_scores, model.outlier_scores > OUTLIER,
        model.unit, model.keeps_size,
    )  # fmt: skip
    page = atlas_page(atlas.folder.parent, space, atlas.quality, atlas.statistics, files, atlas.notes)
    write_files(stage, {name: csv_bytes(lines) for name, lines in tables.items()} | {PAGE: page.encode()})
    np.savez(stage / MODEL, **vars(model))


def _statistics(stage: Path, atlas: Atlas, source: Shape) -> list[Sequence[object]]:
    """Writes each test's map, on the mean as it lies in the source's frame, and returns the table's lines."""
    model, lines = atlas.model, list[Sequence[object]]()
    placement = superimposition(model.mean[model.counted], source.vertices[model.counted])
    turn = placement[:3, :3] / np.cbrt(np.linalg.det(placement[:3, :3]))
    for number, one in enumerate(atlas.statistics, 1):
        values = {"p": one.vertex_p, "change": one.lengths}
        if one.change is not None:
            values |= dict(zip(("change_x", "change_y", "change_z"), turn @ one.change.T))
        name, mean = f"maps/{number}.ply", transformed(placement, model.mean)
        write_files(stage, {name: new_ply(mean, model.faces, map_colours(one), source.space, **values)})
        words = map(guarded, (one.covariate.name, one.comparison, ", ".join(one.adjusted)))
        figures = (str(getattr(one, column)).lower() for column in _COLUMNS)
        lines.append([*words, *figures, one.rms_change, one.significant_area, name])
    return [["covariate", "comparison", "adjusted_for", *_COLUMNS, "rms_change", "significant_area", "map"], *lines]
