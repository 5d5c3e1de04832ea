"""Draws the source's markings to the target's, by optical flow on a pyramid over the source's surface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitmesh.deformation.interface import Residuals
from fitmesh.energies.interface import Iteration, robust_weights
from fitmesh.geometry.colour_field import ColourField, Reading
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.pyramid import Level, tangents
from fitmesh.geometry.search import floats
from fitmesh.geometry.surface import dots
from fitmesh.registration.parameters import ICP
from fitmesh.registration.preprocess.markings import Swatches
from fitmesh.registration.state import Registration


@dataclass(frozen=True)
class Parameters:
    """A width is a number of blurs on a level of the pyramid, so it doubles from level to level."""

    weight: float = 0.17  # In squared scales, for a level on which the two sides differ by all of their contrast.
    lighting: int = 3  # What is smooth over this width is taken for lighting.
    window: int = 6  # Contrast and correlation are measured over this width,
    surroundings: int = 2  # and the correlation is also averaged over that width so many levels up.
    # Colours begin to count, and count fully, at these means of the two correlations,
    near: tuple[float, float] = 0.5, 0.8
    overall: tuple[float, float] = 5.0, 7.0  # at these over the whole surface, in standard errors of chance,
    gain: tuple[float, float] = 3.0, 1.5  # and where the contrast is off by these factors.
    reaching: int = 8  # All bands count for so many steps,
    bands: int = 3  # and then so many of the finest that are related. Coarser ones would only add chance matches.
    outlying: float = 0.3  # A difference loses weight from this share of the variance on.
    resolved: float = 0.2  # Swatches that show less than this share of the target's squared gradient are aliased.
    dark: float = 0.1  # Added before the logarithm, since dark colours are mostly noise.
    faint: float = 0.0012  # Less contrast is that of rounding to 8 bits,
    equal: float = 0.0002  # and a smaller difference is none.
    across: float = 0.05  # Along a stripe, a step is damped by this share of the weight across it.
    pause: int = 3  # Unrelated colours are left alone for so many steps.


PHOTOMETRIC = Parameters()
# Brightness and two opponent colours. After the logarithm, shading is in the first alone.
_CHANNELS = floats(np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]).T / np.sqrt([3, 2, 6]) / 2)


class ColourAgreement:
    """The squared difference between the source's colours and the target's under them, in each band of a pyramid.

    A band counts where the two sides correlate in it. Far from the answer only the coarse ones do, and the finer ones
    join in as the fit nears it. Both sides pass through the same operators, so a true fit shows no difference.
    """

    def __init__(
        self, start: Registration, own: Swatches, field: ColourField, weight: float, is_near: bool, device: Device
    ) -> None:
        """If the source `is_near` its place already, the coarse bands are left out from the first step."""
        template = start.scene.pair.template
        self._own, self._field, self._device = own, field, device
        self._to_file, self._channels, self._pause = start.scene.to_file, _channels(own.colours), 0
        self._chances = floats(own.carrying @ (start.overlap[0].at(template.surface) * ~template.ignored)[own.vertices])
        # As in the strain, the parts where the template is dense weigh more than their area.
        self._weights = (
            weight * PHOTOMETRIC.weight * (template.surface.areas / template.even_surface.areas)[own.vertices]
        )
        self._reaching = 0 if is_near else PHOTOMETRIC.reaching
        self._last: Reading | None = None

    def residuals(self, iteration: Iteration) -> Iterator[Residuals]:
        self._reaching -= 1
        if self._pause:
            self._pause -= 1
            return
        own = self._own
        positions, normals = map(on_host, iteration.deformation.oriented(own.vertices))
        points = own.carrying @ positions
        seen = self._last = self._field.read(points, self._to_file, own.width, self._last)
        usual = ICP.outlying * np.median(seen.distances[self._chances >= self._chances.max() / 2]) + iteration.scale
        trust = floats(self._chances * robust_weights(seen.distances / usual, "cauchy") ** 2 + 1e-6)[:, None]
        sums = np.hstack([trust, trust * self._channels, trust * _channels(seen.colours), trust * points])
        total = _all_bands(own.levels, sums, len(own.levels) if self._reaching >= 0 else PHOTOMETRIC.bands)
        if total is None:
            self._pause = PHOTOMETRIC.pause
            return
        total = own.carrying.T @ (trust * _resolved(own.levels[0], seen, points) * total)
        total = iteration.scale**2 * self._weights[:, None, None] * total.reshape(-1, 3, 4).astype(np.float64)
        yield _along_surface(total, own.vertices, normals, self._device)


def _channels(colours: np.ndarray) -> np.ndarray:
    return np.log(colours + np.float32(PHOTOMETRIC.dark)) @ _CHANNELS


def _all_bands(levels: list[Level], sums: np.ndarray, most: int) -> np.ndarray | None:
    """The normal equations of the `most` finest bands that are related, spread over the level before these."""
    if not levels or not most:
        return None
    sums = levels[0].pooling @ sums
    own = _band(levels, sums[:, :1], sums[:, 1:] / sums[:, :1])
    found = [part for part in (own, _all_bands(levels[1:], sums, most - (own is not None))) if part is not None]
    return levels[0].pooling.T @ sum(found) if found else None


def _band(levels: list[Level], trust: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """(K,12) normal equations for the move of each of the first level's nodes: a 3x3 matrix, with half the gradient
    beside it. The (K,9) values are the source's channels, the target's, and the nodes' places."""
    level, colours, points, faint = levels[0], values[:, :6], values[:, 6:], PHOTOMETRIC.faint**2

    def mean(field: np.ndarray, width: int) -> np.ndarray:
        sums = level.blurred(np.hstack([trust, trust * field]), width)
        return sums[:, 1:] / sums[:, :1]

    smooth, centres = np.hsplit(mean(values, PHOTOMETRIC.lighting), [6])
    # At a border the mean lies to one side, where smooth shading is another.
    smooth = smooth + np.einsum("kcd,kd->kc", level.gradients(smooth, centres), points - centres)
    here, there = np.hsplit(colours - smooth, 2)
    moments = np.hstack([here * here + faint, there * there + faint, here * there])
    own, other, both = np.hsplit(mean(moments, PHOTOMETRIC.window), 3)
    gains = np.sqrt(other / own)
    if not (related := _related(levels, trust, both / (own * gains), np.log(gains))).any():
        return None
    here = here * gains
    misses = there - here - (there - here).clip(-PHOTOMETRIC.equal, PHOTOMETRIC.equal)
    weights = related * level.areas[:, None] / (mean(misses**2, 1) + PHOTOMETRIC.outlying * other + faint)
    gradients = level.gradients((here + there) / 2, points)
    return ((weights[:, :, None] * gradients).transpose(0, 2, 1) @ np.dstack([gradients, misses])).reshape(-1, 12)


def _related(levels: list[Level], trust: np.ndarray, correlations: np.ndarray, log_gains: np.ndarray) -> np.ndarray:
    """(K,C) from 0 to 1. Any two patterns agree in some windows, and a soft surface could make them agree in more. So
    the surroundings have to agree too, and the whole by more than chance."""
    uppers, sums = levels[1 : PHOTOMETRIC.surroundings + 1], np.hstack([trust, trust * correlations])
    overall = sums[:, 1:].sum(0) / np.sqrt(trust.sum() * trust.max())
    for level in uppers:
        sums = level.pooling @ sums
    sums = [levels[0], *uppers][-1].blurred(sums, PHOTOMETRIC.window)
    for level in uppers[::-1]:
        sums = level.pooling.T @ sums
    around = sums[:, 1:] / (sums[:, :1] + 1e-30)
    shares = trust * correlations.clip(0) ** 2 + 1e-20
    off = np.exp(abs(log_gains - (shares * log_gains).sum(0) / shares.sum(0)))
    # Channels seldom agree by chance in one place, so each is believed no more than all together.
    votes = (overall.clip(0) ** 2 + 1e-9)[:, None]
    near, around = (np.minimum(each, each @ votes / votes.sum()) for each in (correlations, around))
    agreeing = _ramp((near + around) / 2, *PHOTOMETRIC.near)
    return agreeing * _ramp(overall, *PHOTOMETRIC.overall) * _ramp(off, *PHOTOMETRIC.gain)


def _ramp(values: np.ndarray, none: float, full: float) -> np.ndarray:
    return ((values - none) / (full - none)).clip(0, 1)


def _resolved(finest: Level, seen: Reading, points: np.ndarray) -> np.ndarray:
    """(K,1) from 0 to 1. A pattern that is finer than the swatches changes by chance as they move, on every level."""
    gradients = finest.gradients(finest.pooling @ seen.colours, finest.pooling @ points)
    squares = np.column_stack([np.einsum("kcd,kcd->k", gradients, gradients), seen.steepness])
    shown, true = np.hsplit(finest.blurred(squares, PHOTOMETRIC.lighting) + 1e-6, 2)
    return (shown / (PHOTOMETRIC.resolved * true)).clip(max=1) ** 2


def _along_surface(systems: np.ndarray, vertices: np.ndarray, normals: np.ndarray, device: Device) -> Residuals:
    """Two residuals for each vertex, along the principal directions of its (3,4) normal equations."""
    matrices, slopes, (u, v) = systems[:, :, :3], systems[:, :, 3], tangents(normals)
    at_u, at_v = (np.einsum("nab,nb->na", matrices, tangent) for tangent in (u, v))
    uu, uv, vv = dots(u, at_u), dots(u, at_v), dots(v, at_v)
    angles, spread = np.arctan2(2 * uv, uu - vv)[:, None] / 2, np.hypot(2 * uv, uu - vv)
    along = np.vstack([np.cos(angles) * u + np.sin(angles) * v, np.cos(angles) * v - np.sin(angles) * u])
    weights = np.r_[uu + vv + spread, uu + vv - spread + 2 * PHOTOMETRIC.across * spread] / 2
    offsets = along * (dots(along, np.tile(slopes, (2, 1))) / (weights + 1e-30))[:, None]
    parts = np.tile(vertices, 2)[:, None], np.ones((len(weights), 1)), offsets, along, weights, 0 * weights
    return Residuals(*map(device.array, parts))
