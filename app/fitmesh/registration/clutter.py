"""Lets the winner say which pieces of the scan are its subject, and which of the source's the scan lacks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.parameters import LARGE, MIDDLE
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.preprocess.subjects import TRACE, only
from fitmesh.registration.refinement import handed_over
from fitmesh.registration.stages import FINALS
from fitmesh.registration.state import Registration
from fitmesh.registration.trials.batching import alone
from fitmesh.registration.trials.stages import staged

NEAR, SOME = 0.015, 0.25  # The source lies on a piece if it comes this near to this share of it, facing the same way.
MOST = 0.6  # The scan has an optional piece if this share of it lies so.


def without_clutter(last: Registration) -> list[Registration]:
    """The steps of fitting it again, if other pieces meet than it was given."""
    given, pair = last.scene.pair, _onto_its_subject(last)
    if (lacking := _lacking(last)).any():
        pair = replace(pair, template=pair.template.with_loose(lacking))
    if pair is given:
        return []
    placement = last.scene.placement.after(given.target.frame).after(pair.target.frame.inverse())
    track = None if last.scene.track is None else placement.inverse()(last.scene.placement(last.scene.track))
    scene = replace(last.scene, pair=pair, placement=placement, guesses=None, track=track)
    return alone(staged(handed_over(Registration.of(scene, last.deformation), MIDDLE), FINALS))


def _onto_its_subject(last: Registration) -> Pair:
    pair = last.scene.pair
    plain = pair.target.unmirrored
    if len((scan := plain.whole or plain).piece_areas) == 1:
        return pair
    placement = last.scene.placement.after(pair.target.frame).after(scan.frame.inverse())
    points, source = scan.samples(LARGE.samples).moved(placement, last.scene.side), pair.template.surface
    is_near = _lie_on(points, source.at(*last.deformation.oriented(source.numbers)), scan.is_cloud)
    pieces, count = scan.pieces[points.numbers], len(scan.piece_areas)
    near, seen = (np.bincount(pieces, areas, count) for areas in (points.areas * is_near, points.areas))
    # A source may be a small part of a piece, so it is also enough that much of the source lies there.
    kept = np.where(seen > 0, (near > SOME * seen) | (near > SOME * near.sum()), plain.kept_pieces)
    if scan.piece_areas @ (kept != plain.kept_pieces) < TRACE or not kept.any():
        return pair
    other = replace(pair, is_cut=False).onto(only(scan, kept))
    if pair.is_cut and not (other := other.opened()).is_cut:
        return pair  # Only the search knew where this one is cut.
    return other.mirrored(pair.handicap) if pair.is_mirrored else other


def _lacking(last: Registration) -> np.ndarray:
    """(P,) which of the source's optional pieces have not found the target."""
    template, target = last.scene.pair.template, last.scene.pair.target
    if not (pieces := template.pieces).is_optional.any():
        return pieces.is_optional
    asking = np.flatnonzero(pieces.is_optional[pieces.owners]).astype(np.int32)
    points = template.outside.part(asking, template.outside.areas[asking])
    is_near = _lie_on(points.at(*last.deformation.oriented(asking)), last.scene.surface, target.is_cloud)
    return pieces.is_optional & (
        np.bincount(pieces.owners[asking], points.areas * (is_near - MOST), len(pieces.shares)) < 0
    )


def _lie_on(points: Samples, surface: Samples, either_side: bool) -> np.ndarray:
    """The signs of a cloud's normals are a guess on each piece."""
    hits = surface.tree.nearest(points.points, points.normals, NEAR, either_side)
    cosines = dots(hits.normals, points.normals)
    return (lengths(hits.spots - points.points) < NEAR) & ((abs(cosines) if either_side else cosines) > 0.5)
