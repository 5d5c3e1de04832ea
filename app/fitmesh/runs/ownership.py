"""The rule of ownership: a file is ours to replace only while it has the hash that our record gives it.

A folder has a record for each kind of result in it: a run, a list of jobs, a summary, an atlas, or one output of
`apply` or `convert`.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fitmesh.io.reading import check_version, parse_json, read_bytes, refusal, refusing_malformed, same_file
from fitmesh.io.terminal import first_few
from fitmesh.runs import migration
from fitmesh.runs.migration import Record

HIDDEN, VERSION = ".fit-mesh", 2
KINDS = RUN, JOBS, SUMMARY, ATLAS = "run", "jobs", "summary", "atlas"


def record_path(folder: Path, kind: str) -> Path:
    return folder / HIDDEN / f"{kind}.json"


def recorded(folder: Path, kind: str) -> Record:
    path = record_path(folder, kind)
    files = read_record(path) if os.path.exists(path) else migration.record(folder, kind)
    return {name: digest for name, digest in files.items() if not Path(name).anchor and ".." not in Path(name).parts}


def read_record(path: Path) -> Record:
    with refusing_malformed(path, "as a record of fit-mesh's files"):
        stored = parse_json(path, read_bytes(path))
        check_version(path, stored["version"], VERSION)
        return dict(stored["files"].items())


def write_record(path: Path, files: Record) -> None:
    path.write_text(json.dumps({"version": VERSION, "files": files}, indent=1))


def own_files(folder: Path, kind: str) -> Record:
    """The part of the record whose files are there, and not known to have changed."""
    files = recorded(folder, kind).items()
    return {name: old for name, old in files if (now := content(folder / name)) and old in (None, now)}


def run_files(folder: Path) -> list[str]:
    """Changed or not."""
    return [name for name in recorded(folder, RUN) if os.path.isfile(folder / name)]


def is_result(path: Path) -> bool:
    """Whether the file is part of a run, a batch or an atlas, changed or not."""
    places = ((folder, path.relative_to(folder).as_posix()) for folder in path.parents)
    return any(name in recorded(folder, kind) for folder, name in places for kind in KINDS)


def check_replaceable(folder: Path, names: Iterable[str], ours: Record, inputs: Iterable[Path] = ()) -> None:
    """Refuses to write these files if that would fail, or would cost the user a file."""
    paths, inputs = {name: folder / name for name in names}, list(inputs)
    for place in {folder, *(path.parent for path in paths.values())}:
        nearest = next(path for path in (place, *place.absolute().parents) if os.path.lexists(path))
        if not os.path.isdir(nearest):
            raise refusal(nearest, "it is not a folder, so the result cannot go there.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise refusal(nearest, "the result cannot be written there (no permission).")
    there = [name for name, path in paths.items() if os.path.lexists(path)]
    for name in there:
        if any(same_file(paths[name], given) for given in inputs):
            raise refusal(paths[name], "this is an input, and the result would overwrite it. Choose another output.")
    if foreign := [name for name in there if name not in ours]:
        cause = "the result would overwrite it, and it is not as fit-mesh wrote it for this result."
        more = f" The same holds for {first_few(foreign[1:])}." * (len(foreign) > 1)
        raise refusal(paths[foreign[0]], f"{cause} Move it away, or choose another output.{more}")


def content(path: str | Path) -> str:
    """A file's SHA-256; empty if it cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            state = os.stat(path)
            return _hash(path, state.st_ino, state.st_size, state.st_ctime_ns, state.st_mtime_ns)
    return ""


@functools.lru_cache(256)
def _hash(path: str | Path, *state: int) -> str:
    total = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            total.update(block)
    return total.hexdigest()
