"""Deformation transfer: a change of the source becomes the same change of the fit.

Each triangle's deformation gradient is turned as the fit turned that triangle, and applied to its fitted edges. A
sparse least-squares solve joins the edges again. So an eyelid that the fit made longer also travels farther.
"""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.procrustes import rotations_of
from fitmesh.geometry.surface import area_vectors, lengths, sum_by, unit, vertex_areas, weld
from fitmesh.transfer.gradients import surface_gradients

_STILL = 2e-6  # Of the source's size. A smaller change is the rounding of a file's digits.
_ANCHOR = 30.0  # The whole surface's pull towards the plainly turned offsets, which places a piece that moves freely.
_CONTACT = 100.0  # The weight of two vertices that touch, beside an edge's 1.
_CONTACT_CANDIDATES = 8

Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # Two vertices each, and (L,3) the difference of their offsets.


class DeformationTransfer:
    def __init__(self, before: np.ndarray, faces: np.ndarray, after: np.ndarray, mirrored: bool = False) -> None:
        self._hand = -1.0 if mirrored else 1.0
        self._before, self._faces, self._after = self._hand * before, faces, after
        before, areas = self._before, vertex_areas(after, faces)
        self._scale = np.sqrt(areas.sum() / lengths(area_vectors(before, faces)).sum())
        self._shares, (first, self._spots) = areas / areas.sum(), weld(before)
        gradients = surface_gradients(self._spots[faces], before[first], after[first], self._scale)
        self._turns = rotations_of(gradients)[self._spots]
        self._face_turns = rotations_of(gradients[self._spots[faces]].sum(axis=1))
        edges = lengths(_edges(before, faces).reshape(-1, 3))
        sums, counts = (np.bincount(faces.ravel(), weights, len(before)) for weights in (edges, None))
        self._spacing = sums / counts.clip(1)
        self._size = np.linalg.norm(np.ptp(before[faces[:, 0]], axis=0))

    def __call__(self, shape: np.ndarray) -> np.ndarray:
        """(N,3) the fit, changed as `shape` changes the source. What `shape` leaves alone stays exactly in place."""
        from scipy.sparse import coo_matrix, diags
        from scipy.sparse.linalg import splu

        shape = self._hand * shape
        offsets = shape - self._before
        moving = lengths(offsets) > _STILL * self._size
        if not moving.any():
            return self._after.copy()
        # Coincident vertices stay one unless the shape parts them, as it may part closed lips.
        joined = self._spots * len(shape) + weld(shape)[1]
        unknown = np.zeros(len(shape), np.int64)
        unknown[moving] = 1 + np.unique(joined[moving], return_inverse=True)[1]
        count = unknown.max() + 1  # Number 0 stands for all that stay.

        turned = self._scale * _turned(self._turns, offsets)
        edges, contacts = self._along_edges(shape, moving), self._in_contact(shape, moving, turned)
        starts, ends, goals = map(np.concatenate, zip(edges, contacts))
        weights = np.repeat([1.0, _CONTACT], [len(edges[0]), len(contacts[0])])
        places = np.tile(np.arange(len(starts)), 2), unknown[np.concatenate([ends, starts])]
        differences = coo_matrix((np.repeat([1.0, -1.0], len(starts)), places), (len(starts), count)).tocsc()[:, 1:]
        pulls = _ANCHOR * self._shares + 1e-9
        matrix = differences.T @ diags(weights) @ differences + diags(np.bincount(unknown, pulls)[1:])
        known = differences.T @ (weights[:, None] * goals) + sum_by(unknown, pulls[:, None] * turned, count)[1:]
        solved = splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return self._after + np.vstack([np.zeros(3), solved.solve(known)])[unknown]

    def _along_edges(self, shape: np.ndarray, moving: np.ndarray) -> Links:
        chosen = moving[self._faces].any(axis=1)
        faces, turns = self._faces[chosen], self._face_turns[chosen]
        rest, changed, fitted = (_edges(points, faces) for points in (self._before, shape, self._after))
        # A triangle's edges and its normal span space. The damping keeps a sliver's gradient bounded.
        reach = np.linalg.norm(rest, axis=2).max(axis=1)[:, None, None]
        old, new = (
            np.concatenate([sides, reach * unit(np.cross(sides[:, 0], sides[:, 1]))[:, None]], axis=1)
            for sides in (rest, changed)
        )
        spans = old.swapaxes(1, 2) @ old + (1e-3 * reach**2 + 1e-300) * np.eye(3)
        gradients = np.linalg.solve(spans, old.swapaxes(1, 2) @ (new - old))
        reshaping = fitted @ turns - self._scale * rest
        goals = (self._scale * (changed - rest) + reshaping @ gradients) @ turns.swapaxes(1, 2)
        return faces.ravel(), faces[:, [1, 2, 0]].ravel(), goals.reshape(-1, 3)

    def _in_contact(self, shape: np.ndarray, moving: np.ndarray, turned: np.ndarray) -> Links:
        """Lids that meet in `shape` meet on the fit, and lips that stay shut move together."""
        from scipy.spatial import KDTree

        rows, spacing = np.flatnonzero(moving), self._spacing
        near = KDTree(shape).query(shape[rows], list(range(1, min(_CONTACT_CANDIDATES, len(shape)) + 1)))[1]
        starts, ends = rows.repeat(near.shape[1]), near.ravel()
        gaps, rest = shape[ends] - shape[starts], lengths(self._before[ends] - self._before[starts])
        reach = np.minimum(spacing[starts], spacing[ends])
        closing = (lengths(gaps) < 0.7 * reach) & (rest > np.maximum(3 * lengths(gaps), reach))
        shut = np.maximum(lengths(gaps), rest) < 0.2 * reach
        closed = self._scale * _turned(self._turns[starts], gaps) - (self._after[ends] - self._after[starts])
        goals = np.where(closing[:, None], closed, turned[ends] - turned[starts])
        return starts[closing | shut], ends[closing | shut], goals[closing | shut]


def _edges(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    return points[faces[:, [1, 2, 0]]] - points[faces]


def _turned(turns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", turns, vectors)
