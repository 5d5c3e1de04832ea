"""The default per-vertex solver: the best rotations, then one Gauss-Newton step on the whole energy."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.arap import ARAP
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.native import kernels

ITERATIONS = 12  # Of conjugate gradients. The next step has other correspondences, so more would gain little.
LOCAL_ITERATIONS = 28  # Where nothing slides, so that the preconditioner has only the vertices.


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


class Levels(NamedTuple):
    """The preconditioner's graph: its skinning by vertex and by node, and the elastic energy of a unit move of each."""

    followed: Any
    weights: Any
    first: Any
    members: Any
    member_weights: Any
    at_vertices: Any
    at_nodes: Any


class LocalGlobal:
    """The linear solve is csrc/fit/vertex_system.h."""

    def __init__(self, arap: ARAP, skinning: csr_matrix, held: np.ndarray, device: Device) -> None:
        """`skinning` is that of a graph whose nodes each carry a few vertices."""
        self._arap, self._held, self._device = arap, device.packed(held), device
        count, nodes = skinning.shape
        self._by_node = by_node = skinning.tocsc()
        skin, diagonals = (skinning.indices, skinning.data), (np.empty(count, np.float32), np.empty(nodes, np.float32))
        kernels.elastic_diagonals(*map(on_host, arap.elasticity), *skin, *diagonals)
        self._levels = Levels(*map(device.packed, (*skin, by_node.indptr, by_node.indices, by_node.data, *diagonals)))
        self._step, self._iterations = device.full(0, count, 4), ITERATIONS
        self._blocks = device.empty_array(2 * count + nodes, 3, 4)
        self._vectors = device.empty_array(4 * count + nodes, 4)

    def sliding(self, wanted: np.ndarray) -> LocalGlobal:
        """One whose steps reach far only among these (N,) vertices. Elsewhere they mend detail, and leave wide areas
        where they are."""
        solver, by_node = copy.copy(self), self._by_node
        slides = by_node.T @ (wanted - 0.5) > 0
        weights = self._device.packed(by_node.data * np.repeat(slides, np.diff(by_node.indptr)))
        solver._levels = self._levels._replace(member_weights=weights)
        solver._iterations = ITERATIONS if slides.any() else LOCAL_ITERATIONS
        return solver

    def strain(self, x: Any) -> float:
        return float(self._arap.local_step(x).energy) ** 0.5

    def step(self, x: Any, residuals: Sequence[Residuals], stiffness: float) -> Any:
        device, widths = self._device, [part.corners.shape[1] for part in residuals]
        single = self._grouped([part for part, width in zip(residuals, widths) if width == 1], 1)
        coupled = self._grouped([part for part, width in zip(residuals, widths) if width > 1], max([3, *widths]))
        rows, width = coupled.corners.shape
        device.native.solve(
            elasticity=self._arap.elasticity,
            levels=self._levels,
            single=single,
            coupled=coupled,
            held=self._held,
            slope=self._arap.local_step(x).slope,
            iterations=self._iterations,
            scalars=device.full(stiffness**2, 5),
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
