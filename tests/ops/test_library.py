import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import cuda_report
import pytest
import torch

from fitmesh.ops import library
from ops_samples import CSRC


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="reads x86 flags from /proc")
def test_the_best_level_that_the_cpu_has_is_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    best = "avx512" if {"avx512f", "avx512vl", "avx512dq"} <= flags else "avx2" if "avx2" in flags else "baseline"
    assert library.cpu_library().variant == best
    assert all(library.locate(f"ops.{level}.so") for level in library.LEVELS)


@pytest.mark.parametrize(
    ("kernel", "sizes", "cause"),
    [("closest_rotation", [18, 17], "too short"), ("closest_rotation", [18], "missing"), ("sort", [18], "no kernel")],
)
def test_a_wrong_call_is_refused_before_it_touches_memory(kernel, sizes, cause):
    with pytest.raises(RuntimeError, match=cause):
        library.cpu_library().run(kernel, 1, 2, [torch.zeros(size) for size in sizes])


@pytest.mark.skipif(not library.locate("ops.cuda.so"), reason="the CUDA kernels were not built")
class TestCudaBuild:
    def test_nvcc_compiled_every_kernel_in_both_precisions_without_spills(self):
        found = cuda_report.read(library.locate("ops.cuda.so.log"))
        assert {(use.kernel, use.precision) for use in found} >= {
            (kernel, precision)
            for kernel in ("Svd3", "Svd3Backward", "ClosestRotation", "CornerGradient", "Rigidity")
            for precision in ("float32", "float64")
        }
        assert all(use.registers > 0 and use.spilled == 0 for use in found)

    def test_a_launch_that_fails_is_an_error(self):
        with pytest.raises(RuntimeError, match="launch failed: .*(driver|device)"):
            library.load("ops", "cuda").probe(9999)


@pytest.mark.skipif(not shutil.which("cmake"), reason="there is no cmake")
@pytest.mark.parametrize(("mode", "builds"), [("AUTO", True), ("ON", False)])
def test_a_failing_nvcc_stops_the_build_only_if_cuda_was_demanded(tmp_path, mode, builds):
    settings = {"NVCC": shutil.which("false"), "MODE": mode, "LIBRARY": tmp_path / "ops.cuda.so", "SOURCE": os.devnull}
    command = ["cmake", *(f"-D{name}={value}" for name, value in settings.items()), "-P", CSRC / "common/nvcc.cmake"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == builds and "nvcc failed" in result.stderr
