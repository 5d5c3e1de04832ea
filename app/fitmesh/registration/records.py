"""What goes into a fit beside the two shapes, and what comes out. Vertex numbers are the source file's own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Protocol

import numpy as np

from fitmesh.geometry.curves import CurveRows, first_rows
from fitmesh.geometry.symmetry import Plane

REPORT_VERSION = 1
FOLDED, CROSSING = 1, 2


class Palette(Protocol):
    """The colours of a shape, from 0 to 255."""

    detail: int  # The number of its texels.

    @property
    def at_vertices(self) -> np.ndarray: ...

    def at(self, elements: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(Q,3) at barycentric weights on (Q,) triangles."""


def _no_vertices() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Landmarks:
    """Spots on the source surface, and where each belongs.

    The single points come first. A curve is a run of rows with one name, which sample it evenly on either side. Its
    spots and points are no pairs, since it may slide: `geometry.curves.partners` matches them.
    """

    names: tuple[str, ...]  # (K,)
    corners: np.ndarray  # (K,3) source vertices; a spot on a vertex repeats it
    weights: np.ndarray  # (K,3) barycentric
    points: np.ndarray  # (K,3) in the target's frame and units
    curves: tuple[CurveRows, ...] = ()
    controls: tuple[Any, ...] = ()  # For the viewer, each curve's control points: source vertices, and target points.

    @property
    def labels(self) -> list[str]:
        """The name of each point and of each curve."""
        return [self.names[row] for row in first_rows(len(self.names), self.curves)]

    def on(self, vertices: np.ndarray) -> np.ndarray:
        """The (K,3) spots, given positions of the source's vertices."""
        return np.einsum("kc,kcd->kd", self.weights, vertices[self.corners])


@dataclass(frozen=True)
class Regions:
    """Source vertex numbers, of those that have the weight 1."""

    fixed: np.ndarray = field(default_factory=_no_vertices)
    ignore: np.ndarray = field(default_factory=_no_vertices)
    stiff: np.ndarray = field(default_factory=_no_vertices)
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # (N,) for each kind that has any between 0 and 1.


@dataclass(frozen=True)
class ShapePrior:
    """A linear space of shapes that have the source's vertices, in the source's frame and size."""

    name: str  # What messages call it.
    names: tuple[str, ...]  # Of the weights in the report.
    mean: np.ndarray  # (N,3)
    modes: np.ndarray  # (M,N,3) each of one standard deviation, or a blendshape's offsets
    scores: np.ndarray | None = None  # (K,M) the weights of its own specimens. Blendshapes have none.
    beyond: float = 0.0  # How far a specimen's vertices lie from where all modes together put them.
    by_shape: bool = False  # Whether the report weighs the specimens, of which the first is the source, or the modes.

    def named(self, weights: np.ndarray) -> dict[str, float]:
        if self.by_shape and self.scores is not None:
            weights = 1 / len(self.scores) + self.scores[1:] @ weights / (len(self.scores) - 1)
        return dict(zip(self.names, weights.tolist()))


@dataclass(frozen=True)
class Progress:
    """One step of a running fit."""

    stage: str
    done: float  # 0 to 1
    vertices: Callable[[], np.ndarray]  # Gives the current (N,3) positions in the target's frame; costs time.


Watcher = Callable[[Progress], None]


@dataclass(frozen=True)
class Fit:
    """A finished fit. Positions and distances are in the target's frame and units."""

    vertices: np.ndarray  # (N,3)
    placed: np.ndarray  # (N,3) the source only turned, shifted and scaled onto the fit: the "before" picture
    distances: np.ndarray  # (N,) from each vertex to the target
    stretch: np.ndarray  # (N,) mean |log(edge length / placed edge length)| around each vertex
    frames: np.ndarray  # (F,N,3) float32 offsets from `placed`, first to last; fewer for a large source
    report: dict[str, Any]  # The content of report.json.
    doubt: np.ndarray  # (N,) from 0 to 1; NaN where it is not known.
    defects: np.ndarray  # (N,) the bits FOLDED and CROSSING, for the faces at each vertex.
    uncertainty: np.ndarray  # (N,) the distance from its true place to expect of each vertex; NaN if it is not known

    @property
    def plane(self) -> Plane | None:
        """That of a symmetric fit."""
        about = self.report.get("symmetry")
        return Plane(np.array(about["normal"]), np.array(about["point"])) if about else None
