"""Rigid ICP from many starts at once, which the proposers that do not bend the source share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import CUBE_SYMMETRIES, Similarity, closest_rotations
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import SEARCH

# As a share of the moving surface's radius: the distance beyond which a point is simply off the other surface, so that
# a limb in another pose does not decide. A unit of difference in normals is worth as much.
FAR = 0.25
DAMPING = 0.003  # Against 1 for a shift along every normal. It holds the motions that the surface leaves open.
PROBES, SURVIVORS = 24, 150  # In the first round. Each of the later ones has 3 times the probes and fewer motions.


@dataclass(frozen=True)
class Motions:
    scales: np.ndarray  # (H,)
    rotations: np.ndarray  # (H,3,3)
    shifts: np.ndarray  # (H,3)

    @classmethod
    def taking(cls, point: np.ndarray, goals: np.ndarray, scales: np.ndarray, rotations: np.ndarray) -> Motions:
        turned = np.einsum("hij,hj->hi", rotations, np.broadcast_to(point, (len(rotations), 3)))
        return cls(scales, rotations, goals - scales[:, None] * turned)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.scales[:, None, None] * self.rotations).transpose(0, 2, 1) + self.shifts[:, None]

    def __add__(self, other: Motions) -> Motions:
        return Motions(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values())))

    @classmethod
    def of(cls, poses: np.ndarray) -> Motions:
        poses = poses.astype(np.float64)
        # Single precision would leave a trace of scale in the rotations.
        return cls(poses[:, 12], closest_rotations(poses[:, :9].reshape(-1, 3, 3).transpose(0, 2, 1)), poses[:, 9:12])

    def poses(self) -> np.ndarray:
        """(H,13) as csrc/fit/rigid_icp.h takes them."""
        return floats(np.column_stack([self.rotations.transpose(0, 2, 1).reshape(-1, 9), self.shifts, self.scales]))


def radius_of(surface: Samples) -> float:
    return float(surface.areas @ lengths(surface.points - surface.centre) ** 2) ** 0.5


def axes_on_axes(moving: Samples, still: Samples, scale: float) -> Motions:
    """The 24 ways to lay the principal axes on each other."""
    rotations = still.principal_axes @ CUBE_SYMMETRIES @ moving.principal_axes.T
    rotations = rotations[np.linalg.det(rotations) > 0]
    return Motions.taking(moving.centre, still.centre, np.full(len(rotations), scale), rotations)


def best_motions(moving: Samples, still: Samples, motions: Motions, rescale: bool, threads: int) -> list[Similarity]:
    """The few that lay `moving` best on `still`, and differ. Successive halving spends the work on the likely ones."""
    radius = radius_of(moving)
    for done in range(3):
        probes = moving.part(*spread_evenly(moving.order, moving.areas, PROBES * 3**done))
        poses, misfits = motions.poses(), np.empty(len(motions.scales), np.float32)
        given = probes.points, probes.normals, floats(probes.areas), FAR * radius, DAMPING, rescale, 3 * done
        kernels.rigid_icp(*still.tree.arrays, *given, poses, misfits, threads)
        motions = Motions.of(poses[np.argsort(misfits)[: SURVIVORS // (5 if done else 1)]])
    places = motions(probes.points)
    chosen: list[int] = []
    for h in range(len(places)):
        if all(lengths(places[h] - places[other]).mean() > FAR * radius * motions.scales[h] for other in chosen):
            chosen.append(h)
    return [
        Similarity(float(motions.scales[h]), motions.rotations[h], motions.shifts[h])
        for h in chosen[: SEARCH.proposals]
    ]
