"""A take made light enough for the summary page to hold and play."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitmesh.io.takes.take import Take
from fitmesh.runs.run import Run
from fitmesh.visuals.html import packed_indices, packed_positions
from fitmesh.visuals.scene import FIT_COLOUR, Placement, framing, lighten
from fitmesh.visuals.upright import carried, upright
from fitmesh.visuals.words import printable

MOST_POSITIONS = 2_500_000  # Vertices times frames, which is 20 MB of the page.

Played = dict[str, Any]  # What take.js reads.


def played(title: str, take: Take, first: Run, statuses: Sequence[str]) -> Played:
    light = lighten(first.source)
    count = min(len(take.names), max(MOST_POSITIONS // len(light.kept), 2))
    keys = np.linspace(0, len(take.names) - 1, count).round().astype(int).tolist()
    frames = np.array([frame[light.kept] for number, frame in enumerate(take.frames) if number in keys])
    rest, outline = first.source.vertices[light.kept], frames.reshape(-1, 3)[:: count // 8 + 1]
    place = Placement.around(outline, carried(upright(rest, light.faces), rest, first.fit.placed[light.kept]))
    return {
        "title": title,
        "fps": take.fps,
        "names": [printable(name) + f" ({status})" * (status != "ok") for name, status in zip(take.names, statuses)],
        "keys": keys,
        "frames": packed_positions(place(frames)),
        "faces": packed_indices(light.faces),
        "colour": FIT_COLOUR.tolist(),
        **framing(place(frames[0]), 1.1 * place(outline)),
    }
