"""The search tree and samples with their arrays as tensors on a GPU."""

from __future__ import annotations

import copy
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from fitmesh.geometry.devices import Device
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits, Tree


class DeviceTree:
    """Does what `Tree` does, with the CUDA kernels of csrc/fit/cuda.cu."""

    def __init__(self, tree: Tree, device: Device) -> None:
        self._device, self._arrays = device, list(map(device.tensor, tree.arrays))

    def moved(self, vertices: Tensor, normals: Tensor) -> DeviceTree:
        tree, (_, _, elements, nodes) = copy.copy(self), self._arrays
        tree._arrays = [vertices.contiguous(), normals.contiguous(), elements, torch.empty_like(nodes)]
        self._device.run("refit", len(elements), *tree._arrays)
        return tree

    def nearest(
        self,
        points: Tensor,
        normals: Tensor,
        normal_weight: float,
        either_side: bool = False,
        threads: int = 1,
        near: Any = None,
    ) -> Hits:
        found = points.new_full((len(points),), -1, dtype=torch.int32) if near is None else near.elements.clone()
        outputs: list[Any] = [found, *points.new_empty(3, len(points), 3)]
        queries = points, normals, points.new_full((1,), normal_weight)
        kernel = "nearest_either_side" if either_side else "nearest"
        self._device.run(kernel, len(self._arrays[2]), *self._arrays, *queries, *outputs)
        return Hits(*outputs)

    @property
    def elements(self) -> Tensor:
        return self._arrays[2]


@dataclass(frozen=True)
class _Holder:
    tree: DeviceTree


def on_device(samples: Samples, device: Device) -> Samples:
    if not device.kernels:
        return samples
    arrays: dict[str, Any] = {
        entry.name: getattr(samples, entry.name) for entry in fields(samples) if entry.name != "like"
    }
    arrays = {name: None if array is None else device.tensor(array.copy()) for name, array in arrays.items()}
    arrays["like"] = _Holder(DeviceTree(samples.tree, device))
    return Samples(**arrays)
