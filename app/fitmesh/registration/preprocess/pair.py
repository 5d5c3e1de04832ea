"""A source and a target, before it is known how one lies on the other."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitmesh.energies.distances import PointConstraints
from fitmesh.errors import InputError
from fitmesh.geometry.caching import cached
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.colour_field import ColourField
from fitmesh.geometry.curves import arc_lengths
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import TriangleIndex, floats
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity, reflection
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import ICP, SMALL
from fitmesh.registration.preprocess.markings import Colours, SourceColours, colour_field
from fitmesh.registration.preprocess.subjects import opened, other_subjects, prepare_target
from fitmesh.registration.preprocess.target import Target, as_target
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Landmarks
from fitmesh.registration.threads import thread_count, thread_pool

FLAT = 0.04  # A flat surface bulges by less than this share of the root of its area; a half sphere bulges by 0.3.
UNITS = (1.0, 1000.0, 0.001, 100.0, 0.01, 10.0, 0.1, 25.4, 1 / 25.4)  # The ratios of common units of length.
PART = 10  # In one frame, one shape may be this many times smaller than the other.
APART = 50  # At this ratio of sizes, or this distance in diagonals, two shapes cannot share a frame.


@dataclass(frozen=True, eq=False)
class Pair:
    """The constraints' goals are in the target's own frame."""

    template: Template
    target: Target
    landmarks: PointConstraints | None
    previous: PointConstraints | None  # An earlier fit to begin from.
    prealigned: bool  # Whether the source stays where it is, instead of looking for a better place.
    threads: int
    painted: tuple[SourceColours, ColourField] | None = None
    is_cut: bool = False  # Whether flat caps, or a cloud's small holes, are taken for cuts.
    handicap: float = 0.0  # What the score adds, since this is the source's mirror image.
    signs: tuple[int, int, int] = 1, 1, 1  # Of the axes, between the two files' coordinate systems.
    device: Device = CPU  # Runs the trials.

    @property
    def source_samples(self) -> Samples:
        return self.template.graph(SMALL).samples

    @property
    def target_samples(self) -> Samples:
        return self.target.samples(SMALL.samples)

    @cached
    def as_given(self) -> Similarity:
        """Places the target on the source as their files do. A mirrored target is reflected where it stands."""
        placement = self.template.mesh.frame.after(Similarity(1.0, np.diag(self.signs))).after(
            self.target.frame.inverse()
        )
        flip = reflection(self.target.frame.rotation[:, 0], np.zeros(3))  # Across the file's x axis.
        return placement.after(flip) if self.target.frame.reflects else placement

    @cached
    def colours(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Of the points of the template's and the target's surface."""
        if self.painted is None:
            return None
        own, other = self.painted
        return own.at_vertices, other.nearest(self.target.surface.points, self.target.frame.inverse())

    @property
    def is_mirrored(self) -> bool:
        return self.target.reflection_of is not None

    @property
    def may_be_partial(self) -> bool:
        return self.may_be_part or self.target.is_open

    @cached
    def may_lack_partners(self) -> bool:
        """Whether the overlap has to be estimated."""
        return bool(self.may_be_partial or self.template.ignored.any() or len(self.target.piece_areas) > 1)

    @cached
    def may_be_part(self) -> bool:
        """Whether the source may be a part of the target: it is open, or the target is a crowd of pieces."""
        largest = np.sort(self.target.piece_areas)[-self.template.pieces.count :]
        return self.template.is_open or (largest.sum() < 0.5 and not self.target.is_cloud)

    def mirrored(self, handicap: float = 0.0) -> Pair:
        """Fitting the source to the target's mirror image is fitting the source's mirror image to the target."""
        return replace(self.onto(self.target.mirrored()), handicap=handicap)

    def onto(self, target: Target) -> Pair:
        """The same source on another view of the same scan."""
        change = target.frame.after(self.target.frame.inverse())
        landmarks, previous = (points and points.moved(change) for points in (self.landmarks, self.previous))
        return replace(self, target=target, landmarks=landmarks, previous=previous)

    def opened(self) -> Pair:
        """With the flat caps of both sides taken for cuts, or itself if there are none."""
        target, template = opened(self.target), self.template.opened  # Another thread may be at the template's.
        if template is self.template and target is self.target:
            return self
        return replace(self.onto(target), template=template, is_cut=True)

    def alternatives(self) -> list[Pair]:
        """Itself first, and then the other ways to see the two: with other pieces as the subject, and with cuts."""
        closed = [self, *map(self.onto, other_subjects(self.target, self.template))]
        return list(dict.fromkeys([*closed, *(pair.opened() for pair in closed)]))

    def onto_own_reflection(self) -> Pair:
        return Pair(
            self.template, as_target(self.template), None, None, False, self.threads, device=self.device
        ).mirrored()

    @cached
    def whole_scale(self) -> float:
        """Gives the target the source's area."""
        return (self.template.area / self.target.area) ** 0.5

    @cached
    def unit_scales(self) -> list[float]:
        """The target's scales if the files are true to size in common units, the likeliest first, as far as one shape
        could then be a part of the other."""
        least, most = 1 / PART if self.target.is_open else 0.8, PART if self.may_be_part else 1.25
        scales = (self.as_given.scale * unit for unit in UNITS)
        return [scale for scale in scales if least < scale / self.whole_scale < most]

    @cached
    def sides(self) -> tuple[float, ...]:
        """Both, if the target may be inside out: which side of a flat surface is its outside can only be guessed."""
        bulges = [
            surface.areas @ dots(surface.points - surface.centre, surface.normals) / area**0.5
            for surface, area in ((self.source_samples, self.template.area), (self.target_samples, self.target.area))
        ]
        return (1.0, -1.0) if min(bulges) < FLAT and self.target.is_open else (1.0,)

    @property
    def cells(self) -> tuple[Cells, Cells]:
        return self.template.cells, self.target.cells


def prepare_pair(
    template: Template,
    shape: Shape,
    landmarks: Landmarks | None,
    start: np.ndarray | None,
    options: Options,
    colours: Colours | None = None,
) -> Pair:
    threads = thread_count(options)
    with thread_pool(threads) as pool:
        # What the search will need of the two shapes is worked out side by side.
        graph = pool.submit(template.graph, SMALL)
        target = pool.submit(prepare_target, shape, template, max(threads - 1, 1)).result()
        list(pool.map(lambda side: side.cells, (target, template)))
        graph.result()
    pair = Pair(
        template,
        target,
        _on_inner_mesh(landmarks, template).moved(target.frame) if landmarks and landmarks.names else None,
        None if start is None else _all_over(start, template).moved(target.frame),
        options.align == "none" or template.is_anchored,
        threads,
        colours and (colours[0], colour_field(shape, colours[1], target.frame)),
    )
    if shape.space != template.shape.space:
        # A file that names no system counts as LPS but may be either, so nearness decides.
        pair = min(pair, replace(pair, signs=(-1, -1, 1)), key=_distance_as_given)
    given = pair.as_given
    if pair.prealigned and max(given.scale, 1 / given.scale, float(lengths(given.shift))) > APART:
        raise InputError(
            f"{shape.name}: it is far from the source, or of a very different size, but align=none and regions.fixed "
            "need both in one frame and unit."
        )
    return pair


def _distance_as_given(pair: Pair) -> float:
    points = pair.as_given(pair.target_samples.points).clip(-1e6, 1e6)
    return float(np.median(lengths(pair.template.surface.tree.nearest(points, 0 * points, 0.0).spots - points)))


def _on_inner_mesh(landmarks: Landmarks, template: Template) -> PointConstraints:
    mesh = template.mesh
    corners, weights = mesh.number[landmarks.corners], landmarks.weights.copy()
    lost = (corners < 0).any(1)  # These lie on a face or vertex that the repairs left out.
    if lost.any():
        closest = TriangleIndex(mesh.vertices, mesh.faces).closest(
            mesh.frame(landmarks.on(template.shape.vertices)[lost])
        )
        corners[lost], weights[lost] = mesh.faces[closest.faces], closest.weights
    shares = np.full(len(corners), 1 / max(len(landmarks.labels) - len(landmarks.curves), 1))
    for curve in landmarks.curves:
        spots = mesh.frame(landmarks.on(template.shape.vertices)[curve.rows])
        shares[curve.rows] = ICP.curves * arc_lengths(spots, curve.closed)[-1] / len(spots)
    return PointConstraints(corners.astype(np.int32), floats(weights), landmarks.points, shares, landmarks.curves)


def _all_over(positions: np.ndarray, template: Template) -> PointConstraints:
    """Constraints all over the source, from (N,3) positions of the file's vertices."""
    number, samples = template.mesh.number, template.graph(SMALL).samples
    inner = np.empty_like(template.mesh.vertices)
    inner[number[number >= 0]] = positions[number >= 0]
    return PointConstraints.at_vertices(samples.numbers, inner[samples.numbers], samples.areas)
