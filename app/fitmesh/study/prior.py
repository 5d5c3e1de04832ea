"""The value of `model`, read as a prior for a source: an atlas, example shapes, or blendshapes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import superimposed, superimposition, transformed
from fitmesh.geometry.surface import lengths
from fitmesh.io.meshes import MESH_SUFFIXES
from fitmesh.io.paths import name_files
from fitmesh.io.reading import as_path, refusal, same_file
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.records import ShapePrior
from fitmesh.runs.carried import blendshape_files, read_blendshape
from fitmesh.runs.ownership import ATLAS
from fitmesh.runs.publishing import recover
from fitmesh.study.atlas_landmarks import MEAN_LANDMARKS
from fitmesh.study.model import MODEL, Model, load_model
from fitmesh.study.shape_model import MOST_MODES

_IN_PYTHON = "model"  # What messages call one that is no file.
_STILL, _KEPT = (
    1e-5,
    0.02,
)  # A blendshape moves at least this share of the vertices by less than this share of the size.


def atlas_folder(given: Any) -> Path | None:
    """The atlas that a value of `model` names by its folder, its batch's or its model.npz; or that it is."""
    if not isinstance(given := getattr(given, "folder", given), (str, os.PathLike)):
        return None
    path = as_path(given)
    for folder in [path.parent] if path.name == MODEL else [path, path / ATLAS]:
        recover(folder)
        if (folder / MODEL).is_file():
            return folder
    return None


def model_files(given: str | os.PathLike[str]) -> list[Path]:
    return [folder / MODEL] if (folder := atlas_folder(given)) else blendshape_files(given)


def defaults_of(model: Any, source: Any) -> dict[str, str]:
    """An atlas's mean as the source, unless that is another file, and the landmarks on that mean."""
    if not (folder := atlas_folder(model)):
        return {}
    mean = next((path for suffix in MESH_SUFFIXES if (path := folder / f"mean{suffix}").is_file()), None)
    if source is None and not mean:
        raise refusal(
            folder, "this atlas has lost its mean. Run 'fit-mesh atlas' again, or name its template as source."
        )
    if source is not None and not (
        mean and isinstance(source, (str, os.PathLike)) and same_file(as_path(source), mean)
    ):
        return {}
    marks = {"source_landmarks": str(folder / MEAN_LANDMARKS)} if (folder / MEAN_LANDMARKS).is_file() else {}
    return {"source": str(mean), **marks}


def check_has_source(model: Any, source: Any) -> None:
    """For after the defaults are filled in."""
    if source is None and isinstance(model, (str, os.PathLike)):
        raise refusal(model, "there is no atlas there, and any other model needs a source.")


def read_prior(given: Any, source: ShapeFile) -> ShapePrior | None:
    if given is None:
        return None
    if isinstance(given, Model):
        return _of_an_atlas(given, _IN_PYTHON, source)
    if folder := atlas_folder(given):
        return _of_an_atlas(load_model(folder), str(folder), source)
    name, shapes = _named_shapes(given, source)
    rest = source.vertices.astype(np.float64)
    still = _STILL * lengths(np.ptp(source.bounds, axis=0))
    if np.median([(lengths(shape - rest) < still).mean() for shape in shapes.values()]) >= _KEPT:
        return ShapePrior(name, tuple(shapes), rest, np.array([shape - rest for shape in shapes.values()], np.float32))
    return _of_examples(name, shapes, rest)


def _named_shapes(given: Any, source: ShapeFile) -> tuple[str, dict[str, np.ndarray]]:
    name = _IN_PYTHON
    if isinstance(given, (str, os.PathLike)):
        name, paths = str(given), [str(path) for path in model_files(given) if not same_file(path, source.path)]
        given = {stem: path for path, stem in name_files(paths).items()}
    elif isinstance(given, (list, tuple)) or getattr(given, "ndim", 0) == 3:
        is_file = [isinstance(shape, (str, os.PathLike)) for shape in given]
        stems = name_files(str(shape) for shape, named in zip(given, is_file) if named)
        given = {stems[str(shape)] if is_file[k] else str(k + 1): shape for k, shape in enumerate(given)}
    if not isinstance(given, Mapping) or not given:
        wanted = "an atlas's folder, or shapes other than the source that have its vertices"
        raise refusal(name, f"there is no model there. Give {wanted}.")
    return name, {str(key): read_blendshape(shape, source, "model's shape").vertices for key, shape in given.items()}


def _of_examples(name: str, shapes: Mapping[str, np.ndarray], rest: np.ndarray) -> ShapePrior:
    """The source counts as one more example. Each may lie anywhere, and be of either side."""
    stack = np.array([rest, *(_onto(shape.astype(np.float64), rest) for shape in shapes.values())])
    mean, freedom = stack.mean(axis=0), len(shapes)
    arms = (stack - mean).reshape(len(stack), -1)
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(arms @ arms.T))
    count = max(min(int((values > 1e-10 * values[0]).sum()), freedom, MOST_MODES), 1)
    scores = vectors[:, :count] * freedom**0.5
    modes = (scores.T @ arms / freedom).reshape(count, -1, 3).astype(np.float32)
    beyond = float(values[count:].clip(0).sum() / freedom / len(rest)) ** 0.5
    return ShapePrior(name, tuple(shapes), mean, modes, scores, beyond, by_shape=True)


def _onto(shape: np.ndarray, rest: np.ndarray) -> np.ndarray:
    own, other = (superimposed(hand * shape, rest) for hand in (1, -1))
    return other if 2 * np.linalg.norm(other - rest) < np.linalg.norm(own - rest) else own


def _of_an_atlas(model: Model, name: str, source: ShapeFile) -> ShapePrior:
    mean, faces, variances = model.mean, model.faces, model.variances
    if not len(variances):
        raise refusal(name, "all its specimens have the same shape, so it has no modes.")
    try:
        read_blendshape((mean, faces), source)
    except InputError:
        cause = (
            f"this atlas was not made with the vertices of {source.path}. Leave out source, to fit the atlas's mean."
        )
        raise refusal(name, cause) from None
    placement, deviations = superimposition(mean, source.vertices.astype(np.float64)), np.sqrt(variances)
    modes = (model.modes @ placement[:3, :3].T * deviations[:, None, None]).astype(np.float32)
    left = max(model.total_variance - variances.sum(), 0) / len(model.counted)
    beyond = float(left**0.5 * np.cbrt(np.linalg.det(placement[:3, :3])))
    names = tuple(f"PC{k + 1}" for k in range(len(modes)))
    return ShapePrior(name, names, transformed(placement, mean), modes, model.scores / deviations, beyond)
