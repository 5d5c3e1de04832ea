"""A linear shape space as a deformation: a pose, the weights of a model's modes, and a smooth field for what they lack.

The field is a low-rank Gaussian process, so a step gives the posterior of all three.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.graph import DeformationGraph
from fitmesh.deformation.interface import Residuals
from fitmesh.geometry.caching import cached
from fitmesh.geometry.samples import Samples, fan_normals
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import Similarity, rotations_about

POSE = 7  # A shift, a turn and a growth. These unknowns come first, then the field's, and then the modes' weights.
WAVES, REACHES = 40, (0.3, 0.1, 0.03)  # The field's rank, and the widths of its kernel's Gaussians.
AMPLITUDES = 0.0003, 0.05  # The field's standard deviation is estimated from the data, within these limits.
TAIL = 1 / 80  # The waves that the rank leaves out are noise of this share of it. Else the field extrapolates wildly.
PATCHES = 500  # Neighbouring misfits go together, so a whole surface counts as this many measurements.


@dataclass(frozen=True, eq=False)
class LinearSpace:
    surface: Samples  # The template, whose points are of no account here.
    mean: np.ndarray  # (N,3)
    modes: np.ndarray  # (N,3,M) for a weight of 1, which is the prior's standard deviation
    waves: np.ndarray  # (N,W) the field is a sum of these, each times a vector
    is_bounded: bool  # Whether the weights lie between 0 and 1.
    turns: np.ndarray | None = None  # (N,3,3) from the template to `mean`, if that is posed

    @property
    def first_weight(self) -> int:
        """Its place among the unknowns."""
        return POSE + 3 * self.waves.shape[1]

    def moves(self, unknowns: np.ndarray) -> np.ndarray:
        """(N,3) from the mean, to first order in the pose."""
        pose, field, weights = np.split(floats(unknowns), [POSE, self.first_weight])
        rigid = pose[:3] + np.cross(pose[3:6], self.mean) + pose[6] * self.mean
        return (
            rigid + self.waves @ field.reshape(-1, 3) + (self.modes.reshape(-1, len(weights)) @ weights).reshape(-1, 3)
        )


def waves_on(graph: DeformationGraph) -> np.ndarray:
    """(N,W) the leading eigenfunctions of a kernel of geodesic distance, so that one lip can move without the other."""
    distances = graph.geodesics.astype(np.float64).clip(max=10)
    values, vectors = np.linalg.eigh(np.mean([np.exp(-((distances / reach) ** 2) / 2) for reach in REACHES], 0))
    return floats(graph.skinning @ (vectors * np.sqrt(values.clip(0)))[:, -WAVES:])


@dataclass(frozen=True, eq=False)
class LinearDeformation:
    """A `Deformation` whose strain is the length of its weights and its field, in standard deviations."""

    space: LinearSpace
    pose: Similarity
    unknowns: np.ndarray  # (P,) of which the pose's are 0
    amplitude: float  # The field's standard deviation.
    information: np.ndarray  # (P,P) the inverse covariance of the unknowns by the last step's data alone
    expected: np.ndarray | float = 0.0  # (P,) the prior's mean

    @classmethod
    def at_mean(cls, space: LinearSpace, pose: Similarity) -> LinearDeformation:
        count = space.first_weight + space.modes.shape[2]
        return cls(space, pose, np.zeros(count), float(np.prod(AMPLITUDES) ** 0.5), np.zeros((count, count)))

    @property
    def weights(self) -> np.ndarray:
        return self.unknowns[self.space.first_weight :]

    @property
    def deviations(self) -> np.ndarray:
        """(P,) the prior's standard deviations. That of the pose only holds what nothing else holds."""
        counts = POSE, self.space.first_weight - POSE, len(self.weights)
        return np.repeat([1.0, self.amplitude, 1.0], counts)

    def surface(self) -> Samples:
        return self._surface

    def positions(self, vertices: np.ndarray | None = None) -> np.ndarray:
        return self._points if vertices is None else self._points[vertices]

    def oriented(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._points[vertices], self._surface.normals[vertices]

    def transforms(self, vertices: np.ndarray) -> np.ndarray:
        turns = (
            np.broadcast_to(np.eye(3), (len(vertices), 3, 3))
            if self.space.turns is None
            else self.space.turns[vertices]
        )
        return self.pose.scale * self.pose.rotation @ turns

    def smoothed(self, field: np.ndarray) -> np.ndarray:
        return field

    def scale(self) -> float:
        return self.pose.scale

    def strain(self) -> float:
        return float(np.linalg.norm((self.unknowns - self.expected) / self.deviations)) / PATCHES**0.5

    def stepped(self, residuals: Sequence[Residuals], stiffness: float, held: float = 1.0) -> LinearDeformation:
        """One Gauss-Newton step. The misfit that is left counts as noise, and so does a part of the stiffness."""
        noise = (sum(float(part.energy()) for part in residuals) + (stiffness / 10) ** 2) / PATCHES
        noise += (TAIL * self.amplitude) ** 2
        information, slope = (np.sum(parts, 0) / noise for parts in zip(*map(self._normal_equations, residuals)))
        precisions = self.deviations**-2.0
        matrix = information + np.diag(precisions)
        unknowns = self._solved(matrix, information @ self.unknowns - slope + precisions * self.expected)

        # MacKay's update: the field's energy, shared among the directions that the data determine.
        field = slice(POSE, self.space.first_weight)
        determined = (1 - precisions * np.diag(np.linalg.inv(matrix)))[field].sum()
        amplitude = float(np.clip(np.linalg.norm(unknowns[field]) / max(determined, 1e-9) ** 0.5, *AMPLITUDES))
        motion = Similarity(
            float(np.exp(unknowns[6].clip(-0.5, 0.5))), rotations_about(unknowns[None, 3:6])[0], unknowns[:3]
        )
        unknowns = np.r_[np.zeros(POSE), unknowns[POSE:]]
        return replace(
            self, pose=self.pose.after(motion), unknowns=unknowns, amplitude=amplitude, information=information
        )

    @cached
    def _unposed(self) -> np.ndarray:
        return self.space.mean + self.space.moves(self.unknowns)

    @cached
    def _points(self) -> np.ndarray:
        return floats(self.pose(self._unposed))

    @cached
    def _surface(self) -> Samples:
        return self.space.surface.at(self._points, fan_normals(self._points, self.space.surface.fans))

    def _normal_equations(self, part: Residuals) -> tuple[np.ndarray, np.ndarray]:
        """In the model's own frame, so that a fit gains nothing by shrinking."""
        part = part.arrays()
        corners, (coefficients, offsets, normals, plane, point) = part.corners, part.values()
        offsets, normals = offsets @ self.pose.rotation / self.pose.scale, normals @ self.pose.rotation
        points, waves, modes = (
            np.einsum("kc,kc...->k...", coefficients, values[corners])
            for values in (self._unposed, self.space.waves, self.space.modes)
        )
        shifts, turns = coefficients.sum(1)[:, None, None] * np.eye(3), np.cross(points[:, None], np.eye(3))
        others = np.concatenate([shifts, turns, points[..., None], modes], 2)  # (K,3,POSE+M)
        field = np.arange(POSE, self.space.first_weight)
        rest = np.delete(np.arange(len(self.unknowns)), field)

        along, across = np.einsum("kd,kdp->kp", normals, others), (waves[..., None] * normals[:, None])
        rows = np.hstack([along[:, :POSE], across.reshape(len(points), -1), along[:, POSE:]]) * np.sqrt(plane)[:, None]
        matrix, slope = rows.T @ rows, rows.T @ (np.sqrt(plane) * (normals * offsets).sum(1))

        # Point-to-point distance has three rows for each residual, in which the field's blocks repeat.
        roots = np.sqrt(point.astype(np.float64))[:, None]
        others, waves, offsets = others * roots[..., None], waves * roots, offsets * roots
        flat, mixed = others.reshape(-1, len(rest)), (waves.T @ others.reshape(len(points), -1)).reshape(-1, len(rest))
        matrix[np.ix_(rest, rest)] += flat.T @ flat
        matrix[np.ix_(field, field)] += np.kron(waves.T @ waves, np.eye(3))
        matrix[np.ix_(field, rest)] += mixed
        matrix[np.ix_(rest, field)] += mixed.T
        slope[rest] += flat.T @ offsets.ravel()
        slope[field] += (waves.T @ offsets).ravel()
        return matrix, slope

    def _solved(self, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not self.space.is_bounded:
            return np.linalg.solve(matrix, right)
        from scipy.optimize import lsq_linear

        # The last block of the Cholesky factor holds the weights' own problem, with all else eliminated.
        lower, free = np.linalg.cholesky(matrix), self.space.first_weight
        upper, goals = lower.T, np.linalg.solve(lower, right)
        weights = lsq_linear(upper[free:, free:], goals[free:], (0, 1), "bvls").x
        return np.r_[np.linalg.solve(upper[:free, :free], goals[:free] - upper[:free, free:] @ weights), weights]
