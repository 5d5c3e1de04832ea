"""The default per-vertex solver: the best rotations, then one Gauss-Newton step on the whole energy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.arap import ARAP
from fitmesh.geometry.devices import Device

ITERATIONS = 28  # Of conjugate gradients. The graph has done the long-range work, so a step need not reach far.


class Grouped(NamedTuple):
    """`Residuals` of one width. Vertex v takes part at the flat places[first[v] : first[v + 1]] of the corners."""

    offsets: Tensor
    corners: Tensor
    coefficients: Tensor
    normals: Tensor
    plane: Tensor
    point: Tensor
    first: Any
    places: Any


class LocalGlobal:
    """The linear solve is csrc/fit/vertex_system.h."""

    def __init__(self, arap: ARAP, held: np.ndarray, device: Device) -> None:
        self._arap, self._held, self._device = arap, device.packed(held), device
        self._step = device.empty(len(held), 4).zero_()
        self._blocks, self._vectors = device.empty(2, len(held), 3, 4), device.empty(4, len(held), 4)

    def strain(self, x: Tensor) -> float:
        return float(self._arap.local_step(x).energy) ** 0.5

    def step(self, x: Tensor, residuals: Sequence[Residuals], stiffness: float) -> Tensor:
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
            scalars=device.empty(4).fill_(stiffness**2),
            blocks=self._blocks,
            vectors=self._vectors,
            forces=device.empty(rows + 1, 4),
            uses=device.empty(rows * width + 6 * len(x), 2),
            partial_sums=device.partial_sums(),
            step=self._step,
        )
        return x + self._step[:, :3]

    def _grouped(self, parts: list[Residuals], width: int) -> Grouped:
        """All residuals as one set of this width, and where each vertex takes part."""
        empty = self._device.empty
        fields = [[empty(0, 3), empty(0, width).int(), empty(0, width), empty(0, 3), empty(0), empty(0)]]
        for part in parts:
            more = 0, width - part.corners.shape[1]
            corners, coefficients = (
                pad(self._device.packed(array), more) for array in (part.corners, part.coefficients)
            )
            offsets, *others = map(self._device.packed, (part.offsets, part.normals, part.plane, part.point))
            fields.append([offsets, corners, coefficients, *others])
        joined = [torch.cat(field) for field in zip(*fields)]
        return Grouped._make([*joined, *self._device.grouped(joined[1], len(self._held))])
