"""Moving eyes, teeth and buttons along without bending them."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.procrustes import superimposed
from fitmesh.geometry.surface import weld


def unbent(before: np.ndarray, faces: np.ndarray, after: np.ndarray, mirrored: bool = False) -> np.ndarray:
    """Each connected piece turned, shifted and evenly scaled to where `after` has it. A cloud is one piece."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    first, number = weld(before)
    starts, ends = number[faces].ravel(), number[faces[:, [1, 2, 0]]].ravel()
    links = coo_matrix((np.ones(len(starts)), (starts, ends)), (len(first), len(first)))
    pieces = connected_components(links, directed=False)[1][number] if len(faces) else np.zeros(len(before), int)
    known = np.flatnonzero(np.isfinite(after).all(axis=1))
    known, moved = known[np.argsort(pieces[known], kind="stable")], after.copy()
    for rows in np.split(known, np.flatnonzero(np.diff(pieces[known])) + 1):
        if len(rows) > 2:
            moved[rows] = superimposed((-1.0 if mirrored else 1.0) * before[rows], after[rows])
    return moved
