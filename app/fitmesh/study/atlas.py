"""A batch's mean shape, fitted again from itself until the template has left no trace, and its shape space."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import centroid_size, superimposed
from fitmesh.geometry.shape import Shape
from fitmesh.io.bundle import Bundle
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import moved_bytes
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.paths import name_files
from fitmesh.io.reading import as_path, counted, stem_and_suffix
from fitmesh.io.regions import KINDS, read_regions
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.tables.spreadsheet import csv_bytes, guarded
from fitmesh.io.terminal import first_few
from fitmesh.registration.options import Options, parse_options
from fitmesh.registration.records import Regions
from fitmesh.runs import migration
from fitmesh.runs.folder import load_run
from fitmesh.runs.ownership import ATLAS, check_replaceable, own_files
from fitmesh.runs.publishing import publishing, recover, write_files
from fitmesh.runs.run import Run
from fitmesh.study.outdated import stamp
from fitmesh.study.rows import read_rows, run_notes
from fitmesh.study.shape_model import ShapeModel, Stack, aligned, distinct, procrustes_mean, shape_model
from fitmesh.visuals.atlas_page import ShapeSpace, atlas_page
from fitmesh.visuals.summary_rows import Row

VERSION = 2
OUTLIER = 3.5  # The outlier score from which a specimen is named.
_FILES = ("scores.csv", "specimens.csv", "model.npz", "atlas.html")
_AT_REST = 0.1  # The mean is at rest once a round moves it by this share of the specimens' distance from it.


@dataclass(frozen=True)
class Atlas:
    folder: Path
    specimens: list[str]
    sizes: np.ndarray  # (K,) centroid sizes, in the targets' units
    model: ShapeModel
    notes: list[str]  # How the mean came to rest, what was left out, and the outliers.


def build_atlas(
    batch: str | os.PathLike[str], rounds: int = 5, keep_poor: bool = False, watch: Callable[[], object] = bool
) -> Atlas:
    """Writes the folder atlas/ in `batch`. Each of at most `rounds` fits the mean to every target again.

    `watch` is called after each of those fits.
    """
    out = (folder := as_path(batch)) / ATLAS
    rows, notes = _chosen(all_rows := read_rows(folder), keep_poor)
    first = load_run(folder / rows[0].name)
    file = _source_file(first, notes)
    mean_name = f"mean{file.suffix if file else '.ply'}"
    if (out / "report.json").exists():
        raise InputError(f"{out} holds the fit of a target that is called atlas. Rename that target.")
    recover(out)
    check_replaceable(out, (*_FILES, mean_name), ours := own_files(out, ATLAS))
    for scratch in migration.atlas_scratch(folder):
        shutil.rmtree(scratch, ignore_errors=True)
    firsts, places = distinct(first.source.vertices)
    rest = first.source.vertices[firsts]
    # This file has no name, so it goes with the process. The system's own folder may be held in memory.
    with tempfile.TemporaryFile(dir=folder) as fits:
        stack = Stack(fits, len(rows), len(rest))
        for place, row in enumerate(rows):
            run = load_run(folder / row.name)
            if not np.array_equal(run.source.vertices, first.source.vertices):
                raise InputError(f"The source changed between {rows[0].name} and {row.name}. Run the batch again.")
            stack[place] = _hand(run) * run.fit.vertices[firsts]
        if rounds:
            notes[:0] = _unbias(stack, [folder / row.name for row in rows], first, file, rounds, watch)
        sizes = np.array([centroid_size(shape) for shape in stack])
        model = shape_model(stack, rest)

    mean = superimposed(model.mean, rest)[places]
    model = replace(model, mean=model.mean[places], modes=model.modes[:, places])
    stems = name_files(row.target for row in rows)
    names = [stems[row.target] for row in rows]
    if outliers := [name for name, score in zip(names, model.outlier_scores) if score > OUTLIER]:
        notes.append(f"Unusually far from the mean, so look at their fits: {first_few(outliers, 100)}.")
    if twins := [f"{names[k]} and {name}" for name, k in zip(names, model.originals) if names[k] != name]:
        notes.append(f"These have the same shape, so one specimen may count twice: {first_few(twins, 100)}.")
    atlas = Atlas(out, names, sizes, model, notes + run_notes(folder, rows))
    with publishing(out, ATLAS) as stage:
        bundle, faces = Bundle(out, (*_FILES, mean_name), ours), first.source.faces
        content = moved_bytes(file, mean, bundle) if file else new_ply(mean, faces, space=first.source.space)
        write_files(stage, {**bundle.files, mean_name: content})
        _write_model(stage, atlas, rows, faces, mean_name, stamp(all_rows))
    return atlas


def _chosen(rows: list[Row], keep_poor: bool) -> tuple[list[Row], list[str]]:
    """One run for each target, all from the template that fitted the most."""
    good = [row for row in rows if row.status == "ok" or (keep_poor and row.status == "poor")]
    source = next((name for name, _ in Counter(row.source for row in good).most_common(1)), "")
    chosen, notes = [row for row in good if row.source == source], []
    targets = {row.target for row in chosen}
    if len(targets) < len(chosen):
        raise InputError("An atlas needs one fit for each target, and this sweep has several. Make a batch.")
    if len({row.source for row in rows}) > 1 and chosen:
        notes.append(f"Only the fits of {Path(source).name} are used, since other templates have other vertices.")
    causes = {row.target: "not fitted from that template" for row in rows if row.target not in targets}
    causes |= {row.target: row.status for row in rows if row.target in causes and source in ("", row.source)}
    if causes:
        stems, advice = (
            name_files(row.target for row in rows),
            " poor=keep takes poor fits in." * ("poor" in causes.values()),
        )
        notes.append(
            f"Left out: {', '.join(f'{stems[target]} ({cause})' for target, cause in causes.items())}.{advice}"
        )
    if len(chosen) < 2:
        raise InputError(" ".join([f"An atlas needs at least two fits, and there are {len(chosen)}.", *notes]))
    return chosen, notes


def _source_file(run: Run, notes: list[str]) -> ShapeFile | None:
    try:
        file = read_source(run.config["source"])
        if np.array_equal(file.vertices, run.source.vertices):
            return file
    except InputError:
        pass
    if stem_and_suffix(run.config["source"])[1]:
        notes.append(f"The mean is a plain PLY file, since {run.config['source']} is gone or has changed.")
    return None


def _unbias(
    stack: Stack, folders: list[Path], first: Run, file: ShapeFile | None, rounds: int, watch: Callable[[], object]
) -> list[str]:
    """Replaces the fits by those of their mean. Returns notes."""
    from fitmesh.registration.pipeline import register
    from fitmesh.registration.preprocess.template import prepare_template

    source, keys = first.source, {entry.name for entry in fields(Options)}
    options = parse_options({key: first.config[key] for key in keys & first.config.keys()} | {"mirror": False})
    given = {kind: first.config["regions"][kind] for kind in KINDS}
    try:
        regions, notes = read_regions(given, len(source.vertices), file.groups if file else dict)
    except InputError as problem:
        regions, notes = Regions(), [f"The mean was fitted without the batch's regions: {problem}"]
    firsts, places = distinct(source.vertices)
    mean, kept, number, moved = procrustes_mean(stack, source.vertices[firsts]), dict[str, None](), 0, np.inf
    while number < rounds and moved >= _AT_REST:
        number += 1
        rest = superimposed(mean, source.vertices[firsts])[places]
        rest[regions.fixed] = source.vertices[regions.fixed]
        template = prepare_template(replace(source, vertices=rest), regions, options)
        for place, folder in enumerate(folders):
            run = load_run(folder)
            target = replace(
                run.target, vertices=_hand(run) * run.target.vertices, faces=run.target.faces[:, :: _hand(run)]
            )
            marks = run.landmarks and replace(run.landmarks, points=_hand(run) * run.landmarks.points)
            fit = register(template, target, marks, options, start=stack[place][places])
            if fit.report["status"] == "ok" or run.fit.report["status"] != "ok":
                stack[place] = fit.vertices[firsts]
            else:
                kept[folder.name] = None
            watch()
        before, mean = mean, procrustes_mean(stack, mean)
        spread = np.sqrt(np.mean([((aligned(shape, mean) - mean) ** 2).sum() for shape in stack]))
        moved = np.linalg.norm(mean - before) / max(spread, 1e-3)
    state = "came to rest" if moved < _AT_REST else "was not yet at rest"
    notes.insert(
        0,
        f"The mean {state} after {counted(number, 'round')}: the last moved it by {moved:.0%} of the spread.",
    )
    return notes + [f"The mean fitted these poorly, so their earlier fits count: {first_few(list(kept))}."] * bool(kept)


def _hand(run: Run) -> int:
    """A mirrored specimen is reflected back, through the origin."""
    return -1 if run.mirrored else 1


def _write_model(stage: Path, atlas: Atlas, rows: list[Row], faces: np.ndarray, mean_name: str, runs: str) -> None:
    model, names = atlas.model, [guarded(name) for name in atlas.specimens]
    header = ["specimen", "size", *(f"PC{k + 1}" for k in range(len(model.modes)))]
    scores = ([name, size, *own] for name, size, own in zip(names, atlas.sizes.tolist(), model.scores.tolist()))
    mirrored = [str(row.mirrored).lower() for row in rows]
    originals = [names[k] * (k != own) for own, k in enumerate(model.originals)]
    figures = model.distances.tolist(), model.outlier_scores.tolist()
    facts = zip(names, (row.status for row in rows), mirrored, *figures, originals)
    space = ShapeSpace(
        Shape(model.mean, faces), model.modes, model.variances / (model.total_variance or 1), model.scores,
        atlas.specimens, [row.name for row in rows], model.outlier_scores, model.outlier_scores > OUTLIER,
    )  # fmt: skip
    files = {
        "scores.csv": csv_bytes([header, *scores]),
        "specimens.csv": csv_bytes(
            [["specimen", "status", "mirrored", "distance", "outlier_score", "duplicate_of"], *facts]
        ),
        "atlas.html": atlas_page(atlas.folder.parent, space, [mean_name, *_FILES[:3]], atlas.notes).encode(),
    }
    write_files(stage, files)
    arrays = {entry.name: getattr(model, entry.name) for entry in fields(model)}
    arrays |= {"version": VERSION, "runs": runs, "faces": faces, "specimens": atlas.specimens, "sizes": atlas.sizes}
    np.savez(stage / "model.npz", **arrays)
