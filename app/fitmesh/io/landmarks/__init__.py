"""Landmark lists and pairs, from files and from Python values. `pairing` turns them into a fit's landmarks."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.curves import CurveRows
from fitmesh.io.landmarks.curves import Curve
from fitmesh.io.landmarks.meshlab import new_meshlab, read_meshlab
from fitmesh.io.landmarks.plain import from_array, read_pairs, read_table, table_rows
from fitmesh.io.landmarks.point_list import MIRRORED, PointList
from fitmesh.io.landmarks.slicer import is_fcsv, new_fcsv, new_markups, read_fcsv, read_markups
from fitmesh.io.landmarks.specimens import records_of
from fitmesh.io.landmarks.tps import new_tps, read_tps
from fitmesh.io.landmarks.wrap import new_json, read_json
from fitmesh.io.meshes.npy import array_bytes, read_array
from fitmesh.io.objects import as_array
from fitmesh.io.reading import (
    MOST_LIST_BYTES,
    as_path,
    file_size,
    parse_json,
    read_bytes,
    refusal,
    refusing_malformed,
    stem_and_suffix,
)
from fitmesh.io.tables.spreadsheet import csv_text
from fitmesh.io.tables.table import Table
from fitmesh.io.terminal import first_few

TABLE_SUFFIXES = (".csv", ".txt", ".tsv", ".xyz", ".pts", ".asc")
LANDMARK_SUFFIXES = (".pp", ".mrk.json", ".json", ".fcsv", ".tps", ".npy", *TABLE_SUFFIXES)


class NoRecord(InputError):
    """A file holds the landmarks of other specimens only."""


def point_list(given: Any, key: str, mesh: Any = None) -> PointList:
    """From a file, (K,3) positions, (K,) vertex numbers, or a mapping from names to either or to a `Curve`.

    Of a file that names its specimens, that record is taken which names `mesh`, if this is a file.
    """
    if isinstance(given, (str, os.PathLike)):
        found = specimens_in(as_path(given))
        is_file = isinstance(mesh, (str, os.PathLike))
        chosen = records_of(Path(mesh), [*found.values()]) if is_file else [*found.values()]
        if not chosen:
            cause = f"it holds the landmarks of {first_few(list(found))}, and none of {stem_and_suffix(mesh)[0]}."
            raise NoRecord(f"{given}: {cause} A specimen's ID must be the name of its mesh.")
        if len(chosen) > 1:
            raise refusal(given, f"it holds {len(chosen)} specimens, and one is needed. fit-mesh convert can split it.")
        return chosen[0]
    if isinstance(given, (Mapping, Curve)):
        return _not_empty(_named({"curve": given} if isinstance(given, Curve) else given, key))
    return _not_empty(from_array(key, as_array(given, key)))


def pair_lists(given: Any) -> tuple[PointList, PointList]:
    """From a file, a mapping from source vertices, or rows of 2 or 4 numbers."""
    key = "landmarks"
    if isinstance(given, (str, os.PathLike)):
        path = as_path(given)
        key, suffix = str(path), _suffix(path)
        if suffix in TABLE_SUFFIXES:
            return read_pairs(Table(path, read_bytes(path)))
        if suffix != ".npy":
            raise refusal(path, "this is one list of points, not pairs. Use source_landmarks and target_landmarks.")
        rows = read_array(path)
    elif isinstance(given, Mapping):
        rows = _rows(given.items(), key)
    else:
        rows = _rows(given, key) if isinstance(given, (list, tuple)) else as_array(given, key)
    if rows.ndim != 2 or rows.shape[1] not in (2, 4):
        cause = "pairs are rows of source_vertex,x,y,z or source_vertex,target_vertex, not of the shape"
        raise refusal(key, f"{cause} {rows.shape}.")
    return from_array(key, rows[:, 0]), from_array(key, rows[:, 1:])


def specimens_in(path: Path) -> dict[str, PointList]:
    """A record without a name is called as its file is or, among several, by its place."""
    records, found = _read(path), dict[str, PointList]()
    for place, points in enumerate(records, 1):
        points = replace(points, specimen=points.specimen or str(place)) if len(records) > 1 else points
        if found.setdefault(points.specimen or stem_and_suffix(path)[0], _not_empty(points)) is not points:
            raise refusal(path, f"two of its specimens have the same name, {points.specimen!r}.")
    if not found:
        raise refusal(path, "it holds no landmarks.")
    return found


def list_bytes(out: Path, points: PointList, positions: np.ndarray, space: str, own: str = "") -> bytes:
    """A list with new positions, in the format that `out` names. Those are given in a mesh's system, `space`.

    A list keeps its form in its `own` format, and one of 3D Slicer's keeps its system in all of Slicer's formats.
    """
    (name, suffix), moved = stem_and_suffix(out), points.at(positions, space)
    is_own = suffix in (own, own.removeprefix(".mrk"))
    if points.from_slicer and (is_own or suffix in (".mrk.json", ".fcsv", *TABLE_SUFFIXES)):
        moved = replace(points, values=positions * points.signs(space))
    if points.rewrite and is_own and points.system in (None, moved.system):
        return points.rewrite(moved.values)
    if suffix in TABLE_SUFFIXES:
        return csv_text(table_rows({name: moved}), "," if suffix == ".csv" else "\t").encode(errors="replace")
    writers: dict[str, Callable[[PointList], bytes]] = {
        ".mrk.json": new_markups,
        ".fcsv": new_fcsv,
        ".pp": new_meshlab,
        ".json": new_json,
        ".tps": lambda one: new_tps({name: one}),
        ".npy": lambda one: array_bytes(one.values),
    }
    if suffix not in writers:
        raise refusal(out, f"landmarks can be written as {' '.join(LANDMARK_SUFFIXES)}")
    return writers[suffix](moved)


def _read(path: Path) -> list[PointList]:
    suffix = _suffix(path)
    if suffix == ".npy":
        points = from_array(str(path), read_array(path))
        return [replace(points, rewrite=array_bytes) if points.kind == "position" else points]
    data = read_bytes(path)
    if suffix == ".json":
        document = parse_json(path, data)
        read = read_markups if isinstance(document, dict) and "markups" in document else read_json
        with refusing_malformed(path, "landmark JSON from 3D Slicer, Wrap or Scalismo"):
            points = read(path, document)
    elif suffix == ".pp":
        points = read_meshlab(path, data)
    elif suffix == ".fcsv" or is_fcsv(data):
        points = read_fcsv(path, data)
    else:
        return read_tps(path, data) if suffix == ".tps" else read_table(Table(path, data))
    return [replace(points, mirrored=MIRRORED.encode() in data)]


def _named(given: Mapping[Any, Any], key: str) -> PointList:
    entries, names, curves = list[Any](), list[str](), []
    for name, value in given.items():
        if isinstance(value, Curve):
            points = from_array(f"{key}: '{name}'", as_array(value.points, key)).values
            curves.append((str(name), CurveRows(len(names), len(names) + len(points), bool(value.closed))))
            entries, names = [*entries, *points], [*names, *(f"{name}-{k + 1}" for k in range(len(points)))]
        else:
            entries, names = [*entries, value], [*names, str(name)]
    return replace(from_array(key, _rows(entries, key), names), curves=tuple(curves))


def _not_empty(points: PointList) -> PointList:
    if not len(points.values):
        raise refusal(points.title, "it holds no landmarks.")
    return points


def _suffix(path: Path) -> str:
    file_size(path, MOST_LIST_BYTES)
    if path.suffix.lower() not in LANDMARK_SUFFIXES:
        raise refusal(path, f"the landmark format is unknown. These can be read: {' '.join(LANDMARK_SUFFIXES)}")
    return path.suffix.lower()


def _rows(entries: Any, key: str) -> np.ndarray:
    """Entries such as 7, (7, 12) or (7, (x, y, z)), each flattened to a row."""
    parts = (entry if isinstance(entry, (list, tuple)) else [entry] for entry in entries)
    return as_array([[value for part in row for value in as_array(part, key).ravel()] for row in parts], key)
