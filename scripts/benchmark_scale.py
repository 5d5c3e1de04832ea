"""How the time and memory of fitmesh.fit grow with the source and with the target. Exits with 1 if a goal is missed.

Each fit runs in a process of its own, from files. Time includes reading them. "Fit memory" is the peak less what the
process held after its imports and a tiny first fit.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from benchmark_devices import refined
from examples import fox

import fitmesh

MIB = 2**20


def measure(source: str, target: str, truth: str) -> None:
    fitmesh.fit(*[fox.mesh(500)] * 2)
    before, began = _peak(), time.perf_counter()
    result = fitmesh.fit(source, target)
    seconds, peak, true = time.perf_counter() - began, _peak(), np.load(truth)
    error = 100 * np.linalg.norm(result.vertices - true, axis=1).mean() / np.linalg.norm(np.ptp(true, axis=0))
    print(json.dumps({"seconds": seconds, "peak": peak, "memory": peak - before, "error": error}))


def _peak() -> int:
    status = Path("/proc/self/status")  # On Linux, getrusage would count the parent's peak too.
    if status.exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def run(folder: Path, vertices: int, halvings: int, points: int | None) -> dict[str, float]:
    """Onto a mesh of 13,000 vertices, or onto a noisy cloud of that mesh."""
    rest, truth, faces = refined(vertices // 4**halvings, halvings, seed=0)
    target = trimesh.Trimesh(*refined(13_000, 0, seed=1)[1:], process=False)
    if points:
        cloud = trimesh.sample.sample_surface(target, points, seed=0)[0]
        target = trimesh.PointCloud(cloud + np.random.default_rng(0).normal(0, 5e-4, cloud.shape))
    files = [str(folder / name) for name in ("source.ply", "target.ply", "truth.npy")]
    trimesh.Trimesh(rest, faces, process=False).export(files[0])
    target.export(files[1])
    np.save(files[2], truth)
    result = json.loads(subprocess.run([sys.executable, __file__, *files], check=True, stdout=subprocess.PIPE).stdout)
    print(
        f"{len(rest):>9,} vertices onto {len(target.vertices):>9,} {'points  ' if points else 'vertices'}"
        f" {result['seconds']:6.2f} s  peak {result['peak'] / MIB:5.0f} MiB"
        f"  fit memory {result['memory'] / MIB:5.0f} MiB  error {result['error']:.2f}",
        flush=True,
    )
    return result


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (13_000, 0, None), (130_000, 2, None), (1_000_000, 3, None), (13_000, 0, 30_000), (13_000, 0, 5_000_000)
        small, large, huge, sparse, dense = [run(Path(scratch), *size) for size in sizes]
    goals = {
        "time of 130,000 over 13,000 vertices": (large["seconds"] / small["seconds"], 12),
        "fit memory of 130,000 over 13,000 vertices": (large["memory"] / small["memory"], 12),
        "error of a million over 13,000 vertices": (huge["error"] / small["error"], 2),
        "time of 5 million over 30,000 points": (dense["seconds"] / sparse["seconds"], 5),
        "peak GiB at 5 million points": (dense["peak"] / 2**30, 2),
    }
    for name, (figure, most) in goals.items():
        print(f"{name}: {figure:.2f} (at most {most}){' MISSED' * (figure > most)}")
    return int(any(figure > most for figure, most in goals.values()))


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if sys.argv[1:] else main())
