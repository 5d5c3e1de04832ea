"""The rigidity that a fit minimises: ARAP against the template, with an allowance for smooth scale and stretch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitmesh.deformation.interface import ALLOWANCE
from fitmesh.geometry.devices import CPU, Device, on_host
from fitmesh.geometry.native import kernels
from fitmesh.geometry.neighbourhoods import Neighbourhoods
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import closest_rotations

_RUN = 128  # The vertices of a wide area are summed in runs of this many, so that a GPU has threads to fill.


@dataclass(frozen=True)
class Skin:
    """What the strain of free vertices is made of."""

    bending: float = 0.008  # The strain of a unit change in curvature: a length, as a share of the diagonal.
    density: float = 0.5  # Where triangles are small, that length shrinks with their area to this power.
    ridge: float = 0.02  # A flat area says nothing of the stretch along its normal, so this much of none is added.


SKIN = Skin()


@dataclass(frozen=True)
class LocalStep:
    """The energy at some positions, with the best rotations for them."""

    energy: Any
    slope: Any  # (N,3) half of the gradient


class Elasticity(NamedTuple):
    """The membrane's matrix and the Laplacian, in the rows of `Entry` in csrc/fit/arap.h."""

    offsets: Any  # (N+1,)
    entries: Any  # (K,3)
    bending: Any  # (N,)


class ARAP:
    """The mean squared strain, as the sum of a membrane part and a bending part.

    The membrane part is that of `Rigidity`, with each neighbourhood's rest edges first stretched by S: the sum of
    w |e' - R S e|². S is fitted to a wide area, so a head may be longer than the template but not sheared in one spot.
    The bending part asks the Laplacian coordinates to follow the same R S, which draws creases to creases.

    With R and S held, a step d adds 2 slope · d + d · membrane d + bending · |laplacian d|². The kernels are in
    csrc/fit/arap.h.
    """

    def __init__(
        self,
        rest: Samples,
        cells: Neighbourhoods,
        areas: sparse.csr_matrix,
        device: Device = CPU,
        classic: bool = False,
    ) -> None:
        """`areas` is a graph's skinning, whose nodes each have one S. `classic` leaves out the bending part."""
        self._device, self._count = device, len(rest.points)
        offsets, entries, coefficients, sizes = _matrices(rest, cells)
        # With cotangent weights a neighbourhood's size is 4 times its vertex's area, in the Laplacian's own unit.
        masses = (sizes / 4) ** (1 - SKIN.density)
        masses *= sizes.sum() / 4 / masses.sum()
        bending = (not classic) * rest.areas * (SKIN.bending / masses) ** 2
        self.elasticity = Elasticity(*map(device.packed, (offsets, entries, bending)))
        self._coefficients, self._transposed = device.packed(coefficients)

        members = areas.T.tocsr()
        runs = np.union1d(members.indptr, np.arange(0, members.nnz, _RUN))
        self._runs = tuple(map(device.packed, (runs, members.indices, members.data)))
        nodes = np.ones(len(runs) - 1), np.arange(len(runs) - 1), np.searchsorted(runs, members.indptr)
        self._nodes = device.sparse(sparse.csr_matrix(nodes, (members.shape[0], len(runs) - 1)))
        self._followed = tuple(map(device.packed, (areas.indices, areas.data)))
        self._eye = device.packed(np.eye(3))
        self._rest = self._covariances(device.packed(rest.points))
        unturned = device.full(0, self._count, 3, 3) + self._eye
        self._inverse = device.packed(np.linalg.inv(on_host(self._pooled(unturned, self._rest[0]))))
        self._last: tuple[Any, LocalStep] | None = None

    def local_step(self, x: Any) -> LocalStep:
        if self._last is None or self._last[0] is not x:  # The strain is read once more than a step is taken.
            self._last = x, self._local_step(x)
        return self._last[1]

    def matrices(self) -> tuple[sparse.csr_matrix, sparse.csr_matrix, np.ndarray]:
        """The membrane's matrix, the Laplacian and the (N,) bending weights, on the host."""
        offsets, entries, bending = map(on_host, self.elasticity)
        membrane, laplacian = (
            sparse.csr_matrix((values, entries[:, 0], offsets), copy=True) for values in entries.view(np.float32).T[1:]
        )
        return membrane, laplacian, bending

    def _local_step(self, x: Any) -> LocalStep:
        covariances, coordinates = self._covariances(x)
        rotations = closest_rotations(covariances, self._device)
        fitted = self._pooled(rotations, covariances) @ self._inverse
        stretches = self._eye + ALLOWANCE * ((fitted + fitted.swapaxes(1, 2)) / 2 - self._eye)
        step = LocalStep(self._device.empty_array(), self._device.empty_array(self._count, 3))
        (followed, weights), (rest_covariances, rest_coordinates) = self._followed, self._rest
        self._device.native.slopes(
            elasticity=self.elasticity,
            x=x,
            followed=followed,
            weights=weights,
            stretches=stretches,
            covariances=covariances,
            rest_covariances=rest_covariances,
            rest_coordinates=rest_coordinates,
            transposed=self._transposed,
            rotations=rotations,
            coordinates=coordinates,
            partial_sums=self._device.partial_sums(),
            energy=step.energy,
            slopes=step.slope,
        )
        return step

    def _covariances(self, x: Any) -> tuple[Any, Any]:
        """With the Laplacian coordinates."""
        found, coordinates = self._device.empty_array(self._count, 3, 3), self._device.empty_array(self._count, 3)
        self._device.native.covariances(
            elasticity=self.elasticity, x=x, coefficients=self._coefficients, covariances=found, coordinates=coordinates
        )
        return found, coordinates

    def _pooled(self, rotations: Any, covariances: Any) -> Any:
        """(J,3,3) each wide area's sum of the covariances, with their rotations taken out."""
        runs, vertices, weights = self._runs
        sums = self._device.empty_array(len(runs) - 1, 3, 3)
        self._device.native.pooling(
            runs=runs, vertices=vertices, weights=weights, rotations=rotations, covariances=covariances, sums=sums
        )
        pooled = (self._nodes @ sums.reshape(-1, 9)).reshape(-1, 3, 3)
        return pooled + (SKIN.ridge * pooled.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-20) * self._eye


def _matrices(rest: Samples, cells: Neighbourhoods) -> tuple[np.ndarray, ...]:
    """The rows' offsets and entries, the covariances' coefficients with their transpose, and the cells' sizes."""
    count = len(rest.points)
    # Every rim is a spoke of another vertex, so the spokes alone give the pattern.
    is_spoke = cells.ends[:, 0] == cells.owners
    spokes = cells.ends[:, 1][is_spoke], np.r_[0, np.cumsum(is_spoke)][cells.offsets]
    pattern = sparse.csr_matrix((np.ones(len(spokes[0]), bool), *spokes), (count, count)).T.tocsr()
    pattern = pattern + pattern.T + sparse.identity(count, bool, "csr")
    pattern.sort_indices()
    widths = np.diff(pattern.indptr)
    padding = -widths % 4  # kStride of csrc/fit/arap.h. The empty entries repeat the diagonal's column.
    is_diagonal = pattern.indices == np.repeat(np.arange(count), widths)
    columns = np.repeat(pattern.indices, 1 + is_diagonal * padding[pattern.indices])
    offsets, entries = np.r_[0, np.cumsum(widths + padding)].astype(np.int32), np.zeros((len(columns), 3), np.int32)
    entries[:, 0] = columns
    coefficients, sizes = np.zeros((2, len(columns), 3), np.float32), np.empty(count)
    neighbourhoods = cells.offsets, cells.ends, cells.weights
    kernels.arap_matrices(rest.points, rest.areas, *neighbourhoods, offsets, entries, *coefficients, sizes)
    return offsets, entries, coefficients, sizes
