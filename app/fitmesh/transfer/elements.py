"""Finite elements: where their nodes lie, their mirror images, and their Jacobians."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitmesh.geometry.surface import dots

_CORNERS = {
    "triangle": "000 200 020",
    "quad": "000 200 220 020",
    "tetrahedron": "000 200 020 002",
    "pyramid": "000 200 220 020 112",
    "wedge": "000 200 020 002 202 022",
    "hexahedron": "000 200 220 020 002 202 222 022",
}
_CHUNK = 200_000  # Jacobians at a time.


@dataclass(frozen=True)
class Kind:
    shape: str
    between: str = ""  # For each node after the corners, the corners in whose middle it lies.

    @cached_property
    def nodes(self) -> np.ndarray:
        """(K,3) in the reference element."""
        corners = np.array([[*map(int, corner)] for corner in _CORNERS[self.shape].split()], float)
        return np.vstack([corners, *(corners[[*map(int, some)]].mean(axis=0) for some in self.between.split())])

    @property
    def is_solid(self) -> bool:
        return bool(self.nodes[:, 2].any())

    @property
    def mirror(self) -> np.ndarray:
        """The order of the nodes that turns the element inside out."""
        return (self.nodes[:, None] == self.nodes[:, [1, 0, 2]]).all(axis=2).argmax(axis=1)

    def mirror_order(self, count: int) -> np.ndarray:
        """The same for the joined nodes of so many elements."""
        return (len(self.nodes) * np.arange(count)[:, None] + self.mirror).ravel()

    @cached_property
    def gradients(self) -> np.ndarray:
        """(P,3,K) of the shape functions: at the nodes, and halfway from each to the centre."""
        # The shape functions span the lowest monomials that the nodes can tell apart.
        powers = np.zeros((0, 3), int)
        for power in sorted(np.ndindex(3, 3, 3), key=lambda power: (sum(power), max(power))):
            more = np.vstack([powers, power])
            powers = more if np.linalg.matrix_rank(_monomials(self.nodes, more)) == len(more) else powers
        points = np.vstack([self.nodes, (self.nodes + self.nodes.mean(axis=0)) / 2])[: 1 if len(powers) == 4 else None]
        slopes = [powers @ axis * _monomials(points, (powers - axis).clip(0)) for axis in np.eye(3, dtype=int)]
        return np.stack(slopes, axis=1) @ np.linalg.inv(_monomials(self.nodes, powers))

    def frames(self, nodes: np.ndarray) -> np.ndarray:
        """(E,P,3,3) the Jacobians of elements with (E,K,3) nodes."""
        flat = self.gradients.reshape(-1, len(self.nodes)) @ (nodes - nodes[:, :1])
        return flat.reshape(len(nodes), len(self.gradients), 3, 3)


# In the order of VTK and Abaqus.
TRIANGLE, TRIANGLE6 = Kind("triangle"), Kind("triangle", "01 12 20")
QUAD, QUAD8, QUAD9 = Kind("quad"), Kind("quad", "01 12 23 30"), Kind("quad", "01 12 23 30 02")
TET, TET10, PYRAMID = Kind("tetrahedron"), Kind("tetrahedron", "01 12 20 03 13 23"), Kind("pyramid")
WEDGE, WEDGE15 = Kind("wedge"), Kind("wedge", "01 12 20 34 45 53 03 14 25")
HEX, HEX20 = Kind("hexahedron"), Kind("hexahedron", "01 12 23 30 45 56 67 74 04 15 26 37")

Block = tuple[Kind, np.ndarray]  # Elements of one kind, as (E,K) vertex numbers.


def links(block: Block) -> np.ndarray:
    """(M,3) triangles that join each element's nodes."""
    return block[1][:, [(0, k - 1, k) for k in range(2, block[1].shape[1])]].reshape(-1, 3)


def jacobian_ratios(block: Block, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(E,) for solid elements, the least ratio of the Jacobian determinants. Infinite for one that had no volume."""
    (kind, cells), step = block, _CHUNK // len(block[0].gradients)
    ratios = np.empty(len(cells))
    for start in range(0, len(cells), step):
        some = cells[start : start + step]
        old, new = rest_jacobians(kind, before[some]), determinants(kind.frames(after[some]))
        ratios[start : start + step] = np.fmin.reduce(new / old, axis=1, initial=np.inf)
    return ratios


def rest_jacobians(kind: Kind, nodes: np.ndarray) -> np.ndarray:
    """(E,P) of (E,K,3) nodes. NaN where an element is collapsed, as a hexahedron is that serves as a wedge."""
    frames = kind.frames(nodes)
    found = determinants(frames)
    return np.where(np.abs(found) > 1e-9 * np.einsum("epij,epij->ep", frames, frames) ** 1.5, found, np.nan)


def determinants(frames: np.ndarray) -> np.ndarray:
    return dots(frames[..., 0, :], np.cross(frames[..., 1, :], frames[..., 2, :]))


def _monomials(points: np.ndarray, powers: np.ndarray) -> np.ndarray:
    return (points[:, None] ** powers).prod(axis=2)
