"""Eyelids close as far as the scan's have, and eyeballs stay behind them.

ICP alone would leave a lid open: it slides along itself, and stretches to twice its length.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitmesh.geometry.devices import on_host
from fitmesh.geometry.eyes import Eye, radii
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.similarity import Similarity, best_similarity
from fitmesh.registration.parameters import LARGE
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.state import Registration, Scene

# A closure is a share of the lid's way, from 0 in the source to 1 at the lower lid.
LEAST, UNLIKE = 0.2, 0.35  # A smaller change is left to ICP: between frames, and between two people's eyes.
SHUT = 0.8  # From here on the lid's edge curls in, so one that gets here is shut.
BESIDE = 0.4  # This much of either lid, above and below the slit, shows how far out the lids lie.
FEWEST = 8  # Of the scan's points on each lid.
BEHIND = 0.025  # A scanned eyeball lies at least this far behind the lids' outside, in widths of the eye,
CLEAR = 0.01  # and the fit's keeps this far behind their inside.


def with_lids(start: Registration, least: float = UNLIKE) -> Registration | None:
    """On the large graph, with the scan's lids in the rest shape; or None, if it has those already."""
    scene, template = start.scene, start.scene.pair.template
    if not template.eyes:
        return None
    positions, closures = on_host(start.deformation.positions()), []
    for eye in template.eyes:
        frame, at_rest = _placed(eye, positions)[0], _placed(eye, template.mesh.vertices)[1]
        scan = frame(scene.placement(scene.pair.target.measured.points))
        found = _closure(eye, scan, frame(positions[eye.region])) if _is_free(eye, scene) else None
        closures.append(None if found is None or abs(found - max(at_rest, 0)) < least else found)
    if all(closure is None for closure in closures):
        return None
    blinking = template.reshaped(_moved(template.eyes, template.mesh.vertices, closures))
    moves = _moved(template.eyes, positions, closures) - positions
    deformation = blinking.graph(LARGE).taking_over(start.deformation).shifted(moves)
    return Registration(replace(scene, pair=replace(scene.pair, template=blinking)), deformation, start.overlap)


def with_lids_of(template: Template, positions: np.ndarray) -> Template:
    """With its lids as they are in these (N,3) positions."""
    eyes, rest = template.eyes, template.mesh.vertices
    theirs, own = (closures_in(eyes, points).clip(0) for points in (positions, rest))
    if not (differs := abs(theirs - own) > LEAST).any():
        return template
    return template.reshaped(_moved(eyes, rest, [new if moves else None for new, moves in zip(theirs, differs)]))


def closures_in(eyes: list[Eye], positions: np.ndarray) -> np.ndarray:
    return np.array([_placed(eye, positions)[1] for eye in eyes])


def with_eyeballs_behind(scene: Scene, positions: np.ndarray) -> np.ndarray:
    """The skin lies on the scan, so the eyeball gives way to the lids' edges. Any skin still within it comes out."""
    template, positions = scene.pair.template, positions.copy()
    for eye in (eye for eye in template.eyes if len(eye.ball) and template.is_loose[eye.ball].all()):
        frame, lids = _placed(eye, positions)[0], eye.region[~template.hidden[eye.region]]
        lids = np.union1d(lids[~template.is_loose[lids]], eye.region[eye.margins])
        faces = np.searchsorted(eye.ball, template.mesh.faces[np.isin(template.mesh.faces[:, 0], eye.ball)])
        # What the source itself has within the eyeball, such as the corners of the eye, may stay there.
        source = (template.original or template).mesh.vertices
        allowed = np.maximum(_depths(eye.frame(source[lids]), eye.frame(source[eye.ball]), faces), -CLEAR)
        excess = _depths(frame(positions[lids]), frame(positions[eye.ball]), faces) - allowed
        back = np.median(excess[np.isin(lids, eye.region[eye.margins])].clip(0))
        positions[eye.ball] -= back * frame.rotation[2] / frame.scale
        positions[lids] += np.outer((excess - back).clip(0), frame.rotation[2] / frame.scale)
    return positions


def _is_free(eye: Eye, scene: Scene) -> bool:
    """The user's landmarks and regions decide on a lid that has any."""
    template, lid = scene.pair.template, eye.region[eye.drops > 0]
    is_marked = scene.landmarks is not None and np.isin(scene.landmarks.corners, lid).any()
    lid = lid[~template.is_loose[lid]]
    return not (is_marked or template.ignored[lid].any() or (template.firmness[lid] > 1).any())


def _placed(eye: Eye, positions: np.ndarray) -> tuple[Similarity, float]:
    """The way from these positions into the eye's frame, and the lid's closure in them."""
    frame = best_similarity(positions[eye.region], eye.points, (eye.drops == 0) * 1.0)
    return frame, _way_down(eye, frame(positions[eye.region[eye.margins[0]]])).mean()


def _moved(eyes: list[Eye], positions: np.ndarray, closures: Sequence[float | None]) -> np.ndarray:
    moved = positions.copy()
    for eye, closure in zip(eyes, closures):
        if closure is not None:
            frame, now = _placed(eye, positions)
            moved[eye.region] += (eye.moves(closure) - eye.moves(now)) @ frame.rotation / frame.scale
    return moved


def _way_down(eye: Eye, points: np.ndarray) -> np.ndarray:
    """For points in the eye's frame, the closure at which the lid's edge passes them."""
    top, bottom = (np.interp(points[:, 0], *eye.points[side, :2].T) for side in eye.margins)
    return np.asarray((top - points[:, 1]) / (top - bottom))


def _closure(eye: Eye, scan: np.ndarray, fitted: np.ndarray) -> float | None:
    """Where the scan's lid ends: at a hole, or at the step down to the eyeball. None, if the scan is too coarse."""
    scan = scan[(abs(scan - (0, 0, 0.6)) < (np.ptp(eye.points[eye.margins[0], 0]) / 2, 0.6, 0.4)).all(1)]
    lower = _way_down(eye, fitted[eye.margins[1]]).mean()
    ways = _way_down(eye, scan) / lower
    lids = (ways > -BESIDE) & (ways < 0), (ways > 1) & (ways < 1 + BESIDE)
    if min(lid.sum() for lid in lids) < FEWEST:
        return None
    # A closed lid carries on from one lid to the other, and the eyeball lies behind that surface.
    basis, is_lid = np.column_stack([ways**0, ways, scan[:, 0], scan[:, 0] ** 2]), lids[0] | lids[1]
    heights = radii(scan) - basis @ np.linalg.lstsq(basis[is_lid], radii(scan[is_lid]), rcond=None)[0]
    votes, ends = np.where(heights > -BEHIND, 1, -1) * (ways > 0), np.linspace(0, 1, 21)
    # An empty stretch counts against the lid too.
    density = min(lid.sum() for lid in lids) / BESIDE
    end = ends[((ways < ends[:, None]) @ votes - density * ends / 3).argmax()]
    return float(lower * (1 if end > SHUT else end))


def _depths(points: np.ndarray, ball: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """How far each point lies behind the front of the eyeball, along the line of sight; -inf if it is beside it."""
    faces = faces[ball[faces, 2].min(1) > 0.2]
    flat = np.array([1, 1, 0.02])  # Of all the layers in line with a point, the search then finds the foremost.
    if not len(faces):
        return np.full(len(points), -np.inf)
    starts = floats(np.column_stack([points[:, :2], np.full(len(points), 0.1)]))
    hits = Tree(floats(ball * flat), floats(0 * ball), faces).nearest(starts, 0 * starts, 0.0)
    is_in_line = abs(hits.spots - points)[:, :2].max(1) < 0.03
    return np.where(is_in_line, hits.spots[:, 2] / flat[2] - points[:, 2], -np.inf)
