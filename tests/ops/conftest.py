import pytest
import torch

from fitmesh.native import library
from ops_samples import CSRC, compile_kernels, needs_gpu

# "avx512_source" is the AVX-512 level's source, with its 64-byte packs, compiled for a CPU that lacks that level.
# "emulated" is the CUDA kernels on the host. "torch" is what a device without kernels runs.
STAND_INS = ["avx512_source"] * ("avx512" not in library.cpu_levels())
PATHS = [*library.LEVELS, *STAND_INS, "emulated", "torch", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture(scope="session")
def avx512_source(tmp_path_factory):
    file = tmp_path_factory.mktemp("kernels") / "_ops_wide.so"
    return compile_kernels(CSRC / "ops/cpu.cpp", file, "-DFITMESH_VECTOR_BYTES=64")


@pytest.fixture(params=PATHS)
def device(request, monkeypatch):
    """Runs a test once for each way that the ops can run, and gives the device for its tensors."""
    name = request.param
    if name == "cuda":
        assert library.cuda_library("ops", torch.device("cuda")), "There is a GPU, but its kernels do not load."
        return torch.device("cuda")
    if name in library.LEVELS and name not in library.cpu_levels():
        pytest.skip(f"this CPU has no {name}")
    if name == "avx512_source":
        kernels = request.getfixturevalue(name)
    else:
        kernels = None if name == "torch" else library.load("ops", name)
    monkeypatch.setattr(library, "cpu_library", lambda: kernels)
    return torch.device("cpu")


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param
