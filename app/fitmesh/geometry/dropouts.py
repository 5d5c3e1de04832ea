"""The pixels at which a depth camera saw nothing, and which it saves as vertices at the origin."""

from __future__ import annotations

import numpy as np

from fitmesh.geometry.surface import lengths, weld

_LONG = 3.0  # An edge to a dropout is at least this many times as long as the edges around it.


def dropouts(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(N,) bool. A true corner at the origin has edges of the usual length, or one fan of faces, as a cone's tip."""
    x, y, z = vertices.T
    at_origin = (x == 0) & (y == 0) & (z == 0)
    if at_origin.sum() < 2:
        return np.zeros(len(vertices), bool)
    if not len(faces):
        return at_origin
    from fitmesh.geometry.edges import components

    counts = at_origin[faces].sum(axis=1)
    spiked = faces[counts == 1]
    rims = vertices[spiked[~at_origin[spiked]]]
    if not len(rims) or not (counts == 0).any():
        return np.zeros(len(vertices), bool)
    first, numbers = weld(rims)
    is_one_fan = components(numbers.reshape(-1, 2), len(first)).max() == 0 and counts.max() == 1
    return at_origin & (
        not is_one_fan and np.median(lengths(rims)) > _LONG * np.median(lengths(rims[::2] - rims[1::2]))
    )
