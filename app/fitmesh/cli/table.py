"""A table of jobs, as people and spreadsheets save it. Its columns are keys, and each row is a job."""

from __future__ import annotations

import csv
import difflib
import io
import os
import re
from pathlib import Path

from fitmesh.cli.arguments import SYNONYMS, Settings, check_key
from fitmesh.cli.paths import list_files
from fitmesh.cli.schema import KEYS, PATH_KEYS, is_own_term
from fitmesh.errors import InputError
from fitmesh.io.reading import MOST_LIST_BYTES, read_bytes
from fitmesh.io.terminal import complain
from fitmesh.io.words import as_utf8

_SEPARATORS = ",;\t|"
_FOR_THE_WHOLE_BATCH = ("jobs", "sequence", "live", "hydra")
_Rows = list[tuple[int, list[str]]]  # Each row's line number and cells.


def read_jobs(path: Path) -> list[tuple[str, Settings]]:
    """For each job, where it stands in the file (to open a message with) and its settings."""
    (line, header), *rows = _from_the_header_on(path, _read_text(path))
    keys = _keys(header, f"{path}, line {line}: ")
    jobs = []
    for line, cells in rows:
        place = f"{path}, line {line}: "
        if cells == header or (cells[0].startswith(("#", "```")) and keys[0] and not (path.parent / cells[0]).exists()):
            continue
        for column, cell in enumerate(cells):
            if cell and (column >= len(header) or (column > 0 and not header[column])):
                raise InputError(f"{place}'{cell}' stands under no heading. Put a value that holds a comma in quotes.")
        row = {key: _value(key, cell, path.parent, place) for key, cell in zip(keys, cells) if key and cell}
        if row:
            jobs.append((place, row))
    if not jobs:
        raise InputError(f"{path} has a header and no jobs.")
    return jobs


def _read_text(path: Path) -> str:
    data = read_bytes(path, most=MOST_LIST_BYTES)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook. Save it as CSV.")
    data = as_utf8(data)[0].replace(b"\0", b"")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # What Excel on Windows writes for plain "CSV".


def _from_the_header_on(path: Path, text: str) -> _Rows:
    """The header is the row that names the most keys, under the separator that lets it. Titles above it are dropped."""
    best: _Rows = []
    most = 0
    for separator in _SEPARATORS:
        rows = _split(text, separator)
        for index, (_, cells) in enumerate(rows):
            count = sum(_as_key(cell) in KEYS for cell in cells)
            # A header of one column fits every separator; then the right one is that which cuts no row.
            if count > most or (count == most == len(cells) == 1 and _widest(rows[index:]) < _widest(best)):
                best, most = rows[index:], count
    if not best:
        raise InputError(f"{path} has no header row. Name each column by a key, as in: target,landmarks")
    return best


def _split(text: str, separator: str) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    return [(line, cells) for line, cells in rows if any(cells)]


def _widest(rows: _Rows) -> int:
    return max(len(cells) for _, cells in rows)


def _as_key(heading: str) -> str:
    """'Source landmarks' and 'Rigidity weight' are keys too."""
    heading = heading.lstrip("+")
    plain = re.sub(r"[\W_]", "", heading.lower())
    if heading.startswith("#") or is_own_term(heading):
        return heading
    return _PLAIN_KEYS.get(plain, heading)


_PLAIN_KEYS = {re.sub(r"[\W_]", "", key): key for key in KEYS}


def _keys(header: list[str], place: str) -> list[str]:
    """Each column's key; empty for a column that is not read."""
    keys = ["" if heading.startswith("#") else _as_key(heading) for heading in header]
    notes = [key for key in keys if key and not _resembles_a_key(key)]
    if notes:
        complain(f"{place}These columns are not keys, and are not read: {', '.join(notes)}")
    keys = ["" if key in notes else key for key in keys]
    for key in filter(None, keys):
        try:
            check_key(key)
        except InputError as refusal:
            raise InputError(f"{place}{refusal} For a column of notes, start its heading with #.") from None
        if re.split(r"[./]", key)[0] in _FOR_THE_WHOLE_BATCH:
            raise InputError(f"{place}{key} holds for the whole batch. Give it on the command line.")
        if keys.count(key) > 1:
            raise InputError(f"{place}There are two columns for {key}.")
    return keys


def _resembles_a_key(heading: str) -> bool:
    """A mistyped key must be refused, while a column of subjects' ages or remarks is harmless."""
    words = {word for key in (*KEYS, *SYNONYMS) for word in (key, *key.split("."))} - {"name"}
    dotted = re.search(r"\w[./]\w", heading)
    return bool(dotted or difflib.get_close_matches(heading.lower(), words, cutoff=0.75))


def _value(key: str, cell: str, folder: Path, place: str) -> str:
    if key == "output":
        return cell
    if key in PATH_KEYS:
        return _path(cell, folder)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{place}{key} is {cell}, which could hold a decimal or a thousands comma. Write it without.")
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell):
        cell = cell.replace(",", ".")
    if re.fullmatch(r"\d+\.(0|00|0000+)", cell):
        return cell.partition(".")[
            0
        ]  # A column with decimals writes 20 iterations as 20.00. But 1.000 may be a thousand.
    return cell if is_own_term(key) or key == "experiment" else cell.lower()


def _path(cell: str, folder: Path) -> str:
    """A path starts at the table's folder or, if nothing is there, at the working directory."""
    spellings = os.path.expanduser(cell), cell.replace("\\", "/")
    tries = [str(start / spelling) for start in (folder, Path()) for spelling in spellings]
    return next((path for path in tries if os.path.lexists(path) or ("*" in path and list_files(path))), tries[0])
