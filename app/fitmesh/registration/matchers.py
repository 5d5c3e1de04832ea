"""The ways in which a stage finds its correspondences: in both directions, weighted by the overlap."""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fitmesh.energies.interface import Correspondences
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import CPU, Device, on_host
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits, floats
from fitmesh.geometry.surface import rows
from fitmesh.registration.contact import are_buried
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.overlap import Votes
from fitmesh.registration.parameters import FINEST, ICP, NEAR, VERTEX_SAMPLES, Resolution
from fitmesh.registration.state import Registration, Scene

MEDIAN_MISS = NormalDist().inv_cdf(0.75)  # Of Gaussian noise, in standard deviations.


class Matcher:
    """Is asked once for each step of a stage, and keeps `overlap` and `noise` up to date. This one finds no pairs."""

    def __init__(self, start: Registration, resolution: Resolution, device: Device = CPU) -> None:
        self.overlap, self.noise = start.overlap, start.scene.noise

    def __call__(self, source: Samples, scale: float) -> list[Correspondences]:
        return []


class OnSamples(Matcher):
    """Between samples of the two surfaces, which is cheap, and will do while they are far apart."""

    is_near = False  # Whether every limb has had its chance to find a place.
    _hits: tuple[Hits | None, Hits | None]  # Of the last step, from which the next search starts.
    _certain = 1.0  # No partner on an open target is likelier than this.
    _outlying = ICP.outlying
    _from_source = 1.0  # The weight of the pairs that the source asks for.
    _either_side, _threads, _stride = False, 1, 1  # The other threads are busy with other hypotheses.

    def __init__(self, start: Registration, resolution: Resolution, device: Device = CPU) -> None:
        super().__init__(start, resolution, device)
        template = start.scene.pair.template
        self._scene, self._device = start.scene, device
        self._source, self._count = template.graph(resolution).samples, resolution.samples
        self._radius = self.radius(start.scene, resolution)
        self._is_stiff = device.array(template.firmness > 1) if template.stiff else None
        self._configure()
        self._probes = slice(None, None, self._stride)
        self._host_probes = self._source.part(self._probes, self._source.areas[self._probes])
        self._sample()

    @staticmethod
    def radius(scene: Scene, resolution: Resolution) -> float:
        """A sample stands for a disc of the surface."""
        return float(scene.pair.template.area / resolution.samples / np.pi) ** 0.5

    @classmethod
    def most_likely(cls, scene: Scene) -> float:
        """No partner has a higher chance."""
        return cls._certain if scene.pair.target.is_wide_open else 1.0

    @classmethod
    def lacking(cls, scene: Scene) -> Cells | None:
        """The target's cells, if a limb that it lacks is to be kept off the others."""
        return scene.pair.target.cells if cls.is_near and scene.pair.target.is_open else None

    def __call__(self, source: Samples, scale: float) -> list[Correspondences]:
        """In the search, a unit of difference in normals is worth a distance of one scale."""
        if self._scene.departure is not None:
            departure = self._device.array(rows(self._scene.departure, self._source.numbers))
            source = source.at(source.points - departure, source.normals)
        probes = source.part(self._probes, source.areas[self._probes]) if self._stride > 1 else source
        forth = Nearest.of(probes, self._target, scale, False, self._threads, self._hits[0], self._device)
        back = Nearest.of(self._points, source, scale, self._either_side, self._threads, self._hits[1], self._device)
        self._hits = forth.hits, back.hits
        medians = list(map(Nearest.median, (forth, back), self._chances))
        usuals = [max(self._outlying * median, FINEST) for median in medians]
        self._estimate(forth, back, medians, max(min(usuals), self._radius))
        pairs = self._weighted(forth, replace(back, cosines=abs(back.cosines)) if self._either_side else back, usuals)
        if self.overlap[1].share < self._sampled_share / 2:
            self._sample()
        return self._adjusted(pairs, source, scale)

    def _configure(self) -> None:
        pass

    def _searched(self) -> Samples:
        return self._points

    def _seeking(self, forth: Nearest, usual: float) -> np.ndarray:
        """The areas of the source's samples that seek a partner."""
        return forth.asking.areas * ~are_buried(forth, self._source, usual, self.is_near)

    def _estimate(self, forth: Nearest, back: Nearest, medians: list[float], usual: float) -> None:
        if self._scene.pair.may_lack_partners:
            own, others = _votes(forth, usual, self._stride), _votes(back, usual, self._scene.area_ratio)
            source, target = self.overlap
            self.overlap = source.estimated(own, others, self.lacking(self._scene)), target.estimated(others, own)
            self._read_chances()

    def _adjusted(self, pairs: list[Correspondences], source: Samples, scale: float) -> list[Correspondences]:
        """A stiff region cannot follow detail. If its pull outgrew the softening skin, it would slide elsewhere."""
        if self._is_stiff is None:
            return pairs
        factor = min(scale / NEAR, 1) ** 2
        return [
            replace(found, weights=found.weights * factor ** self._is_stiff[found.corners[:, 0]]) for found in pairs
        ]

    def _weighted(self, forth: Nearest, back: Nearest, usuals: list[float]) -> list[Correspondences]:
        device, probes = self._device, forth.asking
        areas = self._seeking(forth, usuals[0]) * (1 - probes.rejected), back.asking.areas
        factors = self._stride * self._from_source, self._scene.area_ratio
        ends = (probes.points, forth.hits.spots), (back.hits.spots, back.asking.points)
        results: list[Any] = []
        for side, found in enumerate((forth, back)):
            weights, offsets = device.empty_array(len(found.distances)), device.empty_array(len(found.distances), 3)
            device.native.weights(
                usual=usuals[side],
                factor=factors[side],
                radius=self._radius,
                areas=areas[side],
                chances=self._chances[side],
                distances=found.distances,
                cosines=found.cosines,
                rejected=found.rejected,
                on_source=ends[side][0],
                on_target=ends[side][1],
                normals=found.hits.normals,
                weights=weights,
                offsets=offsets,
            )
            results.append((weights, offsets))
        (own, own_offsets), (other, other_offsets) = results
        return [back.from_target(other, other_offsets, usuals[1]), forth.from_source(own, own_offsets, usuals[0])]

    def _sample(self) -> None:
        self._sampled_share, self._host_points = (
            self.overlap[1].share,
            self._scene.samples(self._count, self.overlap[1]),
        )
        self._points = on_device(self._host_points, self._device)
        self._target, self._hits = self._searched(), (None, None)
        self._read_chances()

    def _read_chances(self) -> None:
        source, target = self.overlap
        most = self.most_likely(self._scene)
        self._chances = [
            self._device.array(most * chances)
            for chances in (source.at(self._host_probes), target.at(self._host_points))
        ]


class OnScan(OnSamples):
    """Once the source is near, far pairs on an open target let go, since they lie on hair or a hat."""

    is_near, _certain = True, ICP.certain


class OnTriangles(OnScan):
    """To exact spots on the other surface. The source's own pairs count for little, so a quarter as many will do."""

    _from_source = ICP.from_source

    def _configure(self) -> None:
        pair = self._scene.pair
        self._radius, self._either_side = 0.0, pair.target.is_cloud
        self._stride = 4 * len(self._source.points) // self._count + 1
        self._threads = pair.threads

    def _searched(self) -> Samples:
        return on_device(self._scene.surface, self._device)

    def _seeking(self, forth: Nearest, usual: float) -> np.ndarray:
        return forth.asking.areas


class OnFrame(OnTriangles):
    """For a rest shape that has the scan's own features. The few pairs that are far show where those have gone, so they
    keep their weight, and more points keep the noise from sliding a soft graph."""

    _outlying = 4 * ICP.outlying

    def _configure(self) -> None:
        self._count, self._least = 2 * VERTEX_SAMPLES, np.inf
        super()._configure()

    def _estimate(self, forth: Nearest, back: Nearest, medians: list[float], usual: float) -> None:
        """Detail that the source is too coarse for counts as noise, and fewer points average out less of it."""
        super()._estimate(forth, back, medians, usual)
        self._least = min(self._least, medians[1] / MEDIAN_MISS)
        self.noise = max(self._scene.noise, self._least) * (self._count / len(back.distances)) ** 0.5

    def _adjusted(self, pairs: list[Correspondences], source: Samples, scale: float) -> list[Correspondences]:
        return _on_curved_faces(super()._adjusted(pairs, source, scale), source, self._device)


class OnFreeVertices(OnTriangles):
    """With enough of the target's points for every vertex, and to the curved surface. The overlap stays as it is."""

    def _configure(self) -> None:
        self._count = max(VERTEX_SAMPLES, 2 * len(self._source.points))
        super()._configure()

    def _estimate(self, forth: Nearest, back: Nearest, medians: list[float], usual: float) -> None:
        """A mesh has no measured noise. What the fit cannot reach stands in for it: flat faces, and finer detail."""
        if not self._scene.pair.target.is_cloud:
            self.noise = min(self.noise or np.inf, medians[1] / MEDIAN_MISS)

    def _adjusted(self, pairs: list[Correspondences], source: Samples, scale: float) -> list[Correspondences]:
        return _on_curved_faces(pairs, source, self._device)


def _on_curved_faces(pairs: list[Correspondences], source: Samples, device: Device) -> list[Correspondences]:
    """Moves the source's spots from its flat triangles towards the smooth surface that its normals imply.

    Flat triangles that pass through a smooth scan's points would put their corners outside it, and slide to where
    they fit best. A target may be faceted like the source, so a regression says how much of the bulge it shows.
    """
    (found, rest), count = pairs, len(pairs[0].corners)
    offsets, normals, theirs = device.empty_array(3, count, 3)
    device.native.curved_faces(
        vertices=source.points,
        vertex_normals=source.normals,
        corners=found.corners,
        barycentric=found.barycentric,
        weights=found.robust("cauchy"),
        offsets=found.offsets,
        normals=found.normals,
        target_normals=found.target_normals,
        partial_sums=device.partial_sums(),
        share=device.empty_array(1),
        new_offsets=offsets,
        new_normals=normals,
        new_target_normals=theirs,
    )
    return [replace(found, offsets=offsets, normals=normals, target_normals=theirs), rest]


def _votes(found: Nearest, usual: float, factor: float) -> Votes:
    arrays = found.asking.numbers, rows(found.asked.numbers, found.corners[:, 0]), found.asking.areas, found.distances
    asking, landed, areas, distances = (np.ascontiguousarray(on_host(array)) for array in arrays)
    close = np.exp(-np.minimum((distances / usual) ** 2, 50))
    return Votes(asking, landed, floats(factor * areas), floats(close), on_host(found.rejected))
