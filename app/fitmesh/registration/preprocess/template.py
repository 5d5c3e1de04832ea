"""The source, prepared once for any number of targets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.deformation.graph import FOLLOWED, DeformationGraph
from fitmesh.errors import InputError
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.caching import cached
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.clutter import APART
from fitmesh.geometry.edges import components
from fitmesh.geometry.geodesics import Paths, bridged
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.isometries import CellMap, Isometries
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.repair import CleanMesh, clean
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.search import floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import lengths, spans, vertex_areas
from fitmesh.geometry.visibility import hidden_vertices, outer
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import LARGE, MIDDLE, SMALL, Resolution
from fitmesh.registration.records import Regions
from fitmesh.registration.threads import thread_count


@dataclass(frozen=True)
class Parameters:
    # A template is dense where its detail matters, so a vertex weighs as its area to this power, which is below 1.
    evenness: float = 0.7
    areas: tuple[float, float] = (0.02, 4)  # Outside these multiples of the mean, an area moves no more nodes.
    loose: float = 0.05  # A separate piece below this share of the area rides along, unless all are small.
    coarse: float = 6.0  # Edges that span this many of the search's samples leave much of the surface without a vertex.
    stiff: float = 3000.0  # How many times firmer a stiff region is.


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
    stiff: list[np.ndarray]  # The vertices of each connected stiff region.
    loose: list[np.ndarray]  # The vertices of each piece that rides along.
    pieces: int  # How many separate pieces are fitted.
    threads: int  # Half of the fit's, since the target is prepared meanwhile.

    @cached
    def even_surface(self) -> Samples:
        """Weighted by area alone, as a target's is."""
        surface, faces = self.surface, self.mesh.faces
        return Samples.of(surface.points, surface.normals, vertex_areas(surface.points, faces), surface.rejected, faces)

    @cached
    def hidden(self) -> np.ndarray:
        """(N,) whether a vertex cannot be seen from outside."""
        return hidden_vertices(self.surface, self.threads)

    @cached
    def area(self) -> float:
        """Of the outer surface."""
        return float(vertex_areas(self.surface.points, self.mesh.faces) @ (~self.hidden + 1e-6))

    @cached
    def is_open(self) -> bool:
        return self.borders.are_wide(self.surface.points, self.area)

    @cached
    def cells(self) -> Cells:
        return Cells.of(outer(self.surface, self.hidden), self.pairs, self.is_open)

    @cached
    def symmetries(self) -> list[CellMap]:
        """The maps of the cells onto themselves that distort least, after the identity."""
        return Isometries(self.cells, self.cells).likeliest()[1:]

    @cached
    def crossings(self) -> Crossings:
        return Crossings.of(self.surface.tree)

    @cached
    def hosts(self) -> np.ndarray:
        """For each of the file's vertices, its inner one, or the nearest if the inner mesh lacks it."""
        hosts, rest = self.mesh.number.copy(), self.surface
        if (lost := hosts < 0).any():
            points = self.mesh.frame(self.shape.vertices[lost]).clip(-1e6, 1e6)
            hits = rest.tree.nearest(points, np.zeros_like(points), 0.0)
            hosts[lost] = rest.tree.corners(hits)[np.arange(len(points)), hits.weights.argmax(1)]
        return hosts

    @cached
    def is_loose(self) -> np.ndarray:
        return np.isin(self.surface.numbers, np.concatenate([[], *self.loose]))

    @cached
    def _levels(self) -> dict[Resolution, _Level]:
        return _levels(self)

    def graph(self, resolution: Resolution) -> DeformationGraph:
        return self._levels[resolution].graph

    def patches(self, resolution: Resolution) -> Patches:
        """Around samples of the outer surface."""
        return self._levels[resolution].patches


def prepare_template(source: Shape, regions: Regions, options: Options) -> Template:
    if not len(source.faces):
        raise InputError(f"{source.name}: the source has no faces. Only the target may be a point cloud.")
    if options.mirror is True and len(regions.fixed):
        raise InputError(
            f"{source.name}: its mirror image cannot keep regions.fixed in place. Leave out one of the two keys."
        )
    mesh, piece = _without_far_specks(source, regions)
    points = floats(mesh.vertices)
    areas, borders = vertex_areas(points, mesh.faces), Borders.of(mesh.edges.border)
    fixed, ignored, stiff = (_mask(mesh, region) for region in (regions.fixed, regions.ignore, regions.stiff))
    loose = _loose_pieces(piece, areas, fixed)
    for members in loose:
        ignored[members] = True
    ignored |= fixed
    if ignored.all():
        raise InputError(f"{source.name}: every vertex is fixed or ignored, so there is nothing to fit.")
    rejected = borders.mask(len(points)) | ignored
    surface = Samples.of(points, vertex_normals(points, mesh.faces), areas**TEMPLATE.evenness, rejected, mesh.faces)
    pairs = mesh.edges.with_diagonals(mesh.faces)
    return Template(
        shape=source,
        mesh=mesh,
        surface=surface,
        borders=borders.openings(points),
        pairs=bridged(points, pairs) if piece.any() else pairs,
        firmness=np.where(stiff, TEMPLATE.stiff, 1.0),
        fixed=np.flatnonzero(fixed).astype(np.int32),
        fixed_in_file=regions.fixed,
        ignored=ignored,
        stiff=_stiff_pieces(mesh, stiff & ~fixed),
        loose=loose,
        pieces=int(piece.max()) + 1 - len(loose),
        threads=max(thread_count(options) // 2, 1),
    )


def _without_far_specks(source: Shape, regions: Regions) -> tuple[CleanMesh, np.ndarray]:
    """The mesh and each vertex's piece. A far speck would set the source's size, and pass for the tip of a limb."""
    mesh = clean(source)
    if not (piece := components(mesh.edges.ends, len(mesh.vertices))).any():
        return mesh, piece
    points, areas = mesh.vertices, vertex_areas(mesh.vertices, mesh.faces)
    loose = _loose_pieces(piece, areas, _mask(mesh, regions.fixed))
    body = np.delete(points, np.concatenate([np.zeros(0, int), *loose]), axis=0)
    low, high = body.min(0), body.max(0)
    far = [
        members
        for members in loose
        if lengths(points[members] - points[members].clip(low, high)).min() > APART * lengths(high - low)
    ]
    if not far:
        return mesh, piece
    rest = clean(replace(source, faces=source.faces[~np.isin(mesh.number, np.concatenate(far))[source.faces].any(1)]))
    repairs = [*mesh.repairs, f"small pieces far from the rest ride along unfitted ({len(far):,})"]
    return replace(rest, repairs=repairs), components(rest.edges.ends, len(rest.vertices))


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
        seen = outer(template.surface, template.hidden)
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
        return DeformationGraph(template.surface, samples, template.firmness, template.hidden, self.seeds, self.nearest)

    @cached
    def patches(self) -> Patches:
        return Patches(self.samples, (self.template.area / self.resolution.samples) ** 0.5)


def _levels(template: Template) -> dict[Resolution, _Level]:
    """Nested graphs by geodesic farthest-point sampling, with the nodes as dense as the samples."""
    resolutions, surface, pairs = (SMALL, MIDDLE, LARGE), template.surface, template.pairs
    areas = surface.areas ** (1 / TEMPLATE.evenness)
    density = (areas / areas.mean()).clip(*TEMPLATE.areas) ** ((TEMPLATE.evenness - 1) / 2) * np.sqrt(surface.thinness)
    density = density / (1 + template.hidden)
    paths = Paths(pairs, spans(surface.points, pairs) * (density[pairs[:, 0]] + density[pairs[:, 1]]) / 2, len(areas))
    cells = paths.farthest(LARGE.nodes, int(lengths(surface.points).argmax()))
    found = paths.nearest_seeds(cells, [level.nodes for level in resolutions], FOLLOWED + 1)
    return {level: _Level(template, level, cells.seeds[: level.nodes], near) for level, near in zip(resolutions, found)}


def _mask(mesh: CleanMesh, region: np.ndarray) -> np.ndarray:
    mask, numbers = np.zeros(len(mesh.vertices), bool), mesh.number[region]
    mask[numbers[numbers >= 0]] = True
    return mask


def _loose_pieces(piece: np.ndarray, areas: np.ndarray, fixed: np.ndarray) -> list[np.ndarray]:
    share = np.bincount(piece, areas) / areas.sum()
    small = (share < TEMPLATE.loose * min(1, 3 * share.max())) & (np.bincount(piece, fixed) == 0)
    if share[small].sum() > 0.5:  # The mesh is made of small pieces.
        return []
    return _members(piece, small)


def _stiff_pieces(mesh: CleanMesh, stiff: np.ndarray) -> list[np.ndarray]:
    if not stiff.any():
        return []
    piece = components(mesh.edges.ends[stiff[mesh.edges.ends].all(1)], len(stiff))
    return _members(piece, np.bincount(piece) > 2)


def _members(piece: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    order, ends = np.argsort(piece, kind="stable"), np.cumsum(np.r_[0, np.bincount(piece)])
    return [order[ends[number] : ends[number + 1]] for number in np.flatnonzero(wanted)]
