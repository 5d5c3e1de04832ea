"""The inputs of a fit, read and checked."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.io.colours import Palette
from fitmesh.io.keys import LANDMARK_KEYS
from fitmesh.io.landmarks import NoRecord, pair_lists, point_list
from fitmesh.io.landmarks.pairing import on_the_source, on_the_target, pair_up, partner_rows
from fitmesh.io.landmarks.point_list import PointList, folded
from fitmesh.io.meshes import read_file
from fitmesh.io.meshes.segmentation import SegmentationFile
from fitmesh.io.objects import ShapeObject, as_array, batch_size, read_object
from fitmesh.io.reading import refusal
from fitmesh.io.regions import read_region
from fitmesh.io.shape_file import NO_FACES, ShapeFile
from fitmesh.registration.records import Landmarks

# A larger target is kept only as this many points: it is just for looking at.
_KEPT_POINTS, _KEPT_TRIANGLES = 500_000, 1_000_000


@dataclass(frozen=True)
class Target:
    """What a fit needs of a target. The file's own bytes, which may be many, are let go."""

    shape: Shape
    landmarks: Landmarks | None
    to_carry: PointList | None  # The source's landmarks, if the target has none to pair them with.
    manual: np.ndarray | None  # (K,3) where someone placed those on the target.
    palette: Palette | None
    side_files: list[Path]
    warnings: list[str]
    count: int  # Its vertices, with those that `shape` leaves out.


def read_source(given: Any) -> ShapeFile:
    source = _read(given, "the source")
    if not len(source.faces):
        raise refusal(source.path, "it has no faces, and a source needs them. A point cloud can only be the target.")
    source.prepare_encoding()
    return source


def check_template_landmarks(source: str, source_landmarks: str) -> None:
    on_the_source(point_list(source_landmarks, "source_landmarks", source), _read(source, "the source"), [])


def check_pairs_with_all(given: str, target: str, templates: Collection[tuple[str, str]]) -> None:
    """Refuses a scan's list that has no names, if the templates, each a list and its mesh, differ in their orders."""
    try:
        lists = [point_list(file, "", mesh) for file, mesh in templates if len(templates) > 1]
        places = {(folded(name), place) for one in lists for place, name in enumerate(one.labels())}
        is_ambiguous = len(places) > len(dict(places)) and not any(point_list(given, "", target).names or [])
    except InputError:  # It fails only the jobs that need that list.
        return
    if is_ambiguous:
        cause = "its points have no names, and the templates list theirs in different orders."
        raise refusal(given, f"{cause} Name the points, or give the templates' lists one order.")


def read_target(
    given: Any,
    source: ShapeFile,
    colours: bool,
    *lists_given: Any,
    painted: bool = False,
    ignored: Any = None,
    label: Any = None,
) -> Target:
    """Its colours are read if they were asked for, or if the source is `painted`, so that they can be compared.

    `lists_given` are the values of the landmark keys, in their order.
    """
    marks = dict(zip_longest(LANDMARK_KEYS, lists_given))
    if marks["source_landmarks"] is None:
        for key in "target_landmarks", "manual_landmarks":
            if marks[key] is not None:
                raise InputError(f"{key} needs source_landmarks, the same points on the source.")
    if marks["target_landmarks"] is not None:
        if marks["landmarks"] is not None:
            raise InputError("Give either landmarks, or source_landmarks and target_landmarks, but not both.")
        if marks["manual_landmarks"] is not None:
            raise InputError("target_landmarks guide the fit, so manual_landmarks cannot judge it. Give one of them.")
    owners = {"source_landmarks": None if isinstance(source, ShapeObject) else source.path, "target_landmarks": given}
    on_source, on_target = (None if marks[k] is None else point_list(marks[k], k, mesh) for k, mesh in owners.items())
    lists = None if marks["landmarks"] is None else pair_lists(marks["landmarks"])
    if on_source and on_target:
        lists, on_source = (on_source, on_target), None
    target = _read(given, "the target", is_scan=True, label=label)
    if label is not None and not isinstance(target, SegmentationFile):
        target.warn("it is no segmentation, so label was not used.")
    pairs, warnings = (None, []) if lists is None else pair_up(*lists, source, target)
    placed = None
    if on_source:
        on_the_source(on_source, source, warnings)
    if on_source and marks["manual_landmarks"] is not None:
        try:
            manual = point_list(marks["manual_landmarks"], "manual_landmarks", given)
            placed = on_the_target(manual, target, warnings)[partner_rows(on_source, manual, warnings)]
        except NoRecord as problem:  # They only judge a fit, so a scan may lack them.
            warnings.append(str(problem))
    if ignored is not None:
        hidden = read_region(ignored, "regions.target_ignore", len(target.vertices), target, "target")
        target.leave_out(hidden, "regions.target_ignore leaves nothing of it.")
    source.check_holds(target.bounds)
    palette = Palette(target, required=colours) if colours or painted else None
    palette = None if palette is None or palette.is_blank else palette
    side_files = [path.absolute() for path in target.side_files]
    warnings = target.warnings + warnings
    return Target(target.shape, pairs, on_source, placed, palette, side_files, warnings, len(target.vertices))


def read_start(given: Any, source: ShapeFile) -> np.ndarray:
    start = as_array(given, "start").astype(np.float64)
    if start.shape != source.vertices.shape or not np.isfinite(start).all():
        raise InputError(f"start must be finite positions of the shape {source.vertices.shape}, and has {start.shape}.")
    return start


def thinned(target: Shape) -> Shape:
    count = len(target.vertices)
    if len(target.faces) <= _KEPT_TRIANGLES if len(target.faces) else count <= _KEPT_POINTS:
        return target
    kept = np.unique(np.random.default_rng(0).integers(count, size=_KEPT_POINTS))
    return replace(target, vertices=target.vertices[kept], faces=NO_FACES)


def _read(given: Any, role: str, is_scan: bool = False, label: Any = None) -> ShapeFile:
    if given is None:
        raise InputError(f"{role.capitalize()} is missing.")
    if batch_size(given) > 1:
        raise refusal(role, f"this is a batch of {batch_size(given)}. Fit its members one by one, as batch[i].")
    is_file = isinstance(given, (str, os.PathLike))
    shape = read_file(given, is_scan, label) if is_file else read_object(given, role, is_scan=is_scan)
    if (shape.bounds[0] == shape.bounds[1]).all():
        raise refusal(shape.path, "all its points are in one spot.")
    return shape
