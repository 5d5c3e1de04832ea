"""A stored atlas as a shape model: the scores of a new fit, and new shapes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.procrustes import centroid_size
from fitmesh.io.meshes import read_file
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.objects import as_array, read_object
from fitmesh.io.paths import name_files
from fitmesh.io.reading import as_path, check_version, refusal, refusing_malformed
from fitmesh.io.tables.spreadsheet import csv_bytes, guarded
from fitmesh.runs import migration
from fitmesh.runs.folder import is_finished, load_run
from fitmesh.runs.ownership import ATLAS
from fitmesh.runs.publishing import publish_files, recover
from fitmesh.study.rows import read_rows
from fitmesh.study.shape_model import ShapeModel, aligned

MODEL, VERSION = "model.npz", 3


@dataclass(frozen=True)
class Model(ShapeModel):
    """The arrays of model.npz."""

    version: int
    runs: str  # A hash of the fits.
    faces: np.ndarray  # (F,3)
    specimens: np.ndarray  # (K,)
    sizes: np.ndarray  # (K,) centroid sizes, in the scans' units
    counted: np.ndarray  # The vertices that count in sizes and distances: one of each that coincide.
    semilandmarks: np.ndarray  # The vertices in semilandmarks.tps.

    @property
    def unit(self) -> float:
        """The model's unit of length in the scans' units, at the specimens' mean size."""
        return 1.0 if self.keeps_size else float(self.sizes.mean())

    def shape(self, scores: Any) -> np.ndarray:
        """(...,N,3) from (...,m) scores on the first modes."""
        scores = as_array(scores, "scores")
        if not scores.ndim or scores.shape[-1] > len(self.modes):
            raise refusal("scores", f"give a list of at most {len(self.modes)}, one for each mode.")
        return self.mean + np.tensordot(scores, self.modes[: scores.shape[-1]], 1)

    def sample(self, count: int = 1, seed: int | None = None) -> np.ndarray:
        """(count,N,3) random shapes, with normal scores of the specimens' variances."""
        return self.shape(np.random.default_rng(seed).normal(size=(count, len(self.modes))) * np.sqrt(self.variances))

    def project(self, shape: Any) -> np.ndarray:
        """The (M,) scores of a fit's result or folder, or of a mesh or array with the template's vertices."""
        return self._scores(self._difference(shape))

    def _scores(self, difference: np.ndarray) -> np.ndarray:
        whole = np.zeros_like(self.mean)
        whole[self.counted] = difference
        return np.tensordot(self.modes, whole, 2)

    def _difference(self, given: Any) -> np.ndarray:
        """From the mean, at the vertices that count."""
        is_path = isinstance(given, (str, os.PathLike))
        run = load_run(as_path(given)) if is_path and as_path(given).is_dir() else getattr(given, "run", None)
        name = given if is_path else "the shape"
        if run:
            vertices, faces = run.fit.vertices, run.source.faces
        else:
            file = read_file(given) if is_path else read_object(given, str(name))
            vertices, faces = file.vertices, file.faces
        if vertices.shape != self.mean.shape or not np.isfinite(vertices[self.counted]).all():
            counts = f"it has {np.isfinite(vertices).all(axis=1).sum():,} vertices and the model has {len(self.mean):,}"
            raise refusal(name, f"{counts}. Fit the atlas's mean to it, and project that fit.")
        if len(faces) and np.isin(_edges(faces, len(vertices)), _edges(self.faces, len(vertices))).mean() < 0.5:
            raise refusal(name, "its faces are not the model's. Fit the atlas's mean to it, and project that fit.")
        mean, points = self.mean[self.counted], vertices[self.counted].astype(float)
        if not centroid_size(points) > 0:
            raise refusal(name, "all its vertices lie in one place.")
        own, other = (aligned(hand * points, mean, self.keeps_size) - mean for hand in (1, -1))
        # A flat shape is much like its mirror image, so only a clear gain tells the side.
        return other if (run.mirrored if run else 2 * np.linalg.norm(other) < np.linalg.norm(own)) else own


def load_model(folder: str | os.PathLike[str]) -> Model:
    """From an atlas's folder, its batch's, or the model.npz itself."""
    given = as_path(folder)
    for place in given, given / ATLAS:
        recover(place)
    path = next((path for path in (given, given / MODEL, given / ATLAS / MODEL) if path.is_file()), None)
    if not path:
        raise refusal(given, f"there is no {MODEL} there. Name the folder that 'fit-mesh atlas' wrote.")
    with refusing_malformed(path, "as an atlas"), open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
        check_version(path, stored["version"].item(), VERSION)
        arrays: dict[str, Any] = migration.atlas_arrays(dict(stored))
        return Model(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


def write_samples(atlas: Path, out: Path, count: int, seed: int) -> list[Path]:
    """Random shapes at the specimens' mean size, as PLY files in the folder `out`."""
    model = load_model(atlas)
    names = [f"sample{number:0{len(str(count))}}.ply" for number in range(1, count + 1)]
    files = {name: new_ply(model.unit * shape, model.faces) for name, shape in zip(names, model.sample(count, seed))}
    publish_files(out / "sample*.ply", files)
    return [out / name for name in names]


def write_scores(atlas: Path, given: Path, out: Path) -> list[str]:
    """The scores of a run, of each run of a batch, or of a mesh. Returns warnings."""
    model, shapes, warnings = load_model(atlas), {given.stem if given.is_file() else given.resolve().name: given}, []
    if given.is_dir() and not is_finished(given):
        rows = read_rows(given)
        stems = name_files(row.target for row in rows)
        shapes = {stems[r.target] if len(stems) == len(rows) else r.name: given / r.name for r in rows if r.report}
        warnings = [
            f"{row.name}: " + ("Its fit is poor." if row.report else "Left out, since it has no result.")
            for row in rows
            if row.status != "ok"
        ]
    lines: list[list[object]] = [["specimen", "distance", "residual", *(f"PC{k + 1}" for k in range(len(model.modes)))]]
    for name, path in shapes.items():
        scores = model._scores(difference := model._difference(path))
        distance = float(np.linalg.norm(difference))
        lines.append([guarded(name), distance, float(max(distance**2 - scores @ scores, 0) ** 0.5), *scores.tolist()])
    publish_files(out, {out.name: csv_bytes(lines)}, [given])
    return warnings


def _edges(faces: np.ndarray, count: int) -> np.ndarray:
    return np.sort([faces, faces[:, [1, 2, 0]]], axis=0).reshape(2, -1).T.astype(np.int64) @ [count, 1]
