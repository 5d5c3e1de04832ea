"""Text and keys on a Pillow image, for the preview, the animation and the viewer."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fitmesh.io.heat import heat_colours
from fitmesh.visuals.words import Scale, printable, remark, verdict

INK, MUTED, WHITE = (28, 35, 48), (98, 108, 124), (255, 255, 255)
GOOD, POOR, CAUTION = (24, 128, 88), (196, 32, 44), (150, 92, 0)
# Pillow's own font is the same everywhere but has few letters. These are tried for a text that needs more.
WIDE_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf", "arial.ttf")

Colour = tuple[int, int, int]


class Sheet:
    """An image to write on. Positions are pixels from the top left; a text's y is its middle."""

    def __init__(self, width: int, height: int, paper: Colour = WHITE) -> None:
        self.image = Image.new("RGB", (width, height), paper)
        self.draw = ImageDraw.Draw(self.image)

    def paste(self, pixels: np.ndarray, x: int, y: int) -> None:
        self.image.paste(Image.fromarray(pixels), (x, y))

    def write(self, text: str, x: float, y: float, size: int, colour: Colour = INK, align: str = "l") -> float:
        """Writes one line, aligned l, m or r, and returns its width."""
        self.draw.text((round(x), y), text, colour, _font(text, size), anchor=f"{align}m")
        return width_of(text, size)

    def badge(self, report: dict[str, Any], x: float, y: float, size: int) -> float:
        """Writes the verdict and returns its width."""
        width = width_of(verdict(report), size) + 1.3 * size
        box = (x, y - 0.85 * size, x + width, y + 0.85 * size)
        self.draw.rounded_rectangle(box, 4, GOOD if report["status"] == "ok" else POOR)
        self.write(verdict(report), x + width / 2, y, size, WHITE, "m")
        return width

    def key(self, entries: list[tuple[str, np.ndarray]], middle: float, y: float, size: int) -> None:
        """A centred row of colours and what they mean."""
        x = middle - sum(width_of(name, size) + 2.2 * size for name, _ in entries) / 2 + size / 2
        for name, colour in entries:
            self.draw.rounded_rectangle((x, y - 0.4 * size, x + 0.8 * size, y + 0.4 * size), 2, tuple(colour.tolist()))
            x += self.write(name, x + 1.2 * size, y, size, MUTED) + 2.2 * size

    def colour_bar(self, scale: Scale, x: int, y: int, width: int, size: int) -> None:
        """A bar with its title above and its ticks below."""
        self.write(scale.title, x + width / 2, y, size, MUTED, "m")
        self.paste(np.tile(heat_colours(np.linspace(0, 1, width) ** 2, 1.0), (size * 2 // 3, 1, 1)), x, y + size)
        for place, label in scale.ticks:
            at = x + round(place * (width - 1))
            self.draw.line((at, y + size + size * 2 // 3, at, y + 2 * size), MUTED)
            self.write(label, at, y + 2.6 * size, size - 2, INK, "m")


def width_of(text: str, size: int) -> float:
    return _font(text, size).getlength(text)


def shortened(text: str, size: int, width: float) -> str:
    """The text, cut in the middle if it is too wide."""
    keep, short = len(text) // 2, text
    while keep > 1 and width_of(short, size) > width:
        keep = keep * 9 // 10
        short = f"{text[:keep]}...{text[-keep:]}"
    return short


def wrapped(text: str, size: int, width: float) -> list[str]:
    lines: list[str] = []
    room = 0.0
    for word in printable(text).split():
        needed = width_of(f" {word}", size)
        if needed > room:
            lines.append(shortened(word, size, width))
            room = width - needed
        else:
            lines[-1] += f" {word}"
            room -= needed
    return lines


def warning_lines(report: dict[str, Any], size: int, width: float, most: int) -> list[tuple[str, Colour]]:
    """The warnings as lines. The first one of a poor fit, which says why, is red."""
    lines = [
        (line, POOR if report["status"] != "ok" and index == 0 else CAUTION)
        for index, warning in enumerate(report["warnings"][: most + 1])
        for line in wrapped(warning, size, width)
    ]
    lines += [(line, MUTED) for line in wrapped(remark(report), size, width)][: max(most - len(lines), 0)]
    return lines if len(lines) <= most else [*lines[: most - 1], ("More warnings are in report.html.", CAUTION)]


def _font(text: str, size: int) -> Any:
    return _loaded_font(text.isascii(), size)


@functools.cache
def _loaded_font(plain: bool, size: int) -> Any:
    for name in () if plain else WIDE_FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
