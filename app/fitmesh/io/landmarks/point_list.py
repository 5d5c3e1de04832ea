"""One side's landmarks, as a picking tool saved them."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitmesh.geometry.curves import CurveRows
from fitmesh.geometry.shape import MOST_COORDINATE
from fitmesh.io.reading import refusal

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])  # And back.
MIRRORED = "fit-mesh: mirrored"  # The remark that tells a specimen's side, in a format that has no column for it.
_MISSING = 9999  # With either sign, it is what morphometric programs write for a missing landmark.


@dataclass(frozen=True)
class PointList:
    """Each row of `values` is a point in the way that `kind` says. An undefined one is all NaN."""

    origin: str  # What messages call the list.
    kind: str  # "position": x, y, z. "vertex": its number. "triangle": its number, u and v.
    values: np.ndarray  # (K,3), or (K,1) for vertices
    names: list[str] | None = None
    system: str | None = None  # "LPS" or "RAS", if the file says. Otherwise the points are in their mesh's system.
    rewrite: Callable[[np.ndarray], bytes] | None = None  # The same file with new (K,3) positions.
    from_slicer: bool = False  # Then `system` says nothing about the mesh's. Otherwise it is the mesh's too.
    specimen: str = ""  # Whose they are, if the file says.
    mirrored: bool = False  # Whether the specimen is the mirror image of its study's template.
    curves: tuple[tuple[str, CurveRows], ...] = ()  # By name, the rows that are a curve's control points.

    def __post_init__(self) -> None:
        is_code = self.values == -_MISSING if self.kind != "position" else are_missing(self.values)[:, None]
        is_known = ((np.abs(self.values) <= MOST_COORDINATE) & ~is_code).all(axis=1, keepdims=True)
        object.__setattr__(self, "values", np.where(is_known, self.values, np.nan))

    @property
    def title(self) -> str:
        return f"{self.origin} ({self.specimen})" if self.specimen else self.origin

    @property
    def remark(self) -> str:
        return MIRRORED * self.mirrored

    def at(self, positions: np.ndarray, space: str, **changes: Any) -> PointList:
        """A new list of these landmarks, at (K,3) positions in the system of a mesh, `space`."""
        system = space if self.system or space == "RAS" else None
        plain = replace(self, kind="position", values=positions, system=system, rewrite=None, from_slicer=False)
        return replace(plain, **changes)

    def labels(self) -> list[str]:
        """A name for each point, no two alike. One that has none is called by its place, from 1."""
        labels: dict[str, None] = {}
        for place, name in enumerate(self.names or [""] * len(self.values), 1):
            name = name or str(place)
            labels[f"{name} ({place})" if name in labels else name] = None
        return list(labels)

    def only(self, rows: np.ndarray) -> PointList:
        """These rows, as single points."""
        names = self.names and [self.names[row] for row in rows]
        return replace(self, values=self.values[rows], names=names, rewrite=None, curves=())

    def defined(self) -> np.ndarray:
        return np.isfinite(self.values[:, 0])

    def signs(self, space: str) -> np.ndarray:
        """What takes positions to or from a mesh whose system is `space`."""
        return np.ones(3) if self.system in (None, space) else RAS_TO_LPS

    def spots(self, vertex_count: int, faces: np.ndarray, mesh: str) -> tuple[np.ndarray, np.ndarray]:
        """(K,3) corners and (K,3) weights of a list that numbers a mesh's vertices or triangles."""
        values = np.nan_to_num(self.values)
        count = vertex_count if self.kind == "vertex" else len(faces)
        wrong = (values[:, 0] < 0) | (values[:, 0] >= count) | (values[:, 0] % 1 != 0)
        if wrong.any():
            cause = f"there is no {self.kind} {values[wrong.argmax(), 0]:.15g}: {mesh} has {count}, numbered from 0."
            raise refusal(self.origin, cause)
        numbers = values[:, 0].astype(np.int64)
        if self.kind == "vertex":
            return np.repeat(numbers[:, None], 3, axis=1), np.tile([1.0, 0.0, 0.0], (len(numbers), 1))
        weights = np.c_[values[:, 1:], 1 - values[:, 1:].sum(axis=1)]
        if (weights < -0.01).any():
            cause = f"point {(weights < -0.01).any(axis=1).argmax() + 1} is not [triangle, u, v] within a triangle."
            raise refusal(self.origin, cause)
        return faces[numbers], weights

    def positions(self, vertices: np.ndarray, faces: np.ndarray, space: str, mesh: str) -> np.ndarray:
        """(K,3) in the mesh's system; NaN where undefined."""
        if self.kind == "position":
            return self.values * self.signs(space)
        corners, weights = self.spots(len(vertices), faces, mesh)
        return np.where(self.defined()[:, None], np.einsum("kc,kcd->kd", weights, vertices[corners]), np.nan)


def folded(name: str) -> str:
    """What counts when names are compared. macOS spells an accent as a letter of its own."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def are_missing(points: np.ndarray) -> np.ndarray:
    """(K,) which hold the code: three times, or once among coordinates that are all far smaller."""
    is_code = np.abs(points) == _MISSING
    return is_code.all(axis=1) if (np.abs(points[~is_code]) > _MISSING / 10).any() else is_code.any(axis=1)
