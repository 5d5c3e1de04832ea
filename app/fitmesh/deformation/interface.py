"""What non-rigid ICP needs of a deformation, and the form in which a deformation receives the energy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fitmesh.geometry.devices import on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.surface import dots

if TYPE_CHECKING:
    from torch import Tensor

ALLOWANCE = 0.7  # This share of the stretch of a wide area is no strain, so other proportions cost little.


@dataclass(frozen=True)
class Residuals:
    """K residuals of a term, linearised. The fields are NumPy arrays, or tensors where the deformation is on a GPU.

    After a step d of the vertices, residual k is r = offsets[k] + the sum of coefficients[k,c] d[corners[k,c]], and
    costs plane[k] (normals[k] · r)² + point[k] |r|². The corners may be any vertices, and the coefficients any numbers.
    """

    corners: Any  # (K,C) vertices of the template
    coefficients: Any  # (K,C)
    offsets: Any  # (K,3)
    normals: Any  # (K,3)
    plane: Any  # (K,)
    point: Any  # (K,)

    def energy(self) -> Any:
        """A number, which stays on a GPU until it is read."""
        return self.plane @ dots(self.normals, self.offsets) ** 2 + self.point @ dots(self.offsets, self.offsets)

    def energy_after(self, step: Tensor) -> Tensor:
        """The energy after an (N,3) step, for autograd."""
        corners, coefficients, offsets, normals, plane, point = self.tensors(step.device)
        moved = offsets + (
            step.index_select(0, corners.flatten()).view(*corners.shape, 3) * coefficients[..., None]
        ).sum(1)
        return plane @ (moved * normals).sum(1).square() + point @ moved.square().sum(1)

    def arrays(self) -> Residuals:
        """As csrc/fit/residuals.h takes them."""
        corners = np.ascontiguousarray(on_host(self.corners), np.int32)
        return Residuals(corners, *(floats(on_host(part)) for part in self.values()))

    def tensors(self, device: Any) -> tuple[Tensor, ...]:
        import torch

        values = (torch.as_tensor(part, dtype=torch.float32, device=device) for part in self.values())
        return torch.as_tensor(self.corners, dtype=torch.int64, device=device), *values

    def values(self) -> tuple[Any, ...]:
        return self.coefficients, self.offsets, self.normals, self.plane, self.point


class Deformation(Protocol):
    """One state of the template. It alone knows its unknowns, and it never changes: a step gives a new one.

    A finer deformation takes over from a coarser one by reading its `positions` and `transforms`.
    """

    def surface(self) -> Samples:
        """The deformed samples on which correspondences are sought."""

    def positions(self, vertices: np.ndarray | None = None) -> Any:
        """(K,3) for the vertices with these int32 numbers, or for all."""

    def oriented(self, vertices: np.ndarray) -> tuple[Any, Any]:
        """Their positions and normals."""

    def transforms(self, vertices: np.ndarray) -> np.ndarray:
        """(K,3,3) how the surface around each of these vertices has turned and grown."""

    def smoothed(self, field: Any) -> Any:
        """The part of an (N,3) field of moves, of the positions' kind, that this deformation can follow."""

    def scale(self) -> float:
        """The size of the whole, as a multiple of the template's."""

    def strain(self) -> float:
        """The root-mean-square strain against the template, which is 0 for a rigid motion."""

    def stepped(self, residuals: Sequence[Residuals], stiffness: float, held: float = 1.0) -> Deformation:
        """One step towards the least sum of the residuals' energy and (stiffness x strain)².

        `held` is the share of the source that has partners.
        """
