"""What every format provides: its geometry, its colours, and itself again with new positions."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.errors import InputError
from fitmesh.geometry.dropouts import dropouts
from fitmesh.geometry.polygons import fans, triangulated
from fitmesh.geometry.shape import MOST_COORDINATE, Shape
from fitmesh.io.bundle import IMAGE_SUFFIXES, Bundle, find_reference
from fitmesh.io.reading import check_size, counted, read_bytes, refusal, stem_and_suffix
from fitmesh.io.winding import REVERSED, reversed_triangles
from fitmesh.transfer.elements import Block

NO_FACES = np.zeros((0, 3), np.int64)
# As shares of the diagonal. Beyond the first, a number type is widened. The second is about the distance that a good
# fit leaves.
HARMLESS_ROUNDING, VISIBLE_ROUNDING = 1e-5, 1e-4
SURPLUS = "it holds more data than its header lists. The rest was not used."


@dataclass(frozen=True)
class Normals:
    values: np.ndarray  # (K,3)
    corners: np.ndarray | None = None  # (M,3) the normal at each triangle corner, or -1. None: one normal a vertex.


@dataclass(frozen=True)
class Paint:
    """A shape's colours, as far as it has any."""

    colours: np.ndarray | None = None  # (N,3) uint8
    uv: np.ndarray | None = None  # (M,3,2) at each triangle corner, v upward; NaN where there is none
    materials: np.ndarray | None = None  # (M,) each triangle's place in `textures`; None: the first
    textures: list[Any] = field(default_factory=list)  # For each material: an image file's bytes, an image, or None.
    tints: bool = False  # Whether the colours multiply the textures, which otherwise hide them.
    is_flat: bool = False  # Whether it has only a plain colour for each material.
    names: list[str] = field(default_factory=list)  # Of the materials, if the format has any.


class ShapeFile:
    """A mesh or cloud that has been read. A format's constructor takes the path and sets the geometry."""

    def __init__(self, path: Path) -> None:
        self.path, self.suffix = path, stem_and_suffix(path)[1]
        self.vertices = np.zeros((0, 3))  # In the file's own order. A cloud's may be float32, and not all finite.
        self.faces = NO_FACES
        self.solids: list[Block] = []  # Its finite elements that have a volume.
        self.fans: np.ndarray | None = None  # The faces if every polygon were a fan, where that differs.
        self._polygon_sizes: np.ndarray | None = None  # None if every face is a triangle.
        self.space = "LPS"  # What 3D Slicer takes the axes to be: RAS only if the header says so.
        self.unwritable = ""  # Why it cannot be given back with new positions, and so can only be a target.
        self.is_rigged = False  # Whether it has joints or morph targets.
        self.warnings: list[str] = []
        self.side_files: dict[Path, bytes] = {}  # The files that it refers to, as far as they have been read.

    def read_side_files(self) -> None:
        """Loads materials and textures, which only `encode` and `paint` need."""

    def normals(self) -> Normals | None:
        return None

    def normals_at_corners(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> np.ndarray:
        """(M,3,3) the normals that `encode` gives the corners of `faces`; NaN where it gives none."""
        own = self.normals()
        if own is None or normals is None:
            return np.full((*self.faces.shape, 3), np.nan)
        return np.vstack([normals, np.full(3, np.nan)])[self.faces if own.corners is None else own.corners]

    def paint(self) -> Paint:
        return Paint()

    def groups(self) -> dict[str, np.ndarray]:
        """The vertex numbers in each named group, object and material."""
        return {}

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        """The file with new positions and normals. The files that it refers to are added to `bundle`.

        If the new positions are `mirrored`, the faces are reversed, so that they still point outwards.
        """
        raise NotImplementedError

    def labelled(self, data: bytes, space: str) -> bytes:
        """What `encode` gave, with a header that says LPS or RAS, if the format has a place for that."""
        return data

    def check_holds(self, points: np.ndarray) -> None:
        """Refuses (N,3) positions that the format cannot store. Before a fit, the target's bounds stand for them."""

    def wound(self, corners: np.ndarray, mirrored: bool) -> np.ndarray:
        """The faces, or any (M,3,...) values at their corners, in the order in which `encode` writes them."""
        if not mirrored:
            return corners
        rows = slice(None) if self._polygon_sizes is None else reversed_triangles(self._polygon_sizes)
        return corners[rows].take(REVERSED, axis=1)

    @cached_property
    def usable(self) -> np.ndarray:
        """(N,) the vertices that `shape` keeps."""
        x, y, z = (np.abs(axis) <= MOST_COORDINATE for axis in self.vertices.T)
        return x & y & z

    @property
    def numbered_faces(self) -> np.ndarray:
        """The triangles that a landmark file means by their numbers."""
        return self.faces if self.fans is None else self.fans

    @property
    def usable_faces(self) -> np.ndarray | slice:
        return slice(None) if self.usable.all() else np.asarray(self.usable[self.faces].all(axis=1))

    @property
    def bounds(self) -> np.ndarray:
        """(2,3) the least and the greatest coordinates."""
        return np.array([[axis.min(), axis.max()] for axis in self.shape.vertices.T], np.float64).T

    @cached_property
    def shape(self) -> Shape:
        if self.usable.all():
            return Shape(self.vertices, self.faces, str(self.path), self.space)
        faces = (np.cumsum(self.usable) - 1)[self.faces[self.usable_faces]]
        return Shape(self.vertices[self.usable], faces, str(self.path), self.space)

    def leave_out(self, vertices: np.ndarray, cause: str) -> None:
        """Drops them and their faces from `shape`. `cause` is the refusal if nothing is left."""
        self.usable[vertices] = False
        vars(self).pop("shape", None)
        if not self.usable.any():
            raise refusal(self.path, cause)

    def split_polygons(self, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Sets the faces from polygons' joined, valid corners. Returns the (M,3) places of their corners."""
        check_size(self.path, 0, int(np.maximum(sizes - 2, 0).sum()))
        places = triangulated(self.vertices, corners, sizes)
        self.faces = corners[places]
        if sizes.max(initial=0) > 3:
            self._polygon_sizes = sizes
            if (places != (plain := fans(sizes))).any():
                self.fans = corners[plain]
        return places

    def check(self, is_scan: bool = False) -> None:
        """Refuses what no format may hold. A scan or a cloud only loses its invalid points."""
        check_size(self.path, len(self.vertices), len(self.faces))
        dropped = len(self.vertices) - int(self.usable.sum())
        if len(self.faces) or self.solids:
            if dropped and not is_scan:
                vertex = int(self.usable.argmin())
                raise refusal(self.path, f"vertex {vertex} is not finite, or is absurdly large.", self.line_of(vertex))
            self.check_corners(self.faces)
            self.vertices = self.vertices.astype(np.float64, copy=False)
        if dropped == len(self.vertices):
            raise refusal(self.path, "none of its points is finite." if dropped else "it holds no points.")
        if dropped:
            self.warn(f"{counted(dropped, 'point')} with no finite position had to be dropped.")
        if is_scan and (unseen := dropouts(self.vertices, self.faces[self.usable_faces])).any():
            self.leave_out(unseen, "all its points are in one spot.")
            self.warn(f"{int(unseen.sum()):,} points at 0,0,0 were dropped, as a depth camera's invalid ones.")

    def prepare_encoding(self) -> None:
        """Reads all that `encode` needs, so that a fault shows before a fit and not when it is saved."""
        if self.unwritable:
            raise refusal(self.path, self.unwritable)
        self.read_side_files()
        self.normals()

    def check_corners(self, corners: np.ndarray) -> None:
        if corners.size and not 0 <= corners.min() <= corners.max() < len(self.vertices):
            wrong = corners[(corners < 0) | (corners >= len(self.vertices))][0]
            raise refusal(self.path, out_of_range(f"vertex {wrong}", len(self.vertices)))

    def unknown_elements(self, kind: object) -> InputError:
        known = "Tetrahedra of 4 or 10 nodes, wedges of 6 or 15, hexahedra of 8 or 20 and pyramids of 5 can."
        return refusal(self.path, f"it has elements of the type {kind}, which cannot be checked. {known}")

    def read_side_file(self, path: Path) -> bytes:
        """A material or texture. One that cannot be read does not stop a fit."""
        if path not in self.side_files:
            try:
                self.side_files[path] = read_bytes(path)
            except InputError as problem:
                self.warn(f"it refers to {problem}")
        return self.side_files.get(path, b"")

    def read_texture(self, reference: str, folder: Path | None = None) -> tuple[str, bytes] | None:
        """Its path from this file's folder, and its content."""
        for place in folder or self.path.parent, self.path.parent:
            if path := find_reference(place, reference, IMAGE_SUFFIXES):
                content = self.read_side_file(path)
                return (self.place_of(path), content) if content else None
        self.warn(f"the texture {reference[:200]!r} was not found, or is no image file.")
        return None

    def place_of(self, path: Path) -> str:
        """The path from this file's folder; just the name for a file that lies elsewhere."""
        try:
            return Path(os.path.abspath(path)).relative_to(os.path.abspath(self.path.parent)).as_posix()
        except ValueError:
            return path.name

    def line_of(self, vertex: int) -> int | None:
        return None

    def warn(self, sentence: str) -> None:
        sentence = f"{self.path.name}: {sentence}"
        if sentence not in self.warnings:
            self.warnings.append(sentence)


def out_of_range(index: str, count: int) -> str:
    return f"a face refers to {index}, which is out of range: there are {count}."


def rounding(points: np.ndarray, kind: Any = np.float32) -> float:
    """How far a floating-point type may shift (N,3) points, as a share of their diagonal."""
    points = points[np.isfinite(points).all(axis=1)]
    size = np.linalg.norm(np.ptp(points, axis=0)) if len(points) else 0
    return float(np.abs(points).max() / size) * float(np.finfo(kind).eps) / 2 if size else 0.0


def needs_doubles(points: np.ndarray, *kinds: Any) -> bool:
    return any(
        k.kind != "f" or (k.itemsize < 8 and rounding(points, k) > HARMLESS_ROUNDING) for k in map(np.dtype, kinds)
    )


def as_colours(values: np.ndarray) -> np.ndarray:
    """(N,3) uint8 from channels that run to 1, 255 or 65535."""
    values = np.nan_to_num(values[:, :3], nan=0, posinf=0, neginf=0)
    top = values.max(initial=0)
    scale = 255 if values.dtype.kind == "f" and top < 1.5 else 1 / 257 if top > 256 else 1
    return np.clip(np.rint(values * np.float32(scale)), 0, 255).astype(np.uint8)


def from_linear(values: np.ndarray) -> np.ndarray:
    """(N,3) uint8 sRGB from linear channels that run to 1."""
    values = np.nan_to_num(values).clip(0, 1)
    return as_colours(np.where(values <= 0.0031308, 12.92 * values, 1.055 * values ** (1 / 2.4) - 0.055))
