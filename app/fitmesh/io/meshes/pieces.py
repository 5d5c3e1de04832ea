"""A scene that is read as separate pieces. Its vertices are renumbered, so it can only be a target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.reading import check_size, refusal, refusing_malformed
from fitmesh.io.shape_file import NO_FACES, Paint, ShapeFile


@dataclass(frozen=True)
class Piece:
    points: Any  # (N,3)
    world: np.ndarray = field(default_factory=lambda: np.eye(4))
    corners: Any = ()  # The polygons', joined.
    sizes: Any = ()  # Of the polygons.
    colours: np.ndarray | None = None  # (N,3) uint8
    uv: np.ndarray | None = None  # At each corner.
    textures: Sequence[Any] = ()  # For each material: an image, its bytes, the name of its file, or None.
    materials: np.ndarray | None = None  # At each corner. None: the first.
    is_clockwise: bool = False


class SceneFile(ShapeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.unwritable = f"a {self.suffix} file can only be a target. Export it as OBJ, GLB or PLY, as Blender can."
        self._drawn: list[tuple[Piece, np.ndarray]] = []  # Each piece, with the places of its triangles' corners.
        vertices, faces, first = [self.vertices], [NO_FACES], 0
        with refusing_malformed(path, f"{self.suffix}, so it cannot be read"):
            for piece in (piece for piece in self.pieces() if len(piece.points)):
                linear, shift = piece.world[:3, :3], piece.world[:3, 3]
                self.vertices = np.asarray(piece.points, np.float64) @ linear.T + shift
                corners, sizes = np.asarray(piece.corners, np.int64), np.asarray(piece.sizes, np.int64)
                if sizes.sum() != len(corners) or (sizes < 0).any():
                    raise refusal(path, "its faces do not match their counts.")
                self.check_corners(corners)
                hand = -1 if (np.linalg.det(linear) < 0) != piece.is_clockwise else 1
                self._drawn.append((piece, places := self.split_polygons(corners, sizes)[:, ::hand]))
                vertices.append(self.vertices)
                faces.append(corners[places] + first)
                check_size(path, first := first + len(self.vertices))
        self.vertices, self.faces, self.fans = np.vstack(vertices), np.vstack(faces), None

    def pieces(self) -> Iterator[Piece]:
        raise NotImplementedError

    def paint(self) -> Paint:
        pieces, colours = [piece for piece, _ in self._drawn], None
        if any(piece.colours is not None for piece in pieces):
            colours = np.vstack(
                [np.full((len(p.points), 3), 255, "u1") if p.colours is None else p.colours for p in pieces]
            )
        uv, materials, textures = [], [], list[Any]()
        for piece, places in self._drawn:
            uv.append(np.full((len(places), 3, 2), np.nan) if piece.uv is None else piece.uv[places])
            own = np.zeros(len(places)) if piece.materials is None else piece.materials[places[:, 0]]
            materials.append(len(textures) + own.astype(int))
            for texture in piece.textures or [None]:
                textures.append((self.read_texture(texture) or ("", None))[1] if isinstance(texture, str) else texture)
        return Paint(colours, np.vstack(uv), np.hstack(materials), textures)


def about(linear: np.ndarray, centre: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """(4,4) a linear map that leaves `centre` in place, and then a shift."""
    return np.vstack([np.c_[linear, shift + centre - linear @ centre], [0, 0, 0, 1]])


def at_points(colours: np.ndarray, corners: np.ndarray, count: int) -> np.ndarray:
    """(count,3) from the colours at corners. Each point takes that of one of its corners."""
    spread = np.zeros((count, 3), colours.dtype)
    spread[corners] = colours
    return spread
