"""Fast, differentiable mesh ops for PyTorch. Each has a kernel for CPUs and CUDA, and a twin in plain PyTorch."""

from fitmesh.ops.checking import check_gradients, with_backward
from fitmesh.ops.closest_rotation import closest_rotation
from fitmesh.ops.dispatch import path, use_twins
from fitmesh.ops.svd3 import svd3
from fitmesh.ops.vertex_normals import vertex_normal_gradients, vertex_normals

__all__ = [
    "check_gradients",
    "closest_rotation",
    "path",
    "svd3",
    "use_twins",
    "vertex_normal_gradients",
    "vertex_normals",
    "with_backward",
]
