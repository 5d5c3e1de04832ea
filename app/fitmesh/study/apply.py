"""Carrying one file onto every fit of a batch."""

from __future__ import annotations

import os
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.reading import as_path, stem_and_suffix
from fitmesh.io.terminal import first_few
from fitmesh.runs.apply import apply_file, default_name
from fitmesh.runs.publishing import check_outputs
from fitmesh.study.rows import read_rows


def apply_to_batch(
    batch: str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    rigid: bool = False,
) -> tuple[list[Path], list[str]]:
    """Writes `file` as each run moves it into the folder `out`, under the run's name. Also returns warnings."""
    folder = as_path(batch)
    rows, (stem, suffix) = read_rows(folder), stem_and_suffix(default_name(as_path(file)))
    done, out = [row for row in rows if row.report], folder / stem if out is None else as_path(out)
    if len({row.source for row in done}) != 1:
        cause = "different sources, and a file lies near only one" if done else "no result"
        raise InputError(f"The runs in {folder} have {cause}. Name one run.")
    if out.suffix and not out.is_dir():
        raise InputError(f"{out}: a batch gives one file for each run, so name a folder.")
    names = [row.name.replace("/", "_") + suffix for row in done]
    check_outputs(out, names, [as_path(file)])
    written, warnings = [], dict[str, list[str]]()
    for row, name in zip(done, names):
        path, notes = apply_file(folder / row.name, file, out / name, rigid)
        written.append(path)
        for note in notes:
            warnings.setdefault(note, []).append(row.name)
    if missing := [row.name for row in rows if not row.report]:
        warnings["Left out, since there is no result."] = missing
    return written, [f"{first_few(names)}: {note}" for note, names in warnings.items()]
