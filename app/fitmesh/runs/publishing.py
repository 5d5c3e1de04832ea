"""Files that appear together or not at all.

They are written into a stage in the hidden folder, and one rename there declares them ready. Until then the folder is
untouched. From then on they only have to be moved into place, which the next command completes if this one is killed.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.reading import refusal, same_file
from fitmesh.runs import ownership
from fitmesh.runs.ownership import HIDDEN, check_replaceable, content, own_files

REPORT = "report.json"  # It marks a finished run, so it leaves first and arrives last.
EARLIER = "earlier"  # The folder for replaced files that may have been changed.


@contextmanager
def publishing(folder: Path, kind: str, inputs: Iterable[Path] = (), adding: bool = False) -> Iterator[Path]:
    """Yields an empty folder, whose files then replace the earlier result of that kind; or, `adding`, join it."""
    stage, inputs, is_ready = folder / HIDDEN / kind, list(inputs), False
    check_replaceable(folder, (), {})
    recover(folder)
    try:
        with _held(stage):
            (new := stage / "new").mkdir()
            yield new
            names, ours = files_in(new), own_files(folder, kind)
            check_replaceable(folder, names, ours, inputs)
            for path in (*(new / name for name in names), *(folder / name for name in ours if name in names)):
                with open(path, "r+b") as file:  # A full disk, or a file that Excel holds, must show before the rename.
                    os.fsync(file.fileno())
            record = ownership.recorded(folder, kind) if adding else {}
            record |= {name: "" for name in ours if any(same_file(folder / name, path) for path in inputs)}
            ownership.write_record(stage / "record", record | {name: content(new / name) for name in names})
            os.rename(new, stage / "ready")
            is_ready = True
    except OSError as problem:
        state = "Run the command again." if is_ready else "Nothing there was changed."
        raise refusal(folder, f"the result cannot be written ({problem.strerror or problem}). {state}") from None


def publish_files(out: Path, files: Mapping[str, bytes], inputs: Iterable[Path] = ()) -> None:
    """Writes the output that the user called `out`: files by their names in its folder."""
    folder, kind = out.parent, _kind_of(out.name)
    same = {name for name, data in files.items() if content(folder / name) == hashlib.sha256(data).hexdigest()}
    if changed := {name: data for name, data in files.items() if name not in same}:
        with publishing(folder, kind, inputs, adding=True) as stage:
            write_files(stage, changed)


def check_outputs(folder: Path, names: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuses several outputs before the first is written."""
    recover(folder)
    ours = {name: digest for out in names for name, digest in own_files(folder, _kind_of(out)).items()}
    check_replaceable(folder, names, ours, inputs)


def rewrite(path: Path, data: bytes) -> None:
    """Saves a file that is being edited, whole or not at all."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        write_files(path.parent, {draft.name: data})
        draft.replace(path)
    except OSError as problem:
        raise refusal(path, f"it cannot be written ({problem.strerror}).") from None


def recover(folder: Path) -> None:
    """Completes what killed commands had ready in this folder, and removes what they had not."""
    with suppress(OSError):
        for stage in [path for path in (folder / HIDDEN).iterdir() if path.is_dir() and not path.is_symlink()]:
            with suppress(InputError), _held(stage):
                pass


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


@contextmanager
def locked(scratch: Path, folder: Path) -> Iterator[None]:
    """Keeps other commands out of a scratch folder. If it is left empty it goes, with the folders made for it."""
    from filelock import FileLock, Timeout

    root = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.isdir(path))
    scratch.mkdir(parents=True, exist_ok=True)
    lock = FileLock(scratch / "lock")
    try:
        with suppress(NotImplementedError):  # Some cluster file systems have no locks.
            lock.acquire(timeout=0)
    except Timeout:
        raise refusal(folder, "another fit-mesh is writing there. Wait, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()
        _prune(scratch, root)


@contextmanager
def _held(stage: Path) -> Iterator[None]:
    """At the end, what is ready is moved into place and the stage goes."""
    with locked(stage, stage.parents[1]):
        try:
            _move_in(stage)
            yield
            _move_in(stage)
        finally:
            _move_in(stage)  # In case Ctrl-C fell among the renames.
            shutil.rmtree(stage, ignore_errors=True)


def _move_in(stage: Path) -> None:
    """Can be repeated after a kill at any step."""
    folder, ready, record = stage.parents[1], stage / "ready", stage / "record"
    names = sorted(files_in(ready), key=lambda name: name == REPORT)
    if ready.exists() and record.exists():
        staying = ownership.read_record(record).keys() - names
        for name, digest in sorted(own_files(folder, stage.name).items(), key=lambda file: file[0] != REPORT):
            if name not in staying:
                if digest:
                    (folder / name).unlink()
                else:
                    places = (folder / f"{EARLIER}{f'-{n}' * (n > 1)}" / name for n in itertools.count(1))
                    _move(folder / name, next(place for place in places if not os.path.lexists(place)))
                _prune((folder / name).parent, folder.absolute())
        os.replace(record, ownership.record_path(folder, stage.name))
    for name in names:
        if not os.path.lexists(folder / name):
            _move(ready / name, folder / name)


def _kind_of(output: str) -> str:
    return hashlib.sha256(os.fsencode(output)).hexdigest()[:16]


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    os.rename(path, place)


def _prune(folder: Path, root: Path) -> None:
    """Removes the folder and those above it, as far as they are empty and lie below `root`."""
    for path in itertools.takewhile(lambda path: path != root, (folder.absolute(), *folder.absolute().parents)):
        with suppress(OSError):
            path.rmdir()
