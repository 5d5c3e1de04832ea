"""A rigid part of one surface, and the places where it fits on another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fitmesh.geometry.cells import Cells
from fitmesh.geometry.rigid_icp import FAR, Motions, RigidIcp, Round
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import closest_rotations, even_rotations

ROUNDS = Round(6, 0, 600), Round(16, 0, 100), Round(24, 4, 48), Round(64, 3, 24)
UNPLACED = 0.3  # What it costs to leave a part out, against the logarithm of its misfit.
FLOOR = 0.02  # Of a misfit. Below this, it shows only where the samples happen to lie.
TURNS = even_rotations(12)


class Part:
    """The surface around one of the source's cells, with the places on the target where it fits."""

    def __init__(self, source: Samples, target: Samples, cells: Cells, cell: int, radius: float) -> None:
        self.cell, self.radius, self.depths = cell, radius, cells.distances[cell] / radius
        depths = self.depths.take(cells.owners.take(source.numbers))
        inside = np.flatnonzero(depths <= max(1, depths.min()))
        own = source.part(inside, source.areas[inside] * source.thinness[inside] + 1e-12)
        self.icp, self.probes = RigidIcp(own, target, FAR * radius), own.part(*spread_evenly(own.order, own.areas, 32))
        self.motions, self._misfits, self._usual = Motions(np.zeros((0, 13), np.float32)), np.zeros(0), 0.0

    def add(self, starts: Motions, rounds: Sequence[Round] = ROUNDS) -> None:
        new, misfits = self.icp.screened(starts, [*rounds, Round(128, 0, len(starts))])
        self._usual = self._usual or misfits[len(misfits) // 2] + FLOOR
        self.motions, self._misfits = self.icp.best_that_differ(self.motions + new, np.append(self._misfits, misfits))

    def learn(self, motions: Motions) -> None:
        """Also tries the places that whole fits give it, and other turns at the first of those."""
        self.add(motions, ROUNDS[-1:])
        centre, turns = self.probes.centre, TURNS @ motions.turned(np.eye(3))[0].T
        self.add(Motions.taking(centre, motions(centre[None])[0], 1.0, turns), [Round(24, 4, 8), Round(64, 3, 4)])

    @property
    def costs(self) -> np.ndarray:
        """A plain part fits anywhere, so it is measured against its usual misfit."""
        return np.log((self._misfits + FLOOR) / self._usual) - UNPLACED


def rigid_motions(parts: Sequence[Part], goals: np.ndarray) -> list[Motions]:
    """Each part's least-squares motion in each of K poses, from the (K,N,3) goals of all the parts' probes in a row."""
    sizes = [len(part.probes.points) for part in parts]
    firsts, shares = np.cumsum([0, *sizes[:-1]]), np.concatenate([part.probes.areas for part in parts])[:, None]
    centres = np.array([part.probes.centre for part in parts])
    arms = shares * (np.vstack([part.probes.points for part in parts]) - np.repeat(centres, sizes, 0))
    rotations = closest_rotations(np.add.reduceat(goals[..., None] * arms[:, None], firsts, 1))
    places = np.add.reduceat(shares * goals, firsts, 1)
    return [Motions.taking(centre, places[:, n], 1.0, rotations[:, n]) for n, centre in enumerate(centres)]


def joints_between(parts: Sequence[Part], cells: Cells) -> tuple[np.ndarray, ...]:
    """The (J,2) parts that overlap, the (J,6,3) points between them, each joint's play, and its weight."""
    depths, radii, middles = map(np.array, zip(*((part.depths, part.radius, part.cell) for part in parts)))
    means = (radii[:, None] + radii) / 2
    overlaps = np.triu(1.5 - depths[:, middles] * radii[:, None] / means, 1)
    joints, is_joint = np.argwhere(overlaps > 0), overlaps > 0
    between = cells.points[np.argsort(depths[joints].max(1))[:, :6]]
    return joints.astype(np.int32, "C"), *map(floats, (between, 0.35 * means[is_joint], overlaps[is_joint] / 4))
