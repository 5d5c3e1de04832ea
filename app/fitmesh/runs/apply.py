"""Carrying a fit over to whatever lives near the source, or back: meshes, clouds and landmark lists."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.procrustes import superimposition
from fitmesh.geometry.surface import lengths, unit
from fitmesh.io.bundle import Bundle
from fitmesh.io.keys import LANDMARK_KEYS
from fitmesh.io.landmarks import LANDMARK_SUFFIXES, list_bytes, point_list
from fitmesh.io.landmarks.plain import last_three, wide_columns
from fitmesh.io.landmarks.point_list import RAS_TO_LPS, PointList
from fitmesh.io.landmarks.slicer import is_fcsv
from fitmesh.io.meshes import TARGET_SUFFIXES, moved_bytes, read_file
from fitmesh.io.meshes.npy import read_array
from fitmesh.io.meshes.xyz import position_columns
from fitmesh.io.normals import carry_normals
from fitmesh.io.objects import as_array, read_object
from fitmesh.io.reading import (
    MOST_LIST_BYTES,
    as_path,
    counted,
    file_size,
    is_gzipped,
    read_bytes,
    refusal,
    stem_and_suffix,
)
from fitmesh.io.shape_file import NO_FACES, ShapeFile
from fitmesh.io.tables.table import Table
from fitmesh.runs.config import files_among
from fitmesh.runs.folder import RESERVED, is_finished, load_run
from fitmesh.runs.publishing import publish_files
from fitmesh.runs.run import Run
from fitmesh.transfer.carrier import Carrier, InverseCarrier
from fitmesh.transfer.elements import links
from fitmesh.transfer.pieces import unbent
from fitmesh.transfer.untangling import untangled

_FAR = 0.25  # Of the source's diagonal. Most of a file lying farther off suggests another frame or unit.
_ON_THE_SURFACE = 1e-4  # Of the diagonal.


def apply_file(
    folder: str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    rigid: bool = False,
    inverse: bool = False,
) -> tuple[Path, list[str]]:
    """Writes `file` as the run in `folder` moves it. Returns the new file, and warnings."""
    run = load_run(folder)
    out = as_path(folder if out is None else out)
    written, warnings = Mover(run, rigid, inverse).write(as_path(file), out, inputs_of(run))
    return written, [*doubts_about(run), *warnings]


def inputs_of(run: Run) -> tuple[Path, ...]:
    return tuple(files_among({key: run.config[key] for key in ("source", "target", *LANDMARK_KEYS)}))


def doubts_about(run: Run) -> list[str]:
    is_poor = run.fit.report["status"] != "ok"
    return ["This run's fit is poor, so what it carries is probably misplaced too."] * is_poor


def check_unreserved(out: Path) -> None:
    if is_finished(out.parent) and out.name.lower() in RESERVED:
        raise refusal(out, "this name belongs to the run in that folder. Choose another.")


class Mover:
    """With `rigid`, each connected piece moves as a whole. With `inverse`, it goes from the target to the source."""

    def __init__(self, run: Run, rigid: bool = False, inverse: bool = False) -> None:
        self._run, self._rigid, self._inverse, self._mirrored = run, rigid, inverse, run.mirrored
        fitted = replace(run.source, vertices=run.fit.vertices, space=run.target.space)
        self._from, self._to = (fitted, run.source) if inverse else (run.source, fitted)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_carrier"}

    def value(self, given: Any) -> tuple[Any, list[str]]:
        """A moved copy of the same kind, and warnings. A file gives its (N,3) positions."""
        if isinstance(given, Mapping):
            points, warnings = self._list(point_list(given, "the points"))
            return dict(zip(given, points)), warnings
        if isinstance(given, (str, os.PathLike)):
            thing = _read(as_path(given))
            return self._list(thing) if isinstance(thing, PointList) else self._shape(thing)[::2]
        if getattr(given, "ndim", 0) == 1 or (isinstance(given, (list, tuple)) and all(np.isscalar(x) for x in given)):
            one, warnings = self.value(given[None] if hasattr(given, "ndim") else as_array(given, "the point")[None])
            return one[0], warnings
        shape = read_object(given, "the points", may_have_gaps=True)
        vertices, normals, warnings = self._shape(shape)
        return shape.rebuilt(vertices, normals, self._mirrored), warnings

    def write(self, path: Path, out: Path, inputs: tuple[Path, ...]) -> tuple[Path, list[str]]:
        """`out` is a file or a folder."""
        thing = _read(path)
        if os.path.isdir(out) or not out.suffix:
            out = out / default_name(path, thing, self._inverse)
        if isinstance(thing, ShapeFile):
            thing.prepare_encoding()
            inputs += tuple(thing.side_files)
        check_unreserved(out)

        bundle = Bundle(out.parent, frozenset([out.name.lower(), *RESERVED]))
        if isinstance(thing, PointList):
            points, warnings = self.landmarks(thing)
            content = list_bytes(out, thing, points, self._to.space, stem_and_suffix(path)[1])
        elif out.suffix.lower() != thing.suffix:
            raise refusal(out, f"only positions are changed, never the format, so the name must end in {thing.suffix}.")
        else:
            vertices, normals, warnings = self._shape(thing)
            rig, space = bool(self._run.config["rig"]), self._to.space
            content = moved_bytes(thing, vertices, bundle, self._mirrored, space, rig=rig, normals=normals)
            warnings += thing.warnings
        publish_files(out, {**bundle.files, out.name: content}, (path, *inputs))
        return out, warnings

    @cached_property
    def _carrier(self) -> Carrier:
        kind = InverseCarrier if self._inverse else Carrier
        return kind(self._from.vertices, self._from.faces, self._to.vertices, self._mirrored)

    def _shape(self, shape: ShapeFile) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
        """The new vertices and normals, and warnings."""
        stored, signs = None if len(shape.faces) else shape.normals(), self._signs(shape)
        normals = stored.values if stored and len(stored.values) == len(shape.vertices) else None
        before = np.where(shape.usable[:, None], shape.vertices, np.nan)
        # A cloud's normals turn with the space, and a mesh's with its surface.
        vertices, turned, heights = self._carrier.move(before * signs, None if normals is None else normals * signs)
        warnings = self._far(heights, shape.path)
        if self._rigid:
            vertices = unbent(before, np.vstack([shape.faces, *map(links, shape.solids)]), vertices, self._mirrored)
            if normals is not None:
                hand, known = -1 if self._mirrored else 1, shape.usable
                turned = unit(hand * normals @ superimposition(hand * before[known], vertices[known])[:3, :3].T)
        elif shape.solids:
            vertices, more = self._sound(shape, vertices, heights)
            warnings += more
        if len(shape.faces):
            return vertices, carry_normals(shape, vertices, self._mirrored), warnings
        return vertices, None if normals is None else turned, warnings

    def _sound(self, shape: ShapeFile, moved: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The nodes with crushed elements mended, and warnings."""
        scale = self._carrier.scale
        before = (-scale if self._mirrored else scale) * shape.vertices
        mended, ratios = untangled(shape.solids, before, moved, scale * heights)
        warnings, on_surface = [], heights < _ON_THE_SURFACE * lengths(np.ptp(self._from.vertices, axis=0))
        if (shifts := lengths(mended - moved)[on_surface]).any():
            count = counted(int((shifts > 0).sum()), "node")
            warnings.append(
                f"{shape.path}: {count} left the surface by up to {shifts.max():.2g}, to keep elements sound."
            )
        if inverted := int((ratios <= 0).sum()):
            warnings.append(
                f"{shape.path}: {inverted:,} of its {len(ratios):,} elements are inverted, so a solver will refuse it. "
                "The source must be closed, and the fit must not fold: try a higher rigidity.weight."
            )
        return mended, warnings

    def _signs(self, shape: ShapeFile) -> np.ndarray:
        """Between LPS and RAS. A file that names no system counts as LPS but may be either, so nearness decides."""
        if shape.space == self._from.space:
            return np.ones(3)
        sample = shape.shape.vertices[:: len(shape.vertices) // 1000 + 1]
        return min(np.ones(3), RAS_TO_LPS, key=lambda signs: self._carrier.heights(sample * signs).mean())

    def landmarks(self, points: PointList) -> tuple[np.ndarray, list[str]]:
        """In the other side's frame and coordinate system."""
        source = self._from
        if points.kind != "position":
            if self._inverse:
                cause = f"it lists {points.kind} numbers. Make positions of them with: fit-mesh convert LIST OUT TARGET"
                raise refusal(points.origin, cause)
            faces = source.faces if self._run.fans is None else self._run.fans
            return points.positions(self._run.fit.vertices, faces, self._run.target.space, "the source"), []
        before = points.positions(source.vertices, source.faces, source.space, "")
        moved, _, heights = self._carrier.move(before, picked=True)
        moved = unbent(before, NO_FACES, moved, self._mirrored) if self._rigid else moved
        return moved, self._far(heights, points.origin)

    def _list(self, points: PointList) -> tuple[np.ndarray, list[str]]:
        """In the list's own coordinate system, if it names one."""
        moved, warnings = self.landmarks(points)
        return moved * points.signs(self._to.space), warnings

    def _far(self, heights: np.ndarray, name: object) -> list[str]:
        limit = _FAR * np.linalg.norm(np.ptp(self._from.vertices, axis=0))
        if (heights > limit).sum() <= (heights <= limit).sum():
            return []
        own, other = ("target", "source") if self._inverse else ("source", "target")
        return [f"{name}: it lies far from the {own}. It must be in the {own}'s frame and units, not the {other}'s."]


def _read(path: Path) -> ShapeFile | PointList:
    suffix, size = stem_and_suffix(path)[1], file_size(path)
    if suffix in TARGET_SUFFIXES and suffix in LANDMARK_SUFFIXES:
        is_list = size <= MOST_LIST_BYTES and not is_gzipped(path) and _is_list(path)
    else:
        is_list = suffix in LANDMARK_SUFFIXES
    return point_list(path, "") if is_list else read_file(path, has_elements=True)


def _is_list(path: Path) -> bool:
    """Tables and arrays can be either. They are a cloud if they hold more than positions and names."""
    if path.suffix.lower() == ".npy":
        shape = read_array(path).shape
        return len(shape) == 1 or (len(shape) == 2 and shape[1] in (1, 3))
    data = read_bytes(path)
    if is_fcsv(data):
        return True
    if wide_columns(table := Table(path, data)):
        return True
    if table.named("x", "y", "z"):
        return not table.named("nx", "ny", "nz") and not table.named("normalx", "normaly", "normalz")
    is_slicer = table.named("l", "p", "s") or table.named("r", "a", "s")
    return bool(is_slicer) or len(table.numeric) < 3 or position_columns(table) == last_three(table)


def default_name(path: Path, thing: ShapeFile | PointList | None = None, inverse: bool = False) -> str:
    (stem, suffix), thing = stem_and_suffix(path), thing or _read(path)
    has_form = isinstance(thing, ShapeFile) or thing.rewrite or suffix == ".tps"
    return f"{stem}-moved{'-back' * inverse}{suffix if has_form else '.csv'}"
