"""Generalised Procrustes analysis and principal components, for more shapes than memory holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitmesh.geometry.procrustes import centroid_size, rotations_of

MOST_MODES = 50
_BLOCK_VALUES = 2**24  # Of all shapes together, read at a time.
_AT_REST, _MOST_ROUNDS = 1e-7, 30  # A share of the mean's centroid size.
_ALIKE, _SAME = 0.05, 1e-5  # Duplicates are nearer than this share of the usual distance, or this of the size.


class Stack:
    """(K,N,3) shapes in an open .npy file. It is read rather than mapped, since mapped pages stay resident."""

    def __init__(self, file: Any, count: int, vertices: int) -> None:
        self._file, self.count, self.width = file, count, 3 * vertices
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (count, vertices, 3)}
        )
        self._start = file.tell()

    def __getitem__(self, row: int) -> np.ndarray:
        return self._read(row, 0, self.width).reshape(-1, 3)

    def __setitem__(self, row: int, shape: np.ndarray) -> None:
        self._file.seek(self._start + 8 * self.width * row)
        self._file.write(np.ascontiguousarray(shape, "<f8").data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(self.count))

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of coordinates, of whole vertices, and (K,B) their values in every shape."""
        step = 3 * max(_BLOCK_VALUES // (3 * self.count), 1)
        for first in range(0, self.width, step):
            block = np.empty((self.count, min(step, self.width - first)))
            for row in range(self.count):
                block[row] = self._read(row, first, block.shape[1])
            yield slice(first, first + step), block

    def _read(self, row: int, first: int, count: int) -> np.ndarray:
        self._file.seek(self._start + 8 * (self.width * row + first))
        self._file.readinto(values := np.empty(count, "<f8"))
        return values


@dataclass(frozen=True)
class ShapeModel:
    """Every shape has the centroid size 1, so lengths are Procrustes distances; unless it `keeps_size`."""

    mean: np.ndarray  # (N,3)
    modes: np.ndarray  # (M,N,3) of unit length, the widest first
    variances: np.ndarray  # (M,)
    total_variance: float
    scores: np.ndarray  # (K,M)
    distances: np.ndarray  # (K,) of each shape from the mean
    keeps_size: bool

    @property
    def outlier_scores(self) -> np.ndarray:
        """By how many robust standard deviations each shape is farther from the mean than the median one."""
        excess, typical = self.distances - np.median(self.distances), np.median(self.distances)
        # Few or very alike specimens have almost no deviation, against which any would stand out.
        return excess / max(1.4826 * np.median(np.abs(excess)), 0.1 * typical, 1e-12)

    @property
    def originals(self) -> list[int]:
        """For each shape, the first that is all but the same; itself, if none is."""
        apart = np.array([np.linalg.norm(self.scores - own, axis=1) for own in self.scores])
        usual = np.median(apart[np.triu_indices(len(apart), 1)])
        return (apart <= max(_ALIKE * usual, _SAME * centroid_size(self.mean))).argmax(axis=1).tolist()


def distinct(vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first vertex at each position, and (N,) each vertex's place among those. An STL repeats every corner."""
    _, firsts, places = np.unique(vertices, axis=0, return_index=True, return_inverse=True)
    return firsts, places.ravel()


def aligned(shape: np.ndarray, mean: np.ndarray, keep_size: bool = False) -> np.ndarray:
    """Centred, of unit centroid size or its own, and turned onto the centred `mean`."""
    shape = shape - shape.mean(axis=0)
    return shape @ (rotations_of(shape.T @ mean) / (1 if keep_size else np.linalg.norm(shape)))


def procrustes_mean(shapes: Iterable[np.ndarray], guess: np.ndarray, keep_size: bool = False) -> np.ndarray:
    """The mean of the aligned shapes, turned as `guess` is. `shapes` is gone through several times."""
    mean = (guess - guess.mean(axis=0)) / centroid_size(guess)
    for _ in range(_MOST_ROUNDS):
        total, count = np.zeros_like(mean), 0
        for shape in shapes:
            total, count = total + aligned(shape, mean, keep_size), count + 1
        before, mean = mean, total / count
        if np.linalg.norm(mean - before) < _AT_REST * np.linalg.norm(mean):
            break
    return mean


def shape_model(shapes: Stack, guess: np.ndarray, keep_size: bool = False) -> tuple[ShapeModel, np.ndarray]:
    """The model, and the (K,K) scores on all components. The stack is left holding the differences from the mean."""
    mean = procrustes_mean(shapes, guess, keep_size)
    for row, shape in enumerate(shapes):
        shapes[row] = aligned(shape, mean, keep_size) - mean
    gram = np.zeros((shapes.count, shapes.count))
    for _, block in shapes.blocks():
        gram += block @ block.T
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
    count = min(int((values > max(1e-12 * values[0], 1e-20 * (mean**2).sum())).sum()), shapes.count - 1, MOST_MODES)
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])  # Alike anywhere.
    coordinates = vectors * np.sqrt(np.maximum(values, 0))
    lengths, vectors = np.sqrt(values[:count]), vectors[:, :count]
    modes = np.empty((count, shapes.width))
    for columns, block in shapes.blocks():
        modes[:, columns] = (vectors / lengths).T @ block
    freedom, distances = max(shapes.count - 1, 1), np.sqrt(np.diag(gram))
    total = float(np.trace(gram)) / freedom
    modes, variances = modes.reshape(count, *mean.shape), lengths**2 / freedom
    return ShapeModel(mean, modes, variances, total, coordinates[:, :count], distances, keep_size), coordinates
