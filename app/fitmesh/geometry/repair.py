"""The clean inner copy of a user's mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.caching import cached
from fitmesh.geometry.edges import Edges, components
from fitmesh.geometry.native import kernels
from fitmesh.geometry.search import spatial_order
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity, principal_turn, unit_frame
from fitmesh.geometry.surface import area_vectors, bounds, dots, lengths, rows, spans, sum_by, weld

FLAT = 1e-6  # A face is a line when its area is below this share of its squared edges.
CRACK = 2e-6  # Border vertices closer than this share of the diagonal are one: exporters round seams unevenly.
HOLLOW = 0.01  # An open mesh is inside out when it encloses a negative volume of this share of area^1.5.
SOLID = 1e-4  # For a closed one this share is enough.
CLOSED = 0.05  # A patch is closed when its faces' area vectors add up to less than this share of its area.
LARGE = 0.2  # An open patch below this share of the whole may be a hollow in it, so its volume says nothing.


@dataclass(frozen=True)
class CleanMesh:
    """Welded, wound outwards, and with no face or vertex that is of no use.

    Vertices and faces are in spatial order, so nothing that follows depends on how the file numbers them.
    """

    vertices: np.ndarray  # (N,3) float64, centred, with a diagonal of 1
    faces: np.ndarray  # (M,3) int32
    edges: Edges
    frame: Similarity  # From the file's coordinates to these.
    number: np.ndarray  # For each of the file's vertices, its number here, or -1.
    repairs: list[str]

    def mask(self, region: np.ndarray) -> np.ndarray:
        """(N,) whether a vertex is among these of the file's."""
        mask, numbers = np.zeros(len(self.vertices), bool), self.number[region]
        mask[numbers[numbers >= 0]] = True
        return mask

    @cached
    def genus(self) -> int:
        """The number of handles, by Euler's formula. Each place where two limbs are fused makes one."""
        pieces, loops = components(self.edges.ends, len(self.vertices)), Borders.of(self.edges.border).loops
        euler = len(self.vertices) - len(self.edges.ends) + len(self.faces) + len(np.unique(loops))
        return max(int(pieces.max()) + 1 - (euler + 1) // 2, 0)


def clean(shape: Shape, turned_to_axes: bool = False) -> CleanMesh:
    used = np.zeros(len(shape.vertices), bool)
    used[shape.faces] = True
    first, number = weld(shape.vertices)
    is_used = np.bincount(number, used, len(first)) > 0  # The others must change neither the frame nor the order.
    points = rows(shape.vertices, first[is_used])
    if np.equal(*bounds(points)).all():
        raise InputError(f"{shape.name}: all of its points lie in one spot.")
    turn = principal_turn(points) if turned_to_axes else Similarity()
    frame = unit_frame(turn(points)).after(turn)
    vertices = frame(rows(shape.vertices, first))
    order = np.r_[np.flatnonzero(is_used)[spatial_order(vertices.compress(is_used, axis=0))], np.flatnonzero(~is_used)]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    vertices, number = rows(vertices, order), places.take(number)
    faces = _useful_faces(vertices, number.take(shape.faces))
    if not len(faces):
        raise InputError(f"{shape.name}: none of its faces has any area.")
    edges = Edges.of(faces)
    joined = _join_cracks(vertices, edges)
    if joined is not None:
        number, faces = joined[number], _useful_faces(vertices, joined.take(faces))
    welded = len(number) - len(first) + (0 if joined is None else int((joined != np.arange(len(joined))).sum()))

    kept = np.zeros(len(vertices), bool)
    kept[faces] = True
    renumber = np.where(kept, np.cumsum(kept) - 1, -1)
    vertices, faces, number = vertices.compress(kept, axis=0), renumber.take(faces).astype(np.int32), renumber[number]
    edges = edges if kept.all() else Edges.of(faces)
    turned = _inward_faces(vertices, faces, edges)
    if turned.any():
        faces[turned] = faces[turned, ::-1]
        edges = Edges.of(faces)
    counts = {
        "welded coincident vertices": welded,
        "left out zero-area or duplicate faces": len(shape.faces) - len(faces),
        "left out vertices that no face uses": int((number < 0).sum()),
        "turned faces to point outwards": int(turned.sum()),
        "kept edges with more than two faces": int((edges.uses > 2).sum()),
    }
    return CleanMesh(vertices, faces, edges, frame, number, [f"{text} ({n:,})" for text, n in counts.items() if n])


def _useful_faces(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Sorted, each from its lowest corner on."""
    ordered = np.empty((len(faces), 3), np.int32)
    faces = ordered[: kernels.sorted_faces(np.ascontiguousarray(faces, np.int32), len(vertices), ordered)]
    squares = spans(vertices, faces[:, :2]) ** 2 + spans(vertices, faces[:, ::2]) ** 2
    return faces.compress(2 * lengths(area_vectors(vertices, faces)) > FLAT * squares, axis=0)


def _join_cracks(vertices: np.ndarray, edges: Edges) -> np.ndarray | None:
    """For each vertex the one that stands for it, or None if there is no crack."""
    rim = np.unique(edges.border)
    if not len(rim):
        return None
    tolerance = min(CRACK, 0.01 * float(np.median(spans(vertices, edges.border))))
    # Two points that straddle a cell wall of one grid share a cell of another; 4 grids suffice in 3 dimensions.
    pairs = []
    for shift in np.arange(4) / 4:
        first, cell = weld(np.floor(vertices[rim] / (4 * tolerance) + shift))
        pairs.append(np.stack([np.arange(len(rim)), first[cell]], 1))
    group = components(np.concatenate(pairs), len(rim))
    if group.max() + 1 == len(rim):
        return None
    joined = np.arange(len(vertices))
    joined[rim] = rim[np.unique(group, return_index=True)[1]][group]
    return joined


def _inward_faces(vertices: np.ndarray, faces: np.ndarray, edges: Edges) -> np.ndarray:
    count, (one, other) = len(faces), (edges.twins // 3).T
    clash = np.equal(*faces.take(edges.twins).T)
    if clash.any():
        # Each face appears twice, as it is and turned; copies that agree in winding are connected.
        agreeing = [np.stack([one + side * count, other + (clash ^ side) * count], 1) for side in (False, True)]
        as_is, other_way = components(np.concatenate(agreeing), 2 * count).reshape(2, count)
        patch, turned = np.minimum(as_is, other_way), as_is > other_way
    else:
        patch, turned = components(edges.twins // 3, count), np.zeros(count, bool)

    vectors = area_vectors(vertices, faces) * np.where(turned, -1.0, 1.0)[:, None]
    areas, spots, patches = lengths(vectors), rows(vertices, faces[:, 0]), patch.max() + 1
    area = np.maximum(np.bincount(patch, areas, patches), 1e-300)
    centres = sum_by(patch, spots * areas[:, None], patches) / area[:, None]
    volume = np.bincount(patch, dots(spots - rows(centres, patch), vectors) / 3, patches)
    minority = np.bincount(patch, areas * turned, patches) > area / 2
    # A patch that encloses something says itself where outside is; another keeps most of its faces' winding.
    closed = lengths(sum_by(patch, vectors, patches)) < CLOSED * area
    sure = np.abs(volume) > np.where(closed, SOLID, HOLLOW) * area**1.5
    sure &= closed | (area > LARGE * area.sum())
    return turned ^ np.where(sure, volume < 0, minority)[patch]
