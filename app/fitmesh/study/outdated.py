"""A summary or an atlas whose runs have changed says so: at the top of its page, and in a file beside its tables."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fitmesh.errors import InputError
from fitmesh.runs import migration
from fitmesh.runs.ownership import ATLAS, SUMMARY, own_files
from fitmesh.runs.publishing import publishing, recover
from fitmesh.visuals.summary_page import ATLAS_LINE, atlas_line
from fitmesh.visuals.summary_rows import Row

FLAG = "OUTDATED.txt"
_SUMMARY_IS_OLD = "Runs have been fitted since this summary was written. 'fit-mesh summary' renews it."
_ATLAS_IS_OLD = "Runs have changed since the atlas was made. 'fit-mesh atlas' renews it."


def stamp(rows: Sequence[Row]) -> str:
    """Changes when a fit does, and not with the time that it took."""
    fits = sorted((row.name, row.status, row.report["distance"], row.report["stretch"]) for row in rows if row.report)
    return hashlib.sha256(json.dumps(fits).encode()).hexdigest()


def mark_outdated(batch: Path) -> None:
    """For when a run has changed. The summary and the atlas each lose the mark when they are written again."""
    _mark(batch, SUMMARY, _SUMMARY_IS_OLD)
    _mark(batch / ATLAS, ATLAS, _ATLAS_IS_OLD)


def link_atlas(batch: Path) -> None:
    """Makes the summary lead to a new atlas, unless the user has edited its page."""
    with suppress(InputError, OSError):
        if (name := f"{SUMMARY}.html") in own_files(batch, SUMMARY):
            page = (batch / name).read_bytes()
            if (linked := ATLAS_LINE.sub(lambda _: atlas_line(batch).encode(), page, 1)) != page:
                with publishing(batch, SUMMARY, adding=True) as stage:
                    (stage / name).write_bytes(linked)


def note_obstacle(batch: Path, problem: InputError) -> None:
    """Adds to the summary's mark why it could not be renewed."""
    with suppress(InputError), publishing(batch, SUMMARY, adding=True) as stage:
        (stage / FLAG).write_text(f"{_SUMMARY_IS_OLD}\nFirst: {problem}\n", "utf-8", "backslashreplace")


def check_atlas(batch: Path, rows: Sequence[Row]) -> list[str]:
    """Marks an atlas that was not made of these runs. Returns a note if it is outdated."""
    recover(folder := batch / ATLAS)
    with suppress(OSError, EOFError, KeyError, ValueError, BadZipFile):
        with np.load(folder / "model.npz") as model:
            made_of = migration.atlas_runs(model, stamp(rows), {row.method for row in rows if row.report})
        if made_of != stamp(rows):
            _mark(folder, ATLAS, _ATLAS_IS_OLD)
    return [f"{ATLAS}/ is outdated. {_ATLAS_IS_OLD}"] * (folder / FLAG).exists()


def _mark(folder: Path, kind: str, sentence: str) -> None:
    with suppress(InputError, OSError):  # Another worker may be doing the same.
        if not (folder / FLAG).exists() and (ours := own_files(folder, kind)):
            with publishing(folder, kind, adding=True) as stage:
                (stage / FLAG).write_text(f"{sentence}\n")
                if (page := f"{kind}.html") in ours:
                    banner = f'<main><h2 class="card" role="alert">Outdated. {sentence}</h2>'
                    (stage / page).write_bytes((folder / page).read_bytes().replace(b"<main>", banner.encode(), 1))
