"""The summary's plots: one measure against one swept key, or over the runs of a batch."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from markupsafe import Markup

from fitmesh.visuals.html import element
from fitmesh.visuals.summary_rows import Measure, Row
from fitmesh.visuals.words import number

WIDTH, HEIGHT = 350, 150
LEFT, RIGHT, TOP, BOTTOM = 54, 344, 10, 126  # The plot's edges.
CROWD = 40  # Beyond this many runs, bars give way to dots, and dots shrink.
LETTER = 6.3  # The width of a label's letter.


def against_key(rows: Sequence[Row], measure: Measure, key: str) -> Markup:
    """The key's values evenly spaced. A thin line joins runs that differ in this key only; a thick one, the medians."""
    values = _in_order(list(dict.fromkeys(row.labels[key] for row in rows)))
    place = {value: _x((index + 0.5) / len(values)) for index, value in enumerate(values)}
    measured = _measured(rows, measure)
    axis = _Axis([value for _, value in measured])
    alike: dict[object, list[tuple[float, float]]] = {}
    columns: dict[float, list[float]] = {}
    for row, value in measured:
        x, y = place[row.labels[key]], axis.y(value)
        alike.setdefault((row.target, *(v for k, v in row.labels.items() if k != key)), []).append((x, y))
        columns.setdefault(x, []).append(y)
    lines = [_line(points, "alike") for points in alike.values()]
    lines.append(_line([(x, statistics.median(ys)) for x, ys in columns.items()], "median"))
    dots = [_dot(row, value, place[row.labels[key]], axis.y(value), len(measured)) for row, value in measured]
    every = math.ceil(len(values) / 8)
    room = int(every * (RIGHT - LEFT) / len(values) / LETTER)
    ticks = [_label(place[value], _clipped(value, room), "middle") for value in values[::every]]
    return _figure(measure.title, f"{measure.title} against {key}", [axis.rules(), *lines, *dots, *ticks])


def over_runs(rows: Sequence[Row], measure: Measure) -> Markup:
    """The runs in the batch's own order, in which a stray scan or a drifting sequence stands out."""
    place = {row.name: _x((index + 0.5) / len(rows)) for index, row in enumerate(rows)}
    measured = _measured(rows, measure)
    axis = _Axis([value for _, value in measured])
    width = min(0.6 * (RIGHT - LEFT) / len(rows), 26)
    marks = [
        _dot(row, value, place[row.name], axis.y(value), len(rows))
        if len(rows) > CROWD
        else _bar(row, value, place[row.name], min(axis.y(value), BOTTOM - 1), width)
        for row, value in measured
    ]
    if len(rows) <= 6:
        room = int((RIGHT - LEFT) / len(rows) / LETTER)
        ticks = [_label(place[row.name], _clipped(row.name, room), "middle") for row in rows]
    else:
        ticks = [_label(LEFT, _clipped(rows[0].name, 20), "start"), _label(RIGHT, _clipped(rows[-1].name, 20), "end")]
    return _figure(measure.title, f"{measure.title} of each run", [axis.rules(), *marks, *ticks])


class _Axis:
    """From zero, so that a small difference looks small, to a round number."""

    def __init__(self, values: list[float]) -> None:
        largest, are_counts = max(values), all(value % 1 == 0 for value in values)
        wanted = max(largest / 4, 1.0) if are_counts else largest / 4
        decade = 10.0 ** math.floor(math.log10(wanted))
        self.step = next(decade * k for k in (1, 2, 5, 10) if decade * k >= wanted)
        self.steps = max(math.ceil(largest / self.step - 1e-3), 1)

    def y(self, value: float) -> float:
        return BOTTOM + (TOP - BOTTOM) * value / (self.step * self.steps)

    def rules(self) -> Markup:
        return Markup().join(
            element("path", kind="rule", d=f"M{LEFT} {self.y(at):.1f}H{RIGHT}")
            + element("text", number(at), x=LEFT - 6, y=self.y(at) + 4, text_anchor="end")
            for at in (self.step * k for k in range(self.steps + 1))
        )


def _measured(rows: Sequence[Row], measure: Measure) -> list[tuple[Row, float]]:
    pairs = ((row, measure.shown(row)) for row in rows)
    return [(row, value) for row, value in pairs if value is not None]


def _in_order(values: list[str]) -> list[str]:
    try:
        return sorted(values, key=float)
    except ValueError:
        return values


def _x(share: float) -> float:
    return LEFT + share * (RIGHT - LEFT)


def _clipped(label: str, room: int) -> str:
    return label if len(label) <= room else f"{label[: room // 2]}…{label[len(label) - (room - 1) // 2 :]}"


def _label(x: float, label: str, anchor: str) -> Markup:
    return element("text", label, x=x, y=BOTTOM + 18, text_anchor=anchor)


def _line(points: list[tuple[float, float]], kind: str) -> Markup:
    return element("polyline", kind=kind, points=" ".join(f"{x:.1f},{y:.1f}" for x, y in sorted(points)))


def _dot(row: Row, value: float, x: float, y: float, crowd: int) -> Markup:
    return element("circle", _tip(row, value), kind=row.status, cx=x, cy=y, r=4 if crowd <= CROWD else 2)


def _bar(row: Row, value: float, x: float, y: float, width: float) -> Markup:
    return element("rect", _tip(row, value), kind=row.status, x=x - width / 2, y=y, width=width, height=BOTTOM - y)


def _tip(row: Row, value: float) -> Markup:
    return element("title", f"{row.name}: {number(value)}")


def _figure(title: str, description: str, parts: list[Markup]) -> Markup:
    plot = element("svg", *parts, kind="chart", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=description)
    return element("figure", element("figcaption", title), plot)
