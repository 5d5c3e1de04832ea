"""A deformation graph whose surface lies on a GPU. Its own step does not grow with the mesh, and stays on the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import Device
from fitmesh.geometry.samples import Samples


@dataclass(frozen=True, eq=False)
class DeviceGraphDeformation(GraphDeformation):
    _device: Device
    _mesh: Samples  # The template, on the device.
    _skin: tuple[Tensor, ...]

    def surface(self) -> Samples:
        return self._mesh.at(*self.oriented(self._mesh.numbers))

    def oriented(self, vertices: Any) -> tuple[Any, Any]:
        device, mesh, count = self._device, self._mesh, len(self._mesh.points)
        maps, moved = device.empty(len(self._poses), 7, 4), device.empty(2, len(vertices), 3)
        given = mesh.points, *self._skin, self._poses, maps, vertices, mesh.normals
        device.run("skin", count, *given, *moved, batch=len(maps))
        return moved[0], moved[1]

    def smoothed(self, field: Tensor) -> Tensor:
        return super().smoothed(field.cpu()).to(field.device)


def skinned_on(device: Device, deformation: GraphDeformation) -> GraphDeformation:
    if not device.kernels:
        return deformation
    graph = deformation.graph
    skin = tuple(map(device.packed, (graph.nodes, graph.followed, graph.weights)))
    return DeviceGraphDeformation(graph, deformation._poses, device, on_device(graph.surface, device), skin)
