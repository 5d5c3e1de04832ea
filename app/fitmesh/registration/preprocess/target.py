"""The target, cleaned and sampled. Meshes and clouds come out alike."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.borders import Borders
from fitmesh.geometry.caching import cached
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.cloud import analyse
from fitmesh.geometry.contours import lofted
from fitmesh.geometry.edges import components
from fitmesh.geometry.geodesics import bridged
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.repair import clean
from fitmesh.geometry.samples import Samples, vertex_normals
from fitmesh.geometry.search import floats, spatial_order
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import REFLECTION, Similarity, principal_turn, unit_frame
from fitmesh.geometry.surface import area_vectors, lengths, spans, unit, vertex_areas, weld
from fitmesh.geometry.visibility import hidden_vertices, outer
from fitmesh.registration.parameters import LARGE, SMALL
from fitmesh.registration.preprocess.template import Template


@dataclass(frozen=True)
class Parameters:
    fewest_points: int = 10
    enough_points: int = 50_000  # A larger cloud is thinned to this, or to twice the source's vertices.
    closed: float = 0.025  # A cloud was seen from all sides when its border share and its mean normal are below this.
    long: float = 4.0  # A sliver that spans this many samples of the first stage gets points, however small its area.


TARGET = Parameters()
GOLDEN = 0x9E3779B97F4A7C15  # The multiplier of Fibonacci hashing.


@dataclass(frozen=True)
class Target:
    """In a frame of its own, of about unit size and along its principal axes, whatever the file's frame is."""

    shape: Shape  # What it was read from,
    number: np.ndarray  # and each of that mesh's vertices' number here, or -1.
    threads: int
    frame: Similarity  # From the file's coordinates to these.
    surface: Samples
    measured: Samples  # The points that draw the source. A mesh's vertices were measured; its faces only interpolate.
    hidden: np.ndarray  # (N,) whether a point of the surface cannot be seen from outside
    area: float  # Of the outer surface.
    noise: float
    borders: Borders  # Of a mesh.
    pairs: np.ndarray  # (E,2) neighbouring points
    repairs: list[str]
    genus: int = 0  # Of a mesh.
    is_cut: bool = False  # Whether a cloud that seems closed is taken to lack a part.
    known_cells: Cells | None = None
    reflection_of: Target | None = None  # Its cells and samples serve this one too.
    left_out: dict[str, float] = field(default_factory=dict)  # What of the scan is not here, and its share of the area.
    whole: Target | None = None  # The scan that this is a part of,
    kept: np.ndarray | None = None  # and which of that one's pieces it has.
    _samples: dict[int, Samples] = field(default_factory=dict, init=False)

    @property
    def is_cloud(self) -> bool:
        return self.surface.faces is None

    @property
    def share(self) -> float:
        """Of the scan's area."""
        return 1 - sum(self.left_out.values())

    @property
    def unmirrored(self) -> Target:
        return self.reflection_of or self

    @cached
    def priors(self) -> np.ndarray:
        """(N,) the chance that the source has a point."""
        return floats(1 - self.hidden / 2)

    @cached
    def pieces(self) -> np.ndarray:
        """(N,) each point's connected piece."""
        return components(self.pairs, len(self.hidden))

    @cached
    def piece_areas(self) -> np.ndarray:
        return np.bincount(self.pieces, self.surface.areas)

    @property
    def kept_pieces(self) -> np.ndarray:
        return np.ones(len(self.piece_areas), bool) if self.kept is None else self.kept

    @cached
    def is_open(self) -> bool:
        if self.is_cloud:
            return self.is_cut or self.is_wide_open
        return self.borders.are_cuts(self.surface.points, self.surface.normals, self.area)

    @cached
    def is_wide_open(self) -> bool:
        """As a scan is, which may hold hair or a hat. A model with one short border is whole but for that."""
        if not self.is_cloud:
            return self.borders.are_wide(self.surface.points, self.area)
        areas = self.surface.areas
        return bool(max(areas @ self.surface.rejected, lengths(areas @ self.surface.normals)) > TARGET.closed)

    @cached
    def cells(self) -> Cells:
        if self.reflection_of:
            return self.reflection_of.cells.mirrored()
        return self.known_cells or Cells.of(
            outer(self.surface, self.hidden), bridged(self.surface.points, self.pairs), self.is_open
        )

    @cached
    def crossings(self) -> Crossings:
        if self.surface.faces is None:
            return Crossings(np.zeros((0, 2), int), np.zeros((0, 3), int))
        return Crossings.of(self.surface.tree)

    def mirrored(self) -> Target:
        """In a frame that reflects the file's. Its faces still point outwards."""
        surface = self.surface.moved(REFLECTION)
        measured = surface if self.measured is self.surface else self.measured.moved(REFLECTION)
        return replace(self, frame=REFLECTION.after(self.frame), surface=surface, measured=measured, reflection_of=self)

    def samples(self, count: int) -> Samples:
        if count not in self._samples:
            other = self.reflection_of
            found = other.samples(count).moved(REFLECTION) if other else self.measured.sampled(count)
            self._samples[count] = found
        return self._samples[count]


def read_target(shape: Shape, most: int, threads: int) -> Target:
    """All of it. A cloud is thinned to about `most` points."""
    return _from_mesh(shape, threads) if len(shape.faces) else _from_cloud(shape, most, threads)


def as_target(template: Template) -> Target:
    """The source, in its own frame."""
    mesh, surface = template.mesh, template.even_surface
    parts = _filled(surface, mesh.faces), template.hidden, template.area, 0.0, template.borders, template.pairs
    return Target(
        template.shape, mesh.number, 1, mesh.frame, surface, *parts, [], mesh.genus, known_cells=template.cells
    )


def _from_mesh(shape: Shape, threads: int) -> Target:
    mesh = clean(shape, turned_to_axes=True)
    points, borders = floats(mesh.vertices), Borders.of(mesh.edges.border)
    areas, pairs = vertex_areas(points, mesh.faces), mesh.edges.with_diagonals(mesh.faces)
    surface = Samples.of(points, vertex_normals(points, mesh.faces), areas, borders.mask(len(points)), mesh.faces)
    measured, openings = _filled(surface, mesh.faces), borders.openings(points)
    hidden = hidden_vertices(surface, threads)
    area = float(areas @ (~hidden + 1e-6))
    parts = measured, hidden, area, 0.0, openings, pairs, mesh.repairs, mesh.genus
    return Target(shape, mesh.number, threads, mesh.frame, surface, *parts)


def _filled(surface: Samples, faces: np.ndarray) -> Samples:
    """The vertices, and points on each face that is so large or long that the first stage wants a sample on it."""
    vectors = area_vectors(surface.points, faces)
    shares = lengths(vectors) / lengths(vectors).sum()
    longest = np.maximum(spans(surface.points, faces[:, :2]), spans(surface.points, faces[:, 1:]))
    spacing = np.sqrt(lengths(vectors).sum() / SMALL.samples)
    large = (shares > 1 / SMALL.samples) | (longest > TARGET.long * spacing)
    if not large.any():
        return surface
    counts = np.ceil(large * shares * LARGE.samples).astype(int)
    face = np.repeat(np.arange(len(faces)), counts)
    weights = np.random.default_rng(0).dirichlet(np.ones(3), len(face))
    points = np.einsum("kc,kcd->kd", weights, surface.points[faces[face]])
    left = np.bincount(faces.ravel(), np.repeat(shares * ~large / 3, 3), len(surface.points))
    parts = (
        (surface.points, points),
        (surface.normals, unit(vectors[face])),
        (left, shares[face] / counts[face]),
        (surface.rejected, 0 * face),
    )
    numbers = np.r_[surface.numbers, faces[face, weights.argmax(1)]]
    return replace(Samples.of(*map(np.concatenate, parts)), numbers=numbers)  # type: ignore[call-arg]


def thinned(points: np.ndarray, most: int) -> np.ndarray:
    """The numbers of about so many, by a hash of their places. Scanners write in rows, and the order must not count."""
    if len(points) <= most:
        return np.arange(len(points))
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes = (hashes ^ hashes >> np.uint64(29) ^ column.view(f"u{column.itemsize}")) * np.uint64(GOLDEN)
    return np.flatnonzero(hashes < np.uint64(2**64 * most // len(points)))


def _from_cloud(shape: Shape, most: int, threads: int) -> Target:
    picks, fewest = thinned(shape.vertices, most), TARGET.fewest_points
    picks = picks[weld(shape.vertices[picks])[0]]
    if len(picks) == 1:
        raise InputError(f"{shape.name}: all of its points lie in one spot.")
    if len(picks) < fewest:
        raise InputError(f"{shape.name}: {len(picks)} distinct points are too few to fit to; it takes {fewest}.")
    points = shape.vertices[picks].astype(np.float64)
    turn = principal_turn(points)
    low, high = np.percentile(turn(points), [1, 99], axis=0)  # A few wild points must not set the size.
    frame = unit_frame(np.stack([low, high]) if (high > low).any() else turn(points)).after(turn)
    points = floats(frame(points).clip(-1e6, 1e6))
    points = points[spatial_order(points, threads)]
    repairs = ["filled the gaps between its outlines"] * ((filled := lofted(points)) is not points)
    if repairs:
        points = filled[thinned(filled, most)]
        points = points[spatial_order(points, threads)]
    cloud = analyse(points, threads)
    surface = Samples.of(points[cloud.kept], cloud.normals, cloud.areas, cloud.border)
    dropped = 1 - len(cloud.kept) / len(points)
    repairs += [f"left out {dropped:.1%} of its points as outliers"] if round(dropped, 3) else []
    borders, area = Borders.of(np.zeros((0, 2), np.int32)), cloud.areas @ ~cloud.hidden
    parts = surface, surface, cloud.hidden, float(area), cloud.noise, borders, cloud.pairs, repairs
    return Target(shape, np.zeros(0, int), threads, frame, *parts)
