"""Times fitmesh.fit beside trimesh's nricp_amberg and MeshMonk, on a suite of cases with true answers.

    pip install meshmonk rtree
    python scripts/benchmark_fit.py [SUITE] [--peer-tiers near,heads] [--peer-cases 2]

SUITE is a folder with a cases.csv whose columns are name, tier, source, target, landmarks and truth (an .npy of the
source's true positions). Without one, the cases are poses of the example fox. Exits with 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import csv
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
import trimesh
from examples import fox

import fitmesh
from fitmesh.geometry.shape import Shape
from fitmesh.io.formats import read_shape

FASTER_THAN = {"trimesh": 20, "MeshMonk": 5}
HARDEST_OVER_NEAR = 3


class Case(NamedTuple):
    tier: str
    source: Shape
    target: Shape
    landmarks: Path | None
    truth: np.ndarray


def suite_cases(folder: Path) -> Iterator[Case]:
    with open(folder / "cases.csv") as table:
        for row in csv.DictReader(table):
            source, target = (read_shape(folder / row[key]) for key in ("source", "target"))
            landmarks = folder / row["landmarks"] if row["landmarks"] else None
            yield Case(row["tier"], source, target, landmarks, np.load(folder / row["truth"]))


def fox_cases() -> Iterator[Case]:
    source, (points, faces) = Shape(*fox.mesh(13_000)), fox.mesh(13_000, seed=1)
    for tier, amount in ("near", 0.25), ("far", 1.0):
        for pose in "waving", "running":
            target = Shape(fox.posed(points, pose, amount), faces)
            yield Case(tier, source, target, None, fox.posed(source.vertices, pose, amount))


def ours(case: Case) -> np.ndarray:
    target = (case.target.vertices, case.target.faces) if len(case.target.faces) else case.target.vertices
    return fitmesh.fit((case.source.vertices, case.source.faces), target, case.landmarks).vertices


def scaled(case: Case, diagonal: float) -> tuple[trimesh.Trimesh, trimesh.Trimesh, float]:
    """The peers' defaults assume a size."""
    scale = diagonal / np.linalg.norm(np.ptp(case.source.vertices, axis=0))
    source, target = (trimesh.Trimesh(scale * s.vertices, s.faces, process=False) for s in (case.source, case.target))
    return source, target, scale


def amberg(case: Case) -> np.ndarray:
    source, target, scale = scaled(case, 1)
    return trimesh.registration.nricp_amberg(source, target) / scale


def monk(case: Case) -> np.ndarray:
    import meshmonk

    meshmonk.set_log_level("error")
    source, target, scale = scaled(case, 250)  # Millimetres on a face.
    return meshmonk.pyramid_register(source, target, rigid_params={}).aligned_vertices / scale


def timed(method: Callable[[Case], np.ndarray], case: Case) -> tuple[float, float]:
    """Seconds, and the mean error in % of the diagonal."""
    began = time.perf_counter()
    vertices = method(case)
    seconds = time.perf_counter() - began
    return seconds, 100 * np.linalg.norm(vertices - case.truth, axis=1).mean() / np.linalg.norm(
        np.ptp(case.truth, axis=0)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", type=Path)
    parser.add_argument("--peer-tiers", default="near,heads", help="the tiers on which the peers run too")
    parser.add_argument("--peer-cases", type=int, default=99, help="in each tier; a peer can take a minute on one")
    arguments = parser.parse_args()
    cases = list(suite_cases(arguments.suite) if arguments.suite else fox_cases())
    ours(cases[0])  # Imports are not part of a fit.
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    ratios: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for case in cases:
        results[case.tier].append(own := timed(ours, case))
        if case.tier in arguments.peer_tiers.split(",") and len(results[case.tier]) <= arguments.peer_cases:
            for name, method in ("trimesh", amberg), ("MeshMonk", monk):
                seconds, error = timed(method, case)
                ratios[case.tier, name].append((seconds, own[0]))
                print(
                    f"{case.tier}: {name} {seconds:.1f} s, error {error:.2f}; fit-mesh {own[0]:.2f} s, error {own[1]:.2f}",
                    flush=True,
                )

    means, misses = {tier: np.mean(values, axis=0) for tier, values in results.items()}, []
    for tier, (seconds, error) in means.items():
        print(f"{tier:10} {seconds:5.2f} s  error {error:.3f}")
    for (tier, name), times in ratios.items():
        ratio = np.divide(*np.sum(times, axis=0))
        print(f"{tier}: {ratio:.1f} times as fast as {name}")
        misses += [f"{tier} is not {FASTER_THAN[name]} times as fast as {name}"] * bool(ratio < FASTER_THAN[name])
    slowest = max(seconds for seconds, _ in means.values())
    ratio = slowest / means[cases[0].tier][0]
    print(f"The slowest tier takes {ratio:.1f} times as long as {cases[0].tier}.")
    misses += ["the slowest tier is too slow"] * bool(ratio > HARDEST_OVER_NEAR)
    print("; ".join(misses) or "All goals are met.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
