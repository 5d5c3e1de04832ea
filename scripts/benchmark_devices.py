"""Times whole fits of 13,000 to a million vertices on the CPU and on a GPU. Exits with 1 if the two disagree.

python scripts/benchmark_devices.py [--devices cpu cuda] [--halvings 0 1 2 3]
"""

from __future__ import annotations

import argparse
import sys
import time

import numpy as np
import torch
from examples import fox

from fitmesh.geometry.edges import Edges
from fitmesh.geometry.shape import Shape
from fitmesh.registration.options import parse_options
from fitmesh.registration.pipeline import register
from fitmesh.registration.preprocess.source import prepare_template
from fitmesh.registration.records import Fit, Regions

POSE, AGREEMENT = "waving", 0.01  # The second is in % of the diagonal.


def refined(count: int, halvings: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fox at rest and posed, and its faces, with each edge halved so many times."""
    rest, faces = fox.mesh(count, seed)
    both = np.hstack([rest, fox.posed(rest, POSE)])
    for _ in range(halvings):
        ends, sides = Edges.of(faces).ends.astype(np.int64), np.sort([faces, np.roll(faces, -1, 1)], axis=0)
        middles = len(both) + np.searchsorted(ends @ [len(both), 1], sides[0].astype(np.int64) * len(both) + sides[1])
        corners = np.stack([faces, middles, np.roll(middles, 1, 1)], 2).reshape(-1, 3)
        both, faces = np.vstack([both, both[ends].mean(1)]), np.vstack([corners, middles])
    return both[:, :3], both[:, 3:], faces


def timed(source: Shape, target: Shape, device: str) -> tuple[float, Fit]:
    began, options = time.perf_counter(), parse_options({"device": device})
    fit = register(prepare_template(source, Regions(), options), target, None, options)
    return time.perf_counter() - began, fit


def distance(vertices: np.ndarray, truth: np.ndarray) -> float:
    return float(100 * np.linalg.norm(vertices - truth, axis=1).mean() / np.linalg.norm(np.ptp(truth, axis=0)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--halvings", nargs="+", type=int, default=[0, 1, 2, 3], help="each makes 4 times the vertices")
    arguments = parser.parse_args()
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{card}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Vertices | Device | Fit | Search | Coarse | Fine | Error | From the first device |\n" + "|---" * 8 + "|")
    for device in arguments.devices:  # Loading the kernels is not part of a fit.
        timed(*[Shape(*fox.mesh(500))] * 2, device)
    agrees = True
    for halvings in arguments.halvings:
        count = 15_625 if halvings else 13_000
        rest, truth, faces = refined(count, halvings, seed=0)
        target = Shape(*refined(count, halvings, seed=1)[1:])
        runs = [timed(Shape(rest, faces), target, device) for device in arguments.devices]
        for device, (seconds, fit) in zip(arguments.devices, runs):
            stages, apart = fit.report["timings"], distance(fit.vertices, runs[0][1].vertices)
            agrees &= apart < AGREEMENT
            print(
                f"| {len(rest):,} | {device} | {seconds:.2f} s | {stages['start']:.2f} s | {stages['coarse']:.2f} s "
                f"| {stages['fine']:.2f} s | {distance(fit.vertices, truth):.3f} | {apart:.4f} |"
            )
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
