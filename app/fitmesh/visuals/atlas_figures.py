"""The figures of a study as its pages and maps show them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitmesh.io.heat import heat_colours
from fitmesh.io.tables.covariates import Covariate
from fitmesh.visuals.scene import NEUTRAL_COLOUR

LEVEL = 0.05


class Quality(NamedTuple):
    """(M,) for the first mode, the first two, and so on. Distances are RMS over the vertices, in the scans' units."""

    compactness: np.ndarray
    generalisation: np.ndarray
    specificity: np.ndarray


@dataclass(frozen=True)
class Finding:
    """A row of statistics.csv, with its map."""

    covariate: Covariate  # NaN for the specimens that the test leaves out.
    comparison: str
    adjusted: list[str]
    specimens: int
    individuals: int
    paired: bool
    df: int
    df_residual: int
    f: float
    r2: float
    p: float
    p_holm: float
    distance: float  # In the model's units.
    rms_change: float  # This and the vertices' changes are in the scans' units.
    significant_area: float
    change: np.ndarray | None  # (N,3) in the model's frame; None for more than two groups
    lengths: np.ndarray  # (N,)
    vertex_p: np.ndarray  # (N,)


def map_top(finding: Finding) -> float:
    """The change that is drawn full red."""
    return float(f"{finding.lengths.max():.2g}") or 1.0


def map_colours(finding: Finding, everywhere: bool = False) -> np.ndarray:
    """(N,3) uint8 by the length of the change, and grey where that may be chance."""
    colours = heat_colours((finding.lengths / map_top(finding)) ** 2, 1.0)
    colours[(finding.vertex_p > LEVEL) & (not everywhere)] = NEUTRAL_COLOUR
    return colours
