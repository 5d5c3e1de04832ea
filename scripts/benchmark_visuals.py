"""Measures what preview.png and report.html add to a run. Exits with 1 if that is more than a third.

python scripts/benchmark_visuals.py [--vertices 13000 130000 1000000] [--repeats 5]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import trimesh
from examples import fox

import fitmesh
from fitmesh.visuals.write import write_visuals

GOAL = 1 / 3
IMPORTS = """
import time, fitmesh.api
began = time.perf_counter()
import fitmesh.visuals.write, PIL.Image
PIL.Image.preinit()
print(time.perf_counter() - began)
"""


def best_times(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Seconds for each. They take turns, so that a busy moment harms all alike."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(repeats):
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - began)
    return best


def python(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def measure(count: int, repeats: int, folder: Path) -> bool:
    """Prints a row, and returns whether the goal is met."""
    source, target, output = folder / "source.ply", folder / "target.ply", folder / "run"
    trimesh.Trimesh(*fox.mesh(count), process=False).export(source)
    vertices, faces = fox.mesh(13_000, seed=1)
    trimesh.Trimesh(fox.posed(vertices, "waving"), faces, process=False).export(target)
    run = fitmesh.fit(source, target).run
    settings = f"source={source}", f"target={target}", f"output={output}", "visuals=none"
    runs = {
        "visuals": lambda: write_visuals(run, folder, "default"),
        "call": lambda: fitmesh.fit(source, target, output=output, visuals="none"),
        "command": lambda: python("-m", "fitmesh", *settings),
    }
    visuals, call, command = best_times(runs, repeats).values()
    imports = min(float(python("-c", IMPORTS)) for _ in range(repeats))
    shares = visuals / call, (visuals + imports) / command
    print(
        f"| {count:,} | {visuals:.2f} s | {imports:.2f} s | {shares[0]:.0%} of {call:.2f} s "
        f"| {shares[1]:.0%} of {command:.2f} s |",
        flush=True,
    )
    return max(shares) <= GOAL


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vertices", type=int, nargs="+", default=[5000, 13_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print("| Source vertices | Visuals | Their imports | Added to `fitmesh.fit` | Added to the command |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        met = [measure(count, arguments.repeats, Path(scratch)) for count in arguments.vertices]
    sys.exit(0 if all(met) else 1)
