"""One file a format. To add one, subclass ShapeFile and list it here."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.formats.gltf import GltfFile
from fitmesh.io.formats.npy import NpyFile
from fitmesh.io.formats.obj import ObjFile
from fitmesh.io.formats.off import OffFile
from fitmesh.io.formats.pcd import PcdFile
from fitmesh.io.formats.ply import PlyFile
from fitmesh.io.formats.stl import StlFile
from fitmesh.io.formats.xyz import XyzFile
from fitmesh.io.reading import as_path, file_size, refusal, refusing_without_memory
from fitmesh.io.shape_file import ShapeFile

_MESHES = {".obj": ObjFile, ".ply": PlyFile, ".stl": StlFile, ".off": OffFile, ".glb": GltfFile, ".gltf": GltfFile}
_CLOUDS = {".pcd": PcdFile, ".npy": NpyFile} | dict.fromkeys(
    (".xyz", ".xyzn", ".xyzrgb", ".pts", ".asc", ".txt", ".csv", ".tsv"), XyzFile
)
_FORMATS: dict[str, type[ShapeFile]] = {**_MESHES, **_CLOUDS}

MESH_SUFFIXES = tuple(_MESHES)
TARGET_SUFFIXES = tuple(_FORMATS)


def read_file(given: str | os.PathLike[str]) -> ShapeFile:
    path = as_path(given)
    file_size(path)
    if path.suffix.lower() not in _FORMATS:
        raise refusal(path, f"the format is unknown. These can be read: {' '.join(TARGET_SUFFIXES)}")
    with refusing_without_memory(path), np.errstate(all="ignore"):  # Whatever is not finite is dealt with by name.
        file = _FORMATS[path.suffix.lower()](path)
        file.check()
    return file


def read_shape(path: str | Path) -> Shape:
    return read_file(path).shape
