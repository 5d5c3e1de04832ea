"""What every format of a take is written from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fitmesh.io.shape_file import Paint


@dataclass(frozen=True)
class Take:
    frames: Iterable[np.ndarray]  # (N,3) each. They may be on disk, and are read more than once.
    names: list[str]  # Of the frames.
    fps: float
    faces: np.ndarray  # (M,3)
    paint: Paint

    @property
    def first(self) -> np.ndarray:
        return next(iter(self.frames))
