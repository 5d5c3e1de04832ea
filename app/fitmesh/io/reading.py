"""Opening a user's file, the limits of size, and the refusals that every format shares."""

from __future__ import annotations

import functools
import gzip
import importlib
import json
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fitmesh.errors import InputError
from fitmesh.io.text import decoded

MOST_POINTS = 50_000_000
MOST_TRIANGLES = 100_000_000
MOST_BYTES = 2**32 - 1  # Words are found by 32-bit offsets.
MOST_LIST_BYTES = 2**24  # Landmark files, which are read row by row in Python.
HEAD_BYTES = 2**20  # Holds any header, so that its counts are checked before the rest is read.


def refusal(name: object, cause: str, line: int | None = None) -> InputError:
    return InputError(f"{name}{'' if line is None else f', line {line}'}: {cause}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_path(given: str | os.PathLike[str]) -> Path:
    """`~` is the home folder, unless something is really called that."""
    if "\0" in os.fspath(given):
        raise refusal(repr(given), "a path cannot hold a null character.")
    return Path(given if os.path.lexists(given) else os.path.expanduser(given))


def stem_and_suffix(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The suffix is the format's, in lower case: "Scan.PLY.gz" gives "Scan" and ".ply"."""
    path = Path(path)
    path = Path(path.stem) if is_gzipped(path) else path
    is_double = path.name.lower().endswith((".mrk.json", ".seg.nrrd", ".seg.nhdr"))
    path, outer = (Path(path.stem), path.suffix.lower()) if is_double else (path, "")
    return path.stem, path.suffix.lower() + outer


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def file_size(path: Path, most: int = MOST_BYTES) -> int:
    """Of its content, if it is gzipped."""
    with _refusing_unreadable(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise refusal(path, f"it is {'a folder, ' if stat.S_ISDIR(status.st_mode) else ''}not an ordinary file.")
        state = status.st_ino, status.st_ctime_ns, status.st_mtime_ns
        size = _unpacked_size(path, *state) if is_gzipped(path) else status.st_size
    if size > most:
        raise refusal(path, f"it has {size:,} bytes, and the limit is {most:,}.")
    return size


def read_bytes(path: Path, count: int = -1, most: int = MOST_BYTES) -> bytes:
    """The file, or its first `count` bytes."""
    if file_size(path, most) == 0:
        raise refusal(path, "the file is empty.")
    with _refusing_unreadable(path), gzip.open(path) if is_gzipped(path) else open(path, "rb") as stream:
        data = stream.read(count)
    if b"version https://git-lfs" in data[:32]:
        raise refusal(path, "this is a Git LFS pointer, not the file itself. Run 'git lfs pull'.")
    return data


@functools.lru_cache(1)
def _unpacked_size(path: Path, *state: int) -> int:
    with gzip.open(path) as stream:
        return stream.seek(MOST_BYTES + 1)


@contextmanager
def _refusing_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise refusal(path, "there is no such file.") from None
    except (OSError, EOFError, zlib.error) as problem:
        raise refusal(path, f"it cannot be read ({getattr(problem, 'strerror', None) or problem}).") from None


def parse_json(path: Path, data: bytes) -> Any:
    try:
        return json.loads(decoded(data))
    except json.JSONDecodeError as problem:
        raise refusal(path, f"the JSON is broken or cut off ({problem.msg}).", problem.lineno) from None
    except (ValueError, RecursionError):
        raise refusal(path, "the JSON is nested too deeply, or holds too long a number.") from None


def check_size(name: object, points: int, triangles: int = 0) -> None:
    for count, most, noun in (points, MOST_POINTS, "points"), (triangles, MOST_TRIANGLES, "triangles"):
        if count > most:
            raise refusal(name, f"it has {count:,} {noun}, and the limit is {most:,}.")


def check_version(path: Path, found: Any, known: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise refusal(path, f"{found!r:.40} is not a version of this format.")
    if found > known:
        raise refusal(path, f"it has format version {found}, and this release reads up to {known}. Upgrade fit-mesh.")


def same_file(a: Path, b: Path) -> bool:
    try:
        return os.path.samefile(os.path.realpath(a), b)
    except OSError:
        return False


def cut_off(path: Path, promised: str) -> InputError:
    return refusal(path, f"the file is cut off, or its header is wrong: it promises {promised} but holds less.")


@contextmanager
def refusing_malformed(path: Path, kind: str) -> Iterator[None]:
    """For walks through JSON or XML, where any entry may be missing, and for libraries, whose errors are their own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as problem:
        cause = " ".join(str(problem).split())[:200] + " is missing or unknown" * isinstance(problem, KeyError)
        raise refusal(path, f"it is damaged or cut off, or not valid {kind} ({cause or repr(problem)}).") from None


def optional_library(path: Path, name: str) -> Any:
    """A module of the `formats` extra, which `path` needs."""
    try:
        return importlib.import_module(name)
    except ImportError as problem:
        raise refusal(path, f"to read this format, run: pip install 'fit-mesh[formats]' ({problem}).") from None
