"""3D Slicer's markups: .mrk.json and .fcsv. Its .csv is a plain table."""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.curves import CurveRows
from fitmesh.io.landmarks.point_list import RAS_TO_LPS, PointList
from fitmesh.io.landmarks.wrap import moved_json
from fitmesh.io.reading import refusal, stem_and_suffix
from fitmesh.io.tables.layout import find_layout
from fitmesh.io.tables.spreadsheet import csv_text
from fitmesh.io.text import as_utf8
from fitmesh.io.words import Words, decimals_for, number_texts

_SYSTEMS = {"LPS": "LPS", "1": "LPS", "RAS": "RAS", "0": "RAS"}
_SCHEMA = (  # Slicer knows the format by this text, and never fetches it.
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_CURVES = {"Curve": False, "ClosedCurve": True}
_LABEL, _STATUS, _DEFINED = 11, 14, "2"  # Columns of an .fcsv, and the status of a placed point.


def read_markups(path: Path, document: dict[str, Any]) -> PointList:
    """The points of all its markups, one after another, in the first one's system."""
    parts = [(_system(path, m.get("coordinateSystem", "LPS")), m.get("controlPoints", [])) for m in document["markups"]]
    controls = [control for _, own in parts for control in own]
    signs = np.reshape(
        [(1, 1, 1) if system == parts[0][0] else RAS_TO_LPS for system, own in parts for _ in own], (-1, 3)
    )
    points = np.full((len(controls), 3), np.nan)
    for point, control in zip(points, controls):
        if control.get("positionStatus", "defined").strip().lower() == "defined":
            point[:] = np.array(control["position"], float).reshape(3)
    names = [str(control.get("label") or "") for control in controls]
    rewrite = partial(moved_json, document, controls, "position", signs)
    ends = np.cumsum([0, *(len(own) for _, own in parts)]).tolist()
    curves = tuple(
        (_curve_name(path, markup, names[first:stop]), CurveRows(first, stop, _CURVES[markup["type"]]))
        for markup, first, stop in zip(document["markups"], ends, ends[1:])
        if markup.get("type") in _CURVES
    )
    return PointList(str(path), "position", points * signs, names, parts[0][0], rewrite, True, curves=curves)


def is_fcsv(data: bytes) -> bool:
    """A spreadsheet saves one as .csv."""
    return b"markups fiducial" in data[:100].lower()


def read_fcsv(path: Path, data: bytes) -> PointList:
    text = as_utf8(data)[0]
    stated = re.search(rb"(?i)CoordinateSystem\s*=\s*(\w+)", text)
    words = Words(path, data, separator=find_layout(path, data).separator)
    rows = [row for row, first in enumerate(words.firsts) if not words.text(first).lstrip('"').startswith("#")]
    firsts, cells = words.firsts[rows], [words.row(row) for row in rows]
    words.refuse_any(firsts, words.counts[rows] < 4, "this row needs an id, x, y and z. Is it cut off?")
    defined = np.array([len(row) <= _STATUS or row[_STATUS] in (_DEFINED, "") for row in cells], bool)
    places = firsts[defined, None] + np.arange(1, 4)
    points = np.full((len(rows), 3), np.nan)
    points[defined] = words.numbers(places)
    names = [row[_LABEL].replace('""', '"') if len(row) > _LABEL else "" for row in cells]

    def rewrite(positions: np.ndarray) -> bytes:
        return words.replaced((places, positions[defined], decimals_for(positions)))

    system = _system(path, stated[1].decode() if stated else "RAS")  # Files from before that line are all RAS.
    return PointList(str(path), "position", points, names, system, rewrite, from_slicer=True)


def new_markups(points: PointList) -> bytes:
    statuses = np.where(points.defined(), "defined", "undefined")
    controls = [
        {"id": str(k), "label": name, "description": points.remark, "position": xyz.tolist(), "positionStatus": status}
        for k, (name, xyz, status) in enumerate(zip(points.labels(), np.nan_to_num(points.values), statuses), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": points.system or "LPS", "controlPoints": controls}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=4).encode()


def new_fcsv(points: PointList) -> bytes:
    head = f"# Markups fiducial file version = 5.2\n# CoordinateSystem = {points.system or 'LPS'}\n"
    head += "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    cells = zip(points.labels(), points.defined(), number_texts(np.nan_to_num(points.values)))
    rows = (
        [number, *texts, 0, 0, 0, 1, 1, 1, 0, name, points.remark, "", _DEFINED if defined else 0, 0]
        for number, (name, defined, texts) in enumerate(cells, 1)
    )
    return head.encode() + csv_text(rows).encode(errors="replace")


def _curve_name(path: Path, markup: dict[str, Any], labels: list[str]) -> str:
    """Slicer seldom stores a markup's name, but labels its control points NAME-1, NAME-2 and so on."""
    stems = {label.rstrip("0123456789").rstrip("-_ ") for label in labels}
    return str(markup.get("name") or (len(stems) == 1 and min(stems)) or stem_and_suffix(path)[0])


def _system(path: Path, name: object) -> str:
    if str(name).upper() not in _SYSTEMS:
        raise refusal(path, f"its coordinate system is {name!r:.40}, and only LPS and RAS can be read.")
    return _SYSTEMS[str(name).upper()]
