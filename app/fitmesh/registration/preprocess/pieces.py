"""What part each of the source's separate pieces plays: it is fitted, it may be fitted, or it rides along."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.graph import Joints
from fitmesh.geometry.clutter import APART
from fitmesh.geometry.edges import components
from fitmesh.geometry.repair import CleanMesh, clean
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Tree
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import dots, lengths, sum_by, vertex_areas
from fitmesh.registration.records import Regions

SMALL = 0.05  # A piece is small below this share of the area, unless all are.
SPECK = 0.0003  # Below this share it always rides along.
CLEAR, STICKS_OUT = 0.015, 0.25  # It sticks out if it lies this far outside the large pieces with this share of it.
SHEET = 0.6  # The mean normal of a card of hair is longer than this, and that of a hand is not.
JOINTED = 80  # So many of the largest pieces can turn in their joints. Each takes a node of the smallest graph.


@dataclass(frozen=True)
class Pieces:
    owners: np.ndarray  # (N,) each vertex's piece
    shares: np.ndarray  # (P,) of the area
    is_loose: np.ndarray  # (P,) small and close to the rest, as an eye or a button is. It rides along unbent.
    is_optional: np.ndarray  # (P,) small and sticking out. A scan has a jointed figure's hand, but may lack its hat.

    @classmethod
    def of(cls, surface: Samples, owners: np.ndarray, fixed: np.ndarray) -> Pieces:
        """The surface is weighted by area."""
        shares, small = np.bincount(owners, surface.areas), _are_small(owners, surface.areas, fixed)
        is_solid = lengths(sum_by(owners, surface.normals * surface.areas[:, None], len(shares))) < SHEET * shares
        optional = small & is_solid & (shares > SPECK)
        if optional.any():
            faces, asking = np.asarray(surface.faces), np.flatnonzero(optional[owners])
            body = Tree(surface.points, surface.normals, faces[~small[owners[faces[:, 0]]]])
            hits = body.nearest(surface.points[asking], surface.normals[asking], 0.0)
            offsets = surface.points[asking] - hits.spots
            is_clear = (lengths(offsets) > CLEAR) & (dots(offsets, hits.normals) > -CLEAR)
            optional &= np.bincount(owners[asking], surface.areas[asking] * is_clear, len(shares)) > STICKS_OUT * shares
        return cls(owners, shares, small & ~optional, optional)

    @property
    def count(self) -> int:
        """Of those that every scan is expected to have."""
        return int((~self.is_loose & ~self.is_optional).sum())

    def joints(self, points: np.ndarray, pairs: np.ndarray, on_border: np.ndarray) -> Joints:
        """The pairs that tie pieces that may turn against each other. Borders that meet are a seam, and may not."""
        turns = ~self.is_loose & (np.argsort(np.argsort(-self.shares)) < JOINTED)
        numbers = np.flatnonzero(np.not_equal(*self.owners.take(pairs).T))
        numbers = numbers[turns[self.owners[pairs[numbers]]].all(1) & ~on_border[pairs[numbers]].all(1)]
        ties = pairs[numbers]
        joint = np.unique(np.sort(self.owners[ties], 1), axis=0, return_inverse=True)[1].ravel()
        shares = 1 / np.bincount(joint)[joint]
        pivots = sum_by(joint, points[ties].mean(1) * shares[:, None], joint.max(initial=-1) + 1)
        return Joints(self.owners, numbers, ties, shares, pivots[joint])


def without_riders(source: Shape, regions: Regions) -> tuple[CleanMesh, np.ndarray]:
    """The mesh and each vertex's piece. An ignored piece or a far speck would set the source's size, and pass for a
    limb."""
    mesh = clean(source)
    if not (piece := components(mesh.edges.ends, len(mesh.vertices))).any():
        return mesh, piece
    points, areas, fixed = mesh.vertices, vertex_areas(mesh.vertices, mesh.faces), mesh.mask(regions.fixed)
    is_ignored = np.bincount(piece, ~mesh.mask(regions.ignore) | fixed) == 0
    if is_ignored.all():
        return mesh, piece
    small = _are_small(piece, areas * ~is_ignored[piece], fixed) & ~is_ignored
    near = ~small & ~is_ignored
    for _ in range(2):  # A hand may be near nothing but a small forearm.
        body = points[near[piece]]
        low, high = body.min(0), body.max(0)
        is_near = lengths(points - points.clip(low, high)) < APART * lengths(high - low)
        near |= small & (np.bincount(piece, is_near) > 0)
    if near.all():
        return mesh, piece
    gone, far = np.append(~near[piece], False), int((small & ~near).sum())
    rest = clean(replace(source, faces=source.faces[~gone[mesh.number][source.faces].any(1)]))
    repairs = mesh.repairs + [f"small pieces far from the rest ride along unfitted ({far:,})"] * bool(far)
    return replace(rest, repairs=repairs), components(rest.edges.ends, len(rest.vertices))


def members(piece: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """The vertices of each wanted piece."""
    order, ends = np.argsort(piece, kind="stable"), np.cumsum(np.r_[0, np.bincount(piece)])
    return [order[ends[number] : ends[number + 1]] for number in np.flatnonzero(wanted)]


def stiff_pieces(mesh: CleanMesh, stiff: np.ndarray) -> list[np.ndarray]:
    """The vertices of each connected part of this (N,) region."""
    if not stiff.any():
        return []
    piece = components(mesh.edges.ends[stiff[mesh.edges.ends].all(1)], len(stiff))
    return members(piece, np.bincount(piece) > 2)


def _are_small(piece: np.ndarray, areas: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """None is in a mesh that is made of small pieces."""
    share = np.bincount(piece, areas) / areas.sum()
    small = (share < SMALL * min(1, 3 * share.max())) & (np.bincount(piece, fixed) == 0)
    return small & (share[small].sum() <= 0.5)
