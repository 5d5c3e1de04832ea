"""A table of jobs, as people and spreadsheets save it. Its columns are keys, and each row is a job."""

from __future__ import annotations

import difflib
import os
import re
from pathlib import Path

from fitmesh.batch.schema import KEYS, PATH_KEYS, SYNONYMS, Settings, check_key, is_own_term
from fitmesh.errors import InputError
from fitmesh.io.keys import REGION_KEYS
from fitmesh.io.paths import list_files
from fitmesh.io.reading import MOST_LIST_BYTES, read_bytes
from fitmesh.io.regions import group_names
from fitmesh.io.tables.table import Table
from fitmesh.io.terminal import complain

_FOR_THE_WHOLE_BATCH = ("jobs", "sequence", "fps", "live", "hydra")


def read_jobs(path: Path) -> list[tuple[str, Settings]]:
    """For each job, where it stands in the file (to open a message with) and its settings."""
    table = Table(path, read_bytes(path, most=MOST_LIST_BYTES), lambda cell: _as_key(cell) in KEYS)
    (place, header), *rows = (
        (f"{path}, line {table.words.line(table.words.firsts[row])}: ", table.texts(row))
        for row in (len(table.titles) - 1, *table.rows)
    )
    keys, jobs = _keys(header, place), []
    for place, cells in rows:
        if cells == header or (cells[0].startswith("#") and keys[0] and not (path.parent / cells[0]).exists()):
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
        path = _path(cell, folder)
        return cell if key in REGION_KEYS and not os.path.lexists(path) and group_names(cell) else path
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{place}{key} is {cell}, which could hold a decimal or a thousands comma. Write it without.")
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell):
        cell = cell.replace(",", ".")
    if re.fullmatch(r"\d+\.(0|00|0000+)", cell):
        return cell.partition(".")[0]  # A column may write 20 iterations as 20.00, but 1.000 may be a thousand.
    return cell if is_own_term(key) or key == "experiment" else cell.lower()


def _path(cell: str, folder: Path) -> str:
    """A path starts at the table's folder or, if nothing is there, at the working directory."""
    spellings = os.path.expanduser(cell), cell.replace("\\", "/")
    tries = [str(start / spelling) for start in (folder, Path()) for spelling in spellings]
    return next((path for path in tries if os.path.lexists(path) or ("*" in path and list_files(path))), tries[0])
