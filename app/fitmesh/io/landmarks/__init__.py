"""Landmark lists and pairs, from files and from Python values. `pairing` turns them into a fit's landmarks."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.landmarks.meshlab import new_meshlab, read_meshlab
from fitmesh.io.landmarks.plain import from_array, new_table, read_pairs, read_specimens, read_table
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.landmarks.slicer import is_fcsv, new_fcsv, new_markups, read_fcsv, read_markups
from fitmesh.io.landmarks.tps import new_tps, read_tps
from fitmesh.io.landmarks.wrap import new_json, read_wrap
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
from fitmesh.io.tables.table import Table

TABLE_SUFFIXES = (".csv", ".txt", ".tsv", ".xyz", ".pts", ".asc")
LANDMARK_SUFFIXES = (".pp", ".mrk.json", ".json", ".fcsv", ".tps", ".npy", *TABLE_SUFFIXES)


def point_list(given: Any, key: str, specimen: str = "") -> PointList:
    """From a file, (K,3) positions, (K,) vertex numbers, or a mapping from names to either.

    Of a file with several specimens, the one that is called `specimen` is taken.
    """
    if isinstance(given, (str, os.PathLike)):
        found = specimens_in(as_path(given))
        chosen = [name for name in found if len(found) == 1 or specimen in (name, stem_and_suffix(name or "_")[0])]
        if len(chosen) != 1:
            which = f"{len(chosen) or 'none'} of them called {specimen!r}" if specimen else "and one is needed here"
            raise refusal(given, f"it holds {len(found)} specimens, {which}. fit-mesh convert can split it.")
        points = found[chosen[0]]
    elif isinstance(given, Mapping):
        points = from_array(key, _rows(given.values(), key), [str(name) for name in given])
    else:
        points = from_array(key, as_array(given, key))
    if not len(points.values):
        raise refusal(points.origin, "it holds no landmarks.")
    return points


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
    """A file of one list is called as the file is."""
    found = _read(path)
    if isinstance(found, PointList):
        return {stem_and_suffix(path)[0]: found}
    if not found:
        raise refusal(path, "it holds no landmarks.")
    if len(dict(found)) < len(found):
        raise refusal(path, "two of its specimens have the same name.")
    return dict(found)


def list_bytes(out: Path, points: PointList, positions: np.ndarray, space: str, own: str = "") -> bytes:
    """A list with new positions, in the format that `out` names. Those are given in a mesh's system, `space`.

    A list keeps its form in its `own` format, and the system that it names in all but .pp and .tps.
    """
    name, suffix = stem_and_suffix(out)
    signed, system = positions * points.signs(space), points.system or space
    if points.rewrite and suffix in (own, own.removeprefix(".mrk")):
        return points.rewrite(signed)
    if suffix in TABLE_SUFFIXES:
        return new_table(suffix, points.names, signed, points.system)
    writers: dict[str, Callable[[], bytes]] = {
        ".mrk.json": lambda: new_markups(points.labels(), signed, system),
        ".fcsv": lambda: new_fcsv(points.labels(), signed, system),
        ".pp": lambda: new_meshlab(points.labels(), positions),
        ".json": lambda: new_json(points.names, signed),
        ".tps": lambda: new_tps({name: positions}),
        ".npy": lambda: array_bytes(signed),
    }
    if suffix not in writers:
        raise refusal(out, f"landmarks can be written as {' '.join(LANDMARK_SUFFIXES)}")
    return writers[suffix]()


def _read(path: Path) -> PointList | list[tuple[str, PointList]]:
    suffix = _suffix(path)
    if suffix == ".npy":
        array = read_array(path)
        points = from_array(str(path), array)
        return replace(points, rewrite=array_bytes) if points.kind == "position" else points
    data = read_bytes(path)
    if suffix == ".json":
        document = parse_json(path, data)
        if isinstance(document, dict) and "markups" in document:
            with refusing_malformed(path, "3D Slicer markups"):
                return read_markups(path, document)
        with refusing_malformed(path, "landmark JSON from 3D Slicer or Wrap"):
            return read_wrap(path, document)
    if suffix == ".pp":
        return read_meshlab(path, data)
    if suffix == ".fcsv" or is_fcsv(data):
        return read_fcsv(path, data)
    if suffix == ".tps":
        return read_tps(path, data)
    table = Table(path, data)
    return read_specimens(table) if table.named("specimen") else read_table(table)


def _suffix(path: Path) -> str:
    file_size(path, MOST_LIST_BYTES)
    if path.suffix.lower() not in LANDMARK_SUFFIXES:
        raise refusal(path, f"the landmark format is unknown. These can be read: {' '.join(LANDMARK_SUFFIXES)}")
    return path.suffix.lower()


def _rows(entries: Any, key: str) -> np.ndarray:
    """Entries such as 7, (7, 12) or (7, (x, y, z)), each flattened to a row."""
    parts = (entry if isinstance(entry, (list, tuple)) else [entry] for entry in entries)
    return as_array([[value for part in row for value in as_array(part, key).ravel()] for row in parts], key)
