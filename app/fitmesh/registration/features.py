"""Draws ridges and creases to their like, by their curvature."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.patches import Patches
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.parameters import ICP
from fitmesh.registration.pullback import Pullback
from fitmesh.registration.state import Registration

ROUNDING = 0.5 / 255  # Of the curvature, which runs from -1 to 1.


class CurvatureAgreement:
    """The squared difference between the source's curvature and that of the target under it, linearised by its gradient
    as in optical flow.

    A regression takes the source's values to the target's, and the weight is the share of the variance it explains.
    """

    def __init__(self, start: Registration, patches: Patches, weight: float, device: Device) -> None:
        """`weight` is in squared scales."""
        template, samples = start.scene.pair.template, patches.samples
        self._scene, self._patches, self._weight, self._device = start.scene, patches, weight, device
        self._last: Pullback | None = None
        # (3,K,3) The surface turns little from here on.
        self._turns = np.ascontiguousarray(start.deformation.transforms(samples.numbers).swapaxes(0, 1))
        self._areas = (
            samples.areas * start.overlap[0].at(samples) * ~(template.hidden | template.ignored)[samples.numbers]
        )

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        patches, numbers = self._patches, self._patches.samples.numbers
        source = patches.samples.at(*map(on_host, iteration.deformation.oriented(numbers)))
        pulled = self._last = Pullback.of(self._scene, source, patches.width, self._last, self._scene.pair.threads)
        trust = ~pulled.found.rejected * dots(source.normals, pulled.target.normals).clip(0) ** 2
        trust = trust * robust_weights(pulled.distances / (2 * patches.width), "cauchy") + 1e-6
        both = trust * patches.at_rest, trust * patches.curvature(pulled.target)
        total, *sums = patches.blurred(np.column_stack([trust, *both])).T
        here, there = (side / total for side in sums)
        yield self._flow(here, there, self._areas * trust, self._weight * iteration.scale**2)

    def _flow(self, here: np.ndarray, there: np.ndarray, weights: np.ndarray, weight: float) -> Residuals:
        shares = (weights + 1e-20) / (weights + 1e-20).sum()
        here, there = here - shares @ here, there - shares @ there
        spread, variance = (float(shares @ side**2) + 1e-6 for side in (here, there))
        correlation, here = (
            max(float(shares @ (here * there)), 0) / (spread * variance) ** 0.5,
            here * (variance / spread) ** 0.5,
        )
        gradients = dots(self._turns, self._patches.gradients((here + there) / 2)).T
        # A feature that is finer than a patch would feed on the smallest difference, and rounding always leaves one.
        misses, slopes = there - here - (there - here).clip(-ROUNDING, ROUNDING), lengths(gradients) + 1e-9
        weights = weights * robust_weights(misses / (ICP.outlying * np.median(abs(misses)) + 1e-3), "cauchy")
        weights *= weight * correlation**2 / variance * slopes**2
        along, numbers = gradients / slopes[:, None], self._patches.samples.numbers
        reach = 2 * self._patches.width  # How far a gradient holds.
        offsets = along * (misses / slopes).clip(-reach, reach)[:, None]
        return Residuals(
            *map(
                self._device.array, (numbers[:, None], np.ones((len(numbers), 1)), offsets, along, weights, 0 * weights)
            )
        )
