"""The viewer's left-hand panel, written from the top down."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from fitmesh.visuals.drawing import INK, MUTED, Colour, Sheet, shortened, warning_lines, width_of, wrapped
from fitmesh.visuals.viewer.window import HEIGHT, PANEL
from fitmesh.visuals.words import Scale

PAPER, KEY_ON, KEY_OFF = (244, 246, 249), (52, 112, 184), (222, 227, 235)
LEFT, TEXT, LINE = 18, 15, 21  # Pixels: the margin, the letters' size, and from one line to the next.
ROOM = PANEL - 2 * LEFT


class Panel:
    def __init__(self, height: int) -> None:
        self.sheet = Sheet(PANEL, max(height, HEIGHT), PAPER)
        self._y = 26

    def heading(self, text: str) -> None:
        self.sheet.write(text, LEFT, self._y, 21)
        self._y += 32

    def verdict(self, report: dict[str, Any], beside: str) -> None:
        self.sheet.badge(report, LEFT, self._y, 17)
        self.sheet.write(beside, PANEL - LEFT, self._y, TEXT, MUTED, "r")
        self._y += 32

    def say(self, text: str, colour: Colour = INK, most: int = 3) -> None:
        for line in wrapped(text, TEXT, ROOM)[:most]:
            self._line(line, colour)

    def name(self, text: str, colour: Colour = INK) -> None:
        """One line, however long the name is."""
        self._line(shortened(text, TEXT, ROOM), colour)

    def warnings(self, report: dict[str, Any]) -> None:
        for line, colour in warning_lines(report, TEXT, ROOM, most=7):
            self._line(line, colour)

    def figures(self, rows: Iterable[tuple[str, str]]) -> None:
        for label, value in rows:
            self.sheet.write(value, PANEL - LEFT, self._y, TEXT, INK, "r")
            self._line(label, MUTED)

    def bar(self, done: float) -> None:
        for share, colour in ((1.0, KEY_OFF), (done, KEY_ON)):
            self.sheet.draw.rectangle((LEFT, self._y - 6, LEFT + ROOM * share, self._y - 1), colour)
        self._y += 16

    def scale(self, scale: Scale) -> None:
        self.sheet.colour_bar(scale, LEFT + 14, self._y, ROOM - 38, TEXT)
        self._y += 60

    def keys(self, rows: Iterable[tuple[str, str]], on: Mapping[str, bool] | None = None) -> None:
        """Each key and what it does. A switch that is on is blue."""
        for key, meaning in rows:
            lit = bool(on and on.get(key))
            width = max(width_of(key, TEXT - 1) + 12, 22)
            box = (LEFT + 88 - width, self._y - 9, LEFT + 88, self._y + 9)
            self.sheet.draw.rounded_rectangle(box, 4, KEY_ON if lit else KEY_OFF)
            self.sheet.write(key, LEFT + 88 - width / 2, self._y, TEXT - 1, PAPER if lit else INK, "m")
            self.sheet.write(meaning, LEFT + 98, self._y, TEXT)
            self._y += LINE + 1

    def gap(self) -> None:
        self._y += 10

    def _line(self, text: str, colour: Colour) -> None:
        self.sheet.write(text, LEFT, self._y, TEXT, colour)
        self._y += LINE
