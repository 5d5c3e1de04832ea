"""Draws features to features: ridges and creases by their curvature, and markings by their colour."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import dots, lengths, rows
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.options import FeatureOptions
from fitmesh.registration.parameters import COARSE, ICP, Stage
from fitmesh.registration.state import Registration

WIDER = 16  # Colours are also compared after this many more blurs, which reaches 4 times as far.


@dataclass(frozen=True)
class Feature:
    """A number at each sample of a surface, and its gradient."""

    samples: Samples
    values: np.ndarray
    gradients: np.ndarray

    @classmethod
    def of(cls, patches: Patches, values: np.ndarray, blurs: int) -> Feature:
        values = patches.blurred(values, blurs)
        return cls(patches.samples, values, patches.gradients(values))

    def steepest(self, weights: np.ndarray) -> Feature:
        """The half of the samples where it changes fastest."""
        slopes = lengths(self.gradients) * (weights > 0)
        picks = np.flatnonzero(slopes > np.median(slopes))
        return Feature(self.samples.part(picks, weights[picks]), self.values[picks], self.gradients[picks])


@dataclass(frozen=True)
class FeatureAgreement:
    """The squared difference of a feature between nearest points, linearised by its gradient as in optical flow.

    A regression takes the source's values to the target's, and the weight is the share of the variance that it
    explains. So other lighting does no harm, and a chequered template is not drawn to a scan's own colours.
    """

    source: Feature
    target: Feature
    reach: float  # How far a gradient holds.
    weight: float  # Times the squared scale.
    device: Device

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        source, target, numbers = self.source, self.target, self.source.samples.numbers
        points, normals = map(on_host, iteration.deformation.oriented(numbers))
        found = Nearest.of(source.samples.at(points, normals), target.samples, self.reach)
        gradients, partners = rows(target.gradients, found.corners[:, 0]), found.corners[:, 0]
        seen = target.values[partners] + dots(gradients, points - found.hits.spots)
        weights = source.samples.areas * ~found.rejected * found.cosines.clip(0) ** 2
        weights = weights * robust_weights(found.distances / self.reach, "cauchy") + 1e-20
        shares = weights / weights.sum()
        here, there = source.values - shares @ source.values, seen - shares @ seen
        spread, variance = (float(shares @ side**2) + 1e-6 for side in (here, there))
        correlation = max(float(shares @ (here * there)), 0) / (spread * variance) ** 0.5
        misses = there - here * (variance / spread) ** 0.5
        weights *= robust_weights(misses / (ICP.outlying * np.median(abs(misses)) + 1e-3), "cauchy")
        weights *= self.weight * iteration.scale**2 * correlation**2 / variance
        turned = np.einsum("kab,kb->ka", iteration.deformation.transforms(numbers), source.gradients)
        gradients = (gradients + (variance / spread) ** 0.5 * turned) / 2
        slopes = lengths(gradients) + 1e-9
        along = gradients / slopes[:, None]
        offsets = along * (misses / slopes).clip(-self.reach, self.reach)[:, None]
        parts = numbers[:, None], np.ones((len(numbers), 1)), offsets, along, weights * slopes**2, 0 * weights
        yield Residuals(*map(self.device.array, parts))


def shared_features(
    start: Registration, stage: Stage, options: FeatureOptions, device: Device
) -> Iterator[FeatureAgreement]:
    """Curvature acts on the graph alone, since free vertices have a bending term. A cloud's is mostly noise."""
    pair, template = start.scene.pair, start.scene.pair.template
    curvature, colours = (
        options.curvature * (stage.nodes and not pair.target.is_cloud),
        pair.colours if options.colour else None,
    )
    if not curvature and colours is None:
        return
    here = template.patches
    there = Patches(start.scene.samples(COARSE, start.overlap[1]), here.width)
    numbers = here.samples.numbers
    weights = here.samples.areas * start.overlap[0].at(here.samples) * ~(template.hidden | template.ignored)[numbers]

    def term(own: np.ndarray, other: np.ndarray, blurs: int, weight: float) -> Iterator[FeatureAgreement]:
        source = Feature.of(here, own, blurs).steepest(weights)
        if len(source.values):
            yield FeatureAgreement(source, Feature.of(there, other, blurs), 2 * here.width * blurs**0.5, weight, device)

    if curvature:
        own, other = (np.tanh(2 * side.curvature()) for side in (here, there))
        yield from term(own, other, 1, ICP.curvature * curvature)
    if colours is not None:
        own, other = (paint[side.samples.numbers] for paint, side in zip(colours, (here, there)))
        for channel in range(3):
            for blurs in (1, WIDER) if stage.nodes else (1,):
                yield from term(own[:, channel], other[:, channel], blurs, options.colour * blurs)
