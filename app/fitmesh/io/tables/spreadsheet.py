"""Tables that we write."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable

FORMULA = frozenset("=+-@")  # A spreadsheet would run a cell that starts so, unless an apostrophe guards it.


def guarded(name: str) -> str:
    return f"'{name}" if name[:1] in FORMULA else name


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",", ending: str = "\n") -> str:
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator=ending).writerows(rows)
    return stream.getvalue()


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = csv_text(rows, ending="\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace")  # Excel needs the mark.
