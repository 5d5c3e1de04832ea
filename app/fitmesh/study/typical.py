"""The most typical of some scans, as a template for the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.likeness import differences, signature
from fitmesh.geometry.surface import area_vectors
from fitmesh.io.meshes import MESH_SUFFIXES, read_shape
from fitmesh.io.paths import list_files
from fitmesh.io.reading import stem_and_suffix


def most_typical(
    scans: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], may_serve: Callable[[Path], bool] = bool
) -> Path:
    """Of a folder, a glob or a list of files, the mesh that differs least from the others and that `may_serve`."""
    files = list_files(os.fspath(scans)) if isinstance(scans, (str, os.PathLike)) else map(Path, scans)
    signatures = {}
    for path in (path for path in files if stem_and_suffix(path)[1] in MESH_SUFFIXES):
        with suppress(InputError):  # Its own job says what is wrong with it.
            if area_vectors((shape := read_shape(path)).vertices, shape.faces).any():
                signatures[path] = signature(shape.vertices.astype(np.float64), shape.faces)
    if not (able := [path for path in signatures if may_serve(path)]):
        wanted = "has a list named like it in source_landmarks" if signatures else "is a mesh that a source can be"
        raise InputError(f"No scan can be the template, since none {wanted}. Name a source.")
    totals = dict(zip(signatures, differences(np.array([*signatures.values()])).sum(axis=1)))
    return min(able, key=totals.__getitem__)
