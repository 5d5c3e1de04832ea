"""A deformation graph whose surface lies on a GPU. Its own step does not grow with the mesh, and stays on the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.device_search import on_device
from fitmesh.geometry.devices import Device, on_host
from fitmesh.geometry.samples import Samples


@dataclass(frozen=True, eq=False)
class DeviceGraphDeformation(GraphDeformation):
    _device: Device
    _mesh: Samples  # The template, on the device.
    _skin: tuple[Any, ...]

    def surface(self) -> Samples:
        return self._mesh.at(*self.oriented(self._mesh.numbers))

    def oriented(self, vertices: Any) -> tuple[Any, Any]:
        device, (nodes, followed, weights) = self._device, self._skin
        positions, turned = device.empty_array(2, len(vertices), 3)
        device.native.skin(
            rest=self._mesh.points,
            normals=self._mesh.normals,
            nodes=nodes,
            followed=followed,
            weights=weights,
            poses=self.poses,
            vertices=vertices,
            maps=device.empty_array(len(nodes), 7, 4),
            positions=positions,
            turned=turned,
        )
        return positions, turned

    def smoothed(self, field: Any) -> Any:
        return self._device.array(super().smoothed(on_host(field)))


def skinned_on(device: Device, deformation: GraphDeformation) -> GraphDeformation:
    if not device.kernels:
        return deformation
    graph = deformation.graph
    skin = tuple(map(device.packed, (graph.nodes, graph.followed, graph.weights)))
    return DeviceGraphDeformation(graph, deformation.poses, device, on_device(graph.surface, device), skin)
