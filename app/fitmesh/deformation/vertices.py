"""Free vertices: the finest deformation, in which every vertex moves on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fitmesh.deformation.interface import Deformation, Residuals
from fitmesh.geometry.devices import Device
from fitmesh.geometry.samples import Samples, fan_normals
from fitmesh.geometry.surface import rows
from fitmesh.native.lists import Fans


class VertexSolver(Protocol):
    """Minimises a rigidity energy plus residuals over the (N,3) positions."""

    def strain(self, x: Any) -> float: ...

    def step(self, x: Any, residuals: Sequence[Residuals], stiffness: float) -> Any:
        """The new positions."""


@dataclass(frozen=True, eq=False)
class FreeVertices:
    """A `Deformation` whose unknowns are the positions themselves, as an array of the device."""

    _x: Any
    _mesh: Samples  # The template, on the device.
    _fans: Fans
    _coarser: Deformation
    _solver: VertexSolver
    _device: Device
    _momenta: tuple[float, ...] = ()  # For each of the next steps, the share of its move by which it runs on.
    _solved: Any = None  # Where the last step ended, before it ran on.

    def surface(self) -> Samples:
        return self._mesh.at(self._x, fan_normals(self._x, self._fans, self._device))

    def positions(self, vertices: np.ndarray | None = None) -> Any:
        return self._x if vertices is None else rows(self._x, vertices)

    def oriented(self, vertices: np.ndarray) -> tuple[Any, Any]:
        return self.positions(vertices), rows(self.surface().normals, vertices)

    def transforms(self, vertices: np.ndarray) -> np.ndarray:
        """Those of the coarser deformation, which a fold in the surface does not disturb."""
        return self._coarser.transforms(vertices)

    def smoothed(self, field: Any) -> Any:
        return field

    def scale(self) -> float:
        return self._coarser.scale()

    def strain(self) -> float:
        return self._solver.strain(self._x)

    def stepped(self, residuals: Sequence[Residuals], stiffness: float, held: float = 1.0) -> FreeVertices:
        """With Nesterov's momentum, since the surface slides the same way for many steps."""
        x = solved = self._solver.step(self._x, residuals, stiffness)
        if self._momenta and self._solved is not None:
            x = solved + self._momenta[0] * (solved - self._solved)
        return replace(self, _x=x, _momenta=self._momenta[1:], _solved=solved)
