"""Small charts as inline SVG. Their colours and type come from assets/page.css."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitmesh.io.heat import heat_colours, heat_level
from fitmesh.visuals.html import text
from fitmesh.visuals.words import distance_scale, number, percent

WIDTH, HEIGHT = 520, 270
LEFT, RIGHT, TOP, BOTTOM = 72, 496, 26, 222  # The plot's edges.
SERIES_COLOURS = 4  # How many page.css has.
BINS = 40

Ticks = list[tuple[float, str]]  # The place along an axis, 0 to 1, and the label.


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    line: bool = True  # Or dots.


def chart(
    series: Sequence[Series], x_label: str, y_label: str, log: bool = False, bands: Sequence[tuple[float, str]] = ()
) -> str:
    """Lines and dots. `log` is for the y axis; `bands` name stretches of x by where each starts."""
    drawn = [_drawable(one, log) for one in series]
    everything = np.vstack([np.zeros((0, 2)), *drawn])
    if not len(everything):
        return '<p class="muted">Nothing to plot.</p>'
    x_low, x_high, x_ticks = _axis(everything[:, 0], log=False)
    y_low, y_high, y_ticks = _axis(everything[:, 1], log)
    parts, named = [], -math.inf
    for start, name in bands:
        x = _x((start - x_low) / (x_high - x_low))
        parts.append(f'<path class="band" d="M{x:.1f} {TOP}V{BOTTOM}"/>')
        if x > named:
            parts.append(f'<text x="{x + 4:.1f}" y="{TOP + 12}">{text(name)}</text>')
            named = x + 7 * len(name)
    key = RIGHT
    for index, (one, points) in enumerate(zip(series, drawn)):
        style = f"series{index % SERIES_COLOURS}"
        places = [(_x(x), _y(y)) for x, y in (points - (x_low, y_low)) / (x_high - x_low, y_high - y_low)]
        if one.line and len(places) > 1:
            parts.append(f'<polyline class="{style}" points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in places)}"/>')
        else:
            parts += [f'<circle class="{style}" cx="{x:.1f}" cy="{y:.1f}" r="3.5"/>' for x, y in places]
        if len(series) > 1:
            parts.append(f'<text class="{style}" x="{key}" y="14" text-anchor="end">{text(one.name)}</text>')
            key -= 7 * len(one.name) + 16
    return _frame(parts, x_ticks, y_ticks, x_label, y_label)


def histogram(distances: np.ndarray, top: float) -> str:
    """The distances along the heat map's own scale and in its colours. The last bar holds all that lie beyond."""
    shares = np.histogram(heat_level(distances, top), BINS, (0, 1))[0] / len(distances)
    _, high, ticks = _axis(np.array([0, 100 * shares.max()]), log=False)
    colours = heat_colours(((np.arange(BINS) + 0.5) / BINS) ** 2, 1.0)
    bars = []
    for index in np.flatnonzero(shares):
        y = min(_y(100 * shares[index] / high), BOTTOM - 1.5)  # A few bad vertices must still show.
        bars.append(
            f'<rect x="{_x(index / BINS):.1f}" y="{y:.1f}" width="{(RIGHT - LEFT) / BINS - 1:.1f}" '
            f'height="{BOTTOM - y:.1f}" fill="#{colours[index].tobytes().hex()}">'
            f"<title>{percent(shares[index])} of the vertices</title></rect>"
        )
    scale = distance_scale(top)
    return _frame(bars, scale.ticks, ticks, scale.title, "% of the vertices")


def _x(place: float) -> float:
    return LEFT + place * (RIGHT - LEFT)


def _y(place: float) -> float:
    return BOTTOM + place * (TOP - BOTTOM)


def _drawable(series: Series, log: bool) -> np.ndarray:
    points = np.array([series.x, series.y], float).T
    if log:
        points = points[points[:, 1] > 0]
        points[:, 1] = np.log10(points[:, 1])
    return points[np.isfinite(points).all(axis=1)]


def _axis(values: np.ndarray, log: bool) -> tuple[float, float, Ticks]:
    """Round ends that hold the values, and round ticks between them."""
    low, high = float(values.min()), float(values.max())
    wanted = max(high - low, 0.03 * abs(high)) / 6 or 1.0
    decade = 10.0 ** math.floor(math.log10(wanted))
    step = math.ceil(wanted) if log else next(decade * k for k in (1, 2, 5, 10) if decade * k >= wanted)
    first = math.floor(low / step)
    count = max(math.ceil(high / step) - first, 1)
    ticks = [(k / count, (first + k) * step) for k in range(count + 1)]
    labels = [(place, f"1e{at}" if log else number(at)) for place, at in ticks]
    return first * step, (first + count) * step, labels


def _frame(parts: list[str], x_ticks: Ticks, y_ticks: Ticks, x_label: str, y_label: str) -> str:
    axes = [
        f'<path class="rule" d="M{LEFT} {_y(place):.1f}H{RIGHT}"/>'
        f'<text x="{LEFT - 8}" y="{_y(place) + 4:.1f}" text-anchor="end">{label}</text>'
        for place, label in y_ticks
    ] + [
        f'<path class="rule" d="M{_x(place):.1f} {BOTTOM}v5"/>'
        f'<text x="{_x(place):.1f}" y="{BOTTOM + 19}" text-anchor="middle">{label}</text>'
        for place, label in x_ticks
    ]
    return (
        f'<svg class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
        f'aria-label="{text(y_label)} against {text(x_label)}">{"".join(axes + parts)}'
        f'<text x="{_x(0.5)}" y="{HEIGHT - 6}" text-anchor="middle">{text(x_label)}</text>'
        f'<text transform="translate(12 {_y(0.5)}) rotate(-90)" text-anchor="middle">{text(y_label)}</text></svg>'
    )
