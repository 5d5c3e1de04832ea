"""A mesh or cloud exactly as the user gave it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

MOST_COORDINATE = 1e18  # Its square still fits a float32. Scanners write larger values to mean "no point".


@dataclass(frozen=True)
class Shape:
    """Vertices in the file's own order, not welded or cleaned. A cloud has no faces."""

    vertices: np.ndarray  # (N,3) finite, float64; a cloud may be float32
    faces: np.ndarray = field(
        default_factory=lambda: np.zeros((0, 3), np.int64)
    )  # (M,3), with polygons split into triangles
    name: str = "the mesh"  # What messages call it: the path, where there is one.
    space: str = "LPS"  # Or "RAS", if its file says so.
