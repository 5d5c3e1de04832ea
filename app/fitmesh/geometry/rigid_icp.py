"""Rigid ICP from many starts at once. The kernel is in csrc/fit/rigid_icp.h."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import CUBE_SYMMETRIES, Similarity, closest_rotations, rotations_about
from fitmesh.geometry.surface import lengths, unit

# As a share of the moving surface's radius: the distance beyond which a point is simply off the other surface, so that
# a limb in another pose does not decide. A unit of difference in normals is worth as much.
FAR = 0.25
APART = 0.75  # Two motions differ when they put points this share of that distance apart.
DAMPING = 0.003  # Against 1 for a shift along every normal. It holds the motions that the surface leaves open.


class Round(NamedTuple):
    """Of successive halving: each has more probes than the last, and keeps fewer motions."""

    probes: int
    steps: int
    kept: int


POLISHING = Round(64, 4, 5), Round(300, 2, 2), Round(300, 6, 1)


@dataclass(frozen=True)
class Motions:
    poses: np.ndarray  # (H,13) float32: the rotation's columns, the shift and the scale

    @classmethod
    def taking(cls, point: np.ndarray, goals: np.ndarray, scale: float, rotations: np.ndarray) -> Motions:
        poses = np.empty((len(rotations), 13), np.float32)
        poses[:, :9], poses[:, 12] = rotations.transpose(0, 2, 1).reshape(-1, 9), scale
        poses[:, 9:12] = goals - scale * (rotations.reshape(-1, 3) @ point.ravel()).reshape(-1, 3)
        return cls(poses)

    @classmethod
    def of(cls, motions: Iterable[Similarity]) -> Motions:
        return cls(floats(np.array([[*one.rotation.T.ravel(), *one.shift, one.scale] for one in motions])))

    def __len__(self) -> int:
        return len(self.poses)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(H,N,3) from (N,3), or from (H,N,3) where each motion has its own points."""
        return self.poses[:, 12, None, None] * self.turned(points) + self.poses[:, None, 9:12]

    def __getitem__(self, chosen: np.ndarray | list[int] | slice) -> Motions:
        return Motions(self.poses[chosen])

    def __add__(self, other: Motions) -> Motions:
        return Motions(np.concatenate([self.poses, other.poses]))

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.poses[:, :9].reshape(-1, 3, 3)

    def from_frame(self, frame: Motions, scale: float = 1.0) -> Motions:
        """The motions that lay one of `spun_frames` on each of these."""
        inverse, origin = frame.poses[0, :9].reshape(3, 3), frame.poses[0, 9:12]
        return Motions(self.poses @ _before(inverse, -scale * inverse @ origin, scale))

    def each(self) -> list[Similarity]:
        poses = self.poses.astype(np.float64)
        # Single precision would leave a trace of scale in the rotations.
        rotations = closest_rotations(poses[:, :9].reshape(-1, 3, 3).transpose(0, 2, 1))
        return list(map(Similarity, poses[:, 12].tolist(), rotations, poses[:, 9:12]))


class RigidIcp:
    """Lays one surface on another."""

    def __init__(self, moving: Samples, still: Samples, far: float = 0.0, rescale: bool = False, threads: int = 1):
        self._moving = moving.points, moving.normals, floats(moving.areas), moving.order
        self._still, self._far, self._rescale, self._threads = still, far or FAR * radius_of(moving), rescale, threads

    def screened(self, motions: Motions, rounds: Sequence[Round]) -> tuple[Motions, np.ndarray]:
        """Those that end best, in order, and their misfits from 0 to 1.

        Once they have taken a step, only those that differ are kept.
        """
        poses, misfits = motions.poses.copy(), np.empty(len(motions), np.float32)
        given = self._moving, self._far, APART * self._far, DAMPING, self._rescale, np.array(rounds, np.int32)
        count = self._still.held_still.screen(*given, poses, misfits, self._threads)
        return Motions(poses[:count]), misfits[:count]

    def best_that_differ(self, motions: Motions, misfits: np.ndarray) -> tuple[Motions, np.ndarray]:
        poses, misfits = motions.poses.copy(), misfits.astype(np.float32)
        count = kernels.distinct_motions(self._moving, APART * self._far, poses, misfits)
        return Motions(poses[:count]), misfits[:count]


def radius_of(surface: Samples) -> float:
    return float(surface.areas @ lengths(surface.points - surface.centre) ** 2) ** 0.5


def polished(moving: Samples, mesh: Samples, starts: Motions) -> Similarity:
    """The best of these once it has settled on the mesh's triangles. That is exact where `moving` is a copy of it."""
    icp = RigidIcp(moving, mesh, FAR**3 * radius_of(moving), True)
    return icp.screened(starts, POLISHING)[0].each()[0]


def axes_on_axes(moving: Samples, still: Samples, scale: float) -> Motions:
    """The 24 ways to lay the principal axes on each other."""
    rotations = still.principal_axes @ CUBE_SYMMETRIES @ moving.principal_axes.T
    return Motions.taking(moving.centre, still.centre, scale, rotations[np.linalg.det(rotations) > 0])


def spun_frames(surface: Samples, spots: np.ndarray, radius: float, spins: int = 1) -> Motions:
    """`spins` frames at each spot. Their last axis is the normal, averaged over the near side within `radius`."""
    sums = np.empty((len(spots), 3), np.float32)
    kernels.near_normals(*surface.tree.arrays, spots.astype(np.int32), floats(surface.areas), radius, sums)
    normals = unit(sums.astype(float))
    across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)]))
    frames = np.column_stack([across, np.cross(normals, across), normals, surface.points[spots], np.ones(len(spots))])
    turns = rotations_about(np.outer(np.linspace(0, 2 * np.pi, spins, endpoint=False), (0, 0, 1)))
    return Motions((floats(frames) @ np.hstack([_before(turn, 0, 1) for turn in turns])).reshape(-1, 13))


def _before(rotation: np.ndarray, shift: np.ndarray | float, scale: float) -> np.ndarray:
    """(13,13) from a pose of scale 1 to that of this motion followed by it."""
    mixing, matrix = np.eye(4), np.zeros((13, 13), np.float32)
    mixing[:3, :3], mixing[:3, 3], matrix[12, 12] = rotation, shift, scale
    for axis in range(3):
        matrix[axis:12:3, axis:12:3] = mixing
    return matrix
