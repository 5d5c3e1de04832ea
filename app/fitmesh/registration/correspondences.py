"""Closest-point correspondences in both directions, weighted by the overlap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fitmesh.energies.interface import Correspondences
from fitmesh.geometry.curved_faces import bulges
from fitmesh.geometry.devices import CPU, Device
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits
from fitmesh.geometry.surface import dots, lengths, rows
from fitmesh.registration.overlap import posterior
from fitmesh.registration.parameters import FINE, FROM_AFAR, FROM_NEAR, ICP, Stage
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Nearest:
    """For each point of `asking`, the nearest spot of `asked` by position and normal. Arrays, or tensors on a GPU."""

    asking: Samples
    asked: Samples
    hits: Hits
    corners: Any
    distances: Any
    cosines: Any  # Between the two normals.
    rejected: Any  # Whether the spot lies on a border.

    @classmethod
    def of(
        cls,
        asking: Samples,
        asked: Samples,
        normal_weight: float,
        either_side: bool = False,
        threads: int = 1,
        near: Hits | None = None,
    ) -> Nearest:
        hits = asked.tree.nearest(asking.points, asking.normals, normal_weight, either_side, threads, near)
        corners = asked.tree.corners(hits)
        marks = asked.rejected[corners]
        rejected = (dots(marks, hits.weights) if marks.shape[1] == 3 else marks[:, 0]) > 0.99
        return cls(
            asking,
            asked,
            hits,
            corners,
            lengths(hits.spots - asking.points),
            dots(hits.normals, asking.normals),
            rejected,
        )

    def median(self, chances: Any) -> float:
        """The median distance of the pairs that are likelier than not to lie within the overlap."""
        distances = self.distances[~self.rejected & (chances > 0.5)]
        if not len(distances):
            return 0.0
        middle = (len(distances) - 1) // 2
        return float(
            np.partition(distances, middle)[middle] if isinstance(distances, np.ndarray) else distances.median()
        )

    def from_target(self, weights: Any, usual: float) -> Correspondences:
        """Where the target asked."""
        asking, hits = self.asking, self.hits
        barycentric = hits.weights[:, : self.corners.shape[1]]
        offsets = hits.spots - asking.points
        return Correspondences(
            self.asked.numbers[self.corners],
            barycentric,
            offsets,
            hits.normals,
            asking.normals,
            weights,
            self.distances,
            usual,
        )

    def from_source(self, weights: Any, usual: float) -> Correspondences:
        """Where the source asked."""
        asking, hits = self.asking, self.hits
        offsets, whole = asking.points - hits.spots, 0 * hits.weights[:, :1] + 1
        return Correspondences(
            asking.numbers[:, None], whole, offsets, hits.normals, hits.normals, weights, self.distances, usual
        )


class Matcher:
    """Finds the correspondences for each step of one stage, and keeps `overlap` and `noise` up to date."""

    _hits: tuple[Hits | None, Hits | None]  # Of the last step, from which the next search starts.

    def __init__(self, start: Registration, stage: Stage, device: Device = CPU) -> None:
        self.overlap, self._scene, self._stage, self._device = start.overlap, start.scene, stage, device
        pair, self.noise = start.scene.pair, start.scene.noise
        self._threads = pair.threads if stage.exact else 1  # Until then the threads are busy with other hypotheses.
        if not stage.nodes:
            self._stage = replace(stage, samples=max(stage.samples, 2 * len(pair.template.surface.points)))
        self._source = pair.template.graph(stage).samples if stage.nodes else pair.template.surface
        # On triangles the source's own pairs count for little, so a quarter as many will do.
        stride = 4 * len(self._source.points) // self._stage.samples + 1
        self._probes = slice(None, None, stride if stage.exact else 1)
        # A sample stands for a disc of the surface.
        self._radius = 0.0 if stage.exact else (pair.template.area / stage.samples / np.pi) ** 0.5
        self._sample()

    def __call__(self, source: Samples, scale: float) -> list[Correspondences]:
        weight, either_side = ICP.normal_search * scale, self._stage.exact and self._scene.pair.target.is_cloud
        if self._scene.departure is not None:
            departure = self._device.array(rows(self._scene.departure, self._source.numbers))
            source = source.at(source.points - departure, source.normals)
        probes = source.part(self._probes, source.areas[self._probes] * self._probes.step)
        forth = Nearest.of(probes, self._target, weight, False, self._threads, self._hits[0])
        back = Nearest.of(self._points, source, weight, either_side, self._threads, self._hits[1])
        self._hits = forth.hits, back.hits
        medians = list(map(Nearest.median, (forth, back), self._chances))
        usuals = [max(ICP.outlying * median, FINE.scales[1]) for median in medians]
        if self._stage.nodes:
            if self._scene.pair.may_be_partial or self._scene.pair.template.ignored.any():
                self._estimate_overlap(forth, back, max(min(usuals), self._radius))
        elif not self._scene.pair.target.is_cloud:
            # A mesh has no measured noise. What the fit cannot reach stands in for it: flat faces, and finer detail.
            self.noise = min(self.noise or np.inf, medians[1] / NormalDist().inv_cdf(0.75))
        facing = forth.cosines, abs(back.cosines) if either_side else back.cosines
        forth_weights, back_weights = (
            found.asking.areas * ~found.rejected * cosines.clip(0) ** 2 * posterior(chances, found.distances / usual)
            for found, cosines, chances, usual in zip((forth, back), facing, self._chances, usuals)
        )
        forth_weights *= (1 - probes.rejected) * (ICP.from_source if self._stage.exact else 1)
        pairs = [
            back.from_target(back_weights * self._scene.area_ratio, usuals[1]),
            forth.from_source(forth_weights, usuals[0]),
        ]
        if self._stage.nodes and self._scene.pair.template.stiff:
            pairs = [_easy_on_stiff(found, self._scene.pair.template.firmness > 1, scale) for found in pairs]
        if not self._stage.nodes:
            pairs[0] = _on_curved_faces(pairs[0], source)
        elif not self._stage.exact:
            pairs = [_on_discs(found, self._radius) for found in pairs]
        if self.overlap[1].share < self._sampled_share / 2:
            self._sample()
        return pairs

    def _sample(self) -> None:
        scene, self._sampled_share = self._scene, self.overlap[1].share
        points = scene.samples(self._stage, self.overlap[1])
        self._host_points, self._points = points, self._device.samples(points)
        self._target = self._device.samples(scene.surface) if self._stage.exact else self._points
        self._hits = None, None
        self._read_chances()

    def _estimate_overlap(self, forth: Nearest, back: Nearest, usual: float) -> None:
        source, target = (
            old.estimated(found.asking, found.distances / usual, found.rejected)
            for old, found in zip(self.overlap, (forth, back))
        )
        self.overlap = source, target
        self._read_chances()

    def _read_chances(self) -> None:
        source, target = self.overlap
        most = ICP.certain if self._scene.pair.target.is_open and self._stage.nodes != FROM_AFAR.nodes else 1.0
        self._chances = [
            self._device.array(most * chances)
            for chances in (source.at(self._source)[self._probes], target.at(self._host_points))
        ]


def _easy_on_stiff(pairs: Correspondences, is_stiff: np.ndarray, scale: float) -> Correspondences:
    """A stiff region cannot follow detail. If its pull outgrew the softening skin, it would slide elsewhere."""
    factor = min(scale / FROM_NEAR.scales[0], 1) ** 2
    return replace(pairs, weights=pairs.weights * np.where(is_stiff[pairs.corners[:, 0]], factor, 1))


def _on_discs(pairs: Correspondences, radius: float) -> Correspondences:
    """Measures to the nearest spot of each sample's disc, so that the spacing of the samples pulls nothing sideways."""
    along = pairs.offsets - dots(pairs.offsets, pairs.normals)[:, None] * pairs.normals
    return replace(pairs, offsets=pairs.offsets - along * (radius / np.maximum(lengths(along), radius))[:, None])


def _on_curved_faces(pairs: Correspondences, source: Samples) -> Correspondences:
    """Moves the source's spots from its flat triangles towards the smooth surface that its normals imply.

    Flat triangles that pass through a smooth scan's points would put their corners outside it, and slide to where they
    fit best. A target may also be faceted like the source, so a regression says how much of the bulge it shows.
    """
    heights, means, smooth = bulges(
        rows(source.points, pairs.corners), rows(source.normals, pairs.corners), pairs.barycentric
    )
    varying = pairs.robust("cauchy") * (heights - means)
    share = min(max(-float(varying @ dots(pairs.offsets, pairs.normals)) / (float(varying @ heights) + 1e-30), 0), 1)
    offsets, bend = pairs.offsets + (share * heights)[:, None] * pairs.normals, smooth - pairs.normals
    # The target's normal is that of a face or of a vertex. One of a vertex is compared with the source's smooth normal.
    facing = dots(pairs.target_normals, pairs.normals)
    is_smooth = abs(dots(pairs.target_normals, smooth)) > abs(facing) * lengths(smooth)
    theirs = pairs.target_normals - (is_smooth * (1 - share) * facing / (abs(facing) + 1e-12))[:, None] * bend
    normals, theirs = (part / (lengths(part)[:, None] + 1e-12) for part in (pairs.normals + share * bend, theirs))
    return replace(pairs, offsets=offsets, normals=normals, target_normals=theirs)
