"""What the picture, the page and the viewer say about a run."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Callable

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.heat import heat_level
from fitmesh.io.terminal import first_few
from fitmesh.visuals.scene import STRETCH_TOP

DISTANCES = {"mean": "Mean distance", "p95": "95% within", "max": "Largest distance"}
PARTIAL = 0.05  # With this share of the source unseen, the red on a good fit needs explaining.
_PLACE = re.compile(r"(source vertex (\d+), at \([^()]*\))")  # As the verdict names one.


@dataclass(frozen=True)
class Scale:
    """The labels of a heat map's colour bar."""

    title: str
    ticks: list[tuple[float, str]]  # The place along the bar, 0 to 1, and the label.


def number(value: float) -> str:
    """Three digits, with an exponent only where plain digits would be hard to count."""
    if value == 0 or not 1e-5 <= abs(value) < 1e7:
        return f"{value:.3g}"
    return np.format_float_positional(float(f"{value:.3g}"), trim="-")


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def printable(name: str) -> str:
    """File names may hold control characters, and bytes that no encoding can write."""
    if name.isprintable():
        return name
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "?" for letter in name)


def places(warning: str) -> list[tuple[str, str]]:
    """The warning in pieces, each with the number of the source vertex that it names, or with nothing."""
    first, *rest = _PLACE.split(warning)
    pieces = [(first, "")]
    for place, vertex, after in zip(rest[::3], rest[1::3], rest[2::3]):
        pieces += [(place, vertex), (after, "")]
    return pieces


def title(source: Shape, target: Shape) -> str:
    return printable(f"{PurePath(source.name).name} onto {PurePath(target.name).name}")


def verdict(report: dict[str, Any]) -> str:
    return "Good fit" if report["status"] == "ok" else "Poor fit"


def figures(report: dict[str, Any]) -> list[tuple[str, str]]:
    """The headline measures, as labels and values."""
    return [
        *([("Confidence", f"{report['confidence']:.0%}")] if report["confidence"] is not None else []),
        *((label, number(report["distance"][key])) for key, label in DISTANCES.items()),
        ("Target covered", percent(report["coverage"]["target"])),
        ("Mean stretch", percent(report["stretch"]["mean"])),
        ("Flipped faces", f"{report['flipped_faces']:,}"),
    ]


def remark(report: dict[str, Any]) -> str:
    """That a fit is mirrored, what it left out, and why a good fit to a partial scan has red on it."""
    sentences = ["The fit is the source's mirror image."] if report["mirrored"] else []
    sentences += [f"Left out: {what}, {percent(share)} of the target." for what, share in report["left_out"].items()]
    unseen = 1 - report["coverage"]["source"]
    if report["status"] == "ok" and unseen >= PARTIAL:
        sentences.append(f"{unseen:.0%} of the source has no target near it. What a scan missed shows red.")
    return " ".join(sentences)


def largest_weights(model: dict[str, Any]) -> str:
    largest = sorted(model["weights"].items(), key=lambda entry: -abs(entry[1]))
    return first_few([f"{name} {weight:.2f}" for name, weight in largest], 4)


def distance_scale(top: float) -> Scale:
    return Scale("Distance to the target, in its units", _ticks(top, number))


def stretch_scale() -> Scale:
    return Scale("Change of edge lengths", _ticks(STRETCH_TOP, percent))


def doubt_scale() -> Scale:
    return Scale("Where the fit may be wrong", [(0, "no sign"), (1, "in doubt")])


def _ticks(top: float, spell: Callable[[float], str]) -> list[tuple[float, str]]:
    """Round values near a quarter and a half of the bar, and both ends."""
    rounded = [step * 10.0 ** (math.floor(math.log10(top)) - down) for down in (0, 1, 2) for step in (1, 2, 5)]
    inner = [min(rounded, key=lambda value: abs(math.log(value / top / share))) for share in (0.07, 0.35)]
    values = np.array([0, *inner, top])
    return [(float(place), spell(at) + "+" * int(at == top)) for place, at in zip(heat_level(values, top), values)]
