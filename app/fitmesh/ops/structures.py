"""PyTorch3D's Meshes and Pointclouds, as tensors and back. PyTorch3D is never imported: it is optional."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor


class Packed(NamedTuple):
    """A batch as one mesh or cloud."""

    vertices: Tensor  # (V,3)
    faces: Tensor | None  # (F,3), numbered within `vertices`; None for clouds
    sizes: tuple[int, ...]  # The vertices of each member


def is_structure(value: Any) -> bool:
    return not isinstance(value, Tensor) and (hasattr(value, "verts_packed") or hasattr(value, "points_packed"))


def unpack(structure: Any) -> Packed:
    if hasattr(structure, "verts_packed"):
        sizes = structure.num_verts_per_mesh()
        return Packed(structure.verts_packed(), structure.faces_packed(), tuple(sizes.tolist()))
    return Packed(structure.points_packed(), None, tuple(structure.num_points_per_cloud().tolist()))


def padded(values: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """(V,...) values of packed vertices as (B, the largest size, ...), with zeros after each member's own."""
    result = values.new_zeros(len(sizes), max(sizes, default=0), *values.shape[1:])
    for member, part in enumerate(values.split(list(sizes)) if sizes else ()):
        result[member, : len(part)] = part
    return result


def moved(structure: Any, vertices: Tensor) -> Any:
    """A copy with new packed vertices, and the same faces, textures and features."""
    return structure.update_padded(padded(vertices, unpack(structure).sizes))
