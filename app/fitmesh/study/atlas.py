"""A batch's mean shape and shape space, and the tests that a table of covariates asks for."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.procrustes import centroid_size, superimposed
from fitmesh.io.bundle import Bundle
from fitmesh.io.inputs import read_source
from fitmesh.io.meshes import moved_bytes
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.paths import name_files
from fitmesh.io.reading import as_path, stem_and_suffix
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.tables.covariates import Covariates, read_covariates
from fitmesh.io.terminal import first_few
from fitmesh.runs import migration
from fitmesh.runs.folder import load_run
from fitmesh.runs.ownership import ATLAS, check_replaceable, own_files
from fitmesh.runs.publishing import publishing, recover, write_files
from fitmesh.runs.record import target_space
from fitmesh.runs.run import Run
from fitmesh.study.atlas_files import OUTLIER, PAGE, SEMILANDMARKS, STATISTICS, TABLES, Atlas, write_atlas
from fitmesh.study.atlas_landmarks import LANDMARK_FILES, atlas_landmarks
from fitmesh.study.groupwise import FITS, MADE_OF, refined
from fitmesh.study.landmark_tables import placed_landmarks
from fitmesh.study.model import VERSION, Model
from fitmesh.study.outdated import link_atlas, stamp
from fitmesh.study.quality import quality
from fitmesh.study.rows import read_rows, run_notes
from fitmesh.study.semilandmarks import spread_vertices, write_semilandmarks
from fitmesh.study.shape_model import Stack, shape_model
from fitmesh.study.statistics import findings, nuisances, with_own
from fitmesh.study.workshop import Workshop, hand
from fitmesh.visuals.summary_rows import Row
from fitmesh.visuals.words import PARTIAL

_MIXED_UNITS = 8  # Sizes that differ by this factor may be of centimetres and millimetres.


def build_atlas(
    batch: str | os.PathLike[str],
    rounds: int = 5,
    keep_poor: bool = False,
    watch: Callable[[], object] = bool,
    *,
    covariates: Any = None,
    adjust: str | Sequence[str] = (),
    keep_size: bool = False,
    semilandmarks: int = 1000,
) -> Atlas:
    """Writes the folder atlas/ in `batch`. Unless `rounds` is 0, the fits are reviewed through similar specimens,
    and each of at most so many rounds fits the mean to every target again.

    `watch` is called after each fit. `covariates` is a table's path, or its columns by their headings. Each
    is tested, with those in `adjust` held constant.
    """
    out = (folder := as_path(batch)) / ATLAS
    rows = _chosen(all_rows := read_rows(folder), keep_poor)[0]
    if adjust and covariates is None:
        raise InputError("adjust names columns of a table. Give that as covariates.")
    table, adjust = _table(covariates, adjust, rows)  # A refusal must not wait for the fits.
    first, remarks = load_run(folder / rows[0].name), list[str]()
    file, placed = _source_file(first, remarks), placed_landmarks(all_rows)
    has_landmarks = not {run.name for one in placed.values() for run in one.runs}.isdisjoint(row.name for row in rows)
    mean_name = f"mean{file.suffix if file else '.ply'}"
    files = [mean_name, *[STATISTICS] * bool(table), *TABLES, *[SEMILANDMARKS] * bool(semilandmarks)]
    files += LANDMARK_FILES * has_landmarks
    written, inputs = [*files, PAGE, *(FITS, MADE_OF) * bool(rounds)], [table.origin] if table else []
    ours = _make_room(out, written, inputs)
    runs = [row.name for row in all_rows if row.report and row.source == rows[0].source]
    work = Workshop(folder, runs, first, file, watch)
    source, firsts, places = first.source, work.firsts, work.places
    rest, picks = source.vertices[firsts], spread_vertices(source, semilandmarks)
    # This file has no name, so it goes with the process. The system's own folder may be held in memory.
    with refined(work, all_rows, rounds, keep_poor, ours) as fits, tempfile.TemporaryFile(dir=folder) as scratch:
        rows, notes = _chosen(fits.rows(all_rows), keep_poor, rows[0].source)
        notes, names, mirrored = [*fits.notes, *notes, *remarks], list(_specimens(rows)), [row.mirrored for row in rows]
        table, stack = _table(covariates, adjust, rows)[0], Stack(scratch, len(rows), len(rest))
        for place, row in enumerate(rows):
            stack[place] = hand(row.mirrored) * fits.vertices(row.name)[firsts]
        sizes = np.array([centroid_size(shape) for shape in stack])
        points = [hand(one) * shape[places[picks]] for one, shape in zip(mirrored, stack)]
        space, coordinates = shape_model(stack, rest, keep_size)
        space = replace(space, mean=space.mean[places], modes=space.modes[:, places])
        model = Model(
            **vars(space), version=VERSION, runs=stamp(all_rows), faces=source.faces, specimens=np.array(names),
            sizes=sizes, counted=firsts, semilandmarks=picks,
        )  # fmt: skip
        table = table and with_own(table, sizes, mirrored)
        tests, remarks = findings(table, adjust, model, stack, coordinates, places) if table else ([], [])

        notes += [*_oddities(model, rows, uses_size=keep_size or bool(table)), *remarks, *run_notes(folder, rows)]
        atlas = Atlas(out, names, sizes, model, quality(model, coordinates), tests, notes)
        with publishing(out, ATLAS, inputs) as stage:
            bundle, mean = Bundle(out, written, ours), superimposed(model.mean[firsts], rest)[places]
            content = moved_bytes(file, mean, bundle) if file else new_ply(mean, model.faces, space=source.space)
            write_files(stage, {**bundle.files, mean_name: content})
            if has_landmarks:
                shape = replace(source, vertices=mean)
                write_files(stage, atlas_landmarks(placed, rows, shape, fits.vertices, is_refined=rounds > 0))
            if semilandmarks:
                spaces = [target_space(folder / row.name) for row in rows]
                write_semilandmarks(stage / SEMILANDMARKS, names, points, mirrored, spaces)
            write_atlas(stage, atlas, rows, source, files)
            if rounds:
                fits.write(stage, len(places))
    work.tidy()
    link_atlas(folder)
    return atlas


def _make_room(out: Path, written: list[str], inputs: list[Path]) -> migration.Record:
    """Refuses before any work is done. Returns the last atlas's files."""
    if (out / "report.json").exists():
        raise InputError(f"{out} holds the fit of a target that is called atlas. Rename that target.")
    recover(out)
    check_replaceable(out, written, ours := own_files(out, ATLAS), inputs)
    for scratch in migration.atlas_scratch(out.parent):
        shutil.rmtree(scratch, ignore_errors=True)
    return ours


def _specimens(rows: list[Row]) -> dict[str, str]:
    """Each one's name and scan."""
    return {name: file for file, name in name_files(row.target for row in rows).items()}


def _table(covariates: Any, adjust: str | Sequence[str], rows: list[Row]) -> tuple[Covariates | None, list[str]]:
    """These specimens' covariates, and the columns to hold constant."""
    if covariates is None:
        return None, []
    table = read_covariates(covariates, _specimens(rows))
    return table, nuisances(table, adjust.split(",") if isinstance(adjust, str) else adjust)


def _oddities(model: Model, rows: list[Row], uses_size: bool) -> list[str]:
    names, notes = model.specimens.tolist(), []
    if outliers := [name for name, score in zip(names, model.outlier_scores) if score > OUTLIER]:
        notes.append(f"Unusually far from the mean, so look at their fits: {first_few(outliers, 100)}.")
    if twins := [f"{names[k]} and {name}" for name, k in zip(names, model.originals) if names[k] != name]:
        notes.append(f"These have the same shape, so one specimen may count twice: {first_few(twins, 100)}.")
    unseen = (1 - row.report["coverage"]["source"] if row.report else 0 for row in rows)
    if partial := [f"{name} ({share:.0%})" for name, share in zip(names, unseen) if share >= PARTIAL]:
        notes.append(f"These scans lack a part, whose made-up shape counts as theirs: {first_few(partial, 100)}.")
    if uses_size and (ratio := model.sizes.max() / model.sizes.min()) > _MIXED_UNITS:
        large, small = names[model.sizes.argmax()], names[model.sizes.argmin()]
        notes.append(f"{large} is {ratio:.0f} times as large as {small}. Check that all scans have one unit.")
    return notes


def _chosen(rows: list[Row], keep_poor: bool, source: str = "") -> tuple[list[Row], list[str]]:
    """One run for each target, all from this template, or else from the one that fitted the most."""
    good = [row for row in rows if row.status == "ok" or (keep_poor and row.status == "poor")]
    source = source or next((name for name, _ in Counter(row.source for row in good).most_common(1)), "")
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
