"""Landmarks from any format to any other."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from fitmesh.io.bundle import stays_inside
from fitmesh.io.landmarks import LANDMARK_SUFFIXES, list_bytes, specimens_in
from fitmesh.io.landmarks.plain import new_specimens
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.landmarks.tps import new_tps
from fitmesh.io.meshes import read_file
from fitmesh.io.paths import list_files, names_many
from fitmesh.io.reading import as_path, refusal, stem_and_suffix
from fitmesh.runs.staging import check_writable, staged, write_files


def convert(
    given: str | os.PathLike[str], out: str | os.PathLike[str], mesh: str | os.PathLike[str] | None = None
) -> list[Path]:
    """Writes the landmarks of a file, folder or glob in the format that `out` names, and returns the new files.

    Several specimens go into one .tps or .csv, or each into its own file where `out` has a * for the name.
    `mesh` is needed for a list of vertex or triangle numbers, and where the mesh is RAS.
    """
    out, specimens = as_path(out), _specimens(as_path(given))
    file = None if mesh is None else read_file(mesh, is_scan=True)
    space, positions = file.space if file else "LPS", {}
    for name, points in specimens.items():
        if file:
            positions[name] = points.positions(file.vertices, file.numbered_faces, space, file.path.name)
        elif points.kind == "position":
            positions[name] = points.values * points.signs(space)
        else:
            raise refusal(points.origin, f"it lists {points.kind} numbers. Name their mesh after the output.")
    suffix = stem_and_suffix(out)[1]
    if suffix == ".tps" and "*" not in out.name:
        files = {out.name: new_tps(positions)}
    elif len(specimens) == 1 or "*" in out.name:
        names = {name: out.name.replace("*", name) for name in specimens}
        files = {
            names[n]: list_bytes(Path(names[n]), replace(specimens[n], system=None), positions[n], space)
            for n in specimens
        }
    elif suffix == ".csv":
        files = {out.name: new_specimens({name: (specimens[name].labels(), positions[name]) for name in specimens})}
    else:
        cause = f"{len(specimens)} specimens go into a .tps or .csv file, or into one file each: 'folder/*{suffix}'."
        raise refusal(out, cause)
    for name, content in files.items():
        path = out.parent / name
        if "/" in name or not stays_inside(out.parent, name):
            raise refusal(given, f"{name!r} cannot be the name of a file.")
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            raise refusal(path, "it exists, and would be overwritten. Choose another name.")
    check_writable(out.parent)
    with staged(out.parent, list(files)[-1]) as stage:
        write_files(stage, files)
    return [out.parent / name for name in files]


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
