"""Landmarks from any format to any other."""

from __future__ import annotations

import itertools
import os
import warnings
from pathlib import Path
from typing import Any

from fitmesh.io.bundle import stays_inside
from fitmesh.io.landmarks import LANDMARK_SUFFIXES, list_bytes, specimens_in
from fitmesh.io.landmarks.plain import table_rows
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.landmarks.specimens import lined_up, mirror_images
from fitmesh.io.landmarks.tps import new_tps
from fitmesh.io.meshes import read_file
from fitmesh.io.paths import list_files, names_many
from fitmesh.io.reading import as_path, refusal, stem_and_suffix
from fitmesh.io.shape_file import ShapeFile
from fitmesh.io.tables.spreadsheet import csv_bytes
from fitmesh.io.terminal import first_few
from fitmesh.runs.publishing import publish_files


def convert(
    given: str | os.PathLike[str],
    out: str | os.PathLike[str],
    mesh: str | os.PathLike[str] | None = None,
    label: Any = None,
) -> list[Path]:
    """Writes the landmarks of a file, folder or glob in the format that `out` names, and returns the new files.

    Several specimens go into one .tps or .csv, or each into its own file where `out` has a * for the name.
    `mesh` is needed for a list of vertex or triangle numbers, and `label` if that is a segmentation.
    """
    out, originals = as_path(out), _specimens(as_path(given))
    file = None if mesh is None else read_file(mesh, is_scan=True, label=label)
    lists = {name: _on_its_mesh(points, file) for name, points in originals.items()}
    suffix, is_split = stem_and_suffix(out)[1], "*" in out.name
    if not is_split and len(lists) > 1 and suffix not in (".tps", ".csv"):
        raise refusal(out, f"{len(lists)} specimens go into a .tps or .csv file, or one file each: 'folder/*{suffix}'.")
    notes = []
    if len(lists) > 1 and (not is_split or suffix in (".tps", ".npy")):
        given_lists, lists = lists, dict(zip(lists, lined_up([*lists.values()])))
        for name, points in lists.items():
            if len(points.values) > len(given_lists[name].values):
                undefined = first_few([*itertools.compress(points.labels(), ~points.defined())])
                notes.append(f"{name} ({undefined})")
    if not is_split and (len(lists) > 1 or suffix == ".tps"):
        files = {out.name: new_tps(lists) if suffix == ".tps" else csv_bytes(table_rows(lists, long=True))}
    else:
        files = {}
        for name, points in lists.items():
            path = out.parent / out.name.replace("*", name)
            if is_split and ("/" in name or not stays_inside(out.parent, path.name)):
                raise refusal(given, f"{name!r} cannot be the name of a file.")
            form = originals[name] if suffix in (".mrk.json", ".fcsv") else points
            files[path.name] = list_bytes(path, form, points.values, points.system or "LPS")
    publish_files(out, files, {Path(points.origin) for points in originals.values()})
    if notes:
        warnings.warn(f"Some lists lack landmarks, which are undefined: {first_few(notes)}.", stacklevel=2)
    if suffix == ".tps" and (others := mirror_images(lists)):
        cause = f"These are mirror images of {next(iter(lists))}, and their lists do not say so: {first_few(others)}."
        warnings.warn(f"{cause} Convert a table whose column `mirrored` marks them.", stacklevel=2)
    return [out.parent / name for name in files]


def _on_its_mesh(points: PointList, mesh: ShapeFile | None) -> PointList:
    """In the mesh's system. Where only 3D Slicer's points tell of a mesh, it is LPS, as Slicer saves meshes."""
    if mesh:
        return points.at(points.positions(mesh.vertices, mesh.numbered_faces, mesh.space, mesh.path.name), mesh.space)
    if points.kind != "position":
        raise refusal(points.origin, f"it lists {points.kind} numbers. Name their mesh after the output.")
    return points.at(points.values * points.signs("LPS"), "LPS") if points.from_slicer else points


def _specimens(given: Path) -> dict[str, PointList]:
    if not names_many(str(given)):
        return specimens_in(given)
    found: dict[str, PointList] = {}
    for path in list_files(str(given)):
        for name, points in specimens_in(path).items() if path.suffix.lower() in LANDMARK_SUFFIXES else ():
            if found.setdefault(name, points) is not points:
                raise refusal(path, f"{found[name].origin} holds a specimen called {name!r} too.")
    if not found:
        raise refusal(given, "it holds no landmark file.")
    return found
