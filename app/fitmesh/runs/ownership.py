"""What is ours to replace. No name tells that: a file is ours only if a record that we wrote lists it.

A run's record is its run.npz. A summary's or an atlas's is a hidden manifest, which also notices a user's edits.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.bundle import stays_inside
from fitmesh.io.reading import check_not_an_input, check_version, parse_json, read_bytes, refusal, refusing_malformed
from fitmesh.io.text import decoded
from fitmesh.runs.record import read_about
from fitmesh.runs.staging import files_in, recover, staged

MANIFEST, VERSION = ".fit-mesh.json", 1
REPORT, DATA = "report.json", "run.npz"
_SAMPLE = 2**20  # Bytes from each end of a file. A stack of fits may have gigabytes.


def run_files(folder: Path, usual: Iterable[str] = ()) -> list[str]:
    """The files of the run in a folder. If its list is lost but its report.json is ours, they are the `usual` ones."""
    names: Iterable[str] = ()
    try:
        names = [str(name) for name in read_about(folder / DATA)["files"]]
    except InputError:
        with suppress(InputError, TypeError):
            if {"version", "status", "warnings"} <= set(parse_json(folder, read_bytes(folder / REPORT))):
                names = usual
    return [name for name in names if stays_inside(folder, name) and os.path.isfile(folder / name)]


def published_files(folder: Path) -> list[str]:
    """The files of a summary or an atlas that are still as we wrote them."""
    recover(folder, MANIFEST)
    if not os.path.lexists(folder / MANIFEST):
        return _summary_without_manifest(folder)
    return [name for name, stamp in _manifest(folder).items() if _stamp(folder / name) == stamp]


def edited_files(folder: Path) -> list[str]:
    return [name for name, stamp in _manifest(folder).items() if _stamp(folder / name) not in (stamp, None)]


def check_replaceable(folder: Path, names: Iterable[str], ours: Collection[str], inputs: Iterable[Path] = ()) -> None:
    inputs, ours = list(inputs), set(ours)
    for name in (name for name in names if os.path.lexists(folder / name)):
        check_not_an_input(folder / name, inputs)
        if name not in ours:
            cause = "the result would overwrite it, and it is not as fit-mesh wrote it."
            raise refusal(folder / name, f"{cause} Move it away, or choose another output folder.")


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, whose files then take the place of those that were published here before."""
    ours = published_files(folder)
    with staged(folder, MANIFEST, [*ours, *[MANIFEST] * (folder / MANIFEST).exists()]) as stage:
        yield stage
        names = files_in(stage)
        check_replaceable(folder, names, ours)
        manifest = {"version": VERSION, "files": {name: _stamp(stage / name) for name in names}}
        (stage / MANIFEST).write_text(json.dumps(manifest, indent=1))


def set_aside(folder: Path, hint: str) -> Path:
    """Renames a folder, and returns its new path."""
    names = (f"{folder.name}-{hint[:40] or 'earlier'}{f'-{n}' * (n > 1)}" for n in range(1, 10**6))
    return folder.rename(next(path for path in map(folder.with_name, names) if not os.path.lexists(path)))


def _manifest(folder: Path) -> dict[str, str]:
    if not os.path.lexists(path := folder / MANIFEST):
        return {}
    with refusing_malformed(path, "list of fit-mesh's files"):
        manifest = parse_json(path, read_bytes(path))
        check_version(path, manifest["version"], VERSION)
        return {name: stamp for name, stamp in manifest["files"].items() if stays_inside(folder, name)}


def _stamp(path: Path) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        start, size = file.read(_SAMPLE), file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLE, 0))
        return f"{size}:{hashlib.sha256(start + file.read()).hexdigest()[:16]}"


def _summary_without_manifest(folder: Path) -> list[str]:
    """Version 1 of a batch folder has none. There, the table shows by its header, and the page links to the rest."""
    names = []
    with suppress(InputError):
        if re.findall(r"\w+", decoded(read_bytes(folder / "summary.csv", 200)))[:4] == [
            "run",
            "status",
            "source",
            "target",
        ]:
            names.append("summary.csv")
            page = read_bytes(folder / "summary.html")
            if b'<table id="runs">' in page:
                shapes = "stacked_vertices.npy", "mean_shape.ply"
                names += ["summary.html", *(name for name in shapes if f'href="{name}"'.encode() in page)]
    return names
