"""The search tree and samples with their arrays as tensors on a GPU."""

from __future__ import annotations

import copy
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from fitmesh.geometry.devices import Device
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import Hits, Tree

if TYPE_CHECKING:
    from torch import Tensor


class TreeArrays(NamedTuple):
    """`Tree.arrays`, as csrc/fit/kernels.h takes them."""

    vertices: Tensor
    normals: Tensor
    elements: Tensor
    nodes: Tensor


class DeviceTree:
    """Does what `Tree` does, with the CUDA kernels of csrc/fit/cuda.cu."""

    def __init__(self, tree: Tree, device: Device) -> None:
        self._device, self._arrays = device, TreeArrays(*map(device.array, tree.arrays))

    def moved(self, vertices: Tensor, normals: Tensor) -> DeviceTree:
        tree, packed = copy.copy(self), self._device.packed
        tree._arrays = TreeArrays(
            packed(vertices), packed(normals), self.elements, self._device.empty_like(self._arrays.nodes)
        )
        self._device.native.refit(tree=tree._arrays, corners=self.elements.shape[1])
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
        found = self.elements.new_full((len(points),), -1) if near is None else near.elements.clone()
        outputs: list[Any] = [found, *points.new_empty(3, len(points), 3)]
        hits = Hits(*outputs)
        self._device.native.nearest(
            tree=self._arrays,
            corners=self.elements.shape[1],
            points=points,
            directions=normals,
            normal_weight=points.new_full((1,), normal_weight),
            either_side=bool(either_side),
            found=hits.elements,
            weights=hits.weights,
            spots=hits.spots,
            spot_normals=hits.normals,
        )
        return hits

    @property
    def elements(self) -> Tensor:
        return self._arrays.elements


@dataclass(frozen=True)
class _Holder:
    tree: DeviceTree


def on_device(samples: Samples, device: Device) -> Samples:
    if not device.kernels:
        return samples
    arrays: dict[str, Any] = {
        entry.name: getattr(samples, entry.name) for entry in fields(samples) if entry.name != "like"
    }
    arrays = {name: None if array is None else device.array(array) for name, array in arrays.items()}
    arrays["like"] = _Holder(DeviceTree(samples.tree, device))
    return Samples(**arrays)
