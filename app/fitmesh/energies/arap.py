"""The rigidity that a fit minimises: ARAP against the template, with an allowance for smooth scale and stretch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fitmesh import ops
from fitmesh.geometry.neighbourhoods import Neighbourhoods
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.sparse import SparseMatrix


@dataclass(frozen=True)
class Skin:
    """What the strain of free vertices is made of."""

    bending: float = 0.008  # The strain of a unit change in curvature: a length, as a share of the diagonal.
    density: float = 0.5  # Where triangles are small, that length shrinks with their area to this power.
    allowance: float = 0.7  # This share of the surroundings' stretch costs nothing.


SKIN = Skin()


@dataclass(frozen=True)
class LocalStep:
    """The energy at some positions, with the best rotations for them."""

    energy: Tensor
    slope: Tensor  # (N,3) half of the gradient


class ARAP:
    """The mean squared strain, as the sum of a membrane part and a bending part.

    The membrane part is that of `Rigidity`, with each neighbourhood's rest edges first stretched by S: the sum of
    w |e' - R S e|². S is fitted to a wide area, so a head may be longer than the template but not sheared in one spot.
    The bending part asks the Laplacian coordinates to follow the same R S, which draws creases to creases.

    With R and S held, a step d adds 2 slope · d + d · membrane d + bending · |laplacian d|².
    """

    def __init__(
        self,
        rest: Samples,
        cells: Neighbourhoods,
        areas: sparse.csr_matrix,
        device: torch.device,
        classic: bool = False,
    ) -> None:
        """`areas` (N,J) blends the wide areas that each have one S. `classic` leaves out the bending part."""
        count, points, owners = len(rest.points), rest.points.astype(np.float64), cells.owners
        edge_rows = 2 * np.arange(len(owners) + 1)
        differences = sparse.csr_matrix(
            (np.tile([1.0, -1.0], len(owners)), cells.ends.ravel(), edge_rows), (len(owners), count)
        )
        edges = differences @ points
        sizes = np.maximum(np.bincount(owners, cells.weights * np.einsum("ed,ed->e", edges, edges), count), 1e-20)
        factors = rest.areas / sizes

        def sums(values: np.ndarray) -> sparse.csr_matrix:
            return (
                sparse.csr_matrix((values, np.arange(len(owners)), cells.offsets), (count, len(owners))) @ differences
            )

        # Row 3 i + a, times the positions, is column a of vertex i's weighted covariance of moved and rest edges.
        columns = sparse.vstack([sums(cells.weights * factors[owners] * edges[:, a]) for a in range(3)], "csr")
        self._covariance = SparseMatrix(columns[np.arange(3 * count).reshape(3, count).T.ravel()], device)
        laplacian = cells.laplacian()
        self.membrane, self.laplacian = SparseMatrix(cells.laplacian(factors), device), SparseMatrix(laplacian, device)
        # With cotangent weights a neighbourhood's size is 4 times its vertex's area, in the Laplacian's own unit.
        masses = sizes / 4
        masses = masses ** (1 - SKIN.density) * masses.sum() / (masses ** (1 - SKIN.density)).sum()

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(floats(array)).to(device)

        self.bending = tensor((not classic) * rest.areas * (SKIN.bending / masses) ** 2)[:, None]
        self._coordinates = tensor(laplacian @ points)[:, :, None]
        self._rest_covariance = (self._covariance @ tensor(points)).view(-1, 3, 3)
        self._areas = SparseMatrix(areas, device)
        self._inverse = torch.linalg.inv(self._regular(self._pooled(self._rest_covariance)))
        self._last: tuple[Tensor, LocalStep] | None = None

    def local_step(self, x: Tensor) -> LocalStep:
        if self._last is None or self._last[0] is not x:  # The strain is read once more than a step is taken.
            self._last = x, self._local_step(x)
        return self._last[1]

    def curvature(self, step: Tensor) -> Tensor:
        """Half of the Hessian at fixed rotations, times an (N,3) step."""
        return self.membrane @ step + self.laplacian @ (self.bending * (self.laplacian @ step))

    def diagonal(self) -> np.ndarray:
        """(N,) that matrix's diagonal."""
        return self.membrane.host.diagonal() + self.laplacian.host.power(2) @ self.bending[:, 0].cpu().numpy()

    def _local_step(self, x: Tensor) -> LocalStep:
        covariance = (self._covariance @ x).view(-1, 3, 3).mT
        rotations = ops.closest_rotation(covariance)
        transforms = rotations @ self._stretch(rotations.mT @ covariance)
        pull = self._covariance.T @ transforms.mT.reshape(-1, 3)
        held = self.membrane @ x
        kinks = self.laplacian @ x - (transforms @ self._coordinates)[:, :, 0]
        membrane = (x * (held - 2 * pull)).sum(dtype=torch.float64) + (
            (transforms @ self._rest_covariance) * transforms
        ).sum(dtype=torch.float64)
        energy = membrane.clamp_min(0) + (self.bending * kinks.square()).sum()
        return LocalStep(energy, held - pull + self.laplacian @ (self.bending * kinks))

    def _stretch(self, unturned: Tensor) -> Tensor:
        """(N,3,3) the S of each vertex, from the covariances with their rotations taken out."""
        pooled = self._pooled(unturned)
        fitted = self._regular(pooled) @ self._inverse
        eye = torch.eye(3, dtype=torch.float32, device=pooled.device)
        allowed = eye + SKIN.allowance * ((fitted + fitted.mT) / 2 - eye)
        return (self._areas @ allowed.reshape(-1, 9)).view(-1, 3, 3)

    def _pooled(self, matrices: Tensor) -> Tensor:
        return (self._areas.T @ matrices.reshape(-1, 9)).view(-1, 3, 3)

    def _regular(self, pooled: Tensor) -> Tensor:
        """A flat area says nothing of the stretch along its normal, so a little of the identity decides that."""
        return pooled + (0.02 * _trace(pooled) + 1e-20) * torch.eye(3, dtype=torch.float32, device=pooled.device)


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, 1, 2).sum(1)[:, None, None]
