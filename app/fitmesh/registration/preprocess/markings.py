"""The colours of the source and of the target, each in the form in which they are compared."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, identity, vstack

from fitmesh.geometry.caching import cached
from fitmesh.geometry.colour_field import ColourField
from fitmesh.geometry.pyramid import Level, coarsened, distinct, pyramid
from fitmesh.geometry.search import floats, k_nearest, spatial_order
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity
from fitmesh.geometry.surface import area_vectors, lengths, rows, spans, sum_by, weld
from fitmesh.registration.preprocess.target import thinned
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Palette


@dataclass(frozen=True)
class Parameters:
    swatches: tuple[int, int] = 1000, 30_000  # A textured source has one for each texel, within these bounds.
    finer: int = 6  # A field has this many points for each swatch or coloured vertex.
    blur: float = 0.6  # What is finer than the swatches would alias, so it is blurred by this share of their spacing.
    neighbours: int = 7  # Of a spot between the vertices, with itself.


MARKINGS = Parameters()


class Swatches(NamedTuple):
    """The K spots of the source at which colours are compared: its vertices, and more between them for a texture."""

    vertices: np.ndarray  # (V,) int32: those of the template that carry them
    carrying: csr_matrix  # (K,V) barycentric
    colours: np.ndarray  # (K,3) from 0 to 1,
    width: float  # after a blur of this width.
    levels: list[Level]


@dataclass(frozen=True, eq=False)
class SourceColours:
    """Prepared once for any number of targets."""

    template: Template
    palette: Palette

    @cached
    def at_vertices(self) -> np.ndarray:
        """(N,3) of the template, from 0 to 1."""
        mesh = self.template.mesh
        return _means(mesh.number + 1, self.palette.at_vertices, len(mesh.vertices) + 1)[1:]

    @cached
    def swatches(self) -> Swatches:
        template, surface, most = self.template, self.template.even_surface, MARKINGS.swatches[1]
        carrying, areas, pairs = identity(len(surface.areas), "f", "csr"), surface.areas, template.mesh.edges.ends
        if is_dense := len(areas) > most:
            cells, pairs = coarsened(surface.points, pairs, most)
            carrying, areas = carrying[cells.seeds], np.bincount(cells.owners, areas, most)
        elif self.palette.detail:
            carrying, areas, pairs = _filled(template, _count(self.palette))
        points, colours, width = carrying @ surface.points, carrying @ self.at_vertices, 0.0
        if is_dense or self.palette.detail:
            field = colour_field(template.shape, self.palette, template.mesh.frame)
            width = MARKINGS.blur * (template.area / len(points)) ** 0.5
            colours = field.read(points, template.mesh.frame.inverse(), width).colours
        levels = pyramid(points, carrying @ surface.normals, floats(areas / areas.sum()), pairs)
        vertices = np.unique(carrying.indices).astype(np.int32)
        return Swatches(vertices, carrying[:, vertices], colours, width, levels)


Colours = tuple[SourceColours, Palette]  # The palette is the target's.


def colour_field(shape: Shape, palette: Palette, frame: Similarity) -> ColourField:
    """`frame` gives the shape about unit size."""
    most = MARKINGS.finer * MARKINGS.swatches[1]
    used = np.flatnonzero(np.bincount(shape.faces.ravel())) if len(shape.faces) else slice(None)
    picks = thinned(shape.vertices[used], most)
    points, colours = shape.vertices[used][picks], palette.at_vertices[used][picks]
    first, number = weld(points)
    points, colours = points[first], _means(number, colours, len(first))
    if len(shape.faces):
        count = min(MARKINGS.finer * max(len(first), _count(palette)), most)
        faces, weights, _ = _scattered(shape.vertices.astype(np.float64), shape.faces, count)
        points = np.vstack([points, np.einsum("kc,kcd->kd", weights, shape.vertices[shape.faces[faces]])])
        colours = np.vstack([colours, palette.at(faces, weights) / 255])
    points = floats(frame(points).clip(-1e6, 1e6))
    order = spatial_order(points)
    return ColourField(frame, rows(points, order), floats(rows(colours, order)))


def _count(palette: Palette) -> int:
    return int(np.clip(palette.detail, *MARKINGS.swatches))


def _means(groups: np.ndarray, colours: np.ndarray, count: int) -> np.ndarray:
    """From 0 to 1. The copies of a vertex on a seam give their mean."""
    return floats(sum_by(groups, colours / 255, count) / np.bincount(groups, minlength=count).clip(1)[:, None])


def _scattered(points: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Spots that bring the large faces up to the density of so many in all: their faces, their barycentric weights, and
    every face's area. They form a Fibonacci lattice from a face's sharpest corner, which is even on a sliver too."""
    areas = lengths(area_vectors(points, faces))
    counts = (areas * (count / areas.sum())).astype(int)
    owners = np.repeat(np.arange(len(faces)), counts)
    ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    along, across = ((ranks + 0.5) / counts[owners]) ** 0.5, (0.5 + ranks * (5**0.5 - 1) / 2) % 1
    sides = np.stack([spans(points, faces[owners][:, ends]) for ends in ([1, 2], [2, 0], [0, 1])], 1)
    weights = np.stack([1 - along, along * across, along * (1 - across)], 1)
    return owners, np.take_along_axis(weights, sides.argsort(1).argsort(1), 1), areas


def _filled(template: Template, count: int) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    """The vertices and spots between them, with their areas and their pairs of neighbours."""
    rest, faces, edges = template.surface.points, template.mesh.faces, template.mesh.edges.ends
    owners, weights, areas = _scattered(template.mesh.vertices, faces, count)
    places = weights.ravel(), faces[owners].ravel(), 3 * np.arange(len(owners) + 1)
    carrying = csr_matrix(vstack([identity(len(rest)), csr_matrix(places, (len(owners), len(rest)))]), dtype="f")
    shares = areas / (np.bincount(owners, minlength=len(faces)) + 0.5)  # A mesh has half a vertex for each face.
    gaps, near = k_nearest(carrying @ rest, MARKINGS.neighbours)
    pairs = np.stack([np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()], 1)
    # Spots are neighbours only on faces that touch, so that closed lips stay apart.
    corners = np.vstack([np.arange(len(rest))[:, None].repeat(3, 1), faces[owners]])[pairs]
    pairs = pairs[(corners[:, 0, :, None] == corners[:, 1, None]).any((1, 2))]
    short = edges[spans(rest, edges) < 2 * (areas.sum() / count) ** 0.5]
    areas = np.r_[np.bincount(faces.ravel(), np.repeat(shares / 6, 3)), shares[owners]]
    return carrying, areas, distinct(np.vstack([pairs, short]), len(near))
