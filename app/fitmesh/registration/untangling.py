"""Removes the self-intersections that a fit has made, such as lips that pass through each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.geometry.edges import components, neighbour_means, vertex_means
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.surface import dots, lengths, spans, unit
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Scene


@dataclass(frozen=True)
class Parameters:
    rounds: int = 16
    push: float = 0.25  # How far a crossing vertex moves in a round, as a share of the length of its edges.
    furthest: float = 0.005  # No vertex moves further in all, as a share of the diagonal, so the fit stays on the scan.
    runaway: int = 1000  # Pushing slivers makes new crossings, so stop once there are twice as many and this more.


UNTANGLING = Parameters()


def untangled(scene: Scene, start: np.ndarray) -> np.ndarray:
    """Pushes the two sides of each crossing apart, a little at a time, so that their line of intersection shrinks.

    Where that does not remove half of a patch's crossings, the patch stays as it was. So does one that a curve runs
    through, or lips that the user has closed would part again.
    """
    template, count = scene.pair.template, len(start)
    left = first = _new_crossings(scene, start)
    if not len(first):
        return start
    ends, vertices, is_moved = template.mesh.edges.ends, start.copy(), np.zeros(count, bool)
    blur, steps = neighbour_means(ends, count), UNTANGLING.push * vertex_means(ends, spans(start, ends))
    steps[template.fixed] = 0
    for _ in range(UNTANGLING.rounds):
        # A push is blurred over two rings, so nothing else needs working out.
        corners = np.unique(left.corners)  # A fan's hub is in many crossings, and has a long row.
        ring = np.union1d(corners, blur[corners].indices)
        near, pushes = np.union1d(ring, blur[ring].indices), _pushes(template, vertices, left)
        pushes[ring] += blur[ring] @ pushes
        moves = vertices[near] - start[near] + floats(steps[near, None] * (blur[near] @ pushes))
        vertices[near] = start[near] + moves / np.maximum(lengths(moves) / UNTANGLING.furthest, 1)[:, None]
        is_moved |= (is_near := np.bincount(near, minlength=count) > 0)
        if not len(left := _new_crossings(scene, vertices, is_near)) or len(left) > 2 * len(first) + UNTANGLING.runaway:
            break
    patch = components(np.vstack([ends[is_moved[ends].any(1)], first.corners[:, 1:3]]), count)
    before, after = (np.bincount(patch[found.edges[:, 0]], minlength=count) for found in (first, left))
    stays = 2 * after > before
    if (marks := scene.landmarks) and marks.curves:
        stays[patch[marks.corners[marks.curves[0].first :]]] = True
    return np.where(stays[patch, None], start, vertices)


def _new_crossings(scene: Scene, vertices: np.ndarray, wanted: np.ndarray | None = None) -> Crossings:
    """Without those that the source or the target has too, and those of loose pieces, which must not bend."""
    template, target, threads = scene.pair.template, scene.surface, scene.pair.threads
    found = Crossings.of(template.surface.tree.moved(vertices, vertices, threads), threads, wanted)
    if not len(found):
        return found
    old, loose = np.isin(found.corners, template.crossings.corners), template.is_loose[found.corners]
    found = found.only(~(old[:, :2].any(1) & old[:, 2:].any(1)) & ~loose.any(1))
    if not len(found) or not len(scene.pair.target.crossings):
        return found
    theirs, ours = target.points[scene.pair.target.crossings.corners.ravel()], vertices[found.edges].mean(1)
    gaps = lengths(Tree(theirs, theirs).nearest(ours, ours, 0.0).spots - ours)
    return found.only(gaps > spans(vertices, found.edges) + UNTANGLING.furthest)


def _pushes(template: Template, vertices: np.ndarray, crossings: Crossings) -> np.ndarray:
    """(N,3) of about unit length at the crossings, and zero elsewhere."""
    sides, rest = (crossings.edges, crossings.triangles), template.surface
    corners, faces = crossings.corners.ravel(), template.mesh.faces
    counts = np.bincount(corners, minlength=len(vertices))
    a, b, c = (counts > 0).take(faces).T
    normals = vertex_normals(vertices, faces.compress(a | b | c, axis=0))
    own, other = (unit(normals[side].sum(1)) for side in sides)
    # Sides that faced each other, like lips, go back in. The two sides of a thin part, like an ear, go back out.
    across = np.subtract(*(rest.points[side].mean(1) for side in sides))
    behind = [dots(across, rest.normals[side].sum(1)) * sign > 0 for side, sign in zip(sides, (1, -1))]
    is_thin = behind[0] & behind[1] & (lengths(across) < 3 * UNTANGLING.furthest)
    apart = (other - own) * np.where(is_thin, -0.5, 0.5)[:, None]
    pushes = np.zeros_like(vertices)
    each = (apart[:, None] * np.array([1, 1, -1, -1, -1])[:, None]).reshape(-1, 3)
    np.add.at(pushes, corners, each / counts[corners, None])
    return pushes
