"""The colours of a mesh or a cloud, as a function of place that can be blurred."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.geometry.caching import cached
from fitmesh.geometry.search import Hits, Tree, floats, k_nearest
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import dots, lengths, rows

NEIGHBOURS = 8
MOST_BLURS = 12  # Only a scan that is far finer than the source would need more.
RIDGE = 0.1  # A point's neighbours say nothing of the gradient along its normal, so this much of none is added.


class Reading(NamedTuple):
    colours: np.ndarray  # (K,3)
    steepness: np.ndarray  # (K,) the squared length of their gradients
    distances: np.ndarray  # (K,) to the nearest coloured point
    hits: Hits


@dataclass(frozen=True, eq=False)
class ColourField:
    """Coloured points. Near each, the colour goes on by its gradient."""

    frame: Similarity  # From the file's coordinates to those of the points, which are of about unit size.
    points: np.ndarray  # (N,3)
    colours: np.ndarray  # (N,3)
    _blurred: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def nearest(self, points: np.ndarray, to_file: Similarity) -> np.ndarray:
        """(K,3) the colours of the nearest points."""
        points = self.frame.after(to_file)(points)
        return rows(self.colours, self._tree.order[self._tree.nearest(points, 0 * points, 0.0).elements])

    def read(self, points: np.ndarray, to_file: Similarity, width: float, last: Reading | None = None) -> Reading:
        """After a blur of this width. Lengths are in the frame of the (K,3) points. `last` speeds up the search."""
        motion = self.frame.after(to_file)
        points, scale = floats(motion(points)), float(motion.scale)
        hits = self._tree.nearest(points, 0 * points, 0.0, near=last.hits if last else None)
        numbers, steps = self._tree.order[hits.elements], points - hits.spots
        colours, gradients = (rows(part, numbers) for part in self._at_width(scale * width))
        colours += np.einsum("kd,kdc->kc", steps, gradients)
        steepness = np.einsum("kdc,kdc->k", gradients, gradients) * scale**2
        return Reading(colours.clip(0, 1), steepness, lengths(steps) / scale, hits)

    @cached
    def _tree(self) -> Tree:
        return Tree(self.points, 0 * self.points)

    @cached
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        return k_nearest(self.points, NEIGHBOURS)

    @cached
    def _variance(self) -> float:
        """Of one blur, along one tangent."""
        return float(np.median((self._neighbours[0] ** 2).mean(1))) / 2 + 1e-20

    def _at_width(self, width: float) -> tuple[np.ndarray, np.ndarray]:
        """The colours, and their (N,3,C) gradients by least squares."""
        times = min(round(width**2 / self._variance), MOST_BLURS)
        if times not in self._blurred:
            (gaps, near), colours, centres = self._neighbours, self.colours, self.points
            starts = np.arange(0, near.size + 1, near.shape[1])
            means = csr_matrix((np.full(near.size, 1 / near.shape[1], "f"), near.ravel(), starts), (len(near),) * 2)
            for _ in range(times):
                colours, centres = means @ colours, means @ centres
            shares = 1 / (gaps + gaps[:, -1:] / 2 + 1e-9)[:, :, None]
            arms, changes = (shares * (rows(part, near) - part[:, None]) for part in (centres, colours))
            across = arms.transpose(0, 2, 1)
            gradients = _inverses(across @ arms + RIDGE * np.eye(3, dtype="f")) @ (across @ changes)
            # Among uneven points, a mean belongs to their centre and not to the point in question.
            self._blurred[times] = colours + np.einsum("nd,ndc->nc", self.points - centres, gradients), gradients
        return self._blurred[times]


def _inverses(matrices: np.ndarray) -> np.ndarray:
    """Of (N,3,3) symmetric ones, several times as fast as LAPACK's."""
    cofactors = np.cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]])
    return cofactors / dots(cofactors[:, 0], matrices[:, 0])[:, None, None]
