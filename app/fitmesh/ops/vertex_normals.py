"""Area-weighted vertex normals. The kernel is csrc/ops/vertex_normals.h; docs/ops/vertex_normals.md has the
derivation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fitmesh.ops import structures
from fitmesh.ops.adjacency import fans_of
from fitmesh.ops.algebra import cross, reciprocal_where
from fitmesh.ops.arguments import floats, triangles
from fitmesh.ops.dispatch import define, needs_formula, needs_twin

FLAT = 4  # Machine epsilons, times the summed squares of a vertex's edges, below which its summed normal is noise


class NormalGradients(NamedTuple):
    """The gradient of a loss at each step from the normals back to the vertices."""

    unit_normal: Tensor  # (...,N,3)
    summed_normal: Tensor  # (...,N,3)
    face_normal: Tensor  # (...,M,3)
    corner: Tensor  # (...,M,3,3): face, corner, coordinate
    xyz: Tensor  # (...,N,3)


def vertex_normals(xyz: Any, faces: Any = None) -> Tensor:
    """xyz (...,N,3) and faces (M,3), or (...,B,N,3) and (B,M,3) -> unit normals, shaped like xyz.

    A normal is the normalised sum of cross(v2 - v1, v0 - v1) over the faces around its vertex, or 0 where that sum
    is. PyTorch3D's Meshes need no faces, and give normals shaped like their `verts_padded()`.
    """
    if structures.is_structure(xyz):
        xyz, faces, sizes = structures.unpack(xyz)
        return structures.padded(vertex_normals(xyz, faces), sizes)
    xyz, faces = _checked(xyz, faces)
    return twin(xyz, faces) if needs_twin() else _VertexNormals.apply(xyz, faces)


def vertex_normal_gradients(xyz: Tensor, faces: Any, grad_normals: Tensor) -> NormalGradients:
    """Every step of the backward of `vertex_normals`, given the gradient of a loss with respect to the normals."""
    xyz, faces = _checked(xyz, faces)
    fans_of(faces, xyz.shape[-2], xyz.device)  # Checks the indices.
    if floats("grad_normals", grad_normals, "N", 3).shape != xyz.shape:
        raise ValueError(f"grad_normals must have xyz's shape {tuple(xyz.shape)}, not {tuple(grad_normals.shape)}.")
    return formula(xyz, grad_normals, faces)


def twin(xyz: Tensor, faces: Tensor) -> Tensor:
    return _normals(xyz, _at_corners(xyz, faces), faces)[0]


def formula(xyz: Tensor, grad_normals: Tensor, faces: Tensor) -> NormalGradients:
    """The backward, in PyTorch."""
    corners = _at_corners(xyz, faces)
    normals, per_length = _normals(xyz, corners, faces)
    summed = (grad_normals - normals * (normals * grad_normals).sum(-1, keepdim=True)) * per_length
    face = _at_corners(summed, faces).sum(-2)
    corner = cross(corners.roll(-1, -2) - corners.roll(1, -2), face[..., None, :])
    return NormalGradients(grad_normals, summed, face, corner, _onto_vertices(corner, faces, xyz))


def _normals(xyz: Tensor, corners: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The unit normals, and 1 over the length of their sums."""
    to_next, to_previous = corners.roll(-1, -2) - corners, corners.roll(1, -2) - corners
    summed = _onto_vertices(cross(to_next, to_previous), faces, xyz)
    spread = _onto_vertices(to_next.detach().square(), faces, xyz).sum(-1, keepdim=True)
    limits, size = torch.finfo(xyz.dtype), summed.detach().abs().amax(-1, keepdim=True)
    per_size = reciprocal_where(~(size < spread * (FLAT * limits.eps) + limits.tiny), size)
    scaled = summed * per_size  # Its square cannot underflow.
    per_scaled_length = scaled.square().sum(-1, keepdim=True).clamp_min(0.5).rsqrt()
    return scaled * per_scaled_length, per_size * per_scaled_length


def _places(faces: Tensor, like: Tensor) -> Tensor:
    return faces.to(like.device, torch.int64).flatten(-2)[..., None].expand(*like.shape[:-2], -1, 3)


def _at_corners(values: Tensor, faces: Tensor) -> Tensor:
    return values.gather(-2, _places(faces, values)).unflatten(-2, (faces.shape[-2], 3))


def _onto_vertices(corners: Tensor, faces: Tensor, like: Tensor) -> Tensor:
    corners = corners.flatten(-3, -2)
    return corners.new_zeros(like.shape).scatter_add(-2, _places(faces, like), corners)


def _checked(xyz: Any, faces: Any) -> tuple[Tensor, Tensor]:
    xyz, faces = floats("xyz", xyz, "N", 3), triangles(faces)
    if faces.ndim == 3 and (xyz.ndim < 3 or faces.shape[0] not in (1, xyz.shape[-3])):
        raise ValueError(f"faces of shape {tuple(faces.shape)} do not match the batch of xyz, {tuple(xyz.shape)}.")
    return xyz, faces


def _launch(inputs: Sequence[Tensor]) -> tuple[int, int, Sequence[Tensor]]:
    xyz, *grad_normals, faces = inputs
    fans = fans_of(faces, xyz.shape[-2], xyz.device)
    count = len(fans.offsets) - 1  # Meshes with faces of their own run as one large mesh.
    scratch = [xyz.new_empty(xyz.shape)] if grad_normals else []
    return math.prod(xyz.shape[:-1]) // max(count, 1), count, [xyz, *grad_normals, *fans, *scratch]


def _plain_backward(xyz: Tensor, grad_normals: Tensor, faces: Tensor) -> Tensor:
    return formula(xyz, grad_normals, faces).xyz


_forward = define(
    "vertex_normals(Tensor xyz, Tensor faces) -> Tensor",
    outputs=lambda xyz, _: xyz.new_empty(xyz.shape),
    plain=twin,
    launch=_launch,
    batched=1,
)
_backward = define(
    "vertex_normals_backward(Tensor xyz, Tensor grad_normals, Tensor faces) -> Tensor",
    outputs=lambda xyz, *_: xyz.new_empty(xyz.shape),
    plain=_plain_backward,
    launch=_launch,
    batched=2,
)


class _VertexNormals(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(xyz: Tensor, faces: Tensor) -> Tensor:
        return _forward(xyz, faces)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        xyz, faces = ctx.saved_tensors
        return (_plain_backward if needs_formula() else _backward)(xyz, *grads, faces), None
