#!/usr/bin/env bash
# On a machine with a GPU: builds the kernels, runs the parity tests under compute-sanitizer, and benchmarks the ops
# and whole fits against the CPU. It needs no network and installs nothing.
#
#   scripts/check_gpu.sh [build] [test] [benchmark]      all three by default
#
# Needs nvcc, CMake, and a Python with torch, NumPy, SciPy, PyYAML, threadpoolctl, nanobind and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
site=$PWD/build/gpu/site
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

build() {
  local code
  code=$(python -c 'import torch; print("sm_%d%d" % torch.cuda.get_device_capability() if torch.cuda.is_available() else "sm_90")')
  cmake -S csrc -B build/gpu/native -DFITMESH_CUDA=ON -DFITMESH_CUDA_CODE="$code" -DFITMESH_PARTS="ops;fit;trials" \
    -DPython_EXECUTABLE="$(command -v python)" >/dev/null
  cmake --build build/gpu/native --parallel "$(nproc)" >/dev/null
  rm -rf "$site" && mkdir -p "$site" && cp -r app/fitmesh "$site"
  cmake --install build/gpu/native --prefix "$site" >/dev/null
  python scripts/cuda_report.py
}

needs_gpu() { python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU.")'; }

test() {
  needs_gpu
  local tests=(python -m pytest -q -k cuda tests/ops tests/registration/test_{devices,trials}.py)
  "${tests[@]}"
  # Without its cache of blocks, PyTorch lets the sanitizer see where each tensor ends. Autograd's solvers add only time.
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --kernel-name kns=fitmesh \
    "${tests[@]}" -k "cuda and not adam and not lbfgs"
}

benchmark() {
  needs_gpu
  python scripts/benchmark_devices.py
  python scripts/benchmark_ops.py
}

(($#)) || set -- build test benchmark
for step in "$@"; do
  case $step in
    build | test | benchmark) "$step" ;;
    *) echo "The steps are build, test and benchmark, not $step." >&2 && exit 2 ;;
  esac
done
