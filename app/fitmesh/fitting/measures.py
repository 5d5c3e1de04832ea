"""How good a fit is, as far as can be told without the true answer. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.fitting.coarse import Scene
from fitmesh.fitting.settle import Step
from fitmesh.fitting.starts import Outcome
from fitmesh.fitting.target import Target
from fitmesh.fitting.template import SAMPLES, Template
from fitmesh.geometry.geodesics import spans
from fitmesh.geometry.surface import area_vectors, dots, lengths, unit, vertex_normals

COVERED = 0.005  # A point within this, plus 3 times the noise, of the other surface is covered.


@dataclass(frozen=True)
class Measures:
    distances: np.ndarray  # (N,) from each inner vertex to the target
    stretch: np.ndarray  # (N,)
    mean_stretch: float
    source_covered: float
    target_covered: float
    unexplained: float  # The share of the target that is not covered although it lies over the source.
    flipped: int
    strain: float  # The graph's: stretch, bending and twist together.
    landmark_misses: np.ndarray
    worst: float
    cost: float
    rival: float
    noise: float
    extent: float
    resid: float


def measure(
    template: Template, scene: Scene, outcomes: list[Outcome], last: Step, vertices: np.ndarray, threads: int
) -> Measures:
    mesh, target = template.mesh, scene.target
    fitted, tolerance = template.surface.at(vertices, vertex_normals(vertices, mesh.faces)), COVERED + 3 * target.noise
    distances = distances_to(target, vertices, threads)
    samples = target.samples(SAMPLES[-1])
    hits = fitted.tree.nearest(samples.points, samples.normals, 0.0, threads=threads)
    covered = lengths(hits.spots - samples.points) < tolerance
    over = dots(fitted.deaf[fitted.tree.corners(hits)], hits.weights) < 0.99

    ends = mesh.edges.ends
    ratios = np.maximum(spans(vertices, ends), 1e-12) / np.maximum(spans(fitted.like.points, ends), 1e-12)
    logs = np.abs(np.log(ratios / last.graph.scale(last.poses)))
    stretch = np.bincount(ends.ravel(), np.repeat(logs, 2)) / np.bincount(ends.ravel())
    # A face is flipped when it points against its rest normal, turned as its surroundings turned.
    turns = last.poses[last.graph.followed[mesh.faces[:, 0], 0], :9].reshape(-1, 3, 3)
    expected = np.einsum("mc,mcd->md", unit(area_vectors(template.surface.points, mesh.faces)), turns)
    pins, counted = scene.goal.landmarks, fitted.shares * ~template.ignored
    return Measures(
        distances=distances,
        stretch=stretch,
        mean_stretch=float(fitted.shares @ stretch),
        source_covered=float(counted @ (distances < tolerance) / counted.sum()),
        target_covered=float(samples.shares @ covered / samples.shares.sum()),
        unexplained=float(samples.shares @ (over & ~covered) / max(samples.shares @ (over | covered), 1e-9)),
        flipped=int((dots(area_vectors(vertices, mesh.faces), expected) < 0).sum()),
        worst=float(
            np.sqrt(np.sort(last.graph.node_strains(last.poses) / last.graph.shares)[-len(last.poses) // 30 :].mean())
        ),
        cost=outcomes[0].cost,
        rival=min([o.cost / outcomes[0].cost for o in outcomes if o.apart(outcomes[0]) > 0.03], default=9.0),
        noise=target.noise,
        resid=float(last.data) ** 0.5,
        extent=scene.goal.extent,
        strain=last.graph.strain(last.poses),
        landmark_misses=np.zeros(0) if pins is None else lengths(pins.on(vertices) - pins.goals),
    )


def distances_to(target: Target, points: np.ndarray, threads: int) -> np.ndarray:
    """To a mesh's faces, or to the small disc that a cloud's nearest point stands for."""
    tree = target.surface.tree
    hits = tree.nearest(points, np.zeros_like(points), 0.0, threads=threads)
    offsets = points - hits.spots
    if not target.is_cloud:
        return lengths(offsets)
    height = dots(offsets, hits.normals)
    radius = np.sqrt(target.surface.shares[tree.corners(hits)[:, 0]] * target.area)
    return np.hypot(height, np.maximum(lengths(offsets - height[:, None] * hits.normals) - radius, 0))
