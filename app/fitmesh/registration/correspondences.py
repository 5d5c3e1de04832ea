"""Closest-point correspondences in both directions, weighted by the overlap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fitmesh.energies.interface import Correspondences
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import CPU, Device, on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits
from fitmesh.geometry.surface import rows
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
        device: Device = CPU,
    ) -> Nearest:
        hits = asked.tree.nearest(asking.points, asking.normals, normal_weight, either_side, threads, near)
        count, elements, empty = len(asking.points), asked.tree.elements, device.empty_array
        given = elements, hits.elements, asked.rejected, hits.weights, asking.points, asking.normals, hits.spots
        measures = empty(count, elements.shape[1], kind="int32"), empty(count), empty(count), empty(count, kind="bool")
        device.run("measures", count, *given, hits.normals, *measures, batch=elements.shape[1])
        return cls(asking, asked, hits, *measures)

    def median(self, chances: Any) -> float:
        """The median distance of the pairs that are likelier than not to lie within the overlap."""
        counts = ~self.rejected & (chances > 0.5)
        if not isinstance(counts, np.ndarray):  # Indexing by a mask would wait for the GPU once more.
            return float(self.distances.masked_fill(~counts, np.nan).nanmedian().nan_to_num())
        distances = self.distances[counts]
        middle = (len(distances) - 1) // 2
        return float(np.partition(distances, middle)[middle]) if len(distances) else 0.0

    def from_target(self, weights: Any, offsets: Any, usual: float) -> Correspondences:
        """Where the target asked."""
        corners, hits = rows(self.asked.numbers, self.corners), self.hits
        barycentric, theirs = hits.weights[:, : corners.shape[1]], self.asking.normals
        return Correspondences(corners, barycentric, offsets, hits.normals, theirs, weights, self.distances, usual)

    def from_source(self, weights: Any, offsets: Any, usual: float) -> Correspondences:
        """Where the source asked."""
        corners, normals, whole = self.asking.numbers[:, None], self.hits.normals, self.distances[:, None] ** 0
        return Correspondences(corners, whole, offsets, normals, normals, weights, self.distances, usual)


class Matcher:
    """Finds the correspondences for each step of one stage, and keeps `overlap` and `noise` up to date."""

    _hits: tuple[Hits | None, Hits | None]  # Of the last step, from which the next search starts.

    def __init__(self, start: Registration, stage: Stage, device: Device = CPU) -> None:
        self.overlap, self._scene, self._stage, self._device = start.overlap, start.scene, stage, device
        pair, self.noise = start.scene.pair, start.scene.noise
        # On samples the threads are busy with other hypotheses, and on a graph one of them still works ahead.
        self._threads = max(pair.threads - bool(stage.nodes), 1) if stage.exact else 1
        if not stage.nodes:
            self._stage = replace(stage, samples=max(stage.samples, 2 * len(pair.template.surface.points)))
        self._source = pair.template.graph(stage).samples if stage.nodes else pair.template.surface
        # On triangles the source's own pairs count for little, so a quarter as many will do.
        stride = 4 * len(self._source.points) // self._stage.samples + 1
        self._probes = slice(None, None, stride if stage.exact else 1)
        self._host_probes = self._source.part(self._probes, self._source.areas[self._probes])
        # A sample stands for a disc of the surface.
        self._radius = 0.0 if stage.exact else (pair.template.area / stage.samples / np.pi) ** 0.5
        self._is_stiff = device.array(pair.template.firmness > 1) if stage.nodes and pair.template.stiff else None
        self._sample()

    def __call__(self, source: Samples, scale: float) -> list[Correspondences]:
        """In the search, a unit of difference in normals is worth a distance of one scale."""
        either_side = self._stage.exact and self._scene.pair.target.is_cloud
        if self._scene.departure is not None:
            departure = self._device.array(rows(self._scene.departure, self._source.numbers))
            source = source.at(source.points - departure, source.normals)
        probes = source.part(self._probes, source.areas[self._probes])
        forth = Nearest.of(probes, self._target, scale, False, self._threads, self._hits[0], self._device)
        back = Nearest.of(self._points, source, scale, either_side, self._threads, self._hits[1], self._device)
        self._hits = forth.hits, back.hits
        medians = list(map(Nearest.median, (forth, back), self._chances))
        usuals = [max(ICP.outlying * median, FINE.scales[1]) for median in medians]
        if self._stage.nodes:
            if self._scene.pair.may_be_partial or self._scene.pair.template.ignored.any():
                self._estimate_overlap(forth, back, max(min(usuals), self._radius))
        elif not self._scene.pair.target.is_cloud:
            # A mesh has no measured noise. What the fit cannot reach stands in for it: flat faces, and finer detail.
            self.noise = min(self.noise or np.inf, medians[1] / NormalDist().inv_cdf(0.75))
        pairs = self._weighted(forth, replace(back, cosines=abs(back.cosines)) if either_side else back, usuals)
        if self._is_stiff is not None:
            pairs = [_easy_on_stiff(found, self._is_stiff, scale) for found in pairs]
        if not self._stage.nodes:
            pairs[0] = _on_curved_faces(pairs[0], source, self._device)
        if self.overlap[1].share < self._sampled_share / 2:
            self._sample()
        return pairs

    def _weighted(self, forth: Nearest, back: Nearest, usuals: list[float]) -> list[Correspondences]:
        device, probes = self._device, forth.asking
        areas = probes.areas * (1 - probes.rejected), back.asking.areas
        factors = self._probes.step * (ICP.from_source if self._stage.exact else 1), self._scene.area_ratio
        ends = (probes.points, forth.hits.spots), (back.hits.spots, back.asking.points)
        results = []
        for side, found in enumerate((forth, back)):
            count, settings = len(found.distances), np.array([usuals[side], factors[side], self._radius])
            given = areas[side], self._chances[side], found.distances, found.cosines, found.rejected, *ends[side]
            results.append((device.empty_array(count), device.empty_array(count, 3)))
            device.run("weights", count, settings, *given, found.hits.normals, *results[-1])
        return [back.from_target(*results[1], usuals[1]), forth.from_source(*results[0], usuals[0])]

    def _sample(self) -> None:
        scene, self._sampled_share = self._scene, self.overlap[1].share
        points = scene.samples(self._stage, self.overlap[1])
        self._host_points, self._points = points, on_device(points, self._device)
        self._target = on_device(scene.surface, self._device) if self._stage.exact else self._points
        self._hits = None, None
        self._read_chances()

    def _estimate_overlap(self, forth: Nearest, back: Nearest, usual: float) -> None:
        source, target = (
            old.estimated(
                *map(on_host, (found.asking.numbers, found.asking.areas, found.distances / usual, found.rejected))
            )
            for old, found in zip(self.overlap, (forth, back))
        )
        self.overlap = source, target
        self._read_chances()

    def _read_chances(self) -> None:
        source, target = self.overlap
        most = ICP.certain if self._scene.pair.target.is_open and self._stage.nodes != FROM_AFAR.nodes else 1.0
        self._chances = [
            self._device.array(most * chances)
            for chances in (source.at(self._host_probes), target.at(self._host_points))
        ]


def _easy_on_stiff(pairs: Correspondences, is_stiff: Any, scale: float) -> Correspondences:
    """A stiff region cannot follow detail. If its pull outgrew the softening skin, it would slide elsewhere."""
    factor = min(scale / FROM_NEAR.scales[0], 1) ** 2
    return replace(pairs, weights=pairs.weights * factor ** is_stiff[pairs.corners[:, 0]])


def _on_curved_faces(pairs: Correspondences, source: Samples, device: Device) -> Correspondences:
    """Moves the source's spots from its flat triangles towards the smooth surface that its normals imply.

    Flat triangles that pass through a smooth scan's points would put their corners outside it, and slide to where they
    fit best. A target may also be faceted like the source, so a regression says how much of the bulge it shows.
    """
    count = len(pairs.corners)
    given = pairs.corners, pairs.barycentric, pairs.robust("cauchy"), pairs.offsets, pairs.normals, pairs.target_normals
    moved = device.empty_array(3, count, 3)
    device.run("curved_faces", count, source.points, source.normals, *given, device.empty_array(1), *moved)
    offsets, normals, theirs = moved
    return replace(pairs, offsets=offsets, normals=normals, target_normals=theirs)
