"""Formats that other libraries read. Each stays in its file's own axes and units."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.meshes.pieces import Piece, SceneFile
from fitmesh.io.reading import check_size, is_gzipped, optional_library, read_bytes
from fitmesh.io.shape_file import ShapeFile, as_colours, from_linear


class ForeignFile(SceneFile):
    def pieces(self) -> Iterator[Piece]:
        read_bytes(plain := self.path, 64)
        with tempfile.TemporaryDirectory() as folder:
            if is_gzipped(plain):
                (plain := Path(folder, "scan" + self.suffix)).write_bytes(read_bytes(self.path))
            yield from READERS[self.suffix](self, plain)


def _by_trimesh(file: ShapeFile, path: Path) -> Iterator[Piece]:
    import trimesh

    for name in ("collada",) if file.suffix == ".dae" else ("lxml", "networkx"):
        optional_library(file.path, name)
    resolver = trimesh.resolvers.FilePathResolver(str(file.path))
    scene: Any = trimesh.load(io.BytesIO(read_bytes(path)), file.suffix[1:], resolver, force="scene", process=False)
    for world, name in (scene.graph[node] for node in scene.graph.nodes_geometry):
        mesh = scene.geometry[name]
        visual, corners = mesh.visual, mesh.faces.ravel()
        colours = as_colours(visual.vertex_colors) if visual.kind in ("vertex", "face") else None
        uv = None if getattr(visual, "uv", None) is None else np.asarray(visual.uv)[corners]
        texture = None if uv is None else getattr(visual.material, "baseColorTexture", None)
        yield Piece(mesh.vertices, world, corners, np.full(len(mesh.faces), 3), colours, uv, [texture])


def _usd(file: ShapeFile, path: Path) -> Iterator[Piece]:
    usd, geometry, layers = (optional_library(file.path, f"pxr.{name}") for name in ("Usd", "UsdGeom", "Sdf"))
    stage, time = usd.Stage.Open(str(path)), usd.TimeCode.EarliestTime()

    def drawn(prim: Any, above: np.ndarray) -> Iterator[Piece]:
        if prim.IsA(geometry.Imageable):
            shown = geometry.Imageable(prim)
            if shown.GetVisibilityAttr().Get(time) == "invisible" or shown.ComputePurpose() in ("guide", "proxy"):
                return
        world = above
        if placed := geometry.Xformable(prim):
            local = np.transpose(placed.GetLocalTransformation(time))
            world = local if placed.GetResetXformStack() else above @ local
        if copies := geometry.PointInstancer(prim):  # Its prototypes are drawn only where it places them.
            prototypes = [*map(stage.GetPrimAtPath, copies.GetPrototypesRel().GetTargets())]
            matrices = copies.ComputeInstanceTransformsAtTime(time, time, copies.ExcludeProtoXform, copies.IgnoreMask)
            mask = copies.ComputeMaskAtTime(time) or [True] * len(matrices)
            for number, matrix, is_shown in zip(copies.GetProtoIndicesAttr().Get(time) or (), matrices, mask):
                yield from drawn(prototypes[number], world @ np.transpose(matrix)) if is_shown else ()
            return
        if prim.IsA(geometry.Mesh) or prim.IsA(geometry.Points):
            points, corners, sizes = (
                prim.GetAttribute(name).Get(time) or () for name in ("points", "faceVertexIndices", "faceVertexCounts")
            )
            shape = geometry.Gprim(prim)
            values = shape.GetDisplayColorPrimvar().ComputeFlattened(time) or ()
            at_vertices = shape.GetDisplayColorPrimvar().GetInterpolation() in ("vertex", "varying")
            colours = from_linear(np.array(values)) if at_vertices and len(values) == len(points) > 0 else None
            is_clockwise = shape.GetOrientationAttr().Get() == "leftHanded"
            yield Piece(np.array(points), world, np.array(corners), np.array(sizes), colours, is_clockwise=is_clockwise)
        for child in prim.GetFilteredChildren(usd.TraverseInstanceProxies(usd.PrimIsActive)):
            yield from drawn(child, world) if child.GetSpecifier() == layers.SpecifierDef else ()

    yield from drawn(stage.GetPseudoRoot(), np.eye(4))


def _las(file: ShapeFile, path: Path) -> Iterator[Piece]:
    with optional_library(file.path, "laspy").open(path) as reader:
        check_size(file.path, count := reader.header.point_count)
        points = reader.read()
    if len(points) < count:
        raise ValueError("it is cut off")
    has_colours = "red" in points.point_format.dimension_names and points.red.any()
    yield Piece(points.xyz, colours=as_colours(np.c_[points.red, points.green, points.blue]) if has_colours else None)


def _e57(file: ShapeFile, path: Path) -> Iterator[Piece]:
    library = optional_library(file.path, "pye57")
    with library.E57(str(path)) as scans:

        def make_buffer(name: str, count: int, **_: bool) -> tuple[np.ndarray, Any]:
            values = np.empty(count, "d" if name.startswith(("cartesian", "spherical")) else "f")
            return values, library.libe57.SourceDestBuffer(scans.image_file, name, values, count, True, True)

        scans.make_buffer = make_buffer  # Its own reads colours into bytes, and fails on any above 255.
        headers = [*map(scans.get_header, range(scans.scan_count))]
        check_size(file.path, sum(header.point_count for header in headers))
        for number, header in enumerate(headers):
            scan, colours = scans.read_scan(number, colors=True, ignore_missing_fields=True), None
            if scan.keys() >= {"colorRed", "colorGreen", "colorBlue"}:
                top = header["colorLimits"]["colorRedMaximum"].value() if header.node.isDefined("colorLimits") else 1
                colours = as_colours(np.c_[scan["colorRed"], scan["colorGreen"], scan["colorBlue"]] / (top or 1))
            yield Piece(np.stack([scan[f"cartesian{axis}"] for axis in "XYZ"], axis=1), colours=colours)


READERS: dict[str, Callable[[ShapeFile, Path], Iterator[Piece]]] = {
    **dict.fromkeys((".dae", ".3mf"), _by_trimesh),
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), _usd),
    **dict.fromkeys((".las", ".laz"), _las),
    ".e57": _e57,
}
