"""The scans in a folder or glob, their names, and the landmark file that belongs to each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io import volumes
from fitmesh.io.bundle import IMAGE_SUFFIXES
from fitmesh.io.landmarks import LANDMARK_SUFFIXES
from fitmesh.io.landmarks.specimens import DECORATION
from fitmesh.io.meshes import TARGET_SUFFIXES
from fitmesh.io.paths import list_files, split_pattern
from fitmesh.io.reading import stem_and_suffix
from fitmesh.runs.folder import is_finished
from fitmesh.runs.ownership import is_result

_TABLES = (".csv", ".tsv", ".txt", ".npy")  # These may hold a cloud, but also landmarks or notes.
_COMPANIONS = (".mtl", ".bin", ".db", ".ini", ".raw", *IMAGE_SUFFIXES)
_THREE_NUMBERS = re.compile(rb"\d[\s,;|\"']+[-+.]*\d[-+\d.eE]*[\s,;|\"']+[-+.]*\d")


class LandmarkFiles:
    """A folder or glob of landmark files, looked up by the name of a target."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.files = [path for path in list_files(pattern) if path.suffix.lower() in LANDMARK_SUFFIXES]
        if not self.files:
            raise InputError(f"{pattern} holds no landmark file.")
        # In marks/*_ears.csv, what the star stands for is the name.
        before, star, after = Path(split_pattern(pattern)[1]).name.casefold().partition("*")
        self._exact: dict[str, list[Path]] = {}
        self._loose: dict[str, list[Path]] = {}
        for path in self.files:
            stem = path.stem.casefold().removesuffix(".mrk")
            starred = path.name.casefold().removeprefix(before).removesuffix(after) if star else stem
            self._exact.setdefault(stem, []).append(path)
            for name in {DECORATION.sub("", stem), starred}:
                self._loose.setdefault(name, []).append(path)

    def of(self, target: Path, required: bool = True) -> Path | None:
        name = stem_and_suffix(target)[0].casefold()
        found = _meant_for(target, self._exact.get(name, [])) or _meant_for(target, self._loose.get(name, []))
        if not found and target.exists() and sum(path.suffix == target.suffix for path in target.parent.iterdir()) == 1:
            # One folder a subject: s01/scan.ply goes with marks/s01.pp, or with the one list beside it.
            beside = [path for path in self.files if path.parent == target.parent and path != target]
            found = self._exact.get(_whole(target).parent.name.casefold(), beside)
        if not found and required:
            raise InputError(f"{self.pattern} holds no landmark file named like {target.name}.")
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} could both be the landmarks of {target.name}. Keep one.")
        return found[0] if found else None


def find_targets(
    pattern: str, inputs: Iterable[Path], marks: Iterable[Path], output: Path
) -> tuple[list[Path], list[Path]]:
    """The scans, and the files left out that the user may have taken for scans."""
    taken, results = set(map(_whole, inputs)), _whole(output)
    root = _whole(split_pattern(pattern)[0])
    files = [
        path
        for path in list_files(pattern)
        if _whole(path) not in taken
        and stem_and_suffix(path)[1] not in _COMPANIONS
        and not _is_the_batchs_own(_whole(path), results, root)
    ]
    scans = [path for path in files if stem_and_suffix(path)[1] in TARGET_SUFFIXES]
    scans = [path for path in scans if not is_result(_whole(path))] or scans  # But fits/*/fitted.obj means them.
    scans = _without_originals(scans)
    stems = set(map(_bare, scans))
    certain = {_bare(path) for path in scans if path.suffix.lower() not in _TABLES}
    landmark_files = set(map(_whole, marks))

    def is_no_cloud(table: Path) -> bool:
        bare = table.parent / DECORATION.sub("", table.stem)
        belongs_to_a_scan = bare in certain or (bare in stems and bare.name != table.stem)
        return belongs_to_a_scan or (bool(certain) and (_whole(table) in landmark_files or _is_prose(table)))

    scans = [path for path in scans if not (path.suffix.lower() in _TABLES and is_no_cloud(path))]
    if not scans:
        raise InputError(f"{pattern} holds no mesh or cloud. Targets end in {', '.join(TARGET_SUFFIXES)}.")
    kept = set(scans)
    return scans, [path for path in files if path not in kept and _whole(path) not in landmark_files]


def _is_the_batchs_own(path: Path, output: Path, searched: Path) -> bool:
    if output in (searched, *searched.parents):  # The scans share a folder with the results.
        return is_finished(path.parent) or is_result(path)
    return output in path.parents


def _without_originals(scans: list[Path]) -> list[Path]:
    """Of a.nrrd, a.seg.nrrd and a.ply, each was made from the one before, and only the last is the scan."""
    suffixes = {path: stem_and_suffix(path)[1] for path in scans}
    meshes = {_bare(path) for path in scans if suffixes[path] not in (*volumes.READERS, *_TABLES)}
    segmented = {_bare(path) for path in scans if suffixes[path].startswith(".seg.")}
    return [
        path
        for path, suffix in suffixes.items()
        if suffix not in volumes.READERS
        or (_bare(path) not in meshes and (suffix.startswith(".seg.") or _bare(path) not in segmented))
    ]


def _bare(path: Path) -> Path:
    return path.parent / stem_and_suffix(path)[0]


def _whole(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _meant_for(target: Path, files: list[Path]) -> list[Path]:
    """Without the target itself, and without s02/scan.pp, which is meant for s02/scan.ply and not for s01/scan.ply."""
    target = _whole(target)
    namesakes = ((path, target.parent.parent / _whole(path).parent.name / target.name) for path in files)
    return [path for path, other in namesakes if _whole(path) != target and (other == target or not other.exists())]


def _is_prose(table: Path) -> bool:
    """Whether a text file opens without a row of coordinates. One that is empty or unreadable fails as a job."""
    try:
        with table.open("rb") as file:
            opening = file.read(1 << 16).replace(b"\0", b"")
    except OSError:
        return False
    return table.suffix.lower() != ".npy" and bool(opening) and not _THREE_NUMBERS.search(opening)
