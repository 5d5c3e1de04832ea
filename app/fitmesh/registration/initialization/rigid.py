"""Rigid ICP from many starts at once, which the proposers that do not bend the source share."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy.spatial.transform import Rotation

from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import dots, lengths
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

    def only(self, chosen: np.ndarray) -> Motions:
        return Motions(self.scales[chosen], self.rotations[chosen], self.shifts[chosen])


def radius_of(surface: Samples) -> float:
    return float(surface.areas @ lengths(surface.points - surface.centre) ** 2) ** 0.5


def axes_on_axes(moving: Samples, still: Samples, scale: float) -> Motions:
    """The 24 ways to lay the principal axes on each other."""
    swaps = np.array(
        [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
    )
    rotations = still.principal_axes @ swaps @ moving.principal_axes.T
    rotations = rotations[np.linalg.det(rotations) > 0]
    return Motions.taking(moving.centre, still.centre, np.full(len(rotations), scale), rotations)


def best_motions(moving: Samples, still: Samples, motions: Motions, rescale: bool, threads: int) -> list[Similarity]:
    """The few that lay `moving` best on `still`, and differ. Successive halving spends the work on the likely ones."""
    radius = radius_of(moving)
    for done in range(3):
        probes = moving.part(*spread_evenly(moving.order, moving.areas, PROBES * 3**done))
        for left in range(3 * done, -1, -1):
            points, normals = motions(probes.points), probes.normals @ motions.rotations.transpose(0, 2, 1)
            sizes = radius * motions.scales[:, None]
            hits = still.tree.nearest(
                points.reshape(-1, 3), normals.reshape(-1, 3), FAR * float(sizes.mean()), threads=threads
            )
            offsets, planes = hits.spots.reshape(points.shape) - points, hits.normals.reshape(points.shape)
            misses = (lengths(offsets) / sizes / FAR) ** 2 + lengths(planes - normals) ** 2
            if left:
                motions = _stepped(motions, points, offsets, planes, probes.areas / (1 + misses), rescale)
        motions = motions.only(np.argsort(misses / (1 + misses) @ probes.areas)[: SURVIVORS // (5 if done else 1)])
    places = motions(probes.points)
    chosen: list[int] = []
    for h in range(len(places)):
        if all(lengths(places[h] - places[other]).mean() > FAR * radius * motions.scales[h] for other in chosen):
            chosen.append(h)
    return [
        Similarity(float(motions.scales[h]), motions.rotations[h], motions.shifts[h])
        for h in chosen[: SEARCH.proposals]
    ]


def _stepped(
    motions: Motions, points: np.ndarray, offsets: np.ndarray, planes: np.ndarray, weights: np.ndarray, rescale: bool
) -> Motions:
    """One damped Gauss-Newton step on the point-to-plane distances of (H,K,3) moved points."""
    centres = points.mean(1)
    arms = points - centres[:, None]
    radii = np.sqrt(dots(arms, arms).mean(1))[:, None] + 1e-12
    arms = arms / radii[:, None]
    rows = np.concatenate(
        [planes, np.cross(arms, planes), rescale * dots(arms + offsets / radii[:, None], planes)[..., None]], 2
    )
    weighted = (rows * (weights / weights.sum(1, keepdims=True))[..., None]).transpose(0, 2, 1)
    step = np.linalg.solve(weighted @ rows + DAMPING * np.eye(7), weighted @ dots(offsets, planes)[..., None])[..., 0]
    turns, growth = Rotation.from_rotvec(step[:, 3:6] / radii).as_matrix(), np.exp(step[:, 6] / radii[:, 0])
    shifts = centres + step[:, :3] + growth[:, None] * np.einsum("hij,hj->hi", turns, motions.shifts - centres)
    return Motions(growth * motions.scales, turns @ motions.rotations, shifts)
