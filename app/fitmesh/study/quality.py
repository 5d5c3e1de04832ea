"""Davies's three measures of a shape model, for each number of modes."""

from __future__ import annotations

import numpy as np

from fitmesh.study.model import Model
from fitmesh.visuals.atlas_figures import Quality

_SAMPLES = 1000
_MOST_LEFT_OUT_ALONE, _FOLDS = 100, 10  # Of more specimens, a tenth is left out at a time.


def quality(model: Model, coordinates: np.ndarray) -> Quality:
    """`coordinates` are the (K,D) scores on all components."""
    count, unit = len(model.modes), model.unit / np.sqrt(len(model.counted))
    compactness = np.cumsum(model.variances) / (model.total_variance or 1)
    return Quality(compactness, unit * _generalisation(coordinates, count), unit * _specificity(model, coordinates))


def _generalisation(coordinates: np.ndarray, count: int) -> np.ndarray:
    """The mean distance of a specimen from the model that is made without it."""
    folds = len(coordinates) if len(coordinates) <= _MOST_LEFT_OUT_ALONE else _FOLDS
    fold, total = np.random.default_rng(0).permutation(len(coordinates)) % folds, np.zeros(count)
    for number in range(folds):
        centred = coordinates - coordinates[fold != number].mean(axis=0)
        others, held = centred[fold != number], centred[fold == number]
        values, vectors = (part[..., ::-1][..., :count] for part in np.linalg.eigh(others.T @ others))
        scores = held @ vectors * (values > 1e-12 * (coordinates**2).sum())
        left = (held**2).sum(axis=1, keepdims=True) - np.cumsum(scores**2, axis=1)
        total += np.sqrt(np.maximum(left, 0)).sum(axis=0)
    return total / len(coordinates)


def _specificity(model: Model, coordinates: np.ndarray) -> np.ndarray:
    """The mean distance of a random shape of the model from the nearest specimen."""
    draws = np.random.default_rng(0).normal(size=(len(model.variances), _SAMPLES)) * np.sqrt(model.variances)[:, None]
    squares, means = np.tile((coordinates**2).sum(axis=1), (_SAMPLES, 1)), []
    for scores, own in zip(draws[..., None], coordinates.T):
        squares += scores * (scores - 2 * own)
        means.append(np.sqrt(np.maximum(squares.min(axis=1), 0)).mean())
    return np.array(means)
