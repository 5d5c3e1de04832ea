"""Small charts as inline SVG. Their colours and type come from assets/page.css."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from fitmesh.io.heat import heat_colours, heat_level
from fitmesh.visuals.html import element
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
) -> Markup:
    """Lines and dots. `log` is for the y axis; `bands` name stretches of x by where each starts."""
    drawn = [_drawable(one, log) for one in series]
    everything = np.vstack([np.zeros((0, 2)), *drawn])
    if not len(everything):
        return element("p", "Nothing to plot.", kind="muted")
    x_low, x_high, x_ticks = _axis(everything[:, 0], log=False, whole=not (everything[:, 0] % 1).any())
    y_low, y_high, y_ticks = _axis(everything[:, 1], log)
    parts, named = [], -math.inf
    for start, name in bands:
        x = _x((start - x_low) / (x_high - x_low))
        parts.append(element("path", kind="band", d=f"M{x:.1f} {TOP}V{BOTTOM}"))
        if x > named:
            parts.append(element("text", name, x=x + 4, y=TOP + 12))
            named = x + 7 * len(name)
    key = RIGHT
    for index, (one, points) in enumerate(zip(series, drawn)):
        style = f"series{index % SERIES_COLOURS}"
        places = [(_x(x), _y(y)) for x, y in (points - (x_low, y_low)) / (x_high - x_low, y_high - y_low)]
        if one.line and len(places) > 1:
            parts.append(element("polyline", kind=style, points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places)))
        else:
            parts += [element("circle", kind=style, cx=x, cy=y, r=3.5) for x, y in places]
        if len(series) > 1:
            parts.append(element("text", one.name, kind=style, x=key, y=14, text_anchor="end"))
            key -= 7 * len(one.name) + 16
    return _frame(parts, x_ticks, y_ticks, x_label, y_label)


def histogram(distances: np.ndarray, top: float) -> Markup:
    """The distances along the heat map's own scale and in its colours. The last bar holds all that lie beyond."""
    shares = np.histogram(heat_level(distances, top), BINS, (0, 1))[0] / len(distances)
    _, high, ticks = _axis(np.array([0, 100 * shares.max()]), log=False)
    colours = heat_colours(((np.arange(BINS) + 0.5) / BINS) ** 2, 1.0)
    bars = []
    for index in np.flatnonzero(shares):
        y = min(_y(100 * shares[index] / high), BOTTOM - 1.5)  # A few bad vertices must still show.
        tip, fill = element("title", f"{percent(shares[index])} of the vertices"), f"#{colours[index].tobytes().hex()}"
        box = {"x": _x(index / BINS), "y": y, "width": (RIGHT - LEFT) / BINS - 1, "height": BOTTOM - y}
        bars.append(element("rect", tip, **box, fill=fill))
    scale = distance_scale(top)
    return _frame(bars, scale.ticks, ticks, scale.title, "% of the vertices")


def named_dots(points: np.ndarray, names: Sequence[str], marked: np.ndarray, x_label: str, y_label: str) -> Markup:
    """Each dot has its name as a tip, and beside it where there is room. The `marked` ones are red, and named first."""
    (x_low, x_high, x_ticks), (y_low, y_high, y_ticks) = (_axis(axis, log=False) for axis in points.T)
    places = [(_x(x), _y(y)) for x, y in (points - (x_low, y_low)) / (x_high - x_low, y_high - y_low)]
    parts, boxes = [], list[tuple[float, float, float]]()
    for k in np.argsort(~marked, kind="stable").tolist():
        (x, y), width, kind = places[k], 6.3 * len(names[k]), "poor" if marked[k] else "series0"
        parts.append(element("circle", element("title", names[k]), kind=kind, cx=x, cy=y, r=4, data_specimen=k))
        left = x + 7 if x + 7 + width < WIDTH else x - 7 - width
        if not any(abs(y - other) < 13 and left < end and start < left + width for start, end, other in boxes):
            boxes.append((left, left + width, y))
            parts.append(
                element(
                    "text",
                    names[k],
                    x=x + np.copysign(7, left - x),
                    y=y + 4,
                    text_anchor="start" if left > x else "end",
                )
            )
    return _frame(parts, x_ticks, y_ticks, x_label, y_label)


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


def _axis(values: np.ndarray, log: bool, whole: bool = False) -> tuple[float, float, Ticks]:
    """Round ends that hold the values, and round ticks between them."""
    low, high = float(values.min()), float(values.max())
    wanted = max(high - low, 0.03 * abs(high), 6 * whole) / 6 or 1.0
    decade = 10.0 ** math.floor(math.log10(wanted))
    step = math.ceil(wanted) if log else next(decade * k for k in (1, 2, 5, 10) if decade * k >= wanted)
    first = math.floor(low / step)
    count = max(math.ceil(high / step) - first, 1)
    ticks = [(k / count, (first + k) * step) for k in range(count + 1)]
    labels = [(place, f"1e{at}" if log else number(at)) for place, at in ticks]
    return first * step, (first + count) * step, labels


def _frame(parts: list[Markup], x_ticks: Ticks, y_ticks: Ticks, x_label: str, y_label: str) -> Markup:
    axes = []
    for place, label in y_ticks:
        axes.append(element("path", kind="rule", d=f"M{LEFT} {_y(place):.1f}H{RIGHT}"))
        axes.append(element("text", label, x=LEFT - 8, y=_y(place) + 4, text_anchor="end"))
    for place, label in x_ticks:
        axes.append(element("path", kind="rule", d=f"M{_x(place):.1f} {BOTTOM}v5"))
        axes.append(element("text", label, x=_x(place), y=BOTTOM + 19, text_anchor="middle"))
    titles = (
        element("text", x_label, x=_x(0.5), y=HEIGHT - 6, text_anchor="middle"),
        element("text", y_label, transform=f"translate(12 {_y(0.5)}) rotate(-90)", text_anchor="middle"),
    )
    box, description = f"0 0 {WIDTH} {HEIGHT}", f"{y_label} against {x_label}"
    return element("svg", *axes, *parts, *titles, kind="chart", viewBox=box, role="img", aria_label=description)
