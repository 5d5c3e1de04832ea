"""How well a shape model predicts its own specimens, when each is left out and is seen only where the target is."""

from __future__ import annotations

import numpy as np

from fitmesh.deformation.linear import POSE, LinearDeformation
from fitmesh.geometry.surface import dots

MOST = 40  # Of a larger model's specimens, so many are left out in turn.


def left_out(linear: LinearDeformation, scores: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """The root mean squares of the (N,) errors, and of the departures. `scores` are the specimens' (K,M) weights."""
    first, squares, departures = linear.space.first_weight, np.zeros(len(seen)), []
    for number in np.unique(np.linspace(0, len(scores) - 1, MOST).astype(int)):
        others, covariance = np.delete(scores, number, 0), np.diag(linear.deviations**2)
        arms = others - others.mean(0)
        covariance[first:, first:] = arms.T @ arms / max(len(others) - 1, 1)
        truth = np.r_[np.zeros(first), scores[number] - others.mean(0)]
        error = np.linalg.solve(np.eye(len(truth)) + covariance @ linear.information, truth)
        moves = linear.space.moves(error)
        squares += dots(moves, moves)
        error[POSE:first] = 0  # What is left is the miss of the best instance.
        departures.append(_across(linear, error, seen))
    return np.sqrt(squares / len(departures)), float(np.sqrt(np.mean(np.square(departures))))


def departure(linear: LinearDeformation, seen: np.ndarray) -> float:
    """How far the target lies from the best instance, but for its noise and fine detail. `seen` weighs the vertices."""
    return _across(linear, np.r_[linear.unknowns[: linear.space.first_weight], 0 * linear.weights], seen)


def _across(linear: LinearDeformation, unknowns: np.ndarray, seen: np.ndarray) -> float:
    heights = dots(linear.space.moves(unknowns), linear.space.surface.normals)
    return float(np.sqrt(np.average(heights**2, weights=seen + 1e-20)))
