"""`fit`, and what it returns. Inputs are read and checked before torch is imported, so that a refusal comes at once."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io import inputs
from fitmesh.io.apply import Mover
from fitmesh.io.colours import Colours, Palette
from fitmesh.io.normals import carry_normals
from fitmesh.io.objects import ShapeObject
from fitmesh.io.reading import as_path, counted
from fitmesh.io.regions import KINDS, read_regions
from fitmesh.io.run import Run
from fitmesh.io.run_config import files_among, origin, settings
from fitmesh.io.run_folder import VISUALS, check_output, save_run
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.options import Options, parse_options, unknown_key
from fitmesh.registration.records import Watcher

_KEYS_OF_ONE_FIT = ("source_landmarks", "target_landmarks", "output", "start", "watch")
_KEYS_OF_THE_SOLVER = tuple(entry.name for entry in fields(Options) if entry.name != "own_terms")


def fit(source: Any, target: Any, landmarks: Any = None, **options: Any) -> Result:
    """Bends `source` onto `target`.

    Each is a path, a (vertices, faces) pair, or a trimesh, Open3D or PyTorch3D object. The target may also be (N,3)
    points. `landmarks` holds pairs: a CSV file, {source vertex: position}, or (source side, target side). The options
    are the command's keys, such as `align="none"`, `rigidity={"weight": 2}` or `regions={"fixed": [0, 1, 2]}`, and
    those of `Fitter.fit`. Input that cannot be used raises InputError. A poor fit gives a warning; or, with
    `strict=True`, a RuntimeError.
    """
    once = {key: options.pop(key) for key in _KEYS_OF_ONE_FIT if key in options}
    strict = options.pop("strict", False)
    result = Fitter(source, **options).fit(target, landmarks, **once)
    if result.report["status"] == "poor":
        if strict:
            raise RuntimeError(result.report["warnings"][0])
        warnings.warn(result.report["warnings"][0], stacklevel=2)
    return result


class Fitter:
    """A source that is read and prepared once, to be fitted to many targets. The options are those of `fit`."""

    def __init__(self, source: Any, **options: Any) -> None:
        regions, outputs, self._options = _split_options(options)
        self._source = inputs.read_source(source)
        self._regions, region_warnings = read_regions(regions, len(self._source.vertices))
        self._warnings = self._source.warnings + region_warnings
        self._origins, region_origins = {"source": origin(source)}, {kind: origin(v) for kind, v in regions.items()}
        self._settings: dict[str, Any] = {"regions": region_origins, **outputs, **settings(self._options)}
        self._files = [*files_among(self._origins | region_origins), *map(Path.absolute, self._source.side_files)]
        self._layout = layout = self._source.paint()
        has_paint = layout.colours is not None or any(texture is not None for texture in layout.textures)
        self._painted = has_paint and not layout.is_flat and self._options.features.colour > 0
        self._template: Any = None

    def fit(
        self,
        target: Any,
        landmarks: Any = None,
        *,
        source_landmarks: Any = None,
        target_landmarks: Any = None,
        output: str | os.PathLike[str] | None = None,
        start: Any = None,
        watch: Watcher | None = None,
    ) -> Result:
        """`output` is a folder to save in, which is checked before the fit. `start` is (N,3) positions in the target's
        frame to begin from, such as the last frame's. `watch` is called with each step's progress."""
        source = self._source
        if isinstance(landmarks, tuple) and len(landmarks) == 2 and source_landmarks is None is target_landmarks:
            landmarks, source_landmarks, target_landmarks = None, *landmarks
        marks = {"landmarks": landmarks, "source_landmarks": source_landmarks, "target_landmarks": target_landmarks}
        scan = inputs.read_target(target, source, self._settings["colours"], **marks, painted=self._painted)
        start = None if start is None else inputs.read_start(start, source)
        origins = {key: origin(value) for key, value in {"target": target, **marks}.items()}
        config = {**self._origins, **origins, **self._settings}
        files = tuple(dict.fromkeys([*self._files, *files_among(origins), *scan.side_files]))
        if output is not None:
            check_output(as_path(output), source, config, files)

        from fitmesh.registration.pipeline import register
        from fitmesh.registration.preprocess.template import prepare_template

        if self._template is None:
            self._template = prepare_template(source.shape, self._regions, self._options)
        paints = None
        if self._painted and scan.palette and not scan.palette.is_flat:
            paints = self._palette.at_vertices, scan.palette.at_vertices
        found = register(
            self._template, scan.shape, scan.landmarks, self._options, start=start, colours=paints, watch=watch
        )

        colours, notes = None, [*self._warnings, *scan.warnings, *source.rounding_warnings(found.vertices)]
        if scan.palette and self._settings["colours"]:
            colours, colour_notes = scan.palette.transfer(found.vertices, source.shape, self._layout)
            notes += colour_notes
        found = replace(found, report={**found.report, "warnings": [*found.report["warnings"], *notes]})
        run = Run(
            source.shape,
            inputs.thinned(scan.shape),
            scan.landmarks,
            found,
            config,
            (source.space, scan.space),
            source.fans,
        )
        result = Result(run, source, colours, files)
        if output is not None:
            result.save(output)
        return result

    @cached_property
    def _palette(self) -> Palette:
        return Palette(self._source, required=False)


class Result:
    """A finished fit.

    vertices: (N,3) float64, in the source's order and the target's frame and units.
    faces: (M,3) the source's triangles.
    report: what report.json holds.
    colours: (N,3) uint8 from the target, if they were asked for.
    inputs: every file that was read.
    """

    def __init__(self, run: Run, source: ShapeFile, colours: Colours | None, inputs: tuple[Path, ...]) -> None:
        self.vertices: np.ndarray = run.fit.vertices
        self.faces: np.ndarray = run.source.faces
        self.report: dict[str, Any] = run.fit.report
        self.colours = colours and colours.vertices
        self.run, self.inputs = run, inputs
        self._source, self._colours, self._mover = source, colours, Mover(run)

    def __repr__(self) -> str:
        report = self.report
        figures = f"mean distance {report['distance']['mean']:.3g}, {counted(len(report['warnings']), 'warning')}"
        return f"<Result {report['status']}: {len(self.vertices):,} vertices, {figures}>"

    def mesh(self) -> Any:
        """The fit as the kind of object that the source was; (vertices, faces) if it was a file."""
        if not isinstance(self._source, ShapeObject):
            return self.vertices, self.faces
        return self._source.rebuilt(self.vertices, carry_normals(self._source, self.vertices))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the run folder, whole or not at all, and returns the path of the fitted file."""
        return save_run(as_path(folder), self.run, self._source, self._colours, self.inputs, self._write_visuals)

    def apply(self, points: Any, out: str | os.PathLike[str] | None = None) -> Any:
        """Moves what lives near the source, and is given in its frame, as the fit moved the source.

        Arrays, tensors, (vertices, faces) pairs, objects and {name: position} come back as a copy of the same kind.
        A file comes back as (N,3) positions; or, with `out`, is written there, and that path is returned.
        """
        if out is None:
            moved, notes = self._mover.value(points)
        elif isinstance(points, (str, os.PathLike)):
            moved, notes = self._mover.write(as_path(points), as_path(out), self.inputs)
        else:
            raise InputError("'out' is for moving one file into another, and these points are not a file.")
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return moved

    def _write_visuals(self, folder: Path) -> None:
        if self.run.config["visuals"] != "none":
            from fitmesh.visuals.write import write_visuals

            write_visuals(self.run, folder, self.run.config["visuals"])


def _split_options(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], Options]:
    """The regions, what is to be written, and the solver's options."""
    regions, visuals, colours = (
        given.pop("regions", None) or {},
        given.pop("visuals", "default"),
        given.pop("colours", False),
    )
    if not isinstance(regions, Mapping):
        raise InputError(f"'regions' is a group with the keys {', '.join(KINDS)}, so it cannot be {regions!r:.60}.")
    dotted = {key.partition(".")[2]: given.pop(key) for key in list(given) if key.startswith("regions.")}
    visuals = "none" if visuals is None or visuals is False else visuals
    if not isinstance(visuals, str) or visuals not in VISUALS:
        raise InputError(f"visuals must be one of {', '.join(VISUALS)}, not {visuals!r}.")
    if not isinstance(colours, bool):
        raise InputError(f"colours must be true or false, not {colours!r}.")
    for key in given:
        if key in _KEYS_OF_ONE_FIT or key == "landmarks":
            raise InputError(f"'{key}' belongs to one fit: pass it to Fitter.fit.")
        if key.partition(".")[0] not in _KEYS_OF_THE_SOLVER:
            others = "rigidity.weight", "landmarks", "regions", "visuals", "colours"
            raise unknown_key(key, (*_KEYS_OF_THE_SOLVER, *_KEYS_OF_ONE_FIT, *others))
    return {**dict.fromkeys(KINDS), **regions, **dotted}, {"visuals": visuals, "colours": colours}, parse_options(given)
