"""fit-mesh view, apply, atlas and the others, which take plain paths."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from fitmesh.cli.console import Exit, progress_bar
from fitmesh.errors import InputError
from fitmesh.io.meshes import ELEMENT_SUFFIXES, read_file, read_shape
from fitmesh.io.paths import path_value
from fitmesh.io.reading import counted, stem_and_suffix
from fitmesh.io.terminal import command_line, complain, say
from fitmesh.runs.apply import apply_file
from fitmesh.runs.jacobians import relative_jacobians
from fitmesh.study import apply_to_batch, build_atlas, convert, summarise
from fitmesh.study.carry import carry_back, carry_labels, is_batch
from fitmesh.study.model import write_samples, write_scores
from fitmesh.visuals.viewer import paint, pick, view

_SETTING = re.compile(
    r"-|(run|file|out|output|source|target|csv|landmarks|sweep|batch|mesh|inverse|rigid|rounds|poor|label)="
)
_CHOICES = {"rigid": "true|false", "inverse": "true|false", "poor": "keep|drop", "rounds": r"\d{1,3}", "label": ".+"}
_CHOICES |= {"size": "keep|drop", "semilandmarks": r"\d{1,4}", "count": r"[1-9]\d{0,3}", "seed": r"\d{1,9}"}
_AS_TYPED = ("covariates", "adjust")  # Settings whose value is a path or a name.


def _labels(text: str) -> list[int | str] | None:
    words = text[1:-1].split(",") if text.startswith("[") else [text]
    return [int(word) if word.strip().isdecimal() else word.strip("'\" ") for word in words] if text else None


def _pick(source: Path, target: Path, csv: Path = Path("landmarks.csv"), label: str = "") -> None:
    pairs = pick(read_shape(source), read_shape(target, is_scan=True, label=_labels(label)), csv)
    setting = command_line([f"landmarks={csv}"])
    say(f"Saved {counted(pairs, 'pair')}. Fit again with {setting}" if pairs else "No pairs were saved.")


def _paint(mesh: Path, file: Path, label: str = "") -> None:
    count = paint(read_file(mesh, is_scan=True, label=_labels(label)), file)
    uses = "regions.target_ignore for a scan, or regions.fixed, regions.ignore or regions.stiff for a source"
    say(f"Saved {count:,} vertices in {file}. Give it as {uses}." if count else "Nothing is painted.")


def _apply(run: Path, file: Path, out: Path | None = None, rigid: str = "false", inverse: str = "false") -> None:
    if inverse == "true":
        written, notes = carry_back(run, file, out, rigid == "true")
    elif is_batch(run):
        written, notes = apply_to_batch(run, file, out, rigid == "true")
    else:
        path, notes = apply_file(run, file, out, rigid == "true")
        written = [path]
    _say_written(written, notes)
    if file.is_file() and stem_and_suffix(file)[1] in ELEMENT_SUFFIXES:
        _say_least_jacobian(file, written)


def _say_least_jacobian(file: Path, written: list[Path]) -> None:
    if (old := read_file(file, has_elements=True)).solids:
        least = {path: relative_jacobians(old, read_file(path, has_elements=True)).min() for path in written}
        worst = min(least, key=least.__getitem__)
        say(f"Least Jacobian: {least[worst]:.2f} of the element's original, in {worst.name}")


def _carry_labels(run: Path, file: Path, out: Path | None = None, inverse: str | None = None) -> None:
    _say_written(*carry_labels(run, file, out, None if inverse is None else inverse == "true"))


def _convert(given: Path, out: Path, mesh: Path | None = None, label: str = "") -> None:
    with warnings.catch_warnings(record=True) as notes:
        files = convert(given, out, mesh, _labels(label))
    _say_written(files, [str(note.message) for note in notes])


def _summary(sweep: Path) -> None:
    say(str(summarise(sweep)))


def _atlas(
    batch: Path,
    covariates: str = "",
    adjust: str = "",
    size: str = "drop",
    semilandmarks: str = "1000",
    rounds: str = "5",
    poor: str = "drop",
) -> None:
    with progress_bar(0, "refining: {n} fits, {elapsed}") as bar:
        atlas = build_atlas(
            batch, int(rounds), poor == "keep", bar.update, covariates=path_value(covariates), adjust=adjust or (),
            keep_size=size == "keep", semilandmarks=int(semilandmarks),
        )  # fmt: skip
    shares = ", ".join(f"{variance / atlas.model.total_variance:.0%}" for variance in atlas.model.variances[:3])
    say(f"An atlas of {len(atlas.specimens):,} specimens. Its first modes hold {shares or 'none'} of the variance.")
    for one in atlas.statistics:
        figures = f"explains {one.r2:.0%}, p = {one.p:.2g} ({one.p_holm:.2g} over all tests)"
        say(f"  test       {one.covariate.name}, {one.comparison}: {figures}")
    say("\n".join([f"  look at    {atlas.folder / 'atlas.html'}", *(f"  note       {note}" for note in atlas.notes)]))


def _project(atlas: Path, run: Path, out: Path) -> None:
    _say_written([out], write_scores(atlas, run, out))


def _sample(atlas: Path, out: Path, count: str = "10", seed: str = "0") -> None:
    _say_written(write_samples(atlas, out, int(count), int(seed)), [])


def _say_written(files: list[Path], notes: list[str]) -> None:
    say(f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files):,} files in {files[0].parent}")
    for note in notes:
        complain(f"Warning: {note}")


SUBCOMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "view": (view, "RUN"),
    "pick": (_pick, "SOURCE TARGET [CSV] [label=N]"),
    "paint": (_paint, "MESH FILE [label=N]"),
    "apply": (_apply, "RUN FILE [OUT] [rigid=true] [inverse=true]"),
    "labels": (_carry_labels, "RUN FILE [OUT] [inverse=true]"),
    "convert": (_convert, "LANDMARKS OUT [MESH] [label=N]"),
    "summary": (_summary, "SWEEP"),
    "atlas": (
        _atlas,
        "BATCH [covariates=TABLE] [adjust=COLUMNS] [size=keep] [semilandmarks=1000] [rounds=5] [poor=keep]",
    ),
    "project": (_project, "ATLAS RUN OUT"),
    "sample": (_sample, "ATLAS OUT [count=10] [seed=0]"),
}


def run_subcommand(name: str, words: list[str]) -> Exit:
    action, form = SUBCOMMANDS[name]
    paths, settings, places = [], {}, [place for place in form.split() if "=" not in place]
    for word in words:
        key, _, value = word.partition("=")
        if not (_SETTING.match(word) or (f"[{key}=" in form and key != word)) or os.path.lexists(word):
            paths.append(Path(word).expanduser() if word.startswith("~/") else Path(word))
        elif f"[{key}=" in form and key in _AS_TYPED:
            settings[key] = value
        elif f"[{key}=" in form and re.fullmatch(_CHOICES[key], value.lower()):
            settings[key] = value.lower()
        else:
            raise InputError(f"{name} takes only paths, and no {word}. Write fit-mesh {name} {form}.")
    if not sum("[" not in place for place in places) <= len(paths) <= len(places):
        raise InputError(f"Write fit-mesh {name} {form}. Put a path with spaces, or a glob, in quotes.")
    try:
        action(*paths, **settings)
    except OSError as problem:
        raise InputError(f"{problem.filename or words[0]}: {problem.strerror or problem}.") from None
    return Exit.OK
