"""The default per-vertex solver: the best rotations, then one Gauss-Newton step on the whole energy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.arap import ARAP
from fitmesh.geometry.devices import Device

ITERATIONS = 28  # Of conjugate gradients. The graph has done the long-range work, so a step need not reach far.


class Grouped(NamedTuple):
    """`Residuals` of one width. Vertex v takes part at the flat places[first[v] : first[v + 1]] of the corners."""

    offsets: Any
    corners: Any
    coefficients: Any
    normals: Any
    plane: Any
    point: Any
    first: Any
    places: Any


class LocalGlobal:
    """The linear solve is csrc/fit/vertex_system.h."""

    def __init__(self, arap: ARAP, held: np.ndarray, device: Device) -> None:
        self._arap, self._held, self._device = arap, device.packed(held), device
        self._step = device.full(0, len(held), 4)
        self._blocks, self._vectors = device.empty_array(2, len(held), 3, 4), device.empty_array(4, len(held), 4)

    def strain(self, x: Any) -> float:
        return float(self._arap.local_step(x).energy) ** 0.5

    def step(self, x: Any, residuals: Sequence[Residuals], stiffness: float) -> Any:
        device, widths = self._device, [part.corners.shape[1] for part in residuals]
        single = self._grouped([part for part, width in zip(residuals, widths) if width == 1], 1)
        coupled = self._grouped([part for part, width in zip(residuals, widths) if width > 1], max([3, *widths]))
        rows, width = coupled.corners.shape
        device.native.solve(
            elasticity=self._arap.elasticity,
            single=single,
            coupled=coupled,
            held=self._held,
            slope=self._arap.local_step(x).slope,
            iterations=ITERATIONS,
            scalars=device.full(stiffness**2, 4),
            blocks=self._blocks,
            vectors=self._vectors,
            forces=device.empty_array(rows + 1, 4),
            uses=device.empty_array(rows * width + 6 * len(x), 2),
            partial_sums=device.partial_sums(),
            step=self._step,
        )
        return x + self._step[:, :3]

    def _grouped(self, parts: list[Residuals], width: int) -> Grouped:
        """All residuals as one set of this width, and where each vertex takes part."""
        device, count, end = self._device, sum(len(part.corners) for part in parts), 0
        (offsets, normals), (plane, point) = device.empty_array(2, count, 3), device.empty_array(2, count)
        corners, coefficients = device.full(0, count, width, kind="int32"), device.full(0, count, width)
        for part in parts:
            start, end, own = end, end + len(part.corners), part.corners.shape[1]
            fields = corners[:, :own], coefficients[:, :own], offsets, normals, plane, point
            for field, values in zip(fields, (part.corners, *part.values())):
                field[start:end] = device.packed(values)
        return Grouped(offsets, corners, coefficients, normals, plane, point, *device.grouped(corners, len(self._held)))
