"""Shapes that are Python objects. trimesh, Open3D and PyTorch3D are known by their attributes and never imported."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np

from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes.ply import new_ply, ply_with_space
from fitmesh.io.reading import refusal
from fitmesh.io.shape_file import VISIBLE_ROUNDING, Normals, Paint, ShapeFile, as_colours, rounding
from fitmesh.io.winding import REVERSED


def as_array(value: Any, name: object) -> np.ndarray:
    """From an array, a tensor on any device, or nested lists."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        raise refusal(name, "its rows differ in length, or hold more than numbers.") from None
    if array.dtype.kind not in "fiub":
        raise refusal(name, f"a {type(value).__name__} is neither a path nor an array of numbers.")
    return array


def read_object(value: Any, name: str, may_have_gaps: bool = False, is_scan: bool = False) -> ShapeObject:
    """With `may_have_gaps`, a cloud need not hold any finite point."""
    if hasattr(value, "geometry") and hasattr(value, "graph"):
        raise refusal(name, "this is a trimesh Scene. Pass one mesh, such as scene.to_mesh(), or the file's path.")
    kind = next((kind for marks, kind in _KINDS if all(hasattr(value, mark) for mark in marks)), ShapeObject)
    shape = kind(value, name)
    if len(shape.faces) or not may_have_gaps:
        shape.check(is_scan)
    return shape


class ShapeObject(ShapeFile):
    """A (vertices, faces) pair or (N,3) points, and the base of the other kinds. It is saved as a PLY file."""

    def __init__(self, value: Any, name: str) -> None:
        super().__init__(Path(name))
        self._value, self.suffix = value, ".ply"
        vertices, faces = self._arrays()
        points = as_array(vertices, name)
        points = points[0] if points.ndim == 3 and len(points) == 1 else points
        if points.ndim != 2 or points.shape[1] != 3 or points.dtype == bool:
            raise refusal(name, f"positions have the shape (N,3), not {points.shape}.")
        self.vertices = np.array(points, np.float32 if points.dtype == np.float32 else np.float64, order="C")
        if faces is not None and len(faces):
            self._read_faces(faces)

    def rebuilt(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> Any:
        """A copy of the object with new positions. If those are `mirrored`, its faces are reversed."""
        points, faces = self._arrays()
        faces = _reversed(faces) if mirrored and len(self.faces) else faces
        return (_like(points, vertices), faces) if _is_pair(self._value) else _like(points, vertices)

    def encode(self, vertices: np.ndarray, normals: np.ndarray | None, bundle: Bundle, mirrored: bool = False) -> bytes:
        return new_ply(vertices, self.wound(self.faces, mirrored), self.paint().colours)

    def labelled(self, data: bytes, space: str) -> bytes:
        return ply_with_space(self.path, data, space)

    def _arrays(self) -> tuple[Any, Any]:
        return tuple(self._value) if _is_pair(self._value) else (self._value, None)

    def _read_faces(self, faces: Any) -> None:
        if isinstance(faces, (list, tuple)) and all(hasattr(face, "__len__") for face in faces):
            sizes = np.array([len(face) for face in faces])
            corners = as_array([corner for face in faces for corner in face], self.path)
        else:
            corners = as_array(faces, self.path)
            corners = corners[0] if corners.ndim == 3 and len(corners) == 1 else corners
            sizes = np.full(len(corners), corners.shape[1] if corners.ndim == 2 else 0)
        if sizes.min() < 3 or corners.size != sizes.sum() or not np.array_equal(corners, np.floor(corners)):
            raise refusal(self.path, "faces are rows of 3 or more whole vertex numbers.")
        self.check_corners(corners)
        self.split_polygons(corners.ravel().astype(np.int64), sizes)

    def _colours(self, values: Any) -> np.ndarray | None:
        values = np.zeros(0) if values is None else as_array(values, self.path)
        fits = values.ndim == 2 and len(values) == len(self.vertices) and values.shape[1] in (3, 4)
        return as_colours(values) if fits else None


class _Trimesh(ShapeObject):
    """Or anything else with `vertices`, and perhaps `faces`."""

    def _arrays(self) -> tuple[Any, Any]:
        return self._value.vertices, getattr(self._value, "faces", None)

    def paint(self) -> Paint:
        visual: Any = getattr(self._value, "visual", None)
        if getattr(visual, "uv", None) is None:
            return Paint(self._colours(visual.vertex_colors) if visual and visual.kind in ("vertex", "face") else None)
        material = visual.material
        image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
        return Paint(uv=np.asarray(visual.uv)[self.faces], textures=[image])

    def rebuilt(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> Any:
        twin = copy.deepcopy(self._value)
        twin.vertices = vertices.copy()
        if mirrored and len(self.faces):
            twin.faces = _reversed(twin.faces)
            for name, values in list(getattr(twin, "face_attributes", {}).items()):
                if _is_at_corners(np.shape(values)):
                    twin.face_attributes[name] = np.take(values, REVERSED, axis=1)
        return twin


class _Open3D(ShapeObject):
    def _arrays(self) -> tuple[Any, Any]:
        value = self._value
        return (value.vertices, np.asarray(value.triangles)) if hasattr(value, "triangles") else (value.points, None)

    def _field(self, name: str) -> str:
        return f"vertex_{name}" if hasattr(self._value, "triangles") else name

    def normals(self) -> Normals | None:
        values = np.asarray(getattr(self._value, self._field("normals")))
        return Normals(values) if len(values) == len(self.vertices) else None

    def paint(self) -> Paint:
        value, colours = self._value, self._colours(getattr(self._value, self._field("colors")))
        if not len(self.faces) or not value.has_triangle_uvs():
            return Paint(colours)
        materials = np.asarray(value.triangle_material_ids) if value.has_triangle_material_ids() else None
        images = [None if one.is_empty() else np.asarray(one)[::-1] for one in value.textures]  # Bottom row first.
        return Paint(colours, np.asarray(value.triangle_uvs).reshape(-1, 3, 2), materials, images)

    def rebuilt(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> Any:
        twin = copy.deepcopy(self._value)
        np.asarray(twin.vertices if hasattr(twin, "triangles") else twin.points)[:] = vertices
        if normals is not None:
            np.copyto(np.asarray(getattr(twin, self._field("normals"))), normals, where=~np.isnan(normals))
        if mirrored and len(self.faces):
            for corners in np.asarray(twin.triangles), np.asarray(twin.triangle_uvs).reshape(-1, 3, 2):
                corners[:] = corners[:, REVERSED]
        if len(self.faces) and twin.has_triangle_normals():
            twin.compute_triangle_normals()
        return twin


class _Open3DTensor(_Open3D):
    """The classes of open3d.t.geometry, which are read as their legacy twins."""

    def __init__(self, value: Any, name: str) -> None:
        self._original = value
        super().__init__(value.to_legacy(), name)

    def rebuilt(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> Any:
        twin = self._original.clone()
        table = twin.vertex if hasattr(twin, "vertex") else twin.point
        for name, values in ("positions", vertices), ("normals", normals):
            if values is not None:
                old = table[name].cpu().numpy()
                table[name] = type(table[name])(_like(old, np.where(np.isnan(values), old, values))).to(twin.device)
        if mirrored and len(self.faces):
            for name, old in list(twin.triangle.items()):
                if name == "indices" or _is_at_corners(old.shape):
                    twin.triangle[name] = type(old)(old.cpu().numpy().take(REVERSED, axis=1), old.dtype, old.device)
        if len(self.faces) and "normals" in twin.triangle:
            twin.compute_triangle_normals()
        return twin


class _PyTorch3D(ShapeObject):
    """Meshes or Pointclouds. The members of a batch are joined."""

    def _arrays(self) -> tuple[Any, Any]:
        from fitmesh.ops.structures import unpack  # It imports torch, which whoever has such an object has loaded.

        return unpack(self._value)[:2]

    def paint(self) -> Paint:
        value = self._value
        textures: Any = getattr(value, "textures", None)
        if hasattr(textures, "verts_uvs_list"):
            lists = textures.verts_uvs_list(), textures.faces_uvs_list(), textures.maps_list()
            table, corners, image = (as_array(members[0], self.path) for members in lists)
            pixels = as_colours(image.reshape(-1, image.shape[-1])).reshape(*image.shape[:2], -1)
            return Paint(uv=table[corners], textures=[pixels])
        if hasattr(textures, "verts_features_packed"):
            return Paint(self._colours(textures.verts_features_packed()))
        return Paint(self._colours(value.features_packed()) if hasattr(value, "features_packed") else None)

    def rebuilt(self, vertices: np.ndarray, normals: np.ndarray | None, mirrored: bool) -> Any:
        from fitmesh.ops.structures import moved

        twin = moved(self._value, _like(self._arrays()[0], vertices))
        if not (mirrored and len(self.faces)):
            return twin
        faces = [own[:, REVERSED] for own in twin.faces_list()]
        return type(twin)(twin.verts_list(), faces, self._reversed_textures(twin.textures))

    @staticmethod
    def _reversed_textures(textures: Any) -> Any:
        if hasattr(textures, "atlas_list"):
            # A texel's column and row are the weights of the first two corners, and the second corner changes.
            rows, columns = np.indices(textures.atlas_padded().shape[2:4])
            rows = (-1 - rows - columns) % len(rows)
            return type(textures)([atlas[:, rows, columns] for atlas in textures.atlas_list()])
        if hasattr(textures, "faces_uvs_list"):
            textures = textures.clone()
            forms = [textures.faces_uvs_padded(), *textures.faces_uvs_list()]
            for corners, values in [(form, form[..., REVERSED]) for form in forms]:  # The forms may share their memory.
                corners.copy_(values)
        return textures


_KINDS = (
    (("verts_packed",), _PyTorch3D),
    (("points_packed",), _PyTorch3D),
    (("to_legacy",), _Open3DTensor),
    (("has_triangles",), _Open3D),
    (("has_points", "has_normals"), _Open3D),
    (("vertices",), _Trimesh),
)


def batch_size(value: Any) -> int:
    return len(value) if hasattr(value, "verts_packed") or hasattr(value, "points_packed") else 1


def _is_pair(value: Any) -> bool:
    """Two points are not a (vertices, faces) pair."""
    if not isinstance(value, (tuple, list)) or len(value) != 2 or not hasattr(value[0], "__len__"):
        return False
    return getattr(value[0], "ndim", 0) > 1 or any(isinstance(row, (list, tuple, np.ndarray)) for row in value[0][:1])


def _reversed(faces: Any) -> Any:
    """One or many polygons as an array, a tensor or lists, in the same form. Each keeps its first corner."""
    if isinstance(faces, (list, tuple)):
        rows = [*map(_reversed, faces)] if np.ndim(faces[0]) else [faces[0], *faces[:0:-1]]
        return rows if isinstance(faces, list) else tuple(rows)
    faces = faces if hasattr(faces, "new_tensor") else np.asarray(faces)
    return faces[..., [0, *range(faces.shape[-1] - 1, 0, -1)]]


def _is_at_corners(shape: Any) -> bool:
    """Whether an attribute of triangles has a vector for each corner. An (M,3) one is a face's colour or normal."""
    return len(shape) == 3 and shape[1] == 3


def _like(model: Any, values: np.ndarray) -> Any:
    """`values` with the model's kind, shape and device; and its precision, unless they lie too far out for that."""
    is_far = rounding(values) > VISIBLE_ROUNDING
    if hasattr(model, "new_tensor"):
        model = model.double() if is_far else model if model.is_floating_point() else model.float()
        return model.new_tensor(values).reshape(model.shape)
    single = getattr(model, "dtype", None) == np.float32 and not is_far
    return values.astype(np.float32 if single else np.float64).reshape(np.shape(model))
