"""Makes a fit symmetric: each vertex and the mirror image of its twin meet, nearer to the one that the scan shows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from fitmesh.deformation.graph import DeformationGraph
from fitmesh.geometry.edges import neighbour_means
from fitmesh.geometry.procrustes import rotations_of
from fitmesh.geometry.samples import spread_evenly
from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.surface import area_vectors, lengths, sum_by, unit
from fitmesh.geometry.symmetry import Plane, mirrored_turns, settled
from fitmesh.registration.editing.edited import (
    Still,
    inner_points,
    inner_twins,
    on_the_scan,
    remeasured,
)
from fitmesh.registration.editing.nudging import nudged
from fitmesh.registration.evaluation.metrics import COVERED
from fitmesh.registration.evaluation.verdict import with_sign
from fitmesh.registration.parameters import LARGE
from fitmesh.registration.preprocess.pieces import members
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Fit, Landmarks
from fitmesh.registration.state import Scene

# Lengths are shares of the source's diagonal.
NATURAL = 0.01  # Twins count less for the plane once they miss each other's mirror image by this much.
SEAM = 6.0, 0.01, 0.08  # One side gives way to the other over this many times their gap, within these distances.
BLURS = 8  # These smooth what the nodes of a graph pass on to its vertices.
POSED = np.radians(8)  # A part is posed from this turn against the mean of both sides. Averaging would shrink it.
LOPSIDED = 0.015, 0.04  # The target is not symmetric if symmetry takes the fit this far off it, with this share of it.


def symmetrised(fit: Fit, scene: Scene, landmarks: Landmarks | None) -> Fit:
    template, back, symmetry = scene.pair.template, scene.to_file, scene.pair.template.symmetry
    hosts, points, twins = template.hosts, inner_points(scene, fit.vertices), inner_twins(template)
    nearest, areas = on_the_scan(scene, points), template.even_surface.areas
    is_shown = (nearest.distances < COVERED + 3 * scene.noise) & ~nearest.rejected & ~template.ignored
    source_plane = Plane(symmetry.plane.normal, template.mesh.frame(symmetry.plane.point))
    plane = source_plane if len(template.fixed) else _plane_of(template, points, twins, is_shown)
    gaps = lengths(points - plane(twins @ points))
    leads = _leads(template, twins, is_shown, gaps)

    transforms = Still(template, points).transforms(template.surface.numbers)
    turns = _turns_to_the_mean_pose(rotations_of(transforms), twins, leads, source_plane, plane)
    local = _reposed(template, points, back.inverse()(fit.vertices), turns, areas / (NATURAL**2 + gaps**2) ** 2)
    # Where the source's own two sides differ, as unrelated triangles do, the fit's differ alike.
    own = np.einsum("nab,nb->na", (turns @ transforms)[hosts], template.mesh.frame.scale * symmetry.gaps)
    shares = (1 - leads[hosts] / 2 + symmetry.twins @ leads[hosts] / 2) / 2
    vertices = back(local + shares[:, None] * (plane(symmetry.twins @ local) + own - local))
    held = np.r_[np.flatnonzero(np.isin(template.mesh.number, template.fixed)), template.fixed_in_file]
    vertices[held] = fit.vertices[held]

    in_file = Plane(back.rotation @ plane.normal, back(plane.point))
    if marks := scene.landmarks:  # One that has no partner on the other side is still to be met.

        def pulls(at: np.ndarray) -> np.ndarray:
            return marks.on(points) - marks.on(at)

        is_near = lengths(pulls(inner_points(scene, vertices))) < 2 * LOPSIDED[0]
        vertices = nudged(scene, vertices, pulls, is_near & (marks.weights > 0), in_file)

    found, moves = remeasured(fit, scene, vertices, landmarks), lengths(vertices - fit.vertices)
    about = {"normal": in_file.normal.tolist(), "point": in_file.point.tolist()}
    lost = (found.distances - fit.distances)[template.members] * is_shown
    share, worst = areas @ (lost > LOPSIDED[0] * back.scale) / max(areas @ is_shown, 1e-9), lost.argmax()
    sentence = (
        f"The target is not symmetric, so symmetric=true takes {share:.0%} of the fit off it, by up to "
        f"{lost[worst]:.3g} at source vertex {template.members[worst]}. The fit has the mean of the two sides' shapes "
        "and poses. Leave out the key to follow the target."
    )
    report = with_sign(found.report | {"symmetry": about}, share / LOPSIDED[1], sentence)
    return replace(found, report=report, uncertainty=np.hypot(fit.uncertainty, moves * is_shown[hosts]))


def _plane_of(template: Template, points: np.ndarray, twins: sparse.csr_matrix, is_shown: np.ndarray) -> Plane:
    """That of the largest part that is symmetric, so a raised arm does not tilt it. Guesses count for little."""
    others, faces = twins @ points, template.mesh.faces
    weights = template.even_surface.areas * (is_shown + 1e-3) * (twins @ is_shown + 1e-3)
    plane = Plane.between(points, others, weights)
    for reach in np.geomspace(10 * NATURAL, NATURAL, 12):
        trust = weights / (1 + (lengths(points - plane(others)) / reach) ** 2) ** 2
        plane = Plane.between(points, others, trust)
    # The two sides may have slid differently, so the surface has the last word.
    probes = points[spread_evenly(template.surface.order, trust, 2000)[0]]
    return settled(plane, probes, TriangleIndex(points, faces), unit(area_vectors(points, faces)))


def _leads(template: Template, twins: sparse.csr_matrix, is_shown: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """(N,) 1 where a vertex alone decides, -1 where its twin does, and 0 where they meet halfway.

    It changes so slowly that a hole's rim leaves no step, and an ear that the scan has in shreds stays whole.
    """
    graph, areas = template.graph(LARGE), template.even_surface.areas
    is_fixed = np.isin(template.surface.numbers, template.fixed)
    own, other = (claims := is_shown + 1e4 * is_fixed), twins @ claims
    votes, sure, gap, whole = (
        graph.skinning.T @ (areas * part) for part in (own - other, np.maximum(own, other), gaps, 1)
    )
    seams = (SEAM[0] * gap / (whole + 1e-20)).clip(*SEAM[1:])[graph.links].mean(1)
    system = _laplacian(graph, seams**2) + np.diag(sure + 1e-3 * whole + 1e-12)
    leads = _at_vertices(template, np.linalg.solve(system, votes))
    for piece in (*template.stiff, *members(template.pieces.owners, template.pieces.is_loose)):
        leads[piece] = leads[piece].mean()  # So it stays unbent.
    return np.where(is_fixed | (twins @ is_fixed > 0.5), is_fixed - twins @ is_fixed, leads)


def _laplacian(graph: DeformationGraph, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """(J,J) of the mean squared gradient, times each link's factor."""
    links = np.zeros((len(graph.nodes),) * 2)
    links[tuple(graph.links.T)] = factors * _firmness(graph)
    return np.diag(links.sum(0) + links.sum(1)) - links - links.T


def _firmness(graph: DeformationGraph) -> np.ndarray:
    return 2 * graph.link_weights.astype(np.float64) + 1e-9


def _at_vertices(template: Template, values: np.ndarray) -> np.ndarray:
    values = template.graph(LARGE).skinning @ values
    blur = neighbour_means(template.mesh.edges.ends, len(values))
    for _ in range(BLURS):
        values = blur @ values
    return values


def _turns_to_the_mean_pose(
    rotations: np.ndarray, twins: sparse.csr_matrix, leads: np.ndarray, before: Plane, after: Plane
) -> np.ndarray:
    """(N,3,3) from how the fit has turned each vertex to the mean of that and its twin's mirror image."""
    from scipy.spatial.transform import Rotation

    images = mirrored_turns((twins @ rotations.reshape(-1, 9)).reshape(-1, 3, 3), before, after)
    means = rotations + (1 - leads[:, None, None]) / 2 * (images - rotations)
    # A trace of the whole's turn picks the way round between opposite poses, such as one arm up and one down.
    vectors = Rotation.from_matrix(rotations_of(means + 0.05 * means.mean(0)) @ rotations.swapaxes(1, 2)).as_rotvec()
    return Rotation.from_rotvec(vectors * (lengths(vectors)[:, None] / POSED - 1).clip(0, 1)).as_matrix()


def _reposed(
    template: Template, points: np.ndarray, local: np.ndarray, turns: np.ndarray, staying: np.ndarray
) -> np.ndarray:
    """The file's vertices once each node of a graph has turned, and their links have kept them together."""
    graph = template.graph(LARGE)
    nodes, changes, (one, other) = points[graph.seeds], turns[graph.seeds] - np.eye(3), graph.links.T
    if not changes.any():
        return local
    steps = np.einsum("e,eab,eb->ea", _firmness(graph) / 2, changes[one] + changes[other], nodes[one] - nodes[other])
    anchors = graph.skinning.T @ (staying / staying.sum() + 1e3 * np.isin(template.surface.numbers, template.fixed))
    forces = sum_by(one, steps, len(nodes)) - sum_by(other, steps, len(nodes))
    shifts = np.linalg.solve(_laplacian(graph) + np.diag(anchors + 1e-9), forces)
    motions = np.dstack([changes, shifts - np.einsum("jab,jb->ja", changes, nodes)])
    motions = _at_vertices(template, motions.reshape(-1, 12))[template.hosts].reshape(-1, 3, 4)
    return local + np.einsum("nab,nb->na", motions[:, :, :3], local) + motions[:, :, 3]
