"""`fit`, and what it returns. Inputs are checked before the method is imported, so that a refusal comes at once."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io import inputs
from fitmesh.io.colours import Palette
from fitmesh.io.keys import LANDMARK_KEYS, flatten
from fitmesh.io.maps import Maps, bake_maps, check_layout
from fitmesh.io.normals import carry_normals
from fitmesh.io.objects import ShapeObject
from fitmesh.io.reading import as_path, counted, refusal
from fitmesh.io.regions import group_names, read_regions
from fitmesh.io.shape_file import ShapeFile
from fitmesh.registration.options import FitOptions, Options, RegionOptions, maps_of, parse
from fitmesh.registration.records import Fit, Landmarks, Watcher
from fitmesh.runs.apply import Mover
from fitmesh.runs.carried import (
    Carried,
    described,
    list_files_of,
    list_names,
    positions_in,
    read_blendshape,
    read_blendshapes,
    transfer_of,
    uncertainty_at,
)
from fitmesh.runs.config import files_among, origin, settings
from fitmesh.runs.folder import check_output, save_run
from fitmesh.runs.labels import Labeller
from fitmesh.runs.refining import Earlier
from fitmesh.runs.run import Run
from fitmesh.study.prior import atlas_folder, check_has_source, defaults_of, model_files, read_prior
from fitmesh.study.references import anchored, read_reference
from fitmesh.transfer.blendshapes import DeformationTransfer

_KEYS_OF_ONE_FIT = (*LANDMARK_KEYS, "output", "start", "reference", "refine", "watch")


def fit(source: Any = None, target: Any = None, landmarks: Any = None, **options: Any) -> Result:
    """Bends `source` onto `target`.

    Each is a path, a (vertices, faces) pair, or a trimesh, Open3D or PyTorch3D object. The target may also be (N,3)
    points. `landmarks` holds pairs: a CSV file, {source vertex: position}, or (source side, target side). The options
    are the command's keys, such as `align="none"`, `rigidity={"weight": 2}` or `regions={"fixed": [0, 1, 2]}`, and
    those of `Fitter.fit`. Input that cannot be used raises InputError. A poor fit gives a warning; or, with
    `strict=True`, a RuntimeError. With an atlas as `model`, the source may be left out. With `refine`, a run's
    folder or a result, all that is left out is that run's.
    """
    if options.get("refine") is not None:
        options["refine"] = earlier = Earlier.of(options["refine"])
        named = {"source": source, "target": target, "landmarks": landmarks}
        given = {key for key, value in named.items() if value is not None} | flatten(options).keys()
        options = named | earlier.defaults(given, in_python=True) | options
        source, target, landmarks = map(options.pop, named)
    once = {key: options.pop(key) for key in _KEYS_OF_ONE_FIT if key in options}
    strict = options.pop("strict", False)
    result = Fitter(source, **options).fit(target, landmarks, **once)
    if result.report["status"] == "poor":
        if strict:
            raise RuntimeError(result.report["warnings"][0])
        warnings.warn(result.report["warnings"][0], stacklevel=2)
    return result


class _Job(NamedTuple):
    """What was read for one fit."""

    scan: inputs.Target
    source_landmarks: Any  # As they were given, since carried lists take their format.
    earlier: Earlier | None
    config: dict[str, Any]  # As config.yaml records it.
    files: tuple[Path, ...]


class Fitter:
    """A source that is read and prepared once, to be fitted to many targets. The options are those of `fit`."""

    def __init__(self, source: Any = None, **options: Any) -> None:
        for key in options.keys() & _KEYS_OF_ONE_FIT:
            raise InputError(f"'{key}' belongs to one fit: pass it to Fitter.fit.")
        given = parse(FitOptions, options, _KEYS_OF_ONE_FIT)
        defaults, model = defaults_of(given.model, source), atlas_folder(given.model) or given.model
        source, self._marks = defaults.get("source", source), defaults.get("source_landmarks")
        check_has_source(model, source)
        self._source = file = inputs.read_source(source)
        if given.rig is True and not file.is_rigged:
            raise refusal(file.path, "rig=true needs a glTF or GLB with a skin or morph targets, and it has none.")
        regions = dict(vars(given.regions))
        self._target_ignore = regions.pop("target_ignore")
        self._regions, region_warnings = read_regions(regions, len(file.vertices), file)
        self._blendshapes = read_blendshapes(given.blendshapes, file)
        self._prior = read_prior(model, file)
        self._warnings = file.warnings + region_warnings
        self._origins = {"source": origin(source)}
        region_origins = {kind: group_names(value) or origin(value) for kind, value in regions.items()}
        shapes: dict[str, Any] = {"blendshapes": origin(given.blendshapes), "model": origin(model)}
        self._options = replace(given, regions=RegionOptions(**region_origins), **shapes)
        self._settings = settings(self._options)
        read = [path for shape in self._blendshapes for path in (shape.path, *shape.side_files)]
        read += model_files(model) if isinstance(model, (str, os.PathLike)) else []
        self._files = [*files_among(self._origins | region_origins), *map(Path.absolute, (*file.side_files, *read))]
        self._layout = layout = self._source.paint()
        self._kinds = maps_of(self._settings)
        check_layout(file, layout, self._kinds)
        has_paint = layout.colours is not None or any(texture is not None for texture in layout.textures)
        self._painted = has_paint and not layout.is_flat and self._options.features.colour > 0
        self._template: Any = None
        self._reference: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """What was prepared holds native trees, and is prepared again."""
        kept = {key: value for key, value in vars(self).items() if key != "_colours"}
        return {**kept, "_template": None, "_reference": None}

    def fit(
        self,
        target: Any,
        landmarks: Any = None,
        *,
        source_landmarks: Any = None,
        target_landmarks: Any = None,
        manual_landmarks: Any = None,
        target_ignore: Any = None,
        label: Any = None,
        output: str | os.PathLike[str] | None = None,
        start: Any = None,
        reference: Any = None,
        refine: Any = None,
        watch: Watcher | None = None,
    ) -> Result:
        """`output` is a folder to save in, which is checked before the fit. `start` is (N,3) positions in the target's
        frame to begin from, such as the last frame's. `watch` is called with each step's progress.
        `reference` is a run's folder or a result of the same take, whose shape the fit takes for the source's.
        `refine` is a run's folder or a result to keep, but for what new landmarks ask for.
        `target_ignore` takes the place of `regions.target_ignore` for this target, and `label` that of the option."""
        earlier = None if refine is None else Earlier.of(refine)
        if earlier and not (start is None is reference):
            raise InputError("refine names the fit to start from, so start or sequence=true cannot name another.")
        if earlier:
            earlier.check(self._source.shape)
        if isinstance(landmarks, tuple) and len(landmarks) == 2 and source_landmarks is None is target_landmarks:
            landmarks, source_landmarks, target_landmarks = None, *landmarks
        source_landmarks = self._marks if source_landmarks is None else source_landmarks
        marks = dict(zip(LANDMARK_KEYS, (landmarks, source_landmarks, target_landmarks, manual_landmarks)))

        job = self._read(target, marks, target_ignore, label, earlier)
        start = None if start is None else inputs.read_start(start, self._source)
        reference = None if reference is None else read_reference(reference, self._source.shape)
        if output is not None:
            self._check_output(job, as_path(output))
        pairs, found = self._register(job, start, reference, watch)
        result = self._result(job, pairs, found)
        if output is not None:
            result.save(output)
        return result

    def _read(self, target: Any, marks: dict[str, Any], ignored: Any, label: Any, earlier: Earlier | None) -> _Job:
        ignored = self._target_ignore if ignored is None else ignored
        label = self._options.label if label is None else parse(FitOptions, {"label": label}).label
        colours = "colour" in self._kinds
        scan = inputs.read_target(
            target, self._source, colours, *marks.values(), painted=self._painted, ignored=ignored, label=label
        )
        origins = {key: origin(value) for key, value in {"target": target, **marks}.items()}
        mask = {"target_ignore": group_names(ignored) or origin(ignored)}
        config = {**self._origins, **origins, **self._settings, "regions": self._settings["regions"] | mask}
        config |= {"label": label, "refine": earlier and earlier.origin}
        files = tuple(dict.fromkeys([*self._files, *files_among(origins | mask), *scan.side_files]))
        return _Job(scan, marks["source_landmarks"], earlier, config, files)

    def _check_output(self, job: _Job, folder: Path) -> None:
        lists = list_names(job.source_landmarks) if job.scan.to_carry else ()
        check_output(folder, self._source, job.config, job.files, [*Carried({}, self._blendshapes).names(), *lists])

    def _register(
        self, job: _Job, start: np.ndarray | None, reference: Fit | None, watch: Watcher | None
    ) -> tuple[Landmarks | None, Fit]:
        """The landmarks that guide the fit, and the fit."""
        from fitmesh.registration.editing.refining import refined
        from fitmesh.registration.pipeline import register
        from fitmesh.registration.preprocess.source import prepare_template
        from fitmesh.registration.threads import limited, thread_count

        if self._template is None:
            with limited(thread_count(self._options)):
                self._template = prepare_template(self._source.shape, self._regions, self._options)
        template, scan, earlier = self._template, job.scan, job.earlier
        paints = (self._colours, scan.palette) if self._painted and scan.palette and not scan.palette.is_flat else None
        aids: dict[str, Any] = {"start": start, "colours": paints, "watch": watch, "prior": self._prior}
        if reference and (prepared := self._anchored(reference)):
            anchor, aids["prior"] = prepared
            template, aids["find"] = anchor.template, partial(anchor.followed, start, self._options)
        pairs, is_new = earlier.with_landmarks(scan.landmarks) if earlier else (scan.landmarks, np.zeros(0, bool))

        def anew(options: Options) -> Fit:
            return register(template, scan.shape, pairs, options, **aids)

        if earlier:
            return pairs, refined(self._template, scan.shape, pairs, self._options, earlier.fit, is_new, anew, watch)
        return pairs, anew(self._options)

    def _result(self, job: _Job, pairs: Landmarks | None, found: Fit) -> Result:
        """The fit with its maps, all warnings, and the landmarks that it carries."""
        source, scan, earlier = self._source, job.scan, job.earlier
        notes = [*self._warnings, *scan.warnings, *(earlier.notes(job.config) if earlier else ())]
        maps, map_notes = self._baked(found, scan) if self._kinds else (None, [])
        notes = list(dict.fromkeys([*found.report["warnings"], *notes, *map_notes]))
        found = replace(found, report={**found.report, "warnings": notes})
        run = Run(source.shape, inputs.thinned(scan.shape), pairs, found, job.config, source.fans)
        run = replace(run, target_count=scan.count, method=(earlier.run if earlier else run).method)
        space, lists = scan.shape.space, {}
        if scan.to_carry:
            positions = Mover(run).landmarks(scan.to_carry)[0]
            uncertainties = uncertainty_at(positions, run)
            found.report["landmarks"] |= described(scan.to_carry, positions, scan.manual, space, uncertainties)
            lists = list_files_of(job.source_landmarks, scan.to_carry, positions, space, run.mirrored)
        return Result(run, source, maps, job.files, Carried(lists, self._blendshapes))

    def _baked(self, found: Fit, scan: inputs.Target) -> tuple[Maps, list[str]]:
        side = 0 if self._options.texture_size == "auto" else self._options.texture_size
        fitted = found.vertices, found.report["mirrored"]
        return bake_maps(self._kinds, self._source, self._layout, *fitted, scan.shape, scan.palette, side)

    def _anchored(self, fit: Fit) -> Any:
        """It is kept for the next frame."""
        if not (kept := self._reference) or not np.array_equal(kept[0].fit.vertices, fit.vertices):
            self._reference = kept = anchored(self._template, self._prior, fit)
        return kept

    @cached_property
    def _colours(self) -> Any:
        from fitmesh.registration.preprocess.markings import SourceColours

        return SourceColours(self._template, Palette(self._source, required=False))


class Result:
    """A finished fit.

    vertices: (N,3) float64, in the source's order and the target's frame and units.
    faces: (M,3) the source's triangles; reversed if the fit is mirrored, so that it faces outwards.
    uncertainty: (N,) how far each vertex may be off, as a root mean square in the target's units.
    report: what report.json holds.
    colours: (N,3) uint8 from the target, if they were asked for.
    maps: the baked images, by their files' names without the extensions.
    landmarks: {name: position} on the target, if `source_landmarks` was given without `target_landmarks`.
    inputs: every file that was read.
    """

    def __init__(
        self,
        run: Run,
        source: ShapeFile,
        maps: Maps | None,
        inputs: tuple[Path, ...],
        carried: Carried | None = None,
    ) -> None:
        self.vertices: np.ndarray = run.fit.vertices
        self.faces: np.ndarray = source.wound(run.source.faces, run.mirrored)
        self.uncertainty: np.ndarray = run.fit.uncertainty
        self.report: dict[str, Any] = run.fit.report
        self.colours = maps and maps.colours
        self.maps: dict[str, np.ndarray] = maps.images if maps else {}
        self.landmarks = positions_in(run.fit.report)
        self.run, self.inputs, self._carried = run, inputs, carried or Carried()
        self._source, self._maps, self._mover = source, maps, Mover(run)

    def __repr__(self) -> str:
        report = self.report
        figures = f"mean distance {report['distance']['mean']:.3g}, {counted(len(report['warnings']), 'warning')}"
        return f"<Result {report['status']}: {len(self.vertices):,} vertices, {figures}>"

    def mesh(self) -> Any:
        """The fit as the kind of object that the source was; (vertices, faces) if it was a file."""
        if not isinstance(self._source, ShapeObject):
            return self.vertices, self.faces
        mirrored = self.run.mirrored
        return self._source.rebuilt(self.vertices, carry_normals(self._source, self.vertices, mirrored), mirrored)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the run folder, whole or not at all, and returns the path of the fitted file."""
        from fitmesh.study.refit import in_its_batch

        with in_its_batch(home := as_path(folder), self.run) as run:
            draw = partial(_write_visuals, run, home)
            return save_run(home, run, self._source, self._maps, self.inputs, draw, self._carried)

    def transfer(self, shape: Any) -> np.ndarray:
        """(N,3) the fit, changed as `shape` changes the source: a blendshape as (N,3) positions, a mesh or a file."""
        return self._transfer(read_blendshape(shape, self._source).vertices.astype(np.float64))

    def apply(
        self, points: Any, out: str | os.PathLike[str] | None = None, rigid: bool = False, inverse: bool = False
    ) -> Any:
        """Moves what lives near the source, and is given in its frame, as the fit moved the source.

        Arrays, tensors, (vertices, faces) pairs, objects and {name: position} come back as a copy of the same kind.
        A file comes back as (N,3) positions; or, with `out`, is written there, and that path is returned.
        With `rigid`, each connected piece is only turned, shifted and evenly scaled, as eyes and teeth should be.
        With `inverse`, it is given in the target's frame, and goes to the source's.
        """
        return self._carry(Mover(self.run, rigid, inverse) if rigid or inverse else self._mover, points, out)

    def labels(
        self, values: Any, out: str | os.PathLike[str] | None = None, inverse: bool | None = None, target: Any = None
    ) -> Any:
        """Carries labels or values at the source's vertices to the target's own, or those at the target's back.

        An array or a file comes back as an array; or, with `out`, a file is written there, and that path is returned.
        The number of rows tells the direction, unless `inverse` does. Give `target` again if it was no file, and the
        fit left some of its vertices out.
        """
        return self._carry(Labeller(self.run, inverse, target), values, out)

    def _carry(self, carrier: Mover | Labeller, given: Any, out: str | os.PathLike[str] | None) -> Any:
        if out is None:
            moved, notes = carrier.value(given)
        elif isinstance(given, (str, os.PathLike)):
            moved, notes = carrier.write(as_path(given), as_path(out), self.inputs)
        else:
            raise InputError("'out' is for moving one file into another, and these points are not a file.")
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return moved

    @cached_property
    def _transfer(self) -> DeformationTransfer:
        return transfer_of(self.run)


def _write_visuals(run: Run, home: Path, stage: Path) -> None:
    if run.config["visuals"] != "none":
        from fitmesh.visuals.write import write_visuals

        write_visuals(run, stage, run.config["visuals"], home)
