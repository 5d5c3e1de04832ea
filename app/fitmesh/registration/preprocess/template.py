"""The source, prepared once for any number of targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.graph import FOLLOWED, DeformationGraph, Joints
from fitmesh.errors import InputError
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.caching import cached
from fitmesh.geometry.caps import caps
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.edges import Edges, components
from fitmesh.geometry.eyes import Eye, find_eyes
from fitmesh.geometry.geodesics import Paths, bridged
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.isometries import CellMap, Isometries
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.repair import CleanMesh
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import lengths, spans, vertex_areas
from fitmesh.geometry.symmetry import Symmetry
from fitmesh.geometry.visibility import hidden_vertices, outer
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import LARGE, MIDDLE, SMALL, Resolution
from fitmesh.registration.preprocess.pieces import Pieces, members, without_riders
from fitmesh.registration.records import Regions
from fitmesh.registration.threads import thread_count


@dataclass(frozen=True)
class Parameters:
    # A template is dense where its detail matters, so a vertex weighs as its area to this power, which is below 1.
    evenness: float = 0.7
    areas: tuple[float, float] = (0.02, 4)  # Outside these multiples of the mean, an area moves no more nodes.
    joint: float = 0.3  # The way through a joint counts as this much longer, so that each piece follows its own nodes.
    coarse: float = 6.0  # Edges that span this many of the search's samples leave much of the surface without a vertex.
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
        return self.original.hidden if self.original else hidden_vertices(self.surface, self.threads)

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
        return replace(self, surface=surface, borders=borders, ignored=ignored, absent=absent, original=original)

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
            surface=replace(self.surface, points=points, rejected=np.maximum(self.surface.rejected, fixed | ignored)),
            firmness=np.where(stiff, TEMPLATE.stiff, 1.0),
            fixed=np.flatnonzero(fixed).astype(np.int32),
            ignored=self.ignored | fixed | ignored,
            absent=(self.absent | ignored) & ~fixed,
            stiff=_stiff_pieces(self.mesh, stiff & ~fixed),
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
        return replace(self, surface=surface, ignored=self.ignored | gone, pieces=pieces)

    @cached
    def joints(self) -> Joints:
        return self.pieces.joints(self.surface.points, self.pairs, self.borders.mask(len(self.absent)))

    @cached
    def _levels(self) -> dict[Resolution, _Level]:
        if self.original:
            return {size: replace(level, template=self) for size, level in self.original._levels.items()}
        return _levels(self)

    def graph(self, resolution: Resolution) -> DeformationGraph:
        return self._levels[resolution].graph

    def patches(self, resolution: Resolution) -> Patches:
        """Around samples of the outer surface."""
        return self._levels[resolution].patches


def prepare_template(source: Shape, regions: Regions, options: Options) -> Template:
    if not len(source.faces):
        raise InputError(f"{source.name}: the source has no faces. Only the target may be a point cloud.")
    if options.mirror is True and (len(regions.fixed) or "fixed" in regions.weights):
        raise InputError(
            f"{source.name}: its mirror image cannot keep regions.fixed in place. Leave out one of the two keys."
        )
    template = _prepared(source, regions, options)
    if (template.mesh.number[regions.ignore] < 0).any() and template.eyes:
        # An ignored eyeball is kept as a loose piece, which draws nothing either, but stays whole and behind its lids.
        whole = _prepared(source, replace(regions, ignore=regions.ignore[:0]), options)
        is_ball = np.isin(whole.mesh.number[regions.ignore], [vertex for eye in whole.eyes for vertex in eye.ball])
        if is_ball.any():
            return _prepared(source, replace(regions, ignore=regions.ignore[~is_ball]), options)
    return template


def _prepared(source: Shape, regions: Regions, options: Options) -> Template:
    mesh, piece = without_riders(source, regions)
    points = floats(mesh.vertices)
    areas, borders = vertex_areas(points, mesh.faces), Borders.of(mesh.edges.border)
    fixed, absent, stiff = map(mesh.mask, (regions.fixed, regions.ignore, regions.stiff))
    even = Samples.of(points, vertex_normals(points, mesh.faces), areas, fixed, mesh.faces)
    pieces = Pieces.of(even, piece, fixed)
    ignored = absent | fixed | pieces.is_loose[piece]
    if ignored.all():
        raise InputError(f"{source.name}: every vertex is fixed or ignored, so there is nothing to fit.")
    rejected = borders.mask(len(points)) | ignored
    surface = Samples.of(points, even.normals, areas**TEMPLATE.evenness, rejected, mesh.faces)
    pairs = mesh.edges.with_diagonals(mesh.faces)
    template = Template(
        shape=source,
        mesh=mesh,
        surface=surface,
        borders=borders.openings(points),
        pairs=bridged(points, pairs) if piece.any() else pairs,
        firmness=np.where(stiff, TEMPLATE.stiff, 1.0),
        fixed=np.flatnonzero(fixed).astype(np.int32),
        fixed_in_file=regions.fixed,
        ignored=ignored,
        absent=absent & ~fixed,
        stiff=_stiff_pieces(mesh, stiff & ~fixed),
        weights=_inner_weights(regions, mesh),
        pieces=pieces,
        threads=max(thread_count(options) // 2, 1),
    )
    return _with_eyeballs_loose(template) if (~pieces.is_loose).sum() > 1 else template


def _with_eyeballs_loose(template: Template) -> Template:
    """However large they are beside a face alone. The scan shows so little of them that they would turn and flatten."""
    pieces, is_ball = template.pieces, np.zeros(len(template.pieces.shares), bool)
    for eye in template.eyes:
        is_ball[pieces.owners[eye.ball]] = True
    is_ball[pieces.owners[template.fixed]] = False
    return template.with_loose(is_ball) if (is_ball & ~pieces.is_loose).any() else template


@dataclass
class _Level:
    """Its parts are built when they are first needed."""

    template: Template
    resolution: Resolution
    seeds: np.ndarray
    nearest: tuple[np.ndarray, np.ndarray]

    @cached
    def samples(self) -> Samples:
        """Vertices that are few, or lie far apart as a CAD mesh's do, cannot stand for the surface. Triangles can."""
        template = self.template
        seen, absent = template.outside, template.absent
        if absent.any():  # Only the rim stays, to show where the rest ends.
            kept = ~absent | (np.bincount(template.pairs.ravel(), ~absent[template.pairs[:, ::-1].ravel()]) > 0)
            seen = seen.part(kept, seen.areas[kept])
        is_coarse = template.cells.coarseness > TEMPLATE.coarse * (template.area / SMALL.samples) ** 0.5
        return (
            seen
            if len(seen.points) <= (MIDDLE if is_coarse else SMALL).samples
            else seen.sampled(self.resolution.samples)
        )

    @cached
    def graph(self) -> DeformationGraph:
        template = self.template
        samples = template.surface if self.resolution == LARGE else self.samples  # The large graph meets triangles.
        material = template.firmness, template.hidden, template.joints
        return DeformationGraph(template.surface, samples, *material, self.seeds, self.nearest)

    @cached
    def patches(self) -> Patches:
        return Patches(self.samples, (self.template.area / self.resolution.samples) ** 0.5)


def _levels(template: Template) -> dict[Resolution, _Level]:
    """Nested graphs by geodesic farthest-point sampling, with the nodes as dense as the samples."""
    resolutions, surface, pairs = (SMALL, MIDDLE, LARGE), template.surface, template.pairs
    areas = surface.areas ** (1 / TEMPLATE.evenness)
    density = (areas / areas.mean()).clip(*TEMPLATE.areas) ** ((TEMPLATE.evenness - 1) / 2) * np.sqrt(surface.thinness)
    density = density / (1 + template.hidden)
    steps = spans(surface.points, pairs) * (density[pairs[:, 0]] + density[pairs[:, 1]]) / 2
    steps[template.joints.numbers] += TEMPLATE.joint
    paths = Paths(pairs, steps, len(areas))
    cells = paths.farthest(LARGE.nodes, int(lengths(surface.points).argmax()))
    found = paths.nearest_seeds(cells, [level.nodes for level in resolutions], FOLLOWED + 1)
    return {level: _Level(template, level, cells.seeds[: level.nodes], near) for level, near in zip(resolutions, found)}


def _inner_weights(regions: Regions, mesh: CleanMesh) -> np.ndarray:
    """The copies of a vertex on a seam give it their largest."""
    inner, kept = np.zeros((3, len(mesh.vertices))), mesh.number >= 0
    for weights, kind in zip(inner, ("fixed", "ignore", "stiff")):
        if kind in regions.weights:
            np.maximum.at(weights, mesh.number[kept], regions.weights[kind][kept])
    return inner % 1


def _stiff_pieces(mesh: CleanMesh, stiff: np.ndarray) -> list[np.ndarray]:
    if not stiff.any():
        return []
    piece = components(mesh.edges.ends[stiff[mesh.edges.ends].all(1)], len(stiff))
    return members(piece, np.bincount(piece) > 2)
