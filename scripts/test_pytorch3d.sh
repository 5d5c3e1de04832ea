#!/usr/bin/env bash
# Builds an environment with the real PyTorch3D, installs fit-mesh into it, and runs the tests of the ops there.
# PyPI has no PyTorch3D that installs; conda-forge's comes with Python 3.9 and torch 2.0, our oldest versions.
#
#   scripts/test_pytorch3d.sh [FOLDER]      needs micromamba; a FOLDER keeps the environment for the next run
set -euo pipefail
environment=$(realpath -m "${1:-$(mktemp -d)/pytorch3d}")
[ $# -gt 0 ] || trap 'rm -rf "$(dirname "$environment")"' EXIT
cd "$(dirname "$0")/.."
unset PYTHONPATH FITMESH_COMPLETE  # This environment lacks the other packages, and its torch is too old for some tests.

if [ ! -x "$environment/bin/python" ]; then
  micromamba create -y -q -p "$environment" -c conda-forge python=3.9 "pytorch3d=0.7.4=cpu*" pip
fi
python=$environment/bin/python
# What is tested here is the old Python and torch, so the build may be a quick one.
"$python" -m pip install -q . pytest "numpy<2" -C cmake.define.FITMESH_CUDA=OFF -C cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O1
"$python" -c "import pytorch3d.loss"  # Fail here, or the tests would skip.
"$python" -m pytest tests/ops tests/energies/test_rigidity.py tests/energies/test_pytorch3d.py tests/io/test_objects.py
