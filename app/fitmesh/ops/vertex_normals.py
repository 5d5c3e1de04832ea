"""Area-weighted vertex normals. The kernel is csrc/ops/vertex_normals.h; docs/ops/vertex_normals.md has the
derivation."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from fitmesh.ops import structures
from fitmesh.ops.adjacency import fans_of
from fitmesh.ops.algebra import cross, reciprocal_where
from fitmesh.ops.arguments import floats, triangles
from fitmesh.ops.dispatch import Function, contiguous, define, empty_like, needs_formula, needs_twin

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
    return (twin if needs_twin() else _VertexNormals.apply)(xyz, faces)[0]


def vertex_normal_gradients(xyz: Tensor, faces: Any, grad_normals: Tensor) -> NormalGradients:
    """Every step of the backward of `vertex_normals`, given the gradient of a loss with respect to the normals."""
    xyz, faces = _checked(xyz, faces)
    fans_of(faces, xyz.shape[-2], xyz.device)  # Checks the indices.
    if floats("grad_normals", grad_normals, "N", 3).shape != xyz.shape:
        raise ValueError(f"grad_normals must have xyz's shape {tuple(xyz.shape)}, not {tuple(grad_normals.shape)}.")
    return formula(xyz, *twin(xyz, faces), grad_normals, faces)


def twin(xyz: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The unit normals, and 1 over the length of their sums."""
    corners = _at_corners(xyz, faces)
    to_next, to_previous = corners.roll(-1, -2) - corners, corners.roll(1, -2) - corners
    summed = _onto_vertices(cross(to_next, to_previous), faces, xyz)
    spread = _onto_vertices(to_next.detach().square(), faces, xyz).sum(-1)
    limits, size = torch.finfo(xyz.dtype), summed.detach().abs().amax(-1)
    per_size = reciprocal_where(~(size < (spread * (FLAT * limits.eps)).clamp_min(limits.tiny)), size)
    scaled = summed * per_size[..., None]  # Its square cannot underflow.
    per_scaled_length = scaled.square().sum(-1).clamp_min(0.5).rsqrt()
    return scaled * per_scaled_length[..., None], per_size * per_scaled_length


def formula(xyz: Tensor, normals: Tensor, per_length: Tensor, grad_normals: Tensor, faces: Tensor) -> NormalGradients:
    """The backward, in PyTorch."""
    summed = (grad_normals - normals * (normals * grad_normals).sum(-1, keepdim=True)) * per_length[..., None]
    face, corners = _at_corners(summed, faces).sum(-2), _at_corners(xyz, faces)
    corner = cross(corners.roll(-1, -2) - corners.roll(1, -2), face[..., None, :])
    return NormalGradients(grad_normals, summed, face, corner, _onto_vertices(corner, faces, xyz))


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


def _forward_arguments(xyz: Tensor, faces: Tensor) -> dict[str, Any]:
    """Meshes with faces of their own run as one large mesh."""
    return {"xyz": xyz.contiguous(), "fans": fans_of(faces, xyz.shape[-2], xyz.device)}


def _backward_arguments(xyz: Tensor, faces: Tensor, **others: Tensor) -> dict[str, Any]:
    fans = fans_of(faces, xyz.shape[-2], xyz.device, unchanged=True)
    return dict(contiguous(xyz=xyz, **others), fans=fans, grad_sums=empty_like(xyz))


_forward = define(
    "vertex_normals(Tensor xyz, Tensor faces) -> (Tensor normals, Tensor per_length)",
    outputs=lambda xyz, _: (empty_like(xyz), xyz.new_empty(xyz.shape[:-1])),
    plain=twin,
    batched=1,
    arguments=_forward_arguments,
)
_backward = define(
    "vertex_normals_backward(Tensor xyz, Tensor normals, Tensor per_length, Tensor grad_normals, Tensor faces)"
    " -> Tensor grad_xyz",
    outputs=lambda xyz, *_: empty_like(xyz),
    plain=lambda *inputs: formula(*inputs).xyz,
    batched=4,
    arguments=_backward_arguments,
)


class _VertexNormals(Function):
    @staticmethod
    def forward(xyz: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
        return _forward(xyz, faces)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, None]:
        if grads[0] is None:
            return None, None
        xyz, faces, normals, per_length = ctx.saved_tensors
        if needs_formula():  # A second derivative must see how the lengths move.
            return formula(xyz, *twin(xyz, faces), grads[0], faces).xyz, None
        return _backward(xyz, normals, per_length, grads[0], faces), None
