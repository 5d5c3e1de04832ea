"""The files that a mesh refers to: finding them safely, and naming their copies."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
from collections.abc import Collection
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tga", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".avif", ".ppm", ".pgm"),
    *(".exr", ".hdr", ".dds", ".ktx", ".ktx2", ".psd", ".tx"),
)


def find_reference(folder: Path, reference: str, suffixes: tuple[str, ...]) -> Path | None:
    """The local file that a mesh in `folder` means, or None. Addresses are never fetched.

    Only files of the expected kind are followed, so a stranger's mesh cannot pull private files into a result.
    A path from another machine, or in another letter case, is matched by its last part.
    """
    reference = reference.strip('"').replace("\\", "/")
    name = posixpath.basename(reference)
    if not name.lower().endswith(suffixes) or "\0" in reference:
        return None
    remote = re.match(r"//|\w\w+://", reference)
    for place in ([] if remote else [folder / posixpath.dirname(reference)]) + [folder]:
        try:
            exact = (place / name).is_file()
            matches = [name] if exact else sorted(n for n in os.listdir(place) if n.lower() == name.lower())
            for match in matches:
                if (place / match).is_file():
                    return place / match
        except (OSError, UnicodeError):
            continue
    return None


class Bundle:
    """Files on their way into one folder. None of them can leave it, or replace a file of the user's."""

    def __init__(self, folder: Path, reserved: Collection[str], replaceable: Collection[str] = ()) -> None:
        self.files: dict[str, bytes] = {}  # By path within the folder.
        self._folder, self._reserved, self._replaceable = folder, reserved, replaceable

    def add(self, wanted: str, content: bytes) -> str:
        """The path that `content` gets: the wanted one where that is safe and free, so that references need no edit."""
        wanted = posixpath.normpath(wanted.replace("\\", "/"))
        stem, suffix = posixpath.splitext(re.sub(r"[^\w.-]", "_", posixpath.basename(wanted)).lstrip("."))
        others = (f"{'' if n == 1 else f'copy{n}-'}{stem[:50]}{suffix[:10]}" for n in itertools.count(1))
        name = next(n for n in itertools.chain([wanted], others) if self.is_free(n) or self._holds(n, content))
        if self.is_free(name):
            self.files[name] = content
        return name

    def is_free(self, name: str) -> bool:
        if not self._is_safe(name) or any(_clash(name.lower(), taken.lower()) for taken in self.files):
            return False
        return name in self._replaceable or not os.path.lexists(self._folder / name)

    def _holds(self, name: str, content: bytes) -> bool:
        """Whether the same content has this name already, in the bundle or among the user's files."""
        if name in self.files:
            return self.files[name] == content
        path = self._folder / name
        stays = self._is_safe(name) and name not in self._replaceable and path.is_file()
        return stays and path.stat().st_size == len(content) and path.read_bytes() == content

    def _is_safe(self, name: str) -> bool:
        return name.partition("/")[0].lower() not in self._reserved and stays_inside(self._folder, name)


def stays_inside(folder: Path, name: str) -> bool:
    """Whether `name` is a plain, visible path below `folder`, with no link or file in its way."""
    parts = name.split("/")
    if any(not re.fullmatch(r"[^.:\\\0][^:\\\0]*", part) or len(part.encode(errors="replace")) > 250 for part in parts):
        return False
    above = [folder.joinpath(*parts[:depth]) for depth in range(1, len(parts))]
    return not any(os.path.islink(path) or os.path.isfile(path) for path in above)


def _clash(a: str, b: str) -> bool:
    return f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/")
