"""A finished run in memory: all that saving, pictures, the viewer and `apply` need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.registration.records import Fit, Landmarks

# The version of the method. A release whose fits differ from the last one's raises it, so that no batch mixes the two.
METHOD = 4


@dataclass(frozen=True)
class Run:
    source: Shape  # As it was read, in its own frame.
    target: Shape  # For display: a very large target is thinned to a cloud.
    landmarks: Landmarks | None
    fit: Fit
    config: dict[str, Any]  # The resolved config, as plain data.
    fans: np.ndarray | None = None  # The source's triangles as landmark files number them, where that differs.
    method: int = METHOD
    target_count: int | None = None  # The target's vertices before any were left out, if that is known.

    @property
    def mirrored(self) -> bool:
        """Whether the fit is the source's mirror image."""
        return bool(self.fit.report["mirrored"])
