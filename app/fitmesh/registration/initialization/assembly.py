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
from fitmesh.geometry.native import kernels
from fitmesh.geometry.rigid_icp import Motions, spun_frames
from fitmesh.geometry.rigid_parts import Part, joints_between, rigid_motions
from fitmesh.geometry.samples import spread_evenly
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
        frames = spun_frames(other, spots, 0.04 * size, 8)
        middles = spun_frames(own, nearest_rows(self._cells[0].points[: max(PARTS.values())], own.points), 0.04 * size)
        for radius, count in PARTS.items():
            for cell in range(min(count, len(middles))):
                self._parts.append(Part(own, other, self._cells[0], cell, radius * size))
                self._parts[-1].add(frames.from_frame(middles[[cell]]))
        self._joints = joints_between(self._parts, self._cells[0])
        self._points = np.vstack([part.probes.points for part in self._parts])
        self._numbers = np.concatenate([part.probes.numbers for part in self._parts])
        self._owners = np.repeat(np.arange(len(self._parts)), [len(part.probes.points) for part in self._parts])

    def proposals(self, teachers: Sequence[Candidate]) -> Iterator[Hypothesis]:
        """The likeliest first, and none like an earlier one."""
        parts, pair = self._parts, teachers[0].pair
        for part, taught in zip(parts, rigid_motions(parts, self._resize * np.array([*map(self._partners, teachers)]))):
            part.learn(taught)
        firsts = np.cumsum([0, *(len(part.motions) for part in parts)], dtype=np.int32)
        nodes = np.repeat(np.arange(len(parts), dtype=np.int32), np.diff(firsts))
        motions, sizes = Motions(np.vstack([part.motions.poses for part in parts])), np.bincount(self._owners)[:, None]
        eighths = self._points[np.cumsum(sizes, 0) - sizes + (sizes - 1) * np.arange(8) // 7]
        marks, links = motions(eighths[nodes]), self._distortions(nodes, motions)
        kernels.add_joints(motions.poses, firsts, *self._joints, links)
        radii, costs = np.array([part.radius for part in parts]), np.concatenate([part.costs for part in parts])
        labellings, compared = likeliest_labellings(firsts, costs, links), 0
        while True:
            for other in self._proposed[compared:]:  # A part that only the new labelling places counts half.
                gaps = lengths(marks - other[nodes]).mean(1) / radii[nodes]
                labellings = labellings[np.append((gaps > 0.5) + np.isnan(gaps) / 2, 0)[labellings].sum(1) > 3]
            if not len(labellings) or (labels := labellings[0]).max() < 0:
                return
            compared, placed = len(self._proposed), labels[self._owners] >= 0
            self._proposed.append(np.where(labels[:, None, None] < 0, np.nan, marks[labels]))
            places = motions[labels[self._owners[placed]]](self._points[placed, None])[:, 0] / self._resize
            yield posed_by("assembled from its parts", pair, self._guesses(pair, placed, places), self.scale)

    def _partners(self, fit: Candidate) -> np.ndarray:
        if self.is_reversed:
            return fit.pair.source_samples.points[nearest_rows(self._points, fit.goals)]
        return fit.placed(self._numbers)

    def _guesses(self, pair: Pair, placed: np.ndarray, goals: np.ndarray) -> PointConstraints:
        source, vertices = pair.template.patches(MIDDLE).samples, self._numbers[placed]
        depths = np.array([part.depths for part in self._parts])[self._owners[placed], self._cells[0].owners[vertices]]
        if self.is_reversed:
            vertices = source.numbers[source.tree.corners(source.tree.nearest(goals, 0 * goals, 0.0))[:, 0]]
            goals = self._points[placed]
        return PointConstraints.at_vertices(vertices, goals.astype(float), np.exp(-2 * depths**2))

    def _distortions(self, nodes: np.ndarray, motions: Motions) -> np.ndarray:
        """(L,L) what it costs that two placed parts lie further apart than on the source, nearer, or in one place."""
        parts, (source, target), scale = self._parts, self._cells, self._resize
        cells, radius = np.array([part.cell for part in parts]), np.mean([part.radius for part in parts])
        middles = motions(source.points[cells[nodes], None])[:, 0]
        normals = motions.turned(source.normals[cells[nodes], None])[:, 0]
        places = np.hstack([scale * target.points, 0.03 * target.normals])
        landed, ways = nearest_rows(np.hstack([middles, 0.03 * normals]), places), target.distances
        arrays = source.distances[cells][:, cells[nodes]], ways, target.least_distances, middles.T, normals.T
        costs = np.empty((len(nodes), len(nodes)), np.float32)
        kernels.part_distortions(nodes, landed, *map(floats, arrays), scale, radius, SLACK, source.spacing, costs)
        return costs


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
