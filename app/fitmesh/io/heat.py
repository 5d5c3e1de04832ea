"""The colour scale that distance.ply, the pictures, the page and the viewer share."""

from __future__ import annotations

import numpy as np

# Blue through sand to red, at even steps. Red-green colour blindness keeps the ends apart.
RAMP = np.array([(74, 132, 204), (134, 196, 222), (244, 234, 170), (248, 156, 66), (204, 28, 44)], np.uint8)
# Full red, as a share of the diagonal. Fixed, not the run's own maximum, so that a poor fit looks poor.
DISTANCE_TOP = 0.01
FAR_MISS = 2.0  # A landmark that misses by this many times the heat map's top is marked.


def distance_top(vertices: np.ndarray) -> float:
    """The distance that is drawn full red on a fit with these (N,3) vertices, rounded to one digit."""
    return float(f"{DISTANCE_TOP * np.linalg.norm(np.ptp(vertices, axis=0)):.0e}") or 1.0


def heat_level(values: np.ndarray, top: float) -> np.ndarray:
    """Where values lie on the ramp, 0 to 1. The square root leaves room for the small errors of a good fit."""
    return np.sqrt(np.clip(np.nan_to_num(values / top, nan=1.0), 0, 1))


def heat_colours(values: np.ndarray, top: float) -> np.ndarray:
    """(N,3) uint8 colours for (N,) values."""
    level, steps = heat_level(values, top), np.linspace(0, 1, len(RAMP))
    return np.stack([np.interp(level, steps, channel) for channel in RAMP.T], axis=-1).round().astype(np.uint8)
