"""Proposes poses that are assembled from rigid parts, as in a pictorial structure.

Each part of the source is placed on the target by itself, in several ways. One placement of each is then chosen, so
that neighbours stay together and no two parts share a place. That needs neither the target's topology nor all of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.caching import cached
from fitmesh.geometry.native import kernels
from fitmesh.geometry.rigid_icp import Motions, spun_frames
from fitmesh.geometry.rigid_parts import Part
from fitmesh.geometry.samples import Samples, spread_evenly
from fitmesh.geometry.search import floats, nearest_rows
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.given import ALIKE
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis, posed_by, ranked
from fitmesh.registration.parameters import MIDDLE
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.solvers.labelling import likeliest_labellings

PARTS = {0.24: 14, 0.15: 28}  # How many there are of each radius, as a share of the root of the source's area.
SLACK = 1.25  # Other proportions change a geodesic by up to this factor.

_assemblies: WeakKeyDictionary[Pair, list[Assembly]] = WeakKeyDictionary()


class Assembly:
    """At one scale of the target. Reversed, it places the target's parts on the source."""

    def __init__(self, pair: Pair, scale: float, is_reversed: bool) -> None:
        self.scale, self.is_reversed, self._proposed = scale, is_reversed, list[np.ndarray]()
        order, self._resize = (-1, 1 / scale) if self.is_reversed else (1, scale)
        own, other = (pair.template.patches(MIDDLE).samples, pair.target.samples(MIDDLE.samples))[::order]
        self._cells, other, self._parts = pair.cells[::order], other.moved(Similarity(self._resize)), []
        size = (pair.template.area * pair.target.area / scale**2) ** 0.25 if order < 0 else pair.template.area**0.5
        spots = spread_evenly(other.order, other.areas * other.thinness, 300)[0]
        frames, goals = spun_frames(other, spots, 0.04 * size, 8), np.repeat(other.points[spots], 8, axis=0)
        for radius, count in PARTS.items():
            middles = nearest_rows(self._cells[0].points[:count], own.points)
            for cell, frame in enumerate(spun_frames(own, middles, 0.04 * size)):
                self._parts.append(Part(own, other, self._cells[0], cell, radius * size))
                turns = (frames.reshape(-1, 3) @ frame.T).reshape(-1, 3, 3)
                self._parts[-1].add(Motions.taking(own.points[middles[cell]], goals, 1.0, turns))

    def proposals(self, teachers: Sequence[Candidate]) -> Iterator[Hypothesis]:
        """The likeliest first, and none like an earlier one."""
        parts, pair = self._parts, teachers[0].pair
        for part in parts:
            part.learn([self._resize * self._partners(teacher, part.probes) for teacher in teachers])
        firsts = np.cumsum([0, *(len(part.motions) for part in parts)], dtype=np.int32)
        nodes = np.repeat(np.arange(len(parts), dtype=np.int32), np.diff(firsts))
        eighths = (part.probes.points[np.linspace(0, len(part.probes.points) - 1, 8).astype(int)] for part in parts)
        marks = np.vstack([part.motions(points) for part, points in zip(parts, eighths)])
        motions, links = Motions(np.vstack([part.motions.poses for part in parts])), self._distortions(nodes)
        kernels.add_joints(motions.poses, firsts, *self._joints, links)
        radii, costs = np.array([part.radius for part in parts]), np.concatenate([part.costs for part in parts])
        for labels in likeliest_labellings(firsts, costs, links):
            own, placed = np.where(labels[:, None, None] < 0, np.nan, marks[labels]), labels[labels >= 0]
            gaps = (lengths(own - other).mean(1) / radii for other in self._proposed)
            if len(placed) and all((gap > 0.5).sum() + np.isnan(gap[labels >= 0]).sum() / 2 > 3 for gap in gaps):
                self._proposed.append(own)
                places = np.vstack([motions[[n]](parts[nodes[n]].probes.points)[0] for n in placed]) / self._resize
                guesses = self._guesses(pair, [parts[n] for n in nodes[placed]], places)
                yield posed_by("assembled from its parts", pair, guesses, self.scale)

    def _partners(self, fit: Candidate, probes: Samples) -> np.ndarray:
        if self.is_reversed:
            return fit.pair.source_samples.points[nearest_rows(probes.points, floats(fit.goals))]
        return fit.placed(probes.numbers)

    def _guesses(self, pair: Pair, parts: list[Part], goals: np.ndarray) -> PointConstraints:
        source = pair.template.patches(MIDDLE).samples
        vertices = np.concatenate([part.probes.numbers for part in parts])
        depths = np.concatenate([part.depths[self._cells[0].owners[part.probes.numbers]] for part in parts])
        if self.is_reversed:
            vertices = source.numbers[source.tree.corners(source.tree.nearest(goals, 0 * goals, 0.0))[:, 0]]
            goals = np.vstack([part.probes.points for part in parts])
        return PointConstraints.at_vertices(vertices, goals.astype(float), np.exp(-2 * depths**2))

    def _distortions(self, nodes: np.ndarray) -> np.ndarray:
        """(L,L) what it costs that two placed parts lie further apart than on the source, nearer, or in one place."""
        parts, (source, target), scale = self._parts, self._cells, np.float32(self._resize)
        middles = floats(np.vstack([part.motions(source.points[[part.cell]])[:, 0] for part in parts]))
        normals = floats(np.vstack([part.motions.turned(source.normals[[part.cell]])[:, 0] for part in parts]))
        landed = nearest_rows(
            np.hstack([middles, 0.03 * normals]), floats(np.hstack([scale * target.points, 0.03 * target.normals]))
        ).astype(np.int32)
        cells, radius = np.array([part.cell for part in parts]), np.mean([part.radius for part in parts])
        ways = (scale * between.take(landed, 1) for between in (target.distances, target.least_distances))
        arrays = map(floats, (source.distances[cells][:, cells[nodes]], *ways, middles.T, normals.T))
        costs = np.empty((len(nodes), len(nodes)), np.float32)
        kernels.part_distortions(nodes, landed, *arrays, radius, SLACK, source.spacing, costs)
        return costs

    @cached
    def _joints(self) -> tuple[np.ndarray, ...]:
        """The (J,2) parts that overlap, the (J,6,3) points between them, each joint's play, and its weight."""
        depths, radii, cells = map(np.array, zip(*((part.depths, part.radius, part.cell) for part in self._parts)))
        means = (radii[:, None] + radii) / 2
        overlaps = np.triu(1.5 - depths[:, cells] * radii[:, None] / means, 1)
        joints, is_joint = np.argwhere(overlaps > 0), overlaps > 0
        between = self._cells[0].points[np.argsort(depths[joints].max(1))[:, :6]]
        return joints.astype(np.int32, "C"), *map(floats, (between, 0.35 * means[is_joint], overlaps[is_joint] / 4))


def assembled_parts(parent: Candidate, candidates: Sequence[Candidate]) -> Iterator[Hypothesis]:
    """Each assembly is made once, and learns from the best candidates on every turn."""
    pair, made, used = parent.pair, _assemblies.setdefault(parent.pair, []), []
    teachers = ranked(one for one in candidates if one.pair is pair)[:3]
    for scale, is_reversed in _ways(parent):
        alike = [one for one in made if one.is_reversed == is_reversed and abs(np.log(one.scale / scale)) < ALIKE / 2]
        if not alike:
            made.append(Assembly(pair, scale, is_reversed))
        if (assembly := alike[0] if alike else made[-1]) not in used:
            used.append(assembly)
            yield from islice(assembly.proposals(teachers), 4 if alike else 6)


def _ways(parent: Candidate) -> Iterator[tuple[float, bool]]:
    """The parts are rigid, so they need the target's scale. Of a partial shape, the files or a fair fit may tell it.

    Every part of the smaller shape has a place, so those are the ones to place.
    """
    pair = parent.pair
    fitted = pair.whole_scale if parent.score.is_chance else parent.last.target_scale
    for scale in [fitted, *pair.unit_scales[:1]] if pair.may_be_partial else [pair.whole_scale]:
        ratio = scale / pair.whole_scale if pair.target.is_open else 1
        if ratio < 0.92:
            yield scale, True
        if ratio > 0.65:
            yield scale, False
