"""Handle-driven ARAP: put some vertices where they should be, and the rest follow as rigidly as they can."""

from __future__ import annotations

import numbers
import warnings
from collections import deque
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from fitmesh.energies.rigidity import Rigidity
from fitmesh.ops import closest_rotation, structures
from fitmesh.ops.arguments import as_array, as_tensor, vertex_numbers

SETTLED = 1e-5  # Of the diagonal: a step that moves no vertex further than this is the last.
MOST_STEPS = 1000  # Most edits settle in 100 to 200; a long body held by very few handles can take 400.
REMEMBERED_STEPS = 5  # Of L-BFGS. More saved no time.


def deform(vertices: Any, faces: Any, handles: Any, positions: Any, *, iterations: int | None = None) -> Any:
    """(N,3) vertices, (M,3) faces, (H,) vertex numbers and their (H,3) positions -> (N,3). See `Deformer`."""
    return Deformer(vertices, faces, handles).solve(positions, iterations=iterations)


class Deformer:
    """Factorises once for a shape and a set of handles, and then solves for any positions of those.

    `vertices` is an array, a tensor, or (with `faces=None`, and handles numbered as packed) PyTorch3D's Meshes or
    Pointclouds. Results are of the same kind and carry no gradient. A piece with no handle stays where it is.
    `options` are those of `Rigidity`.
    """

    def __init__(self, vertices: Any, faces: Any, handles: Any, **options: Any) -> None:
        self._given = vertices
        if structures.is_structure(vertices):
            options = {**options, "neighbourhood": Rigidity(vertices, **options).neighbourhoods}
            vertices, faces, _ = structures.unpack(vertices)
        self._like = as_tensor(vertices).new_empty(0)
        self._rest = _points("vertices", vertices, None)
        self._handles = vertex_numbers("handles", handles, len(self._rest))
        if self._handles.ndim != 1 or not len(self._handles):
            raise ValueError(f"handles must be a list of one or more vertex numbers, not shape {self._handles.shape}.")
        self._rigidity = Rigidity(self._rest, faces, **options)

        stiffness = self._rigidity.vertex_weights
        hessian = 2 * self._rigidity.neighbourhoods.laplacian(None if stiffness is None else as_array(stiffness))
        hessian.eliminate_zeros()
        self._piece = connected_components(hessian, directed=False)[1]
        self._reached = np.isin(self._piece, self._piece[self._handles])
        self._free = np.setdiff1d(np.flatnonzero(self._reached), self._handles)
        self._pull = hessian[self._free]
        system = self._pull[:, self._free].tocsc()
        # These settings make SuperLU treat the matrix as positive definite, which halves its fill.
        self._factor = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def solve(self, positions: Any, *, start: Any = None, iterations: int | None = None) -> Any:
        """The shape with its handles at the (H,3) positions.

        start:      an (N,3) first guess, such as the last result while a handle is being dragged.
        iterations: take just this many classic local-global steps, instead of converging.
        """
        if iterations is not None and (not isinstance(iterations, numbers.Integral) or iterations < 0):
            raise ValueError(f"iterations must be None or a whole number of 0 or more, not {iterations!r}.")
        positions = _points("positions", positions, len(self._handles))
        x = self._first_guess(positions) if start is None else _points("start", start, len(self._rest))
        x[self._handles] = positions
        torn = (x[self._handles] != positions).any(1)
        if torn.any():
            raise ValueError(f"handles names vertex {self._handles[torn][0]} twice, with different positions.")

        if iterations is None:
            self._converge(x)
        for _ in range(iterations or 0):
            x[self._free] -= self._factor.solve(self._evaluate(x)[1])
        result = torch.from_numpy(x).to(self._like if self._like.is_floating_point() else torch.float64)
        if structures.is_structure(self._given):
            return structures.moved(self._given, result)
        return result if isinstance(self._given, torch.Tensor) else result.numpy()

    def _first_guess(self, positions: np.ndarray) -> np.ndarray:
        """Each piece moves rigidly with its handles, and what they still miss is spread smoothly over it."""
        piece, pieces = self._piece[self._handles], self._piece.max() + 1
        members = sparse.csr_matrix((np.ones(len(piece)), (piece, np.arange(len(piece)))), (pieces, len(piece)))
        mean = sparse.diags(1 / np.bincount(piece, minlength=pieces).clip(min=1)) @ members
        before, after = mean @ self._rest[self._handles], mean @ positions
        pairs = (positions - after[piece])[:, :, None] * (self._rest[self._handles] - before[piece])[:, None, :]
        covariance = (mean @ pairs.reshape(-1, 9)).reshape(-1, 3, 3)
        # Handles in a line leave the turn about it open; a trace of the identity picks the smallest.
        covariance += 1e-9 * np.abs(covariance).max((1, 2), keepdims=True) * np.eye(3)
        turns = closest_rotation(torch.from_numpy(covariance)).numpy()
        x = np.einsum("nij,nj->ni", turns[self._piece], self._rest - before[self._piece]) + after[self._piece]
        miss = np.zeros_like(x)
        miss[self._handles] = positions - x[self._handles]
        x[self._free] -= self._factor.solve(self._pull @ miss)
        return x

    def _evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        found = self._rigidity.evaluate(torch.from_numpy(x))
        return found.energy.item(), found.gradient.numpy().take(self._free, axis=0)

    def _converge(self, x: np.ndarray) -> None:
        """L-BFGS whose first inverse Hessian is the factor, so that with no history its step is the classic one."""
        settled = SETTLED * np.linalg.norm(np.ptp(self._rest[self._reached], axis=0))
        history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=REMEMBERED_STEPS)
        free, (energy, gradient) = x[self._free], self._evaluate(x)
        for _ in range(MOST_STEPS):
            step = -self._newton_step(gradient, history)
            while True:
                x[self._free] = free + step
                if not np.abs(step).max(initial=0) > settled:  # Also true of NaN, which would never shrink.
                    return
                new_energy, new_gradient = self._evaluate(x)
                if new_energy <= energy:
                    break
                step /= 4
            curvature = _dot(step, new_gradient - gradient)
            if curvature > 0:
                history.append((step, new_gradient - gradient, curvature))
            free, energy, gradient = free + step, new_energy, new_gradient
        warnings.warn(f"deform had not settled after {MOST_STEPS} steps.", RuntimeWarning, stacklevel=3)

    def _newton_step(self, gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray, float]]) -> np.ndarray:
        result, shares = gradient.copy(), []
        for step, change, curvature in reversed(history):
            shares.append(_dot(step, result) / curvature)
            result -= shares[-1] * change
        result = np.ascontiguousarray(self._factor.solve(result))
        for step, change, curvature in history:
            result += (shares.pop() - _dot(change, result) / curvature) * step
        return result


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", a, b))  # BLAS would wake threads that then compete with the kernels'.


def _points(name: str, value: Any, count: int | None) -> np.ndarray:
    if structures.is_structure(value):
        value = structures.unpack(value).vertices
    points = np.array(as_array(value), np.float64, order="C")
    if points.ndim != 2 or points.shape[1] != 3 or count not in (None, len(points)):
        raise ValueError(f"{name} must have shape ({count or 'N'}, 3), not {points.shape}.")
    if not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite.")
    return points
