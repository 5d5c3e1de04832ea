"""The source, prepared once for any number of targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.graph import DeformationGraph, Joints
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.caching import cached
from fitmesh.geometry.caps import caps
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.edges import Edges
from fitmesh.geometry.eyes import Eye, find_eyes
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.isometries import CellMap, Isometries
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.repair import CleanMesh
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import lengths, vertex_areas
from fitmesh.geometry.symmetry import Symmetry
from fitmesh.geometry.visibility import hidden_vertices, outer
from fitmesh.registration.parameters import SMALL, Resolution
from fitmesh.registration.preprocess.levels import Level, levels_of
from fitmesh.registration.preprocess.pieces import Pieces, stiff_pieces


@dataclass(frozen=True)
class Parameters:
    lacking: float = 0.01  # With this share of its outside ignored, a source may be a part of the target.
    optional: float = 0.001  # The chance of a partner for a small piece that sticks out.
    carriers: int = 60  # So many nodes carry what is ignored.
    stiff: float = 3000.0  # How many times firmer a stiff region is.
    excused: float = 0.05  # From this weight in a region on, the verdict does not expect a vertex on the target.


TEMPLATE = Parameters()


@dataclass(frozen=True, eq=False)
class Template:
    """All but `shape` and `fixed_in_file` is about the clean inner mesh, which has a diagonal of 1."""

    shape: Shape
    mesh: CleanMesh
    surface: Samples
    borders: Borders
    pairs: np.ndarray  # (E,2) neighbouring vertices; they connect everything
    firmness: np.ndarray  # (N,) a multiple of the usual rigidity
    fixed: np.ndarray  # The vertices that stay, by number.
    fixed_in_file: np.ndarray
    ignored: np.ndarray  # (N,) whether a vertex gets no correspondences
    absent: np.ndarray  # (N,) whether the target is taken to lack it too, so that it counts for nothing
    stiff: list[np.ndarray]  # The vertices of each connected stiff region.
    weights: np.ndarray  # (3,N) how far a vertex is fixed, ignored and stiff, where that is less than wholly
    pieces: Pieces
    threads: int  # Half of the fit's, since the target is prepared meanwhile.
    original: Template | None = None  # The same in the source's own rest shape, if this has another.
    uncut: Template | None = None  # The same with the faces that this has cut off. The two have the same nodes.

    def reshaped(self, vertices: np.ndarray) -> Template:
        """In another rest shape. It keeps the nodes of its graphs, so one graph can follow the other."""
        mesh, vertices = self.mesh, vertices.astype(np.float64)
        vertices[self.fixed] = mesh.vertices[self.fixed]
        points = floats(vertices)
        surface = replace(self.surface, points=points, normals=vertex_normals(points, mesh.faces))
        mesh = replace(mesh, vertices=vertices)
        return replace(self, mesh=mesh, surface=surface, original=self.original or self)

    def reshaped_as(self, in_file: np.ndarray) -> Template:
        """The same from positions of the file's vertices, which also place those that the inner mesh lacks."""
        shape = replace(self.shape, vertices=np.where(self.mesh.number[:, None] < 0, in_file, self.shape.vertices))
        return replace(self.reshaped(self.mesh.frame(in_file[self.members])), shape=shape)

    @cached
    def members(self) -> np.ndarray:
        """For each inner vertex, the first of the file's that it stands for."""
        numbers, firsts = np.unique(self.mesh.number, return_index=True)
        return firsts[numbers >= 0]

    @cached
    def eyes(self) -> list[Eye]:
        if self.original:
            return self.original.eyes
        return find_eyes(self.even_surface, self.hidden, self.pieces.owners, self.is_loose)

    @cached
    def even_surface(self) -> Samples:
        """Weighted by area alone, as a target's is."""
        surface, faces = self.surface, self.mesh.faces
        return Samples.of(surface.points, surface.normals, vertex_areas(surface.points, faces), surface.rejected, faces)

    @cached
    def hidden(self) -> np.ndarray:
        """(N,) whether a vertex cannot be seen from outside."""
        other = self.original or self.uncut
        return other.hidden if other else hidden_vertices(self.surface, self.threads)

    @cached
    def outside(self) -> Samples:
        """The surface that a scan is expected to show."""
        return outer(self.surface, self.hidden, self.absent)

    @cached
    def opened(self) -> Template:
        """With its flat caps taken for cuts, or itself if it has none."""
        cut = caps(self.even_surface, self.pieces.owners)
        return self.without_faces(cut) if cut.any() and not len(self.fixed) else self

    def without_faces(self, cut: np.ndarray) -> Template:
        """They stay in the mesh, but the target is taken to lack them."""
        faces, count = self.mesh.faces, len(self.absent)
        borders = Borders.of(Edges.of(faces[~cut]).border)
        inner = np.bincount(faces[~cut].ravel(), minlength=count) == 0
        surface = replace(self.surface, rejected=np.maximum(self.surface.rejected, inner | borders.mask(count)))
        ignored, absent, borders = self.ignored | inner, self.absent | inner, borders.openings(surface.points)
        original = self.original and self.original.without_faces(cut)
        cut_off = replace(self, surface=surface, borders=borders, ignored=ignored, absent=absent)
        return replace(cut_off, original=original, uncut=self)

    @cached
    def area(self) -> float:
        """Of the outer surface."""
        return float(vertex_areas(self.surface.points, self.mesh.faces) @ (~(self.hidden | self.absent) + 1e-6))

    @cached
    def is_open(self) -> bool:
        lacking = self.even_surface.areas @ (self.absent & ~self.hidden)
        return self.borders.are_cuts(self.surface.points, self.surface.normals, self.area) or bool(
            lacking > TEMPLATE.lacking
        )

    @cached
    def cells(self) -> Cells:
        if self.original:
            cells = self.original.cells
            return replace(cells, points=self.surface.points[cells.seeds], normals=self.surface.normals[cells.seeds])
        return Cells.of(self.outside, self.pairs, self.is_open)

    @cached
    def symmetries(self) -> list[CellMap]:
        """The maps of the cells onto themselves that distort least, after the identity."""
        return Isometries(self.cells, self.cells).likeliest()[1:]

    @cached
    def symmetry(self) -> Symmetry:
        """The mirror symmetry of the file's vertices."""
        return self.original.symmetry if self.original else Symmetry.of(self.shape)

    @cached
    def crossings(self) -> Crossings:
        return Crossings.of(self.surface.tree)

    @cached
    def hosts(self) -> np.ndarray:
        """For each of the file's vertices, its inner one, or the nearest if the inner mesh lacks it."""
        if self.original:
            return self.original.hosts
        hosts, rest = self.mesh.number.copy(), self.surface
        if (lost := hosts < 0).any():
            points = self.mesh.frame(self.shape.vertices[lost]).clip(-1e6, 1e6)
            hits = rest.tree.nearest(points, np.zeros_like(points), 0.0)
            hosts[lost] = rest.tree.corners(hits)[np.arange(len(points)), hits.weights.argmax(1)]
        return hosts

    @cached
    def carriers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The corners of the file's faces that the inner mesh lacks, with (L,K) inner vertices and weights for them.

        One that is close goes with its host. A skirt lies between two legs, and would tear if it did.
        """
        from scipy.spatial import cKDTree

        lost = np.unique(self.shape.faces[self.mesh.number[self.shape.faces] < 0])
        seeds, rest = self.graph(SMALL).seeds, self.mesh.vertices
        points = self.mesh.frame(self.shape.vertices[lost]).clip(-1e6, 1e6)
        near = cKDTree(rest[seeds]).query(points, np.arange(min(TEMPLATE.carriers, len(seeds))) + 1)[1]
        carriers = np.column_stack([self.hosts[lost], seeds[near]]).astype(np.int32)
        closeness = 1 / (lengths(rest[carriers] - points[:, None]) + 1e-9)
        weights = (closeness - 0.999 * closeness.min(1, keepdims=True)) ** 2
        return lost, carriers, weights / weights.sum(1, keepdims=True)

    @cached
    def is_anchored(self) -> bool:
        """Whether any of it is fixed, if only partly."""
        return bool(len(self.fixed) or self.weights[0].any())

    @cached
    def drawn(self) -> np.ndarray:
        """(N,) from 0 to 1, how far the regions' weights leave a vertex bound to reach the target."""
        return (1 - self.weights.max(0) / TEMPLATE.excused).clip(0)

    def within(self, fixed: np.ndarray, ignored: np.ndarray, stiff: np.ndarray) -> Template:
        """With these (N,) flags added to its regions."""
        points, held = self.surface.points.copy(), np.flatnonzero(np.append(fixed, False)[self.mesh.number])
        points[self.mesh.number[held]] = self.mesh.frame(self.shape.vertices[held])  # A model's instance has left them.
        fixed, stiff = fixed | np.isin(self.surface.numbers, self.fixed), stiff | (self.firmness > 1)
        return replace(
            self,
            original=None,
            uncut=None,
            surface=replace(self.surface, points=points, rejected=np.maximum(self.surface.rejected, fixed | ignored)),
            firmness=np.where(stiff, TEMPLATE.stiff, 1.0),
            fixed=np.flatnonzero(fixed).astype(np.int32),
            ignored=self.ignored | fixed | ignored,
            absent=(self.absent | ignored) & ~fixed,
            stiff=stiff_pieces(self.mesh, stiff & ~fixed),
        )

    @cached
    def is_loose(self) -> np.ndarray:
        return self.pieces.is_loose[self.pieces.owners]

    @cached
    def priors(self) -> np.ndarray:
        """(N,) the chance that a scan has a vertex. An optional piece waits for the scan to draw it, or a hat would
        sink onto the head."""
        return floats(np.where(self.pieces.is_optional[self.pieces.owners], TEMPLATE.optional, 1 - self.hidden / 2))

    def with_loose(self, chosen: np.ndarray) -> Template:
        """With these pieces riding along too."""
        pieces = replace(self.pieces, is_loose=self.pieces.is_loose | chosen)
        gone = chosen[pieces.owners]
        surface = replace(self.surface, rejected=np.maximum(self.surface.rejected, gone))
        return replace(self, surface=surface, ignored=self.ignored | gone, pieces=pieces, uncut=None)

    @cached
    def joints(self) -> Joints:
        return self.pieces.joints(self.surface.points, self.pairs, self.borders.mask(len(self.absent)))

    @cached
    def _levels(self) -> dict[Resolution, Level]:
        if other := self.original or self.uncut:
            return {size: replace(level, template=self) for size, level in other._levels.items()}
        return levels_of(self)

    def graph(self, resolution: Resolution) -> DeformationGraph:
        return self._levels[resolution].graph

    def patches(self, resolution: Resolution) -> Patches:
        """Around samples of the outer surface."""
        return self._levels[resolution].patches
