"""The edges that each vertex tries to keep rigid. Neighbourhoods differ in size, so they are one list, not padded."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.native.library import setup
from fitmesh.native.lists import checked_numbers, group

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

KINDS = ("spokes_and_rims", "one_ring", "k_ring", "nearest")
EDGE_WEIGHTS = ("cotangent", "uniform")
# A face is thickened until its doubled area is this share of its squared sides' sum. Its weights are then those of a
# real triangle, so its energy stays positive, and they stay below about 250.
THINNEST = 1e-3
_MOST_PAIRS, _MOST_PAIRS_A_VERTEX = 20_000_000, 200  # The larger of the two limits holds.


@dataclasses.dataclass(frozen=True)
class Neighbourhoods:
    """Vertex v owns the edges offsets[v] : offsets[v + 1]."""

    offsets: np.ndarray  # (N+1,) int32
    ends: np.ndarray  # (E,2) int32
    weights: np.ndarray  # (E,) float64
    # With cotangent weights, (M,3,3): the edge that, in the neighbourhood of a face's corner i, lies opposite its
    # corner j; or -1.
    sides: np.ndarray | None = None

    @property
    def owners(self) -> np.ndarray:
        """(E,): the vertex that each edge belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def laplacian(self, vertex_weights: np.ndarray | None = None) -> csr_matrix:
        """The (N,N) matrix L for which the energy's Hessian in each coordinate, at fixed rotations, is 2 L."""
        from scipy import sparse

        count = len(self.offsets) - 1
        weights = self.weights if vertex_weights is None else self.weights * vertex_weights[self.owners]
        links = sparse.csr_matrix((weights, (self.ends[:, 0], self.ends[:, 1])), shape=(count, count))
        links = links + links.T
        return (sparse.diags(links @ np.ones(count)) - links).tocsr()


def build_neighbourhoods(
    vertices: np.ndarray,
    faces: np.ndarray | None,
    kind: str | None = None,
    edge_weights: str = "cotangent",
    *,
    rings: int = 2,
    neighbours: int = 8,
    sizes: Sequence[int] | None = None,
) -> Neighbourhoods:
    """Neighbourhoods of (N,3) vertices: by default spokes and rims for a mesh, and nearest for a cloud.

    Only a mesh's own edges have cotangents, so k_ring and nearest are always uniform. `sizes` splits the vertices
    into the members of a batch, which `nearest` keeps apart.
    """
    kind = kind or ("nearest" if faces is None else "spokes_and_rims")
    for name, value, choices in (("neighbourhood", kind, KINDS), ("edge_weights", edge_weights, EDGE_WEIGHTS)):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    for name, number in (("rings", rings), ("neighbours", neighbours)):
        if not isinstance(number, numbers.Integral) or number < 1:
            raise ValueError(f"{name} must be a whole number above 0, not {number!r}.")
    if kind == "nearest":
        return _nearest(vertices, neighbours, sizes or [len(vertices)])
    if faces is None:
        raise ValueError(f"{kind} neighbourhoods need faces. For a cloud, use neighbourhood='nearest'.")

    faces = checked_numbers("faces", faces, len(vertices))
    offsets, ends, sides = _fan_edges(faces, len(vertices), with_rims=kind == "spokes_and_rims")
    if kind == "k_ring":
        return _k_ring(offsets, ends, rings)
    if edge_weights == "uniform":
        return Neighbourhoods(offsets, ends, np.ones(len(ends)))
    shares = np.repeat(half_cotangents(np.asarray(vertices, np.float64), faces.astype(np.intp)), 3, axis=0)
    weights = np.bincount(sides.ravel() + 1, shares.ravel(), len(ends) + 1)[1:].astype(np.float64, copy=False)
    # Without its rims, a negative spoke would let the energy fall below 0.
    return Neighbourhoods(offsets, ends, weights.clip(min=0) if kind == "one_ring" else weights, sides)


def half_cotangents(vertices: Any, faces: Any) -> Any:
    """(N,3) and (M,3) -> (M,3): half the cotangent of each corner's angle. For arrays and for tensors."""
    before, after = faces.T[[2, 0, 1]], faces.T[[1, 2, 0]]  # A corner a row, which keeps every step contiguous
    x, y, z = ((vertices[:, axis][before] - vertices[:, axis][after]) ** 2 for axis in range(3))
    squares = x + y + z
    total = squares[0] + squares[1] + squares[2]
    dots = (total / 2 - squares) / (total + (total == 0))  # Of the two sides at each corner, by the cosine rule
    # Adding the same to all three lengthens every side, and adds as much to the doubled area's square.
    dots = dots + (THINNEST**2 - _doubled_area_squared(dots)).clip(min=0)
    return (dots / (2 * _doubled_area_squared(dots) ** 0.5)).T


def _doubled_area_squared(dots: Any) -> Any:
    return dots[0] * dots[1] + dots[1] * dots[2] + dots[2] * dots[0]


def _fan_edges(faces: np.ndarray, count: int, with_rims: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets, ends = np.empty(count + 1, np.int32), np.empty((3 * faces.size, 2), np.int32)
    sides = np.empty((len(faces), 3, 3), np.int32)
    first, corners = group(faces, count)
    setup().fan_edges(
        faces=faces, corner_offsets=first, corners=corners, with_rims=with_rims, offsets=offsets, ends=ends, sides=sides
    )
    return offsets, ends[: offsets[-1]], sides


def _k_ring(offsets: np.ndarray, spokes: np.ndarray, rings: int) -> Neighbourhoods:
    from scipy import sparse

    count = len(offsets) - 1
    reach = step = sparse.csr_matrix((np.ones(len(spokes), bool), spokes[:, 1].copy(), offsets), shape=(count, count))
    rim, most = reach, max(_MOST_PAIRS, _MOST_PAIRS_A_VERTEX * count)
    for ring in range(2, rings + 1):
        rim = (rim @ step) > reach
        if not rim.nnz:
            break
        reach = reach + rim
        if reach.nnz > most:
            raise InputError(f"rings={rings} joins more than {most:,} pairs of vertices. Here the limit is {ring - 1}.")
    pairs = reach.tocoo()
    return _from_spokes(pairs.row, pairs.col, count)


def _nearest(vertices: np.ndarray, neighbours: int, sizes: Sequence[int]) -> Neighbourhoods:
    from scipy.spatial import cKDTree

    owners, others = [np.zeros(0, int)], [np.zeros(0, int)]
    for start, size in zip(np.cumsum([0, *sizes]), sizes):
        points, k = vertices[start : start + size], min(neighbours + 1, size)
        if size > 1:
            found, own = cKDTree(points).query(points, k)[1], np.arange(size)[:, None]
            found[:, -1:] = np.where((found == own).any(1, keepdims=True), found[:, -1:], own)  # Among duplicates
            owners.append(start + own.repeat(k))
            others.append(start + found.ravel())
    return _from_spokes(np.concatenate(owners), np.concatenate(others), len(vertices))


def _from_spokes(owners: np.ndarray, others: np.ndarray, count: int) -> Neighbourhoods:
    """From pairs sorted by owner. Those of a vertex with itself are dropped."""
    ends = checked_numbers("the neighbourhoods' list", np.stack([owners, others], 1)[owners != others], count)
    offsets = np.concatenate([[0], np.bincount(ends[:, 0], minlength=count).cumsum()]).astype(np.int32)
    return Neighbourhoods(offsets, ends, np.ones(len(ends)))
