"""One file a format. To add one, subclass ShapeFile and list it here."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.geometry.symmetry import Plane
from fitmesh.io import volumes
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.abaqus import AbaqusFile
from fitmesh.io.meshes.fbx import FbxFile
from fitmesh.io.meshes.foreign import READERS, ForeignFile
from fitmesh.io.meshes.gltf import GltfFile
from fitmesh.io.meshes.gmsh import GmshFile
from fitmesh.io.meshes.npy import NpyFile
from fitmesh.io.meshes.obj import ObjFile
from fitmesh.io.meshes.off import OffFile
from fitmesh.io.meshes.pcd import PcdFile
from fitmesh.io.meshes.ply import PlyFile
from fitmesh.io.meshes.segmentation import SegmentationFile
from fitmesh.io.meshes.stl import StlFile
from fitmesh.io.meshes.vrml import VrmlFile
from fitmesh.io.meshes.vtk import VtkFile
from fitmesh.io.meshes.vtp import VtpFile
from fitmesh.io.meshes.xyz import XyzFile
from fitmesh.io.normals import carry_normals
from fitmesh.io.reading import as_path, file_size, refusal, stem_and_suffix
from fitmesh.io.shape_file import ShapeFile

_FIT_THE_SURFACE = "Fit its surface, and then move this file with fit-mesh apply."
_MESHES = {".obj": ObjFile, ".ply": PlyFile, ".stl": StlFile, ".off": OffFile, ".glb": GltfFile, ".gltf": GltfFile}
_MESHES |= {".vtk": VtkFile, ".vtp": VtpFile}
_CLOUDS = {".pcd": PcdFile, ".npy": NpyFile} | dict.fromkeys(
    (".xyz", ".xyzn", ".xyzrgb", ".pts", ".asc", ".txt", ".csv", ".tsv"), XyzFile
)
_SCENES = {".fbx": FbxFile, ".wrl": VrmlFile, ".vrml": VrmlFile} | dict.fromkeys(READERS, ForeignFile)
_FORMATS: dict[str, type[ShapeFile]] = {**_MESHES, **_CLOUDS, **_SCENES} | dict.fromkeys(
    volumes.READERS, SegmentationFile
)
_ELEMENTS: dict[str, type[ShapeFile]] = {".vtu": VtpFile, ".inp": AbaqusFile, ".msh": GmshFile}
_CONVERSIONS = {
    ".blend .max .ma .mb .c4d .ztl .zpr .skp .abc": "Export it as OBJ or GLB from the program that made it.",
    ".step .stp .iges .igs .3dm .sldprt": "Mesh it, for example with FreeCAD, and export STL or OBJ.",
    ".dcm .mha .mhd .mgz .hdr .tif .tiff": "This is an image. Segment it, as in 3D Slicer, and save a NRRD or NIfTI.",
    ".inp .msh": _FIT_THE_SURFACE,
    ".vtu .vti .vts .vtm": "In ParaView, apply Extract Surface and save a VTP.",
    ".zip .7z .rar .tar .bz2 .xz": "Unpack it first.",
}

MESH_SUFFIXES = tuple(_MESHES)
TARGET_SUFFIXES = tuple(_FORMATS)
ELEMENT_SUFFIXES = (".vtk", *_ELEMENTS)


def read_file(
    given: str | os.PathLike[str], is_scan: bool = False, label: Any = None, has_elements: bool = False
) -> ShapeFile:
    """Only with `has_elements` may it be a finite-element mesh."""
    path = as_path(given)
    file_size(path)
    suffix, formats = stem_and_suffix(path)[1], _FORMATS | _ELEMENTS if has_elements else _FORMATS
    if suffix not in formats:
        advice = next((how for kinds, how in _CONVERSIONS.items() if suffix in kinds.split()), None)
        advice = advice or "Convert it to PLY, for example with MeshLab, CloudCompare or Blender."
        raise refusal(path, f"the format is unknown. {advice} These can be read: {' '.join(TARGET_SUFFIXES)}")
    if suffix in volumes.READERS and not is_scan:
        raise refusal(path, "a segmentation can only be a target. Export its surface as OBJ or PLY, as 3D Slicer can.")
    try:
        with np.errstate(all="ignore"):  # Whatever is not finite is dealt with by name.
            file = SegmentationFile(path, label) if suffix in volumes.READERS else formats[suffix](path)
            file.check(is_scan)
    except MemoryError:
        raise refusal(path, "there is not enough memory to read it.") from None
    if file.solids and not has_elements:
        cause = "it holds volume cells. In ParaView, apply Extract Surface and save that."
        raise refusal(path, f"{cause} {_FIT_THE_SURFACE}")
    return file


def moved_bytes(
    file: ShapeFile,
    vertices: np.ndarray,
    bundle: Bundle,
    mirrored: bool = False,
    space: str | None = None,
    *,
    rig: bool = False,
    plane: Plane | None = None,
    normals: np.ndarray | None = None,
) -> bytes:
    """The file with new positions, which are in `space`. The files that it refers to are added to `bundle`.

    A mesh's normals turn with its surface, unless new ones are given. With `rig`, joints and morph targets follow.
    If the positions are symmetric in a `plane`, so are the joints.
    """
    file.check_holds(vertices)
    if rig and isinstance(file, GltfFile) and file.is_rigged:
        return file.encode_rigged(vertices, mirrored, bundle, plane)
    if normals is None and len(file.faces):
        normals = carry_normals(file, vertices, mirrored)
    data = file.encode(vertices, normals, bundle, mirrored)
    return data if space in (None, file.space) else file.labelled(data, str(space))


def read_shape(path: str | Path, is_scan: bool = False, label: Any = None) -> Shape:
    return read_file(path, is_scan, label).shape
