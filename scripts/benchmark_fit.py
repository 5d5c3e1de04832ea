"""Times fitmesh.fit beside trimesh's nricp_amberg and MeshMonk, on a suite of cases with true answers.

    pip install meshmonk rtree
    python scripts/benchmark_fit.py [SUITE] [--peer-tiers near,heads]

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
    arguments = parser.parse_args()
    cases = list(suite_cases(arguments.suite) if arguments.suite else fox_cases())
    ours(cases[0])  # Imports are not part of a fit.
    results: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for case in cases:
        peers = {"trimesh": amberg, "MeshMonk": monk} if case.tier in arguments.peer_tiers.split(",") else {}
        for name, method in {"fit-mesh": ours, **peers}.items():
            results[case.tier, name].append(timed(method, case))

    means, misses = {key: np.mean(values, axis=0) for key, values in results.items()}, []
    for (tier, name), (seconds, error) in means.items():
        ratio = seconds / means[tier, "fit-mesh"][0]
        print(f"{tier:10} {name:9} {seconds:6.2f} s  {ratio:5.1f} x  error {error:.3f}")
        misses += [f"{tier}: only {ratio:.1f} times as fast as {name}"] * bool(ratio < FASTER_THAN.get(name, 0))
    slowest = max(seconds for (_, name), (seconds, _) in means.items() if name == "fit-mesh")
    ratio = slowest / means[cases[0].tier, "fit-mesh"][0]
    print(f"The slowest tier takes {ratio:.1f} times as long as {cases[0].tier}.")
    misses += ["the slowest tier is too slow"] * bool(ratio > HARDEST_OVER_NEAR)
    print("; ".join(misses) or "All goals are met.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
