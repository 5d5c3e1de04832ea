"""Inputs and builds that the tests of the ops, Rigidity and deform share. They need only torch, NumPy and SciPy."""

import functools
import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from fitmesh.native.library import Library

CSRC = Path(__file__).parents[1] / "csrc"
_CXX = ["c++", "-std=c++17", "-fPIC", "-fvisibility=hidden", "-Wno-psabi"]
_LINK = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def rotations(count, seed=0):
    return torch.from_numpy(Rotation.from_quat(noise(count, 4, seed=seed).numpy()).as_matrix())


def blob(count, seed=0):
    """A closed convex mesh, wound outwards, with uneven valences and obtuse faces."""
    points = torch.nn.functional.normalize(noise(count, 3, seed=seed), dim=1).numpy()
    faces = ConvexHull(points).simplices.astype(np.int64)
    inward = np.linalg.det(points[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    return torch.from_numpy(points * [1.0, 0.7, 1.3]), torch.from_numpy(faces)


def sheet(side):
    """A flat, open square of side x side vertices, facing +z."""
    at = torch.arange(side * side).view(side, side)
    a, b, c, d = (part.flatten() for part in (at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]))
    steps = torch.linspace(0, 1, side, dtype=torch.float64)
    vertices = torch.cartesian_prod(steps, steps, steps[:1])
    return vertices, torch.cat([torch.stack([a, b, c], 1), torch.stack([a, c, d], 1)])


def messy():
    """A sheet (vertices 0 to 15) and, apart from it, each kind of face that has no area, and an unused vertex."""
    vertices, faces = sheet(4)
    line = torch.tensor([[2.1, 0.3, 0.7]], dtype=torch.float64) * torch.tensor([[1.0], [2.0], [4.0]])
    extra = torch.cat([line, line[:1].expand(3, 3) + 1, noise(6, 3)])
    bad = [[16, 17, 18], [19, 20, 21], [22, 23, 23], [22, 22, 22], [24, 25, 26], [24, 26, 25]]
    return torch.cat([vertices, extra]), torch.cat([faces, torch.tensor(bad)])


def with_gradients(function, *inputs):
    """The outputs, and the gradient at each input of a fixed random mix of them."""
    leaves = [value.detach().requires_grad_() for value in inputs]
    outputs = function(*leaves)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    mixes = [noise(*output.shape, seed=7 + k).to(output) for k, output in enumerate(outputs)]
    return [value.detach() for value in (*outputs, *torch.autograd.grad(outputs, leaves, mixes))]


def assert_alike(found, expected, tolerance):
    """Each tensor is within `tolerance` times the largest entry of its expected one."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        bound = tolerance * theirs.abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(ours.cpu().double(), theirs.cpu().double(), rtol=0, atol=bound)


@functools.cache
def _nanobind():
    """The flags that find its headers and Python's, and a folder with its compiled library."""
    root, folder = Path(pytest.importorskip("nanobind").source_dir()).parent, tempfile.TemporaryDirectory()
    includes = [
        f"-I{path}" for path in (root / "include", root / "ext/robin_map/include", sysconfig.get_path("include"))
    ]
    subprocess.run([*_CXX, *includes, "-c", root / "src/nb_combined.cpp"], cwd=folder.name, check=True)
    return includes, folder


def compile_kernels(source, file, *flags):
    """Builds a source file of a copy of csrc/ops as the module of `file`. Unoptimised is several times quicker."""
    on_gpu = file.stem.endswith("_cuda")
    if not shutil.which("c++") or (on_gpu and not shutil.which("nvcc")):
        pytest.skip("there is no compiler")
    (includes, folder), code = _nanobind(), file.with_suffix(".o")
    command = ["nvcc", "-std=c++17", "-arch=sm_75", "-Xcompiler=-fPIC"] if on_gpu else [*_CXX, "-xc++"]
    settings = [*includes, f"-I{source.parents[1]}", f"-DFITMESH_MODULE={file.stem}", *flags]
    subprocess.run([*command, *settings, "-c", source, "-o", code], check=True)
    subprocess.run([command[0], "-shared", code, Path(folder.name, "nb_combined.o"), *_LINK, "-o", file], check=True)
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return Library(module)
