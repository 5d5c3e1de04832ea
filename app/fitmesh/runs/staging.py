"""Files that appear together or not at all.

They are written into a hidden folder first. Then:
- a new folder arrives by one rename;
- a folder that holds only an earlier result is exchanged in one step, where the system can;
- otherwise the files are renamed one by one under a journal, with the one that marks success last. An error undoes
  that at once, and after a kill `recover` does.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fitmesh.io.bundle import stays_inside
from fitmesh.io.reading import refusal

if sys.platform != "win32":
    import fcntl


@contextmanager
def staged(folder: Path, last: str, earlier: Sequence[str] = ()) -> Iterator[Path]:
    """Yields an empty folder whose files then move into `folder`, `last` last, and the `earlier` files go away."""
    shown, folder = folder, Path(os.path.realpath(folder))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        beside = not folder.exists() or _can_exchange(folder, earlier)
        stage = Path(tempfile.mkdtemp(prefix=_prefix(folder, last), dir=folder.parent if beside else folder))
        with _held(stage):
            try:
                (stage / "new").mkdir()
                yield stage / "new"
                _publish(stage, folder, last, earlier)
            finally:
                _undo(stage, folder, last)
    except OSError as problem:
        cause = f"the result cannot be written ({problem.strerror or problem}). Nothing there was changed."
        raise refusal(shown, cause) from None


def recover(folder: Path, last: str) -> None:
    """Clears what a killed writer left, and puts back the earlier files that it had moved aside."""
    folder = Path(os.path.realpath(folder))
    for place in folder, folder.parent:
        with suppress(OSError, ValueError):
            for stage in place.glob(_prefix(folder, last) + "*"):
                with _held(stage) as abandoned:
                    if abandoned and not stage.is_symlink():
                        _undo(stage, folder, last)


def check_writable(folder: Path) -> None:
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink())
    except OSError as problem:
        raise refusal(folder, f"it cannot be used for the result ({problem.strerror}).") from None
    if not nearest.is_dir():
        raise refusal(nearest, "it is not a folder, so the result cannot go there.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise refusal(nearest, "the result cannot be written there (no permission).")


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def _publish(stage: Path, folder: Path, last: str, earlier: Sequence[str]) -> None:
    new = stage / "new"
    names = sorted(files_in(new), key=lambda name: name == last)
    for name in names:  # A full disk may show only now, and a power cut must not leave empty files.
        with open(new / name, "ab") as file:
            os.fsync(file.fileno())
    if not folder.exists():
        os.rename(new, folder)
        return
    if stage.parent != folder and _can_exchange(folder, earlier):
        shutil.copymode(folder, new)
        if _exchange(new, folder):
            return
    (stage / "journal").write_text(json.dumps(names))
    for name in sorted(earlier, key=lambda name: name != last):
        _move(folder / name, stage / "old" / name)
    for name in names:
        _move(new / name, folder / name)
    for name in earlier:
        _prune(folder, name)


def _undo(stage: Path, folder: Path, last: str) -> None:
    """Removes the stage, after taking back a move that did not finish."""
    if (stage / "journal").exists() and (stage / "new" / last).exists():
        with suppress(json.JSONDecodeError):  # Cut off, so nothing had moved yet.
            for name in json.loads((stage / "journal").read_text()):
                if name == last or stays_inside(folder, name):
                    if not (stage / "new" / name).exists():
                        _move(folder / name, stage / "new" / name)
                    _prune(folder, name)
        for name in sorted(files_in(stage / "old"), key=lambda name: name == last):
            if name == last or stays_inside(folder, name):
                _move(stage / "old" / name, folder / name)
    (stage / "journal").unlink(missing_ok=True)
    shutil.rmtree(stage, ignore_errors=True)


def _move(source: Path, destination: Path) -> None:
    if os.path.lexists(source):
        destination.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, destination)


def _prune(folder: Path, name: str) -> None:
    """Removes the folders that are empty without this file."""
    with suppress(OSError):
        for above in list(Path(name).parents)[:-1]:
            (folder / above).rmdir()


def _prefix(folder: Path, last: str) -> str:
    return f".{hashlib.sha256(os.fsencode(f'{folder.name}/{last}')).hexdigest()[:12]}.partial-"


@contextmanager
def _held(stage: Path) -> Iterator[bool]:
    """Locks a stage for as long as this process lives. Yields False if it is another writer's or another user's."""
    if sys.platform == "win32":
        try:
            (stage / "held").unlink(missing_ok=True)  # Windows refuses this while a live writer has it open.
        except PermissionError:
            yield False
            return
        try:
            with open(stage / "held", "wb"):
                yield True
        finally:
            with suppress(OSError):
                (stage / "held").unlink()
                stage.rmdir()
        return
    handle, free = os.open(stage, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as problem:  # Some cluster file systems have no locks.
            free = not isinstance(problem, BlockingIOError)
        yield free and os.fstat(handle).st_uid == os.geteuid()
    finally:
        os.close(handle)


def _can_exchange(folder: Path, earlier: Sequence[str]) -> bool:
    """Whether the folder holds only the earlier files, and may be replaced as a whole."""
    ours = {str(path) for name in earlier for path in (Path(name), *Path(name).parents)}
    movable = os.access(folder.parent, os.W_OK) and not os.path.ismount(folder) and not folder.samefile(".")
    return bool(earlier) and movable and all(str(path.relative_to(folder)) in ours for path in folder.rglob("*"))


def _exchange(a: Path, b: Path) -> bool:
    if sys.platform == "win32":
        return False
    libc, paths, swap, here = ctypes.CDLL(None), (os.fsencode(a), os.fsencode(b)), 2, -100
    if hasattr(libc, "renameat2"):  # Linux: AT_FDCWD and RENAME_EXCHANGE
        return libc.renameat2(here, paths[0], here, paths[1], swap) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(*paths, swap) == 0  # macOS: RENAME_SWAP
