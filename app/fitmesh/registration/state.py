"""The state of a registration, and its frames.

The work is done in the template's frame, where the source has a diagonal of 1, and the target is brought there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.interface import Deformation
from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.caching import cached
from fitmesh.geometry.devices import on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.geometry.surface import lengths
from fitmesh.registration.overlap import Overlap
from fitmesh.registration.parameters import OUTLIER
from fitmesh.registration.preprocess.pair import Pair

BEYOND = 0.05  # Outside the overlap the target is sampled this much more thinly. Those samples show where it ends.


@dataclass(frozen=True)
class Scene:
    """A pair whose target has been placed in the template's frame."""

    pair: Pair
    placement: Similarity  # From the target's own frame.
    side: float = 1.0  # -1 turns the target inside out.
    shares_outline: bool = False  # Two open surfaces are taken to end in the same place, as whole ones do.
    guesses: PointConstraints | None = None  # Of a hypothesis. Their goals are in the target's own frame.
    heeded: np.ndarray | bool = False  # Which landmarks draw the source. The score counts the others too.
    # (N,3) how far a user's own terms have posed each vertex away from the target. Correspondences allow for that.
    departure: np.ndarray | None = None
    track: np.ndarray | None = None  # (N,3) where the frame before leads each vertex, in the target's own frame

    def placed(self, samples: Samples) -> Samples:
        return samples.moved(self.placement, self.side)

    def samples(self, count: int, overlap: Overlap) -> Samples:
        """Of the target, most of them within its overlap."""
        target = self.pair.target
        if overlap.share > 0.5:
            if count not in self._samples:
                self._samples[count] = self.placed(target.samples(count))
            return self._samples[count]
        return self.placed(target.measured.sampled(count, overlap.at(target.measured) + BEYOND * overlap.share + 1e-9))

    @cached
    def _samples(self) -> dict[int, Samples]:
        return {}

    @cached
    def surface(self) -> Samples:
        return self.placed(self.pair.target.surface)

    @cached
    def landmarks(self) -> PointConstraints | None:
        """Three or fewer cannot outvote one, so those are always heeded."""
        if not (points := self.pair.landmarks):
            return None
        heeded = np.repeat(self.heeded | np.full(len(points.sizes), len(points.sizes) <= 3), points.sizes)
        return replace(points.moved(self.placement), weights=points.weights * heeded)

    @cached
    def area_ratio(self) -> float:
        """The target's area over the source's."""
        return float(self.placement.scale / self.pair.whole_scale) ** 2

    @property
    def noise(self) -> float:
        return self.pair.target.noise * self.placement.scale

    @property
    def to_file(self) -> Similarity:
        """Into the frame and units of the target's file."""
        return self.pair.target.frame.inverse().after(self.placement.inverse())


@dataclass(frozen=True, eq=False)
class Registration:
    """How the source lies on the target at one step."""

    scene: Scene
    deformation: Deformation
    overlap: tuple[Overlap, Overlap]  # Of the source and of the target.
    data: float = 0.0  # The energy of the terms before this step,
    rigidity: float = 0.0  # and that of the strain.

    @classmethod
    def of(cls, scene: Scene, deformation: Deformation) -> Registration:
        source, target = scene.pair.template, scene.pair.target
        other = Overlap.whole(target.cells, target.priors, target.pieces, len(target.piece_areas))
        return cls(scene, deformation, (Overlap.whole(source.cells, source.priors), other))

    @property
    def is_whole(self) -> bool:
        return min(overlap.share for overlap in self.overlap) > 0.7

    @property
    def target_scale(self) -> float:
        """Gives the target the size that this fit takes it to have, against the source at rest."""
        return self.scene.placement.scale / self.deformation.scale()

    def with_(self, deformation: Deformation) -> Registration:
        return replace(self, deformation=deformation)

    def outside_only(self) -> Registration:
        """Hidden vertices seek no partner. Where far pairs keep their weight, gums would be drawn through the lips."""
        own = replace(self.overlap[0], priors=self.overlap[0].priors * ~self.scene.pair.template.hidden)
        return replace(self, overlap=(own, self.overlap[1]))

    def landmark_misses(self) -> np.ndarray:
        """Of each point, and the mean of each curve."""
        if not (marks := self.scene.landmarks):
            return np.zeros(0)
        return np.add.reduceat(lengths(marks.offsets(self.deformation)), marks.firsts) / marks.sizes

    def reviewed(self) -> Registration:
        """Heeds the landmarks that do not contradict this answer, and shares outlines if it covers both surfaces."""
        shares_outline = self.scene.shares_outline or min(overlap.share for overlap in self.overlap) > 0.9
        scene = replace(self.scene, heeded=self.landmark_misses() < OUTLIER, shares_outline=shares_outline)
        return replace(self, scene=scene)

    def in_file_order(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of the file's vertices, the inner one that it moves with and the (N,3) offset from there. That is
        zero but for vertices that the inner mesh lacks."""
        template = self.scene.pair.template
        mesh, hosts, offsets = template.mesh, template.hosts, np.zeros(template.shape.vertices.shape)

        def arms(lost: np.ndarray, carriers: np.ndarray) -> np.ndarray:
            rest = mesh.frame(template.shape.vertices[lost]) - mesh.vertices[carriers]
            return np.einsum("nab,nb->na", self.deformation.transforms(carriers.astype(np.int32)), rest)

        if (lost := mesh.number < 0).any():
            offsets[lost], positions = arms(lost, hosts[lost]), on_host(self.deformation.positions())
            corners, carriers, weights = template.carriers
            if len(corners):
                places = (positions[column] + arms(corners, column) for column in carriers.T)
                offsets[corners] = sum(map(np.multiply, places, weights.T[:, :, None])) - positions[hosts[corners]]
        return hosts, offsets

    def vertices(self) -> np.ndarray:
        """(N,3) the file's vertices in the target file's frame. Fixed ones are exactly as they were."""
        template, (hosts, offsets) = self.scene.pair.template, self.in_file_order()
        vertices = self.scene.to_file(on_host(self.deformation.positions()).take(hosts, axis=0) + offsets)
        held = np.r_[np.flatnonzero(np.isin(template.mesh.number, template.fixed)), template.fixed_in_file]
        vertices[held] = template.shape.vertices[held] * self.scene.pair.signs
        return vertices

    def similarity(self) -> Similarity:
        """The turn, shift and scale that best take the source's file onto the fit."""
        template = self.scene.pair.template
        motion = best_similarity(template.mesh.vertices, on_host(self.deformation.positions()), template.surface.areas)
        return self.scene.to_file.after(motion).after(template.mesh.frame)
