"""Path values, which never pass through Hydra: its grammar rejects, sweeps or interpolates too many real names."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fitmesh.io.reading import stem_and_suffix

_WILDCARD = re.compile(r"[*?[]")
_QUOTED = re.compile(r"""(['"])(.*)\1""", re.DOTALL)


def path_value(text: str) -> str | None:
    """The path that a value means. A name that exists is always itself; else Hydra's quotes and null count."""
    if os.path.lexists(text):
        return text
    if text in ("", "null"):
        return None
    quoted = _QUOTED.fullmatch(text)
    return os.path.expanduser(quoted[2].replace(f"\\{quoted[1]}", quoted[1]) if quoted else text)


def split_paths(text: str) -> list[str]:
    """The values of a swept path. A comma separates two unless it is part of a name that exists, or is quoted."""
    pieces, values = text.split(","), []
    while pieces:
        joins = (",".join(pieces[:count]) for count in range(len(pieces), 1, -1))
        value = next((join for join in joins if _is_one_path(join)), pieces[0])
        values.append(value)
        del pieces[: value.count(",") + 1]
    return values


def _is_one_path(text: str) -> bool:
    quoted = _QUOTED.fullmatch(text)
    if quoted and quoted[1] not in quoted[2].replace(f"\\{quoted[1]}", ""):
        return True
    return os.path.lexists(text) or (names_many(text) and bool(list_files(text)))


def names_many(path: str) -> bool:
    """Whether this is a folder or a glob. A missing "scan [2].ply" is a missing file, not an empty glob."""
    if os.path.lexists(path):
        return os.path.isdir(path)
    return "*" in path or (bool(_WILDCARD.search(path)) and bool(list_files(path)))


def split_pattern(pattern: str) -> tuple[Path, str]:
    """The folder that exists as written, whatever its name holds, and the glob within it."""
    path = Path(pattern)
    if os.path.isdir(path):
        return path, "*"
    root = next((parent for parent in path.parents if os.path.isdir(parent)), Path(path.anchor))
    return root, str(path.relative_to(root))


def list_files(pattern: str) -> list[Path]:
    """The files in a folder or under a glob, hidden ones aside, with frame2 before frame10. *.ply finds A.PLY too."""
    root, rest = split_pattern(pattern)
    rest = re.sub(r"\.[a-zA-Z]+$", lambda suffix: "".join(f"[{c.lower()}{c.upper()}]" for c in suffix[0]), rest)
    found = glob.glob(os.path.join(glob.escape(str(root)), rest), recursive=True)
    return sorted((Path(name) for name in found if not os.path.isdir(name)), key=natural_order)


def natural_order(name: str | Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)


def name_files(files: Iterable[str]) -> dict[str, str]:
    """A name for each file: its stem, and where stems clash, also its suffix or the folders that differ."""
    paths = {file: Path(os.path.abspath(file)) for file in files}
    namesakes: dict[str, set[Path]] = {}
    for path in paths.values():
        namesakes.setdefault(stem_and_suffix(path)[0].casefold(), set()).add(path)
    longer = {}
    for group in (group for group in namesakes.values() if len(group) > 1):
        shared = len(Path(os.path.commonpath(list(group))).parts)
        twins = Counter(path.parent for path in group)
        for path in group:
            suffix = [path.name[len(stem_and_suffix(path)[0]) + 1 :]] if twins[path.parent] > 1 else []
            longer[path] = "_".join([*path.parent.parts[shared:], stem_and_suffix(path)[0], *suffix])
    return {file: longer.get(path, stem_and_suffix(path)[0]) for file, path in paths.items()}
