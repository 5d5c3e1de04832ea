"""What `bake` makes of a fit and its target, and the files that hold it."""

from __future__ import annotations

import io
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitmesh.geometry.shape import Shape
from fitmesh.io.bundle import Bundle
from fitmesh.io.colours import Palette
from fitmesh.io.meshes.obj import textured_obj
from fitmesh.io.meshes.ply import new_ply
from fitmesh.io.normals import carry_normals
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import Paint, ShapeFile
from fitmesh.transfer.bake import Baked, finite

_SIDES = 512, 2048  # Within these, a map is as fine as the target's own texture.
_TEXELS_A_VERTEX = 8  # For a target without one.
# Each map's file, and its statements in a material. Blender reads a normal map from map_Bump, and others from norm.
_FILES = {
    "colour": ("texture", ["map_Kd"]),
    "normal": ("normal", ["map_Bump", "norm"]),
    "displacement": ("displacement", ["disp"]),
}


@dataclass(frozen=True)
class Maps:
    colours: np.ndarray | None  # (N,3) uint8 at the vertices
    baked: Baked | None  # If the source has texture coordinates.
    normals: np.ndarray  # (M,3,3) at the corners, which the maps are relative to
    names: list[str]  # Of the source's materials; empty for one that has none.

    @cached_property
    def images(self) -> dict[str, np.ndarray]:
        """By their files' names, without the extensions."""
        pages = self.baked.images if self.baked else []
        return {self._stem(kind, page): image for page, images in enumerate(pages) for kind, image in images.items()}

    def files(self, vertices: np.ndarray, faces: np.ndarray, bundle: Bundle, space: str = "LPS") -> dict[str, bytes]:
        """The images and the material file are added to `bundle`."""
        files = {} if self.colours is None else {"coloured.ply": new_ply(vertices, faces, self.colours, space)}
        if (baked := self.baked) is None:
            return files
        statements = [*(self._add_page(page, images, bundle) for page, images in enumerate(baked.images)), ""]
        # A material has one image of each kind, so one that lies on several pages becomes several.
        pairs, members = np.unique(np.c_[baked.materials, baked.pages], axis=0, return_inverse=True)
        names = _distinct([self.names[material] or "baked" for material in pairs[:, 0]])
        library = "".join(f"newmtl {name}\nKd 1 1 1\n{statements[page]}" for name, page in zip(names, pairs[:, 1]))
        groups = {name: members.ravel() == number for number, name in enumerate(names)}
        library = bundle.add("textured.mtl", library.encode(errors="replace"))
        return files | {"textured.obj": textured_obj(vertices, faces, baked.uv, self.normals, groups, library, space)}

    def _add_page(self, page: int, images: dict[str, np.ndarray], bundle: Bundle) -> str:
        """Returns its lines in the material file."""
        from PIL import Image

        lines = ""
        for kind, image in images.items():
            stream, is_float = io.BytesIO(), image.dtype.kind == "f"
            Image.fromarray(image).save(stream, "TIFF" if is_float else "PNG", compress_level=2)
            name = bundle.add(self._stem(kind, page) + (".tif" if is_float else ".png"), stream.getvalue())
            lines += "".join(f"{key} {name}\n" for key in _FILES[kind][1])
        return lines

    def _stem(self, kind: str, page: int) -> str:
        return _FILES[kind][0] + (f"-{self._page_names[page]}" if len(self._page_names) > 1 else "")

    @cached_property
    def _page_names(self) -> list[str]:
        """Each page's material, or else its number."""
        assert self.baked is not None
        owners = [self.baked.materials[self.baked.pages == page][0] for page in range(len(self.baked.images))]
        names = [re.sub(r"[^\w.-]", "_", self.names[owner])[:50] for owner in owners]
        return _distinct([name or str(page + 1) for page, name in enumerate(names)])


def check_layout(source: ShapeFile, layout: Paint, kinds: Collection[str]) -> None:
    """Only colours can do without texture coordinates."""
    needing = [kind for kind in kinds if kind != "colour"]
    if needing and (layout.uv is None or not np.ptp(finite(layout.uv), axis=1).any()):
        raise refusal(source.path, f"a {needing[0]} map needs texture coordinates on the source, and it has none.")


def bake_maps(
    kinds: Collection[str],
    source: ShapeFile,
    layout: Paint,
    fitted: np.ndarray,
    mirrored: bool,
    scan: Shape,
    palette: Palette | None,
    side: int = 0,
) -> tuple[Maps, list[str]]:
    """With warnings. `side` is that of the maps, or 0 to follow the target's detail."""
    from fitmesh.transfer.maps import Baker

    fit = replace(source.shape, vertices=fitted, faces=source.wound(source.faces, mirrored))
    normals = source.normals_at_corners(fitted, carry_normals(source, fitted, mirrored), mirrored)
    baker = Baker(fit, source.wound(normals, mirrored), scan, palette.at if palette else None)
    texels = (palette.detail if palette and "colour" in kinds else 0) or _TEXELS_A_VERTEX * len(scan.vertices)
    side = side or int(np.clip(2 ** np.ceil(np.log2(texels) / 2), *_SIDES))
    numbers, materials = np.unique(
        np.zeros(len(fit.faces), int) if layout.materials is None else layout.materials, return_inverse=True
    )
    names = [" ".join(layout.names[number].split()) if layout.names else "" for number in numbers]
    baked = None if layout.uv is None else baker.maps(kinds, source.wound(layout.uv, mirrored), materials, side)
    warnings = []
    if baked is None:
        warnings.append("The source has no texture coordinates, so no map was baked.")
    elif baked.overlaps:
        warnings.append("Parts of the source's UV layout overlap, so they show the same texels of the baked maps.")
    return Maps(baker.vertex_colours() if "colour" in kinds else None, baked, baker.normals, names), warnings


def _distinct(names: list[str]) -> list[str]:
    """A name that is taken, in any letter case, gets a number."""
    taken, found = set(), []
    for name in names:
        tries = (f"{name}-{number}" if number > 1 else name for number in range(1, len(names) + 2))
        found.append(next(one for one in tries if one.lower() not in taken))
        taken.add(found[-1].lower())
    return found
