"""Evenly spread vertices of the template, on every specimen: surface semilandmarks for geomorph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.landmarks.tps import new_tps


def spread_vertices(template: Shape, count: int) -> np.ndarray:
    """The numbers of at most `count` vertices of its faces, each the farthest from those before it."""
    used = np.unique(template.faces)
    points = np.ascontiguousarray((template.vertices[used] - template.vertices[used].mean(axis=0)).T, np.float32)
    picks, squares = list[int](), (points**2).sum(axis=0)
    while len(picks) < count and squares.max() > 0:
        offsets = points - points[:, [pick := int(squares.argmax())]]
        squares = np.minimum(squares if picks else np.inf, np.einsum("dn,dn->n", offsets, offsets))
        picks.append(pick)
    return used[picks]


def write_semilandmarks(
    path: Path, names: Sequence[str], points: Iterable[np.ndarray], mirrored: Sequence[bool], spaces: Sequence[str]
) -> None:
    """`points` are each specimen's, in its scan's frame."""
    with open(path, "wb") as file:
        for name, own, is_mirrored, space in zip(names, points, mirrored, spaces):
            file.write(new_tps({name: PointList(name, "position", own).at(own, space, mirrored=is_mirrored)}))
