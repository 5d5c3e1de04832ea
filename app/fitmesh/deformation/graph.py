"""The embedded deformation graph: a few nodes carry the whole surface. The kernels are in csrc/trials/graph.h."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fitmesh.deformation.interface import ALLOWANCE, Deformation, Residuals
from fitmesh.deformation.pattern import Pattern
from fitmesh.geometry.caching import cached
from fitmesh.geometry.devices import CPU, on_host
from fitmesh.geometry.geodesics import Paths
from fitmesh.geometry.native import in_registers, kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.similarity import closest_rotations
from fitmesh.geometry.surface import dots, lengths, spans, sum_by, unit

FOLLOWED = 4  # A vertex follows this many nodes, the nearest by geodesics, so a hand on a hip does not drag the hip.
_EYE = np.eye(3, dtype=np.float32)


@dataclass(frozen=True)
class Material:
    """What a graph's strain is made of. The gap between two linked nodes, over their distance, counts as 1."""

    # The strain of linked nodes that turn apart by a radian, over the root of the number of nodes. A finer graph shares
    # a bend among more links.
    bending: float = 0.04
    growth: float = 2.5  # The strain of linked nodes whose scales differ by a factor of e.
    size: float = 1.2  # The strain of a node whose scale differs from the whole's by a factor of e.
    yielding: float = 0.2  # Beyond this angle a link gives way, so that joints bend and bones do not.
    shrinking: float = 0.15  # The pull that shrinks the whole grows with the strain, up to this one.
    surroundings: float = 0.08  # A node's surroundings reach this far along the surface, as a share of the diagonal.
    struts: float = 0.1  # The weight of a link from a cavity to the skin, as a share of its node's area.
    joints: float = 0.3  # That of all links through one joint, as a share of the mean node's area.
    cavity: float = 0.9  # A node lies in a cavity when this share of it is hidden, and on the skin when as much is not.
    short: float = 0.2  # Each link counts as longer by this share of the median, so that a short one is not too stiff.
    ridge: float = 0.1  # A flat or thin area says nothing of the stretch across it, so this much of none is added.
    damping: float = 1e-5  # This share of the data's weight holds what nothing else holds.


MATERIAL = Material()


class Joints(NamedTuple):
    """Ties between separate pieces. All ties of one joint share its pivot, so the pieces can turn about that."""

    owners: np.ndarray  # (N,) each vertex's piece
    numbers: np.ndarray  # (K,) among the template's pairs
    ties: np.ndarray  # (K,2) vertices
    shares: np.ndarray  # (K,) of their joint
    pivots: np.ndarray  # (K,3)


class DeformationGraph:
    """Nodes on the template, the vertices that each carries, and the links between them."""

    def __init__(
        self,
        surface: Samples,
        samples: Samples,
        firmness: np.ndarray,
        hidden: np.ndarray,
        joints: Joints,
        seeds: np.ndarray,
        nearest: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """`seeds` are the vertices that become nodes, and `nearest` gives each vertex's FOLLOWED + 1 nearest of them
        with their distances. Correspondences are sought on `samples`. `firmness` multiplies each vertex's stiffness."""
        self.surface, self.samples, self.seeds, self.nodes = surface, samples, seeds, surface.points[seeds]
        followed, distances = nearest[0], nearest[1].T.copy()  # NumPy is slow along a short last axis.
        reached = np.isfinite(distances)
        limit = np.where(reached, distances, 0).max(0) * np.where(reached[-1], np.float32(1.001), np.float32(2))
        weights = (1 - distances[:FOLLOWED] / limit).clip(0) ** 2
        self.followed, self.weights = np.ascontiguousarray(followed[:, :FOLLOWED]), floats((weights / weights.sum(0)).T)
        self.areas = self.skinning.T @ surface.areas.astype(np.float64)
        self._links = self._link(firmness, self._struts(hidden, joints.owners[seeds]), joints)
        self.link_weights = self._links[:, 3] * self._links[:, 6]  # Of each squared gap, in the squared strain.
        self._firmness = floats(firmness[seeds])
        self.skin = SimpleNamespace(
            rest=surface.points, normals=surface.normals, nodes=self.nodes, followed=self.followed, weights=self.weights
        )

    @cached
    def arrays(self) -> SimpleNamespace:
        """As the kernels take it. A node's stretch is fitted to the links in a wide area, which `pooling` weighs."""
        count, rests = len(self.nodes), self.nodes[self.links[:, 1]] - self.nodes[self.links[:, 0]]
        pooling = np.exp(-(np.minimum(self.geodesics / np.float32(MATERIAL.surroundings), 5) ** 2))
        moments = (self.link_weights[:, None, None] * rests[:, :, None] * rests[:, None]).reshape(-1, 9)
        rest = (pooling @ floats(sum_by(self.links.ravel(), np.repeat(moments, 2, axis=0), count))).reshape(-1, 3, 3)
        ridge = MATERIAL.ridge * np.trace(rest, axis1=1, axis2=2)[:, None, None] + 1e-20
        return SimpleNamespace(
            skin=self.skin,
            pattern=Pattern.of(self.links, count),
            ends=self.links,
            links=self._links,
            areas=floats(self.areas),
            firmness=self._firmness,
            pooling=in_registers(pooling),
            rest_moments=rest,
            inverse_moments=floats(np.linalg.inv(rest + ridge * _EYE)),
            size=MATERIAL.size,
            yielding=MATERIAL.yielding,
            shrinking=MATERIAL.shrinking,
            damping=MATERIAL.damping,
            allowance=ALLOWANCE,
        )

    @cached
    def skinning(self) -> csr_matrix:
        """(N,J) the weight of each node at each vertex."""
        rows = np.arange(len(self.weights) + 1) * FOLLOWED
        return csr_matrix(
            (self.weights.ravel(), self.followed.ravel(), rows), (len(self.weights), len(self.nodes)), copy=True
        )

    @cached
    def geodesics(self) -> np.ndarray:
        """(J,J) between the nodes."""
        return Paths(self.links, spans(self.nodes, self.links), len(self.nodes)).all_distances()

    def at_rest(self) -> GraphDeformation:
        return GraphDeformation(self, self._rest_poses)

    @cached
    def _rest_poses(self) -> np.ndarray:
        count = len(self.nodes)
        return self._posed(np.broadcast_to(np.eye(3), (count, 3, 3)), self.nodes, np.ones(count)).poses

    def taking_over(self, coarser: Deformation) -> GraphDeformation:
        transforms = coarser.transforms(self.seeds)
        rotations = closest_rotations(transforms)
        stretches = rotations.transpose(0, 2, 1) @ transforms
        scales = np.trace(stretches, axis1=1, axis2=2) / 3
        return self._posed(rotations, on_host(coarser.positions(self.seeds)), scales, stretches / scales[:, None, None])

    def through(self, vertices: np.ndarray, goals: np.ndarray, weights: np.ndarray, radius: float) -> GraphDeformation:
        """Rigid moving least squares: each node moves as the vertices within about this geodesic radius should."""
        means, points = np.empty((len(self.nodes), 17)), (vertices.astype(np.int32), floats(goals), floats(weights))
        kernels.local_moments(self.surface.points, self.followed, self.geodesics, *points, radius, means)
        before, after, squares, moments = np.split(means, [3, 6, 8], axis=1)
        # Points in a line leave the rotation about it open, and a trace of the identity picks the smallest.
        covariances = moments.reshape(-1, 3, 3) - after[:, :, None] * before[:, None]
        rotations = closest_rotations(covariances + 1e-9 * np.eye(3))
        spreads = squares.T - [dots(before, before), dots(after, after)]
        scales = ((spreads[1] + radius**2 / 10) / (spreads[0] + radius**2 / 10)).clip(0.1, 10) ** 0.5
        places = after + scales[:, None] * np.einsum("jab,jb->ja", rotations, self.nodes - before)
        return self._posed(rotations, places, scales)

    def _posed(
        self, rotations: np.ndarray, places: np.ndarray, scales: np.ndarray, stretches: np.ndarray = _EYE
    ) -> GraphDeformation:
        columns, stretches = rotations.transpose(0, 2, 1), np.broadcast_to(stretches, rotations.shape)
        poses = np.column_stack([columns.reshape(-1, 9), places, scales, stretches.reshape(-1, 9)])
        return GraphDeformation(self, floats(poses))

    def _struts(self, hidden: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        """(S,2) from each node of a cavity to the nearest nodes of the skin that it lies under.

        A mouth bag hangs by its lips alone, and would else swing through the chin. A piece that has skin of its own
        takes that, so a ball stays free to turn in its socket.
        """
        shares = self.skinning.T @ (self.surface.areas * hidden) / (self.areas + 1e-20)
        inner, skin = (np.flatnonzero(side > MATERIAL.cavity) for side in (shares, 1 - shares))
        steps = self.nodes[skin] - self.nodes[inner, None]
        nearest = np.argsort(lengths(steps) + (pieces[skin] != pieces[inner, None]), axis=1)[:, :FOLLOWED]
        struts = np.stack([np.repeat(inner, nearest.shape[1]), skin[nearest].ravel()], 1)
        outwards = unit(self.nodes[struts[:, 1]] - self.nodes[struts[:, 0]])
        # A limb that is hidden by another lies before that one's skin, and must stay free to leave.
        return struts[dots(outwards, self.surface.normals[self.seeds[struts[:, 1]]]) > 0.5]

    def _link(self, firmness: np.ndarray, struts: np.ndarray, joints: Joints) -> np.ndarray:
        """Links the nodes that carry the same vertices, as strongly as they overlap.

        Returns a row for each link: its middle, the weights of its gap, turn and growth, its area and its firmness.
        """
        count, surface, inner = len(self.nodes), self.surface, struts[:, 0]
        # For each link: the overlap, and its products with the firmness and with the three coordinates.
        values = floats(np.column_stack([np.ones_like(firmness), firmness, surface.points]))
        pivots = floats(np.column_stack([np.ones((len(joints.ties), 2)), joints.pivots]))
        # A strut or a tie counts as a vertex that follows its two ends.
        ends = np.vstack([struts, self.followed[joints.ties, 0]])
        followed = np.concatenate([self.followed, np.tile(ends, FOLLOWED // 2)], dtype=np.int32)
        weights = np.vstack([self.weights, floats(np.tile(np.arange(FOLLOWED) < 2, (len(ends), 1)))])
        areas = np.r_[surface.areas, MATERIAL.struts * self.areas[inner], MATERIAL.joints / count * joints.shares]
        rows, sums = np.zeros((count, count), np.int32), np.zeros((count * count // 2 + 1, values.shape[1]))
        values = np.vstack([values, values[self.seeds[inner]], pivots])
        kernels.overlaps(followed, weights, floats(areas + 1e-20), values, rows, sums)
        self.links = np.stack(np.divmod(np.flatnonzero(rows > 0), count), 1).astype(np.int32)
        total, firm, *moments = sums[rows[tuple(self.links.T)]].T
        middles = np.stack(moments, 1) / total[:, None]
        arms = ((self.nodes[self.links] - middles[:, None]) ** 2).sum((1, 2))
        parts = 1 / (2 * arms + MATERIAL.short * np.median(arms)), MATERIAL.bending**2 * count, MATERIAL.growth**2
        return floats(np.column_stack([middles, *np.broadcast_arrays(*parts), total / total.sum(), firm / total.sum()]))


class Strains(NamedTuple):
    scale: float  # Of the whole.
    square: float  # The mean squared strain.
    gaps: np.ndarray  # (J,) each node's part of the mean gap between linked nodes, which makes little of a bent joint,
    sizes: np.ndarray  # and the part of the squared strain that its scale makes.


@dataclass(frozen=True, eq=False)
class GraphDeformation:
    """A `Deformation` whose unknowns are a rotation, a place and a scale for each node.

    A node also stretches as its surroundings have, so that other proportions cost little.
    """

    graph: DeformationGraph
    poses: np.ndarray  # (J,22) float32: the rotation's columns, the place, the scale and the stretch

    def surface(self) -> Samples:
        return self.graph.samples.at(*self.oriented(self.graph.samples.numbers))

    def positions(self, vertices: np.ndarray | None = None) -> np.ndarray:
        return self.oriented(self.graph.surface.numbers if vertices is None else vertices)[0]

    def transforms(self, vertices: np.ndarray) -> np.ndarray:
        turns, stretches = self.poses[:, :9].reshape(-1, 3, 3), self.poses[:, 13:].reshape(-1, 3, 3)
        columns = self.graph.skinning[vertices] @ ((stretches @ turns).reshape(-1, 9) * self.poses[:, 12:13])
        return columns.reshape(-1, 3, 3).transpose(0, 2, 1)

    def smoothed(self, field: np.ndarray) -> np.ndarray:
        skinning = self.graph.skinning
        means = (skinning.T @ field) / np.asarray(skinning.sum(0)).T
        return floats(skinning @ means)

    def scale(self) -> float:
        return self.strains.scale

    def strain(self) -> float:
        return self.strains.square**0.5

    @cached
    def strains(self) -> Strains:
        gaps, sizes = np.empty((2, len(self.poses)), np.float32)
        whole = np.empty(2, np.float32)
        CPU.trials.run("strains", graph=self.graph.arrays, poses=self.poses, whole=whole, gaps=gaps, sizes=sizes)
        return Strains(float(np.exp(whole[0])), float(whole[1]), gaps, sizes)

    def stepped(self, residuals: Sequence[Residuals], stiffness: float, held: float = 1.0) -> GraphDeformation:
        """One Gauss-Newton step, by conjugate gradients."""
        poses, terms = np.empty_like(self.poses), [part.arrays() for part in residuals]
        given = {"graph": self.graph.arrays, "poses": self.poses, "residuals": terms}
        CPU.trials.run("step", **given, stiffness=stiffness, held=held, stepped=poses)
        return replace(self, poses=poses)

    def resized(self, factor: float) -> GraphDeformation:
        """Scaled about the origin."""
        poses = self.poses.copy()
        poses[:, 9:13] *= factor
        return replace(self, poses=poses)

    def shifted(self, moves: np.ndarray) -> GraphDeformation:
        """By a smooth (N,3) field."""
        poses = self.poses.copy()
        poses[:, 9:12] += moves[self.graph.seeds]
        return replace(self, poses=poses)

    def oriented(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions, normals = np.empty((2, len(vertices), 3), np.float32)
        maps = np.empty((len(self.poses), 7, 4), np.float32)
        given = {"poses": self.poses, "vertices": vertices, "maps": maps, **vars(self.graph.skin)}
        CPU.native.library.module.skin(**given, positions=positions, turned=normals)
        return positions, normals
