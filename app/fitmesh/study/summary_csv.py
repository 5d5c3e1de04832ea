"""summary.csv, written so that a spreadsheet takes no name for a formula, a number or a date."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fitmesh.io.tables.spreadsheet import csv_bytes
from fitmesh.visuals.summary_rows import MEASURES, Row, worst_pair

_FIRST_COLUMNS = ("run", "status", "source", "target")
_LAST_COLUMNS = ("landmarks.worst", "stack_index", "mirrored", "message")
# A spreadsheet leaves alone what starts with a letter, unless it reads as a truth value or a date (MARCH1, sep-2).
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAYS_TEXT = re.compile(rf"(?!(true|false|({_MONTHS})[a-z]*\W*\d[\d\W]*)$)([^\W\d]|\.*/|$)", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d*\.?\d+([eE][-+]?\d+)?")


def as_csv(rows: Sequence[Row], stacked: Sequence[str]) -> bytes:
    """One line a job, in the jobs' order. `stacked` names the runs in the stacked vertices."""
    keys = [key for key in rows[0].labels if key not in _FIRST_COLUMNS]
    places = {name: index for index, name in enumerate(stacked)}
    measures = [measure.column for measure in MEASURES]
    lines = [
        [
            *(_path(row.name), _text(row.status), _path(row.source), _path(row.target)),
            *(value if _NUMBER.fullmatch(value) else _text(value) for value in map(row.labels.__getitem__, keys)),
            *(measure.of(row) for measure in MEASURES),
            _text(worst_pair(row.report)["name"] if row.report else ""),
            places.get(row.name),
            str(row.mirrored).lower() if row.report else "",
            _text(row.message),
        ]
        for row in rows
    ]
    return csv_bytes([[*_FIRST_COLUMNS, *map(_text, keys), *measures, *_LAST_COLUMNS], *lines])


def _path(path: str) -> str:
    """./007 is text to a spreadsheet, and still the same path to a program."""
    return path if _STAYS_TEXT.match(path) else f"./{path}"


def _text(text: str) -> str:
    return text if _STAYS_TEXT.match(text) else f"'{text}"
