"""One estimate of a landmark from those of several templates."""

from __future__ import annotations

from typing import Any

import numpy as np

_ROUNDS = 50


def combine(estimates: Any) -> tuple[np.ndarray, np.ndarray]:
    """From (T,K,3) positions, each landmark's (K,3) robust mean and its (K,) spread.

    The spread is the median distance of the estimates from that point. An estimate that is NaN has no part in either.
    """
    points = np.array(estimates, np.float64)
    known = np.isfinite(points).all(axis=2)
    points[~known] = 0
    weights = known.astype(np.float64)
    with np.errstate(invalid="ignore"):
        for _ in range(_ROUNDS):  # Weiszfeld's iteration for the geometric median.
            centres = np.einsum("tk,tkd->kd", weights / weights.sum(axis=0), points)
            distances = np.linalg.norm(points - centres, axis=2)
            spreads = np.ma.median(np.ma.array(distances, mask=~known), axis=0).filled(np.nan)
            # Estimates within the spread count alike. That averages those that agree, rather than picking one.
            weights = known / np.maximum(distances, spreads + 1e-150)
    return centres, np.where(known.sum(axis=0) > 1, spreads, np.nan)
