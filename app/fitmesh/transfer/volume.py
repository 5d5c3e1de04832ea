"""A fit as a smooth map of the volume inside the source.

The map is the quadratic B-spline that follows the fitted surface with the least bending (a thin-plate spline), on the
cells of a grid that the solid reaches. Where a cell holds parts that are not joined nearby, such as a hand and a hip,
each gets control points of its own. What the spline misses on the surface is added back, and fades with depth.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from fitmesh.geometry.edges import components
from fitmesh.geometry.search import Closest
from fitmesh.geometry.surface import area_vectors, dots, lengths, vertex_areas, weld
from fitmesh.transfer.solid import bisected, inner_lattice
from fitmesh.transfer.spreading import Spreading, interpolated

_CELLS = 2000  # About so many cells fill the solid, or cover its surface, whichever makes them larger.
# The weight of bending beside the squared miss on the surface, with a cell's side as the unit. With less, the spline
# follows the fit's ripples, which crush flat elements below them.
_BENDING = 0.3
_RIPPLE = 0.15  # In cells: a larger miss is a feature of the fit.
_LEAST_DEPTH, _DEEPEST = 0.5, 2  # In cells: where a miss has faded.
_DEPTH_PER_MISS = 5  # A large miss fades more slowly, or it would fold the layer that it fades in.
_FIRST_HEIGHT = 0.5  # Misses are blended this early, since the closest spot jumps in the middle of a finger.
_OFFSETS = np.indices((3, 3, 3)).reshape(3, -1).T - 1  # From a cell to its control points.
_POLYNOMIALS = np.array([[1, 6, 1], [-4, 0, 4], [4, -8, 4]]) / 8  # The B-splines' terms, about the middle of a cell.


class Volume:
    """`solid` is from `closed_pieces`. Inside, lengths are in cells, whose middles have whole coordinates."""

    def __init__(self, before: np.ndarray, faces: np.ndarray, after: np.ndarray, solid: np.ndarray) -> None:
        volume = dots(solid[:, 0], np.cross(solid[:, 1], solid[:, 2])).sum() / 6
        self._side = max(np.cbrt(volume / _CELLS), np.sqrt(lengths(area_vectors(before, faces)).sum() / _CELLS))
        corners = bisected(np.c_[before / self._side, after][faces], 0.5).reshape(-1, 6)
        first, number = weld(corners[:, :3])
        self._before, self._after, self._faces = corners[first, :3], corners[first, 3:], number.reshape(-1, 3)
        self._misses = Spreading(self._before, self._faces, self._miss, _FIRST_HEIGHT)
        self._split_cells(solid / self._side)
        self._solve()

    def move(self, points: np.ndarray) -> np.ndarray:
        closest = self._misses.closest(points := points / self._side)
        gaps, nearest = self._lattice.query(points)
        # No surface lies between a point and its closest spot, or anything nearer than that.
        anchors = np.where(gaps < closest.distances, len(self._before) + nearest, self._corner(closest))
        moved, near = self._spline(points, anchors), closest.distances < _DEEPEST
        misses = self._misses.at(points, closest, near)
        depths = np.hypot(_LEAST_DEPTH, _DEPTH_PER_MISS * lengths(misses) / self._new_side).clip(max=_DEEPEST)
        moved[near] += ((1 - (closest.distances[near] / depths) ** 2).clip(0) ** 2)[:, None] * misses
        return moved

    def _split_cells(self, solid: np.ndarray) -> None:
        """Finds each cell's parts, and their control points."""
        from scipy.spatial import KDTree

        lattice, links = inner_lattice(bisected(2 * solid + 0.5, 1))
        lattice, count = (lattice - 0.5) / 2, len(self._before)
        closest = self._misses.closest(lattice)
        to_surface = np.c_[self._corner(closest), count + np.arange(len(lattice))][closest.distances < 0.5]
        links = np.vstack([self._faces[:, :2], self._faces[:, 1:], self._faces[:, ::2], count + links, to_surface])
        cells = np.rint(np.vstack([self._before, lattice])).astype(np.int64)
        within = (cells[links[:, 0]] == cells[links[:, 1]]).all(axis=1)
        self._lattice, self._parts = KDTree(lattice), components(links[within], len(cells)).astype(np.int64)
        self._cells = cells[np.unique(self._parts, return_index=True)[1]]

        one, other = np.unique(np.vstack([pairs := self._parts[links[~within]], pairs[:, ::-1]]), axis=0).T
        steps = self._cells[other] - self._cells[one]
        pair, place = np.nonzero((np.abs(_OFFSETS - steps[:, None]) <= 1).all(axis=2))
        shared = np.c_[27 * one[pair] + place, 27 * other[pair] + _place(_OFFSETS[place] - steps[pair])]
        self._controls = components(shared, 27 * len(self._cells)).reshape(-1, 27)
        # The part that continues each part in the cells around it, or that part itself if there is none.
        own, owners = np.arange(len(self._cells)), np.full(self._controls.max() + 1, -1)
        owners[self._controls[:, 13]] = own
        self._beside = np.where(owners[self._controls] < 0, own[:, None], owners[self._controls])
        self._beside[one, _place(steps)], self._beside[:, 13] = other, own

    def _solve(self) -> None:
        from scipy.sparse import coo_matrix, csr_matrix, diags, identity
        from scipy.sparse.linalg import splu

        # The spline adds to the best affine map, so a mere change of frame and unit is exact.
        homogeneous = np.c_[self._before, np.ones(len(self._before))]
        self._affine = np.linalg.lstsq(homogeneous, self._after, rcond=None)[0]
        controls, weights = self._basis(self._before, np.arange(len(self._before)))
        count = self._controls.max() + 1
        basis = csr_matrix((weights.ravel(), controls.ravel(), 27 * np.arange(len(weights) + 1)), (len(weights), count))
        places = self._controls.repeat(27, axis=1).ravel(), np.tile(self._controls, 27).ravel()
        bending = coo_matrix((np.tile(_cell_bending().ravel(), len(self._controls)), places), (count, count))
        stiffness, wanted = _BENDING * bending + 1e-12 * identity(count), self._after - homogeneous @ self._affine
        self._new_side, trust = np.linalg.norm(self._affine[:3]) / np.sqrt(3), vertex_areas(self._before, self._faces)
        for _ in range(2):  # The second time, it follows more closely where it missed by more than a ripple.
            weighted = basis.T @ diags(trust)
            matrix = (weighted @ basis + stiffness).tocsc()
            solver = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            self._values = solver.solve(weighted @ wanted)
            misses = lengths(wanted - basis @ self._values) / (_RIPPLE * self._new_side)
            trust = trust * (1 + misses**4)
            if misses.max() < 1:
                break

    def _basis(self, points: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(Q,27) control points and weights. Each point's anchor is a nearby sample that is joined to it."""
        parts = self._parts[anchors]
        parts = self._beside[parts, _place((np.rint(points).astype(np.int64) - self._cells[parts]).clip(-1, 1))]
        x, y, z = np.polynomial.polynomial.polyvander((points - self._cells[parts]).T, 2) @ _POLYNOMIALS
        return self._controls[parts], (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).reshape(-1, 27)

    def _spline(self, points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        controls, weights = self._basis(points, anchors)
        return (
            points @ self._affine[:3] + self._affine[3] + (weights[:, None] @ self._values.take(controls, axis=0))[:, 0]
        )

    def _miss(self, faces: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        old, new = (interpolated(weights, values[self._faces[faces]]) for values in (self._before, self._after))
        return old, new - self._spline(old, self._faces[faces, weights.argmax(axis=1)])

    def _corner(self, closest: Closest) -> np.ndarray:
        return self._faces[closest.faces, closest.weights.argmax(axis=1)]


def _place(offsets: np.ndarray) -> np.ndarray:
    return (offsets + 1) @ [9, 3, 1]


def _cell_bending() -> np.ndarray:
    """(27,27) the integral of the squared second derivatives over one cell."""
    nodes, weights = np.polynomial.legendre.leggauss(3)
    polynomial = np.polynomial.polynomial
    values = [polynomial.polyval(nodes / 2, polynomial.polyder(_POLYNOMIALS, order)) for order in range(3)]
    grams = [value * weights / 2 @ value.T for value in values]
    orders = (np.bincount(axes, minlength=3) for axes in np.ndindex(3, 3))
    return np.sum([reduce(np.kron, [grams[k] for k in order]) for order in orders], axis=0)
