"""Carrying a file or labels to every specimen of a batch, and each specimen's own back."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fitmesh.errors import InputError
from fitmesh.io.bundle import IMAGE_SUFFIXES
from fitmesh.io.landmarks.specimens import DECORATION
from fitmesh.io.paths import list_files, names_many, split_pattern
from fitmesh.io.reading import as_path, refusal, stem_and_suffix
from fitmesh.io.terminal import first_few
from fitmesh.runs import apply, labels
from fitmesh.runs.folder import is_finished
from fitmesh.runs.publishing import check_outputs, recover
from fitmesh.study.rows import read_rows
from fitmesh.visuals.summary_rows import Row

_COMPANIONS = (".mtl", ".bin", *IMAGE_SUFFIXES)


def is_batch(folder: Path) -> bool:
    """Also a folder of runs that were made one by one, or from Python."""
    recover(folder)
    is_listed = (folder / "jobs.json").exists() or (folder / "summary.csv").exists()
    return not is_finished(folder) and (is_listed or any(map(is_finished, folder.glob("[!.]*"))))


def apply_to_batch(
    batch: str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    rigid: bool = False,
) -> tuple[list[Path], list[str]]:
    """Writes `file` as each run moves it into the folder `out`, under the run's name. Also returns warnings."""
    write = partial(apply.apply_file, rigid=rigid)
    return _each_run(as_path(batch), as_path(file), out, False, apply.default_name, write)


def carry_labels(
    run: str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    inverse: bool | None = None,
) -> tuple[list[Path], list[str]]:
    """Writes the labels or values at one side's vertices for the other's. Returns the new files, and warnings.

    For a batch, `file` is the template's and goes to each specimen; or is a folder or glob of theirs, which come back.
    """
    folder, path = as_path(run), as_path(file)
    if not is_batch(folder):
        return _one(*labels.label_file(folder, path, out, inverse))
    back = names_many(str(path)) if inverse is None else inverse
    return _each_run(
        folder, path, out, back, partial(labels.default_name, inverse=back), partial(labels.label_file, inverse=back)
    )


def carry_back(
    run: str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    rigid: bool = False,
) -> tuple[list[Path], list[str]]:
    """Moves a file from the target's space to the source's. For a batch, `file` is a folder or glob of them."""
    folder, path, write = as_path(run), as_path(file), partial(apply.apply_file, rigid=rigid, inverse=True)
    if not is_batch(folder):
        return _one(*write(folder, path, out))
    return _each_run(folder, path, out, True, partial(apply.default_name, inverse=True), write)


def _one(path: Path, warnings: list[str]) -> tuple[list[Path], list[str]]:
    return [path], warnings


def _each_run(
    batch: Path,
    given: Path,
    out: str | os.PathLike[str] | None,
    back: bool,
    default_name: Callable[[Path], str],
    write: Callable[[Path, Path, Path], tuple[Path, list[str]]],
) -> tuple[list[Path], list[str]]:
    rows = read_rows(batch)
    done, warnings = [row for row in rows if row.report], dict[str, list[str]]()
    if not done or (not back and len({row.source for row in done}) > 1):
        cause = "different sources, and a file belongs to only one" if done else "no result"
        raise InputError(f"The runs in {batch} have {cause}. Name one run.")
    files = _own_files(done, given) if back else {row.name: given for row in done}
    if out is None:
        folder = split_pattern(str(given))[0].absolute().name
        out = batch / (f"{folder}-on-source" if back else stem_and_suffix(default_name(given))[0])
    elif as_path(out).suffix and not as_path(out).is_dir():
        raise InputError(f"{out}: a batch gives one file for each run, so name a folder.")
    names = {run: run.replace("/", "_") + stem_and_suffix(default_name(file))[1] for run, file in files.items()}
    check_outputs(as_path(out), names.values(), files.values())
    written = []
    for run, name in names.items():
        path, notes = write(batch / run, files[run], as_path(out) / name)
        written.append(path)
        for note in notes:
            warnings.setdefault(note, []).append(run)
    warnings["Left out, since there is no result."] = [row.name for row in rows if not row.report]
    warnings["Left out, since no file is named like it."] = [row.name for row in done if row.name not in files]
    return written, [f"{first_few(runs)}: {note}" for note, runs in warnings.items() if runs]


def _own_files(rows: list[Row], pattern: Path) -> dict[str, Path]:
    """By run: the file that is named like it, or like its target."""
    if not names_many(str(pattern)):
        raise refusal(pattern, "each specimen has its own space and vertices. Name a folder or glob, or one run.")
    by_name: dict[str, list[Path]] = {}
    for path in list_files(str(pattern)):
        stem, suffix = stem_and_suffix(path)
        for name in {stem, DECORATION.sub("", stem), stem.removesuffix("_labels")} if suffix not in _COMPANIONS else ():
            by_name.setdefault(name.casefold(), []).append(path)
    files: dict[str, Path] = {}
    stems = {row.target: stem_and_suffix(row.target)[0].casefold() for row in rows}
    for row in rows:
        is_telling = [*stems.values()].count(stems[row.target]) == 1
        found = by_name.get(row.name.replace("/", "_").casefold()) or by_name.get(stems[row.target], []) * is_telling
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} could both belong to {row.name}. Choose by a glob.")
        files |= dict(zip([row.name], found))
    if not files:
        raise refusal(pattern, f"it holds no file that is named like a run, such as {rows[0].name}.")
    return files
