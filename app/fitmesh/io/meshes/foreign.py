"""Formats that other libraries read. Those renumber vertices and write nothing back, so these are only targets."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.io.reading import check_size, is_gzipped, optional_library, read_bytes, refusal
from fitmesh.io.shape_file import NO_FACES, Paint, ShapeFile, as_colours, from_linear


@dataclass(frozen=True)
class _Piece:
    vertices: np.ndarray  # (N,3) in the world
    corners: np.ndarray | None = None  # The polygons', joined.
    sizes: np.ndarray | None = None  # Of the polygons. None: they are triangles.
    colours: np.ndarray | None = None  # (N,3) uint8
    uv: np.ndarray | None = None  # At each corner.
    texture: Any = None  # An image, its bytes, or the name of its file.
    is_mirrored: bool = False


class ForeignFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.unwritable = f"a {self.suffix} file can only be a target. Export it as OBJ, GLB or PLY, as Blender can."
        read_bytes(path, 64)
        try:
            with _unpacked(self) as plain:
                self._pieces = pieces = [piece for piece in READERS[self.suffix](self, plain) if len(piece.vertices)]
        except (InputError, MemoryError):
            raise
        except Exception as problem:  # Each library has errors of its own.
            cause = " ".join(str(problem).split())[:200] or type(problem).__name__
            raise refusal(path, f"it is damaged, or cannot be read as {self.suffix} ({cause}).") from None
        self.vertices = np.vstack([self.vertices, *(piece.vertices for piece in pieces)])
        self._places, faces, first = [], [NO_FACES], 0
        for piece in pieces:
            corners = np.zeros(0, np.int64) if piece.corners is None else piece.corners.ravel().astype(np.int64) + first
            sizes = np.full(len(corners) // 3, 3) if piece.sizes is None else piece.sizes.astype(np.int64)
            if sizes.sum() != len(corners) or (sizes < 0).any():
                raise refusal(path, "its faces do not match their counts.")
            self.check_corners(corners)
            self._places.append(self.split_polygons(corners, sizes)[:, :: -1 if piece.is_mirrored else 1])
            faces.append(corners[self._places[-1]])
            first += len(piece.vertices)
        self.faces, self.fans = np.vstack(faces), None

    def paint(self) -> Paint:
        pieces, colours = self._pieces, None
        if any(piece.colours is not None for piece in pieces):
            colours = np.vstack(
                [np.full(p.vertices.shape, 255, np.uint8) if p.colours is None else p.colours for p in pieces]
            )
        uv = [np.full((len(at), 3, 2), np.nan) if p.uv is None else p.uv[at] for p, at in zip(pieces, self._places)]
        materials = np.repeat(np.arange(len(pieces)), [len(places) for places in self._places])
        textures = [
            (self.read_texture(p.texture) or ("", None))[1] if isinstance(p.texture, str) else p.texture for p in pieces
        ]
        return Paint(colours, np.vstack(uv), materials, textures)


@contextmanager
def _unpacked(file: ShapeFile) -> Iterator[Path]:
    if not is_gzipped(file.path):
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scan" + file.suffix).write_bytes(read_bytes(file.path))
        yield Path(folder, "scan" + file.suffix)


def _placed(points: Any, world: np.ndarray, **rest: Any) -> _Piece:
    vertices = np.asarray(points, np.float64).reshape(-1, 3) @ world[:3, :3].T + world[:3, 3]
    return _Piece(vertices, is_mirrored=bool(np.linalg.det(world[:3, :3]) < 0), **rest)


def _by_trimesh(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    import trimesh

    for name in ("collada",) if file.suffix == ".dae" else ("lxml", "networkx"):
        optional_library(file.path, name)
    resolver = trimesh.resolvers.FilePathResolver(str(file.path))
    scene: Any = trimesh.load(io.BytesIO(read_bytes(path)), file.suffix[1:], resolver, force="scene", process=False)
    for node in scene.graph.nodes_geometry:
        world, name = scene.graph[node]
        mesh = scene.geometry[name]
        visual, corners = mesh.visual, mesh.faces.ravel()
        colours = as_colours(visual.vertex_colors) if visual.kind in ("vertex", "face") else None
        uv = None if getattr(visual, "uv", None) is None else np.asarray(visual.uv)[corners]
        texture = None if uv is None else getattr(visual.material, "baseColorTexture", None)
        yield _placed(mesh.vertices, world, corners=corners, colours=colours, uv=uv, texture=texture)


def _fbx(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    assimp = optional_library(file.path, "assimp_py")
    scene = assimp.import_file(str(path), assimp.Process_Triangulate | assimp.Process_JoinIdenticalVertices)
    waiting = [(scene.root_node, np.eye(4))]
    while waiting:
        node, above = waiting.pop()
        world = above @ np.array(node.transformation)
        waiting += [(child, world) for child in reversed(node.children)]
        for mesh in (scene.meshes[number] for number in node.mesh_indices):
            corners, count = np.array(mesh.indices), mesh.num_vertices
            colours = as_colours(np.asarray(mesh.colors[0]).reshape(count, -1)) if mesh.colors else None
            uv = np.asarray(mesh.texcoords[0]).reshape(count, -1)[corners, :2] if mesh.texcoords else None
            names = scene.materials[mesh.material_index].get("TEXTURES", {}).get(assimp.TextureType_DIFFUSE, [None])
            yield _placed(mesh.vertices, world, corners=corners, colours=colours, uv=uv, texture=names[0])


def _usd(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    usd, geometry = (optional_library(file.path, f"pxr.{name}") for name in ("Usd", "UsdGeom"))
    stage, time = usd.Stage.Open(str(path)), usd.TimeCode.EarliestTime()
    for prim in stage.Traverse(usd.TraverseInstanceProxies()):
        shape = geometry.PointBased(prim)
        if not (prim.IsA(geometry.Mesh) or prim.IsA(geometry.Points)) or shape.ComputeVisibility(time) == "invisible":
            continue
        if shape.ComputePurpose() in ("guide", "proxy") or not (points := shape.GetPointsAttr().Get(time)):
            continue
        world, rest = np.array(shape.ComputeLocalToWorldTransform(time)).T, dict[str, Any]()
        shown = shape.GetDisplayColorPrimvar()
        if shown.GetInterpolation() in ("vertex", "varying") and len(shown.ComputeFlattened(time) or ()) == len(points):
            rest["colours"] = from_linear(np.array(shown.ComputeFlattened(time)))
        if prim.IsA(geometry.Mesh):
            mesh = geometry.Mesh(prim)
            rest["corners"] = np.array(mesh.GetFaceVertexIndicesAttr().Get(time) or [])
            rest["sizes"] = np.array(mesh.GetFaceVertexCountsAttr().Get(time) or [])
        yield _placed(points, world, **rest)


def _vrml(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    if not read_bytes(path, 64).lstrip().startswith(b"#VRML V2"):
        raise refusal(file.path, "only VRML 2 can be read. Convert it to PLY, for example with MeshLab.")
    importer = optional_library(file.path, "vtkmodules.vtkIOImport").vtkVRMLImporter()
    as_array = optional_library(file.path, "vtkmodules.util.numpy_support").vtk_to_numpy
    errors = []
    importer.AddObserver("ErrorEvent", lambda *_: errors.append(True))
    importer.SetFileName(str(path))
    importer.Update()
    if errors:
        raise ValueError("its syntax is broken")
    for actor in importer.GetRenderer().GetActors():
        actor.GetMapper().Update()
        data = actor.GetMapper().GetInput()
        if data is not None and data.GetNumberOfPoints():
            world = np.array([[actor.GetMatrix().GetElement(row, column) for column in range(4)] for row in range(4)])
            polygons = data.GetPolys()
            corners, sizes = as_array(polygons.GetConnectivityArray()), np.diff(as_array(polygons.GetOffsetsArray()))
            yield _placed(as_array(data.GetPoints().GetData()), world, corners=corners.copy(), sizes=sizes)


def _las(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    with optional_library(file.path, "laspy").open(path) as reader:
        check_size(file.path, count := reader.header.point_count)
        points = reader.read()
    if len(points) < count:
        raise ValueError("it is cut off")
    has_colours = "red" in points.point_format.dimension_names and points.red.any()
    yield _Piece(points.xyz, colours=as_colours(np.c_[points.red, points.green, points.blue]) if has_colours else None)


def _e57(file: ShapeFile, path: Path) -> Iterator[_Piece]:
    with optional_library(file.path, "pye57").E57(str(path)) as scans:
        check_size(file.path, sum(scans.get_header(number).point_count for number in range(scans.scan_count)))
        for number in range(scans.scan_count):
            scan = scans.read_scan(number, colors=True, ignore_missing_fields=True)
            channels = [scan[key] for key in ("colorRed", "colorGreen", "colorBlue") if key in scan]
            colours = as_colours(np.stack(channels, axis=1)) if len(channels) == 3 else None
            yield _Piece(np.stack([scan[f"cartesian{axis}"] for axis in "XYZ"], axis=1), colours=colours)


READERS: dict[str, Callable[[ShapeFile, Path], Iterator[_Piece]]] = {
    **dict.fromkeys((".dae", ".3mf"), _by_trimesh),
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), _usd),
    **dict.fromkeys((".wrl", ".vrml"), _vrml),
    **dict.fromkeys((".las", ".laz"), _las),
    ".fbx": _fbx,
    ".e57": _e57,
}
