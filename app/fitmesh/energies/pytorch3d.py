"""PyTorch3D's losses as terms of a fit:

terms.smooth._target_=fitmesh.energies.pytorch3d.Loss terms.smooth.loss=mesh_laplacian_smoothing
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from fitmesh.errors import InputError

_OF_MESH = ("mesh_edge_loss", "mesh_laplacian_smoothing", "mesh_normal_consistency")
_OF_MESH_AND_CLOUD = ("point_mesh_edge_distance", "point_mesh_face_distance")
LOSSES = ("chamfer_distance", *_OF_MESH, *_OF_MESH_AND_CLOUD)


class Loss:
    """The function `loss` of pytorch3d.loss, with these keyword arguments, of the moving mesh and the target."""

    def __init__(self, loss: str, **arguments: Any) -> None:
        if loss not in LOSSES:
            raise InputError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}.")
        try:
            import pytorch3d.loss
        except ImportError as error:
            raise InputError(f"The term {loss} needs PyTorch3D, which could not be imported: {error}") from error
        self._name, self._function, self._arguments = loss, getattr(pytorch3d.loss, loss), arguments

    def __call__(self, state: Any) -> Tensor:
        from pytorch3d.structures import Meshes, Pointclouds

        vertices, points = state.vertices.float(), state.target_points.float()  # Its kernels are float32 only.
        if self._name == "chamfer_distance":
            return self._function(vertices[None], points[None], **self._arguments)[0]
        cloud = [Pointclouds([points])] if self._name in _OF_MESH_AND_CLOUD else []
        return self._function(Meshes([vertices], [state.faces]), *cloud, **self._arguments)
