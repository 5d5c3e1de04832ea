"""How good a fit is, as far as can be told without the true answer. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitmesh.geometry.curves import gaps
from fitmesh.geometry.devices import on_host
from fitmesh.geometry.edges import vertex_means
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.surface import area_vectors, dots, lengths, spans
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.evaluation.confidence import disagreement, doubt, freedom, swapped_landmarks
from fitmesh.registration.evaluation.uncertainty import uncertainty
from fitmesh.registration.initialization.scoring import Measures
from fitmesh.registration.initialization.search import Outcome
from fitmesh.registration.parameters import LARGE, MISSED, SMALL
from fitmesh.registration.records import CROSSING, FOLDED
from fitmesh.registration.state import Registration, Scene

COVERED = 0.005  # A point within this, plus 3 times the noise, of the other surface is covered.
MARKED = 0.06  # A place has a landmark if one lies this near.


@dataclass(frozen=True)
class Place:
    """A part that is amiss, and where most of it lies."""

    share: float
    vertex: int  # Of the source's file.
    point: np.ndarray  # That vertex's fitted position, in the frame of the target's file.
    has_landmark: bool


@dataclass(frozen=True)
class Metrics:
    distances: np.ndarray  # From each of the file's vertices to the target,
    in_faces: np.ndarray  # and whether any face uses that vertex.
    stretch: np.ndarray  # (N,)
    doubt: np.ndarray  # (N,) from 0 to 1
    doubted: Place
    uncertainty: np.ndarray  # (N,)
    disagreement: float  # The expected distance to where the rivals put the source.
    measures: Measures  # Of the winning candidate,
    strain: float  # with its root-mean-square strain,
    astray: float  # the share that misfits grossly,
    costliest: Place  # and where it costs most.
    freedom: float
    source_covered: float
    target_covered: float
    unexplained: Place  # The part of the target's overlap that is not covered,
    bare: Place  # and that of the source's.
    defects: np.ndarray  # (N,) as a Fit has them
    flipped: int
    flipped_share: float
    folded: Place
    self_intersections: int  # Faces that cut another, beyond as many as do in the source.
    landmark_misses: np.ndarray  # For each row of the landmarks, of which a curve has many.
    used_landmarks: np.ndarray  # (K,) the points and curves that did not contradict the rest
    unmet_landmarks: np.ndarray  # (K,) those that the search missed, whatever stiffness the user then chose
    swapped_landmarks: np.ndarray  # (P,2)
    start: str  # The name of the winning hypothesis.
    mirror_gain: float  # How much less the mirror image costs, where the options ruled it out,
    unguided_gain: float  # and a fit that ignores the landmarks.


def measure(registration: Registration, outcome: Outcome, modelled: np.ndarray | None = None) -> Metrics:
    """`modelled` are the (N,) errors that a shape model makes on its own specimens."""
    scene, deformation, winner = registration.scene, registration.deformation, outcome.finalists[0]
    template, threads = scene.pair.template, scene.pair.threads
    mesh, rest, vertices = template.mesh, template.surface.points, on_host(deformation.positions())
    fitted, tolerance = template.surface.at(vertices, vertex_normals(vertices, mesh.faces)), COVERED + 3 * scene.noise
    distances, samples = _distances_to_target(scene, vertices), scene.placed(scene.pair.target.samples(LARGE.samples))
    found = Nearest.of(samples, fitted, 0.0, threads=threads)
    covered, counted = found.distances < tolerance, fitted.areas * ~template.ignored
    # Only where a partner is likelier than not does its absence count.
    owed = samples.areas * (registration.overlap[1].at(samples) > 0.5) * (covered | ~found.rejected)
    owing = counted * (registration.overlap[0].at(fitted) > 0.5)

    ends = mesh.edges.ends
    ratios = np.maximum(spans(vertices, ends), 1e-12) / np.maximum(spans(rest, ends), 1e-12)
    stretch = vertex_means(ends, np.abs(np.log(ratios / deformation.scale())))
    # A face is flipped when it points against its rest normal, turned as its surroundings turned.
    turns = deformation.transforms(template.surface.numbers)[mesh.faces[:, 0]]
    flipped = (
        dots(area_vectors(vertices, mesh.faces), np.einsum("mab,mb->ma", turns, area_vectors(rest, mesh.faces))) < 0
    )
    crossings = Crossings.of(fitted.tree, threads)
    cutting = crossings.count_faces(mesh.faces)
    new_cuts = max(cutting and cutting - template.crossings.count_faces(mesh.faces), 0)
    cut = np.setdiff1d(crossings.corners, template.crossings.corners) if new_cuts else np.zeros(0)
    (hosts, offsets), landmarks = registration.in_file_order(), scene.landmarks
    in_file, in_faces = distances[hosts], np.bincount(template.shape.faces.ravel(), minlength=len(hosts)) > 0
    if (apart := in_faces & (mesh.number < 0)).any():
        in_file[apart] = _distances_to_target(scene, (vertices[hosts[apart]] + offsets[apart]).clip(-1e6, 1e6))

    graph, place = template.graph(SMALL), partial(_place, registration)
    spread, folded = disagreement(outcome.finalists), np.bincount(mesh.faces[flipped].ravel(), minlength=len(rest)) > 0
    missed = owed * ~covered * template.drawn[found.corners].min(1) / max(owed.sum(), 1e-9)
    unmatched = owing * (distances >= tolerance) / max(owing.sum(), 1e-9) * (not scene.pair.target.is_open)
    unmatched = unmatched * template.drawn
    left = np.bincount(found.corners[:, 0], missed, len(rest))
    shares = (graph.skinning.T @ part / (graph.areas + 1e-20) for part in (fitted.areas * folded, left + unmatched))
    doubts = graph.skinning @ doubt(spread, *shares)
    misses, used, pinned = np.zeros(0), np.zeros(0, bool), np.zeros(0, int)
    if landmarks is not None:  # The last stage's positions may be on a GPU, so these are measured from the copy.
        misses, used = gaps(landmarks.on(vertices), landmarks.goals, landmarks.curves), landmarks.weights > 0
        pinned, used = landmarks.corners[used & (misses <= MISSED), 0], used[landmarks.firsts]
    return Metrics(
        distances=in_file,
        in_faces=in_faces,
        stretch=stretch,
        doubt=doubts,
        doubted=place(fitted.areas * doubts**4, fitted.areas @ (doubts > 0.5)),
        uncertainty=uncertainty(registration, distances, stretch, spread, modelled),
        disagreement=float(graph.areas @ spread),
        measures=winner.score.measures._replace(tearing=winner.score.unexplained_tearing),
        strain=winner.last.deformation.strain(),
        astray=winner.score.astray,
        costliest=place(fitted.areas * (graph.skinning @ (winner.score.at_nodes / (graph.areas + 1e-20))) ** 4, 0),
        freedom=freedom(template, pinned),
        source_covered=float(np.average(distances < tolerance, weights=counted)),
        target_covered=float(np.average(covered, weights=samples.areas)) * scene.pair.target.share,
        unexplained=place(left, missed.sum()),
        bare=place(unmatched, unmatched.sum()),
        flipped=int(flipped.sum()),
        flipped_share=float(flipped[~template.absent[mesh.faces].all(1)].mean()),
        folded=place(folded, fitted.areas @ folded),
        self_intersections=new_cuts,
        defects=(FOLDED * folded + CROSSING * np.isin(np.arange(len(rest)), cut)).astype(np.uint8),
        landmark_misses=misses,
        used_landmarks=used,
        unmet_landmarks=winner.last.landmark_misses() > MISSED,
        swapped_landmarks=swapped_landmarks(winner.last),
        start=winner.hypothesis.name,
        mirror_gain=winner.cost - outcome.barred.cost if outcome.barred else -np.inf,
        unguided_gain=winner.score.shapes - outcome.unguided.score.shapes if outcome.unguided else 0.0,
    )


def _place(registration: Registration, weights: np.ndarray, share: float) -> Place:
    """At the node of the smallest graph that carries the most of these (N,) weights."""
    scene, graph = registration.scene, registration.scene.pair.template.graph(SMALL)
    seed = graph.seeds[(graph.skinning.T @ weights).argmax(0, keepdims=True)]
    point, marks = on_host(registration.deformation.positions(seed))[0], scene.landmarks
    is_marked = (
        marks is not None and lengths(marks.on(graph.surface.points) - graph.surface.points[seed]).min() < MARKED
    )
    rounded = scene.to_file(point).round(3 - int(np.log10(scene.to_file.scale) // 1))  # To a thousandth of the size.
    return Place(float(share), int((scene.pair.template.mesh.number == seed).argmax()), rounded, bool(is_marked))


def _distances_to_target(scene: Scene, points: np.ndarray) -> np.ndarray:
    """To a mesh's faces, or to the small disc that a cloud's nearest point stands for."""
    surface = scene.surface
    hits = surface.tree.nearest(points, np.zeros_like(points), 0.0, threads=scene.pair.threads)
    offsets = points - hits.spots
    if surface.faces is not None:
        return lengths(offsets)
    height = dots(offsets, hits.normals)
    radius = np.sqrt(surface.areas[surface.tree.corners(hits)[:, 0]] * scene.pair.target.area) * scene.placement.scale
    return np.hypot(height, np.maximum(lengths(offsets - height[:, None] * hits.normals) - radius, 0))
