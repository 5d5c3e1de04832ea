#!/usr/bin/env bash
# Cross-compiles all native code for Windows and for Linux on arm64, and runs csrc/check under Wine and QEMU.
# Needs nanobind, micromamba (for Windows' Python), and Debian's g++-mingw-w64-x86-64-posix, wine, wine64,
# g++-aarch64-linux-gnu and qemu-user.
#
#   scripts/check_platforms.sh [FOLDER]      a FOLDER keeps the builds
set -euo pipefail
work=$(realpath -m "${1:-$(mktemp -d)}")
[ $# -gt 0 ] || trap 'rm -rf "$work"' EXIT
cd "$(dirname "$0")/.."
version=$(python -c "import sys; print('%d.%d' % sys.version_info[:2])")

build_parts() {
  local folder=$1
  shift
  cmake -S csrc -B "$folder" -G Ninja --log-level=WARNING -DFITMESH_CUDA=OFF -DPython_EXECUTABLE="$(command -v python)" "$@"
  cmake --build "$folder" | tail -n 30
}

# The parts that do not run here only have to compile and link, which is quicker with little optimisation.
build() {
  local name=$1
  shift
  build_parts "$work/$name" "-DFITMESH_PARTS=ops;check" "$@"
  build_parts "$work/$name-rest" "-DFITMESH_PARTS=fit;trials;visuals;io" -DCMAKE_CXX_FLAGS_RELEASE=-O0 "$@"
}

# This machine's Python headers serve, since both systems have 64-bit pointers and longs.
build arm64 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DPython_INCLUDE_DIR="$(python -c "import sysconfig; print(sysconfig.get_path('include'))")" \
  -DCMAKE_CXX_FLAGS="-Wno-psabi -idirafter /usr/include"
qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/arm64/check/check_baseline"

[ -d "$work/python" ] || micromamba create -y -q -p "$work/python" --platform win-64 -c conda-forge "python=$version"
build windows -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix \
  -DPython_INCLUDE_DIR="$work/python/include" -DPython_LIBRARY="$work/python/libs/python${version/./}.lib"
for level in baseline avx2; do
  WINEPREFIX=$work/wine WINEDEBUG=-all wine "$work/windows/check/check_$level.exe"
done
binding=$PWD/csrc/check/binding.py
(cd "$work/windows/ops" && WINEPREFIX=$work/wine WINEDEBUG=-all wine "$work/python/python.exe" "$binding" </dev/null 2>&1 | cat)
WINEPREFIX=$work/wine wineserver -w  # It still writes to its folder for a moment, which could then not be removed.
