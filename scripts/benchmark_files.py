"""Times reading and writing large files, beside trimesh in the same run.

    python scripts/benchmark_files.py [small] [large] [cloud]

Exits with 1 if the 100 MB OBJ loads more slowly than in trimesh.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import trimesh

from fitmesh.geometry.samples import vertex_normals
from fitmesh.io.bundle import Bundle
from fitmesh.io.meshes import read_file, read_shape
from fitmesh.io.normals import carry_normals

CLOUD_POINTS = 5_000_000


def lines(form: str, rows: np.ndarray) -> str:
    return form * len(rows) % tuple(rows.ravel().tolist())


def write_torus(path: Path, side: int, shaded: bool) -> None:
    """side² vertices; if `shaded`, with texture coordinates and normals."""
    ring, step = np.divmod(np.arange(side * side), side)
    u, v = 2 * np.pi * ring / side, 2 * np.pi * step / side
    vertices = 100 * np.c_[(2 + np.cos(v)) * np.cos(u), (2 + np.cos(v)) * np.sin(u), np.sin(v)]
    a, b, c, d = ((ring + i) % side * side + (step + j) % side for i, j in ((0, 0), (1, 0), (1, 1), (0, 1)))
    faces = np.vstack([np.c_[a, b, c], np.c_[a, c, d]])
    with open(path, "w") as file:
        file.write(lines("v %.6f %.6f %.6f\n", vertices))
        if shaded:
            file.write(lines("vt %.6f %.6f\n", np.c_[ring, step] / side))
            file.write(lines("vn %.4f %.4f %.4f\n", vertex_normals(vertices, faces)))
        corner = " %d/%d/%d" if shaded else " %d"
        file.write(lines(f"f{3 * corner}\n", np.repeat(faces + 1, corner.count("%"), axis=1)))


def best_times(repeats: int, *jobs: Callable[[], object]) -> list[float]:
    """The jobs take turns, so that other load on the machine hits them alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat, job in np.ndindex(times.shape):
        began = time.perf_counter()
        jobs[job]()
        times[repeat, job] = time.perf_counter() - began
    return times.min(axis=0).tolist()


def time_mesh(folder: Path, side: int, shaded: bool, repeats: int) -> bool:
    path = folder / "torus.obj"
    write_torus(path, side, shaded)
    file = read_file(path)
    fitted = file.vertices + np.sin(file.vertices / 50)

    def write() -> None:
        (folder / "out.obj").write_bytes(file.encode(fitted, carry_normals(file, fitted), Bundle(folder, ())))

    ours, theirs, writing = best_times(
        repeats, lambda: read_file(path), lambda: trimesh.load(path, process=False), write
    )
    print(
        f"OBJ, {side * side:,} vertices{', vt and vn' * shaded}, {path.stat().st_size / 1e6:.1f} MB: "
        f"read {ours:.3f} s (trimesh {theirs:.3f} s, {theirs / ours:.1f} times), write {writing:.3f} s",
        flush=True,
    )
    return ours <= theirs


def peak_of_reading(path: Path) -> float:
    """The most megabytes that reading adds to a fresh process. Linux only."""

    def peak() -> float:
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    before = peak()
    read_shape(path)
    return peak() - before


def time_cloud(path: Path) -> None:
    points = np.random.default_rng(0).normal(size=(CLOUD_POINTS, 3)).astype("<f4")
    if path.suffix == ".xyz":
        path.write_text(lines("%.6f %.6f %.6f\n", points[: CLOUD_POINTS // 10]) * 10)
    else:
        rows = np.zeros(CLOUD_POINTS, [("position", "<f4", 3), ("normal", "<f4", 3), ("colour", "u1", 3)])
        rows["position"] = points
        names = [f"float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")] + [
            "uchar red",
            "uchar green",
            "uchar blue",
        ]
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {CLOUD_POINTS}\n"
        path.write_bytes((header + lines("property %s\n", np.array(names)) + "end_header\n").encode() + rows.tobytes())
    (seconds,) = best_times(3, lambda: read_shape(path))
    megabytes = path.stat().st_size / 1e6
    line = f"{path.suffix[1:].upper()} cloud, {CLOUD_POINTS:,} points, {megabytes:.0f} MB: read {seconds:.2f} s"
    if sys.platform == "linux":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            line += f", peak {pool.submit(peak_of_reading, path).result():.0f} MiB"
    print(line, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["small", "large", "cloud"])
    parts, holds = parser.parse_args().parts, True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for shaded in False, True:
            if "small" in parts:
                time_mesh(folder, 114, shaded, repeats=15)
            if "large" in parts:
                holds &= time_mesh(folder, 712 if shaded else 1115, shaded, repeats=2)
        for name in ("cloud.ply", "cloud.xyz") if "cloud" in parts else ():
            time_cloud(folder / name)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
