"""Follows docs/ops/adding-an-op.md to the letter, on a copy of csrc."""

import re
import shutil
from pathlib import Path

import pytest
import torch

from fitmesh.native import library
from ops_samples import CSRC, compile_kernels, needs_gpu

PAGE = (Path(__file__).parents[2] / "docs/ops/adding-an-op.md").read_text()
HEADER, INCLUDE, ENTRIES = re.findall(r"```cpp\n(.*?)```", PAGE, re.DOTALL)
MODULE, TESTS = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    ops = shutil.copytree(CSRC, tmp_path_factory.mktemp("op") / "csrc") / "ops"
    (ops / "determinant.h").write_text(HEADER)
    table = (ops / "kernels.h").read_text().replace("#include", INCLUDE + "#include", 1)
    # The page adds its entries to the table. Here they replace the others, which saves most of the compile time.
    (ops / "kernels.h").write_text(re.sub(r"(  bind\(module, [^;]*;\n)+", ENTRIES, table))
    return ops


@pytest.fixture(scope="module")
def page():
    names = {}
    exec(MODULE, names)
    exec(TESTS.replace("from fitmesh.ops.determinant import determinant\n", ""), names)
    return names


@pytest.mark.parametrize("variant", ["baseline", "emulated", pytest.param("cuda", marks=needs_gpu)])
def test_the_pages_op_passes_the_pages_tests(sources, page, variant, tmp_path, monkeypatch):
    source = sources / ("cpu.cpp" if variant == "baseline" else "cuda.cu")
    kernels = compile_kernels(source, tmp_path / f"_page_{variant}.so", "-DFITMESH_VECTOR_BYTES=16")
    monkeypatch.setattr(library, "cuda_library" if variant == "cuda" else "cpu_library", lambda *_: kernels)
    device = torch.device("cuda" if variant == "cuda" else "cpu")
    for dtype in (torch.float32, torch.float64):
        page["test_determinant_equals_its_twin"](device, dtype)
    page["test_determinant_passes_gradcheck"](device)


def test_the_pages_op_compiles_with_nvcc(sources, tmp_path):
    assert compile_kernels(sources / "cuda.cu", tmp_path / "_page_cuda.so").module.determinant_backward
