"""What a run holds beside the fitted mesh: the source's landmarks and blendshapes, carried onto the fit."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.search import TriangleIndex
from fitmesh.io.bundle import Bundle
from fitmesh.io.landmarks import list_bytes
from fitmesh.io.landmarks.point_list import PointList
from fitmesh.io.meshes import MESH_SUFFIXES, moved_bytes, read_file
from fitmesh.io.objects import read_object
from fitmesh.io.paths import list_files, names_many
from fitmesh.io.reading import as_path, refusal, same_file, stem_and_suffix
from fitmesh.io.shape_file import ShapeFile
from fitmesh.runs.run import Run
from fitmesh.transfer.blendshapes import DeformationTransfer

LANDMARKS, BLENDSHAPES = "landmarks.csv", "blendshapes"


@dataclass(frozen=True)
class Carried:
    lists: dict[str, bytes] = field(default_factory=dict)  # Landmark files by name.
    blendshapes: tuple[ShapeFile, ...] = ()

    def names(self) -> list[str]:
        return [*self.lists, *map(_place, self.blendshapes)]

    def files(self, run: Run, folder: Path, earlier: Collection[str]) -> Iterator[tuple[str, bytes]]:
        yield from self.lists.items()
        if self.blendshapes:
            transfer, prefix = transfer_of(run), f"{BLENDSHAPES}/"
            own = [_place(shape).removeprefix(prefix).lower() for shape in self.blendshapes]
            replaceable = [name.removeprefix(prefix) for name in earlier if name.startswith(prefix)]
            bundle, space = Bundle(folder / BLENDSHAPES, own, replaceable), run.target.space
            for shape in self.blendshapes:
                yield _place(shape), moved_bytes(shape, transfer(shape.vertices), bundle, run.mirrored, space)
            yield from ((prefix + name, content) for name, content in bundle.files.items())


def transfer_of(run: Run) -> DeformationTransfer:
    return DeformationTransfer(run.source.vertices, run.source.faces, run.fit.vertices, run.mirrored)


def blendshape_files(given: str | os.PathLike[str]) -> list[Path]:
    path = as_path(given)
    found = list_files(str(path)) if names_many(str(path)) else [path]
    return [file for file in found if file == path or stem_and_suffix(file)[1] in MESH_SUFFIXES]


def read_blendshapes(given: Any, source: ShapeFile) -> tuple[ShapeFile, ...]:
    if given is None:
        return ()
    if not isinstance(given, (str, os.PathLike)):
        raise refusal("blendshapes", "name a file, a folder or a glob. For arrays, use result.transfer.")
    paths = (path for path in blendshape_files(given) if not same_file(path, source.path))
    shapes = tuple(read_blendshape(path, source) for path in paths)
    if not shapes:
        raise refusal(given, f"it holds no blendshape. They end in {', '.join(MESH_SUFFIXES)}.")
    if len({_place(shape).casefold() for shape in shapes}) < len(shapes):
        raise refusal(given, "two of its blendshapes have the same file name.")
    for shape in shapes:
        shape.prepare_encoding()
    return shapes


def read_blendshape(given: Any, source: ShapeFile, role: str = "blendshape") -> ShapeFile:
    shape = read_file(given) if isinstance(given, (str, os.PathLike)) else read_object(given, f"the {role}")
    if len(shape.vertices) != len(source.vertices) or not shape.usable.all():
        counts = f"it has {shape.usable.sum():,} vertices and the source has {len(source.vertices):,}"
        raise refusal(shape.path, f"{counts}. A {role} has the source's vertices, in their order.")
    # The polygons may be split otherwise, but most edges must be the source's.
    if len(shape.faces) and np.isin(_edges(shape), _edges(source)).mean() < 0.5:
        raise refusal(shape.path, "its vertices are in another order than the source's. Export it with the order kept.")
    return shape


def list_names(given: Any) -> list[str]:
    """The landmark files of a run: the plain table, and the list in its own format."""
    suffix = stem_and_suffix(given)[1] if isinstance(given, (str, os.PathLike)) else None
    return [LANDMARKS, *([] if suffix is None else [f"landmarks{'.own' * (suffix == '.csv')}{suffix}"])]


def list_files_of(
    given: Any, points: PointList, positions: np.ndarray, space: str, mirrored: bool = False
) -> dict[str, bytes]:
    plain = replace(points, system=None).at(positions, space, names=points.labels(), mirrored=mirrored)
    files = {LANDMARKS: list_bytes(Path(LANDMARKS), plain, positions, space)}
    tells_of_the_source = points.specimen or points.mirrored
    own = replace(points, mirrored=False, rewrite=None if tells_of_the_source else points.rewrite)
    for name in list_names(given)[1:]:
        files[name] = list_bytes(Path(name), own, positions, space, stem_and_suffix(name)[1])
    return files


def described(
    points: PointList, positions: np.ndarray, manual: np.ndarray | None, space: str, uncertainties: Any = np.nan
) -> dict[str, Any]:
    """For report.json. What is undefined is null."""

    def plain(value: np.ndarray) -> Any:
        return value.tolist() if np.isfinite(value).all() else None

    carried = [
        {"name": name, "position": plain(point), "uncertainty": plain(uncertainty)}
        for name, point, uncertainty in zip(points.labels(), positions, np.broadcast_to(uncertainties, len(positions)))
    ]
    if manual is None:
        return {"carried": carried, "space": space}
    errors = np.linalg.norm(positions - manual, axis=1)
    for entry, point, error in zip(carried, manual, errors):
        entry.update(manual=plain(point), error=plain(error))
    known = errors[np.isfinite(errors)]
    return {"carried": carried, "space": space, "manual_error": float(known.mean()) if len(known) else None}


def uncertainty_at(positions: np.ndarray, run: Run) -> np.ndarray:
    """(K,) that of the fit's nearest spots. NaN for a position that is undefined."""
    known, found = np.isfinite(positions).all(axis=1), np.full(len(positions), np.nan)
    closest = TriangleIndex(run.fit.vertices, run.source.faces).closest(positions[known])
    found[known] = (closest.weights * run.fit.uncertainty[run.source.faces[closest.faces]]).sum(axis=1)
    return found


def positions_in(report: dict[str, Any], key: str = "position") -> dict[str, np.ndarray]:
    """The carried landmarks of a report, their "manual" twins, or thrice their "uncertainty". NaN where undefined."""
    carried = report.get("landmarks", {}).get("carried", [])
    return {entry["name"]: np.full(3, entry.get(key), float) for entry in carried}


def _place(shape: ShapeFile) -> str:
    return f"{BLENDSHAPES}/{stem_and_suffix(shape.path)[0]}{shape.suffix}"


def _edges(shape: ShapeFile) -> np.ndarray:
    faces = shape.faces
    return np.sort([faces, faces[:, [1, 2, 0]]], axis=0).reshape(2, -1).T @ [len(shape.vertices), 1]
