"""weights.csv: the weights that a shape model took in each fit of a batch."""

from __future__ import annotations

from collections.abc import Sequence

from fitmesh.io.tables.spreadsheet import csv_bytes, guarded
from fitmesh.visuals.summary_rows import Row

WEIGHTS = "weights.csv"


def weight_files(rows: Sequence[Row]) -> dict[str, bytes]:
    """A line for each run, so that a sequence keeps its time. That of a run that did not use a model is blank."""
    models = [(row.report or {}).get("model") for row in rows]
    if not any(models):
        return {}
    names = list(dict.fromkeys(name for model in models if model for name in model["weights"]))
    used: list[dict[str, float]] = [model["weights"] if model and model["used"] else {} for model in models]
    lines = ([guarded(row.name), *map(weights.get, names)] for row, weights in zip(rows, used))
    return {WEIGHTS: csv_bytes([["run", *map(guarded, names)], *lines])}
