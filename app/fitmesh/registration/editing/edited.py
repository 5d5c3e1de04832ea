"""Positions that no solver of the pipeline made, and their report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.deformation.interface import Deformation
from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.caching import cached
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.search import floats
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.evaluation.metrics import measure
from fitmesh.registration.evaluation.report import finished
from fitmesh.registration.initialization.hypothesis import RIGID, Hypothesis, tried
from fitmesh.registration.initialization.search import Outcome
from fitmesh.registration.journal import Journal
from fitmesh.registration.parameters import LARGE, MIDDLE
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Fit, Landmarks
from fitmesh.registration.state import Registration, Scene

FIGURES = "distance", "stretch", "coverage", "flipped_faces", "self_intersections", "landmarks", "scale"


@dataclass(frozen=True, eq=False)
class Still:
    """As much of a `Deformation` as measuring needs."""

    template: Template
    points: np.ndarray  # (N,3) of the inner mesh

    def positions(self, vertices: np.ndarray | None = None) -> np.ndarray:
        return floats(self.points if vertices is None else self.points[vertices])

    def transforms(self, vertices: np.ndarray) -> np.ndarray:
        return self._graph.transforms(vertices)

    def scale(self) -> float:
        return self._graph.scale()

    @cached
    def _graph(self) -> GraphDeformation:
        template, samples = self.template, self.template.graph(MIDDLE).samples
        numbers = np.r_[samples.numbers, template.graph(LARGE).seeds]
        radius = (template.area / LARGE.nodes) ** 0.5
        return template.graph(LARGE).through(numbers, self.points[numbers], np.ones(len(numbers)), radius)


@dataclass(frozen=True, eq=False)
class Edited(Registration):
    """It hands out the file's vertices exactly as it was given them."""

    in_file: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))

    @classmethod
    def at(cls, scene: Scene, vertices: np.ndarray) -> Edited:
        still = cast(Deformation, Still(scene.pair.template, inner_points(scene, vertices)))
        return cls(scene, still, Registration.of(scene, still).overlap, in_file=vertices)

    def in_file_order(self) -> tuple[np.ndarray, np.ndarray]:
        hosts = self.scene.pair.template.hosts
        return hosts, self.scene.to_file.inverse()(self.in_file) - self.deformation.positions(hosts)

    def vertices(self) -> np.ndarray:
        return self.in_file


def inner_points(scene: Scene, vertices: np.ndarray) -> np.ndarray:
    """The inner mesh in the template's frame, from the file's vertices in the target's."""
    return scene.to_file.inverse()(vertices[scene.pair.template.members])


def inner_twins(template: Template) -> sparse.csr_matrix:
    """`Symmetry.twins` among the inner vertices."""
    rows, count = template.symmetry.twins[template.members], len(template.surface.points)
    return sparse.csr_matrix((rows.data, template.hosts[rows.indices], rows.indptr), (count, count))


def on_the_scan(scene: Scene, points: np.ndarray, most: float = np.inf) -> Nearest:
    """The target's nearest spots to these positions of the inner vertices, or to about so many of them."""
    surface, points, some = scene.pair.template.surface, floats(points), slice(None, None, int(len(points) // most) + 1)
    fitted = surface.at(points, vertex_normals(points, scene.pair.template.mesh.faces))
    return Nearest.of(fitted.part(some, surface.areas[some]), scene.surface, 0.0, threads=scene.pair.threads)


def remeasured(fit: Fit, scene: Scene, vertices: np.ndarray, landmarks: Landmarks | None) -> Fit:
    """The fit with these positions and their figures. Its verdict is the search's, and stays."""
    state, samples = Edited.at(scene, vertices), scene.pair.source_samples
    goals = scene.placement.inverse()(state.deformation.positions(samples.numbers))
    guesses = PointConstraints.at_vertices(samples.numbers, goals, samples.areas)
    outcome = Outcome([tried(Hypothesis("", replace(scene, guesses=guesses), RIGID))], None, None)
    new = finished(state, measure(state, outcome), landmarks, Journal(None, vertices), CPU)
    frames = np.concatenate([fit.frames[:-1] + floats(fit.placed - new.placed), new.frames])
    report: dict[str, Any] = fit.report | {key: new.report[key] for key in FIGURES}
    return replace(new, frames=frames, report=report, doubt=fit.doubt, uncertainty=fit.uncertainty)
