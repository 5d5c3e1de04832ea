"""Shows a registration to the user's own terms, as tensors in the file's order."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor

from fitmesh.energies.own import OwnTerm, State
from fitmesh.geometry.devices import Device
from fitmesh.geometry.search import floats
from fitmesh.registration.state import Registration


def own_terms(
    start: Registration, functions: dict[str, Callable[[State], Tensor]], device: Device, most: float | None
) -> list[OwnTerm]:
    template, target, back = start.scene.pair.template, start.scene.surface, start.scene.to_file
    hosts, offsets = start.in_file_order()
    arrays = map(floats, (offsets, template.mesh.frame(template.shape.vertices), target.points, target.normals))
    turn, shift, hosts_there, faces, moves, rest, points, normals = (
        torch.tensor(array, device=device.place)
        for array in (back.scale * back.rotation.T, back.shift, hosts, template.shape.faces, *arrays)
    )

    def state(x: Tensor) -> State:
        vertices = x.index_select(0, hosts_there) + moves
        return State(vertices, faces, rest, points, normals, lambda at: at.double() @ turn + shift)

    return [OwnTerm(name, function, state, most) for name, function in functions.items()]
