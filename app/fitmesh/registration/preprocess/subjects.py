"""The ways to tell a scan's subject from its clutter. Each is searched, and the fit decides between them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.caps import caps
from fitmesh.geometry.clutter import flat_sides, floor_of, strays
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.registration.preprocess.target import TARGET, Target, read_target, thinned
from fitmesh.registration.preprocess.template import Template

TRACE = 0.01  # Less than this share of a scan is too little to change the search, or a cloud's analysis.
SINGLES = 3  # So many of the largest pieces are each tried alone,
SIZEABLE = 0.2  # if they have this share of the largest one's area,
MOST = 0.9  # and less than this share of all that lies near.
FLOOR, STAND, PIECES, CAPS = "a floor or wall", "a stand", "stray pieces", "caps, taken for cuts"


def prepare_target(shape: Shape, template: Template, threads: int) -> Target:
    """The likeliest subject: without a floor, and without the pieces that lie apart from the largest."""
    scan = read_target(shape, max(TARGET.enough_points, 2 * len(template.surface.points)), threads)
    if scan.is_open and (floor := floor_of(scan.surface, template.surface, scan.noise)) is not None:
        scan = _without(scan, floor, FLOOR)
    return only(scan, ~strays(scan.surface, scan.pieces, template.pieces.count))


def other_subjects(likeliest: Target, template: Template) -> list[Target]:
    """Other choices of the scan's pieces, and of those that are left once a stand's flat sides are gone."""
    scan = likeliest.whole or likeliest
    found = _other_pieces(scan, likeliest.kept_pieces, template)
    if (rest := _without(scan, flat_sides(scan.surface, template.even_surface, scan.noise), STAND)) is not scan:
        kept = ~strays(rest.surface, rest.pieces, template.pieces.count)
        found += [only(rest, kept), *_other_pieces(rest, kept, template)]
    return found


def _other_pieces(scan: Target, chosen: np.ndarray, template: Template) -> list[Target]:
    """As many of the largest as the source has, the largest ones alone, and all together."""
    areas = scan.piece_areas
    ranks = np.argsort(np.argsort(-areas))
    groups = [ranks < template.pieces.count]
    if template.pieces.count == 1:
        groups += [(ranks == rank) & (areas > SIZEABLE * areas.max()) for rank in range(1, SINGLES)]
    groups = [kept for kept in groups if kept.any() and areas @ (kept & chosen) < MOST * areas @ chosen]
    return [only(scan, kept) for kept in groups] + [scan] * bool(areas @ ~chosen > TRACE)


def only(scan: Target, kept: np.ndarray) -> Target:
    """The scan with these of its pieces."""
    subject = _without(scan, ~kept[scan.pieces], PIECES)
    return scan if subject is scan else replace(subject, whole=scan, kept=kept)


def opened(target: Target) -> Target:
    """Without its flat caps, or itself if it has none.

    A cloud that seems closed may lack a limb, since such a cut has no more border points than fingers or ears have.
    """
    if target.is_cloud and not target.is_open:
        return replace(target, is_cut=True, whole=target.whole or target, kept=target.kept_pieces)
    if target.is_cloud or not (cut := caps(target.surface, target.pieces)).any():
        return target
    return without_faces(target, cut)


def without_faces(target: Target, cut: np.ndarray) -> Target:
    surface, faces = target.surface, np.asarray(target.surface.faces)[~cut]
    shape = replace(target.shape, vertices=target.frame.inverse()(surface.points), faces=faces)
    found = read_target(shape, 0, target.threads)
    share = 1 - found.area / found.frame.scale**2 / (target.area / target.frame.scale**2)
    return replace(_noted(found, target, CAPS, max(share, 1e-9)), whole=target.whole or target, kept=target.kept_pieces)


def _without(scan: Target, gone: np.ndarray, what: str) -> Target:
    """Read anew, so that what is gone changes neither the frame nor the samples."""
    surface, shape, present, share = scan.surface, scan.shape, ~gone, float(scan.surface.areas @ gone)
    if present.all() or present.sum() < TARGET.fewest_points:
        return scan
    if scan.is_cloud and share < TRACE:
        parts = surface.points, surface.normals, surface.areas, surface.rejected
        surface = Samples.of(*(part[present] for part in parts))
        pairs = (np.cumsum(present) - 1)[scan.pairs[present[scan.pairs].all(1)]]
        rest = replace(scan, surface=surface, measured=surface, hidden=scan.hidden[present], pairs=pairs)
        return _noted(rest, scan, what, share)
    if scan.is_cloud:
        # The clutter took a part of the points that the thinning allows, so go back to the whole cloud.
        points = shape.vertices[thinned(shape.vertices, 8 * len(present))]
        local = floats(scan.frame(points))
        hits = surface.tree.nearest(local, local * 0, 0.0, threads=scan.threads)
        subject = replace(shape, vertices=points[present[surface.tree.corners(hits)[:, 0]]])
    else:
        subject = replace(shape, faces=shape.faces[np.append(present, False)[scan.number][shape.faces].all(1)])
        if not len(subject.faces):
            return scan
    return _noted(read_target(subject, max(TARGET.enough_points, len(present)), scan.threads), scan, what, share)


def _noted(rest: Target, scan: Target, what: str, share: float) -> Target:
    return replace(rest, repairs=scan.repairs, left_out={**scan.left_out, what: share * scan.share})
