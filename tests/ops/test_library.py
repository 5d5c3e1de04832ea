import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import cuda_report
import numpy as np
import pytest
import torch

from fitmesh import ops
from fitmesh.geometry.devices import CPU
from fitmesh.native import library, threads
from fitmesh.ops.adjacency import fans_of
from ops_samples import CSRC


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="reads x86 flags from /proc")
def test_the_best_level_that_the_cpu_has_is_chosen():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    best = "avx512" if {"avx512f", "avx512vl", "avx512dq"} <= flags else "avx2" if "avx2" in flags else "baseline"
    assert library.cpu_library().variant == best
    assert all(library.locate("ops", level) for level in library.LEVELS)


class OnGpu(torch.Tensor):
    is_cpu, is_cuda = False, True

    def get_device(self):
        return 0


WRONG = {
    "another precision": (lambda R: R.double(), TypeError),
    "whole numbers": (lambda R: R.int(), TypeError),
    "another shape": (lambda R: R.view(6, 3), TypeError),
    "too few dimensions": (lambda R: R[0, 0], TypeError),
    "strides": (lambda R: R.mT, TypeError),
    "an array's strides": (lambda R: R.mT.numpy(), TypeError),
    "an array's precision": (lambda R: R.double().numpy(), TypeError),
    "a read-only array": (lambda R: np.frombuffer(bytes(72), np.float32).reshape(2, 3, 3), TypeError),
    "no memory": (lambda R: R.to("meta"), TypeError),
    "no array": (lambda R: R.tolist(), TypeError),
    "too short": (lambda R: R[:1], ValueError),
    "too long": (lambda R: R.repeat(2, 1, 1), ValueError),
    "another device": (lambda R: R.as_subclass(OnGpu), ValueError),
}


@pytest.mark.parametrize("variant", ["baseline", "emulated"])
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_array_is_refused_before_memory_is_touched(variant, fault):
    kernel, (spoil, error) = library.load("ops", variant).module.closest_rotation, WRONG[fault]
    A, R = torch.eye(3).repeat(2, 1, 1), torch.zeros(2, 3, 3)
    with pytest.raises(error, match="R"):
        kernel(A=A, R=spoil(R))
    assert not R.any()
    kernel(R=R.numpy(), A=A.requires_grad_())
    assert torch.equal(R, A)


@pytest.mark.parametrize("name", ["ops.baseline", "ops.emulated", "ops.setup", "fit.cpu", "fit.emulated"])
def test_no_kernel_takes_an_argument_by_position(name):
    functions = [value for value in vars(library.load(*name.split(".")).module).values() if callable(value)]
    signatures = [line for function in functions for line in function.__doc__.splitlines()]
    assert len(signatures) >= 5 and all(line.partition("(")[2].startswith(("*, ", ")")) for line in signatures)


def test_a_records_arrays_are_taken_by_name_and_checked():
    kernel, xyz = library.cpu_library().module.vertex_normals, torch.eye(3)
    offsets, wedges = fans_of(torch.tensor([[0, 1, 2]]), 3, xyz.device)
    given = {"xyz": xyz, "normals": torch.empty(3, 3), "per_length": torch.empty(3)}
    kernel(fans=SimpleNamespace(wedges=wedges, offsets=offsets), **given)
    torch.testing.assert_close(given["normals"], torch.full((3, 3), 3**-0.5))
    for fans in (offsets, wedges), SimpleNamespace(offsets=offsets), SimpleNamespace(wedges=offsets, offsets=wedges):
        with pytest.raises(TypeError):
            kernel(fans=fans, **given)


def test_a_fits_kernel_converts_its_inputs_but_never_writes_into_a_copy():
    given = {"vertices": np.eye(3), "corners": np.array([[0, 1, 2]]), "coefficients": CPU.empty_array(1, 3)}
    given |= {"normals": np.eye(3)[:1], "target_normals": np.eye(3)[1:2]}
    CPU.native.normal_residuals(**given, offsets=(offsets := CPU.empty_array(1, 3)))
    assert offsets.tolist() == [[0, 1, 0]]
    with pytest.raises(TypeError):
        CPU.native.normal_residuals(**given, offsets=np.empty((1, 3)))


def test_other_python_threads_run_during_a_kernel():
    A = torch.eye(3).repeat(300_000, 1, 1)
    R = np.zeros(A.shape, np.float32)
    worker = threading.Thread(target=library.load("ops", "emulated").module.closest_rotation, kwargs={"A": A, "R": R})
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add((R[0, 0, 0], R[-1, 0, 0]))
        time.sleep(0)
    assert (0, 1) in seen  # The emulation runs backwards, so this is a kernel that has begun and not ended.


@pytest.mark.skipif(sys.platform != "linux", reason="lists threads in /proc")
def test_the_ops_run_on_torchs_threads_and_start_none_of_their_own():
    before = torch.get_num_threads()
    torch.set_num_threads(9)  # More than any other test leaves in our pool.
    try:
        A = torch.rand(50_000, 3, 3).sin()
        running = set(os.listdir("/proc/self/task"))
        ops.closest_rotation(A)
        assert set(os.listdir("/proc/self/task")) <= running
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("asked", "count"), [("", 6), ("2", 2), ("3,1", 3), ("0", 6), ("64", 6), ("many", 6)])
def test_the_thread_count_is_torchs_or_without_it_that_of_the_environment(asked, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    assert threads.available() == torch.get_num_threads()
    monkeypatch.delitem(sys.modules, "torch")
    assert threads.available() == count


@pytest.mark.skipif(not library.locate("ops", "cuda"), reason="the CUDA kernels were not built")
class TestCudaBuild:
    def test_nvcc_compiled_every_kernel_in_both_precisions_without_spills(self):
        found = cuda_report.read(cuda_report.log_of("ops"))
        assert {(use.kernel, use.precision) for use in found} >= {
            (kernel, precision)
            for kernel in ("Svd3", "Svd3Backward", "ClosestRotation", "CornerGradient", "Rigidity")
            for precision in ("float32", "float64")
        }
        assert all(use.registers > 0 and use.spilled == 0 for use in found)

    @pytest.mark.parametrize("part", ["ops", "fit", "trials"])
    def test_a_launch_that_fails_is_an_error(self, part):
        with pytest.raises(RuntimeError, match="driver|device"):
            library.load(part, "cuda").module.probe(device=9999)

    @pytest.mark.parametrize("device", [-1, 0])
    def test_the_hosts_memory_is_refused(self, device):
        with pytest.raises(ValueError, match="device"):
            library.load("ops", "cuda").module.closest_rotation(A=torch.eye(3), R=torch.eye(3), device=device)


@pytest.mark.skipif(not shutil.which("cmake"), reason="there is no cmake")
@pytest.mark.parametrize(("mode", "builds"), [("AUTO", True), ("ON", False)])
def test_a_failing_nvcc_stops_the_build_only_if_cuda_was_demanded(tmp_path, mode, builds):
    settings = {"NVCC": shutil.which("false"), "MODE": mode, "SOURCE": os.devnull}
    settings |= {"LIBRARY": tmp_path / "_ops_cuda.so", "LOG": tmp_path / "_ops_cuda.log"}
    command = ["cmake", *(f"-D{name}={value}" for name, value in settings.items()), "-P", CSRC / "common/nvcc.cmake"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == builds and "nvcc failed" in result.stderr
