"""Times fitmesh.fit beside trimesh's nricp_amberg and MeshMonk, on cases with true answers.

    pip install meshmonk rtree
    python scripts/benchmark_fit.py [CASES] [--match NAMES] [--peer-tiers near,heads] [--peer-cases 2]

CASES is a folder that make_cases.py wrote, or any with a cases.csv whose columns are name, tier, source, target,
landmarks and truth (an .npy of the source's true positions). Without one, the cases are poses of the example fox. Also
gives the errors, and how often the verdict is right. Exits with 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import csv
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
import trimesh
from examples import fox
from tqdm import tqdm

from fitmesh.api import Fitter
from fitmesh.geometry.shape import Shape
from fitmesh.io.meshes import read_shape

FASTER_THAN = {"trimesh": 60, "MeshMonk": 20}  # Over all the cases on which the peers run.
HARDEST_OVER_NEAR = 3
RIGHT, WRONG = 0.5, 3  # Errors below which a fit must not say poor, and above which 9 in 10 must.

Answer = tuple[np.ndarray, str]  # Vertices and status.


class Case(NamedTuple):
    tier: str
    source: Shape
    target: Shape
    landmarks: Path | None
    truth: np.ndarray


class Score(NamedTuple):
    seconds: float
    error: float  # The mean, in % of the diagonal.
    is_poor: bool


def suite_cases(folder: Path, pattern: str = "") -> Iterator[Case]:
    with open(folder / "cases.csv") as table:
        for row in (row for row in csv.DictReader(table) if re.search(pattern, row["name"])):
            source, target = (read_shape(folder / row[key]) for key in ("source", "target"))
            landmarks = folder / row["landmarks"] if row["landmarks"] else None
            yield Case(row["tier"], source, target, landmarks, np.load(folder / row["truth"]))


def fox_cases() -> Iterator[Case]:
    source, (points, faces) = Shape(*fox.mesh(13_000)), fox.mesh(13_000, seed=1)
    for tier, amount in ("near", 0.25), ("far", 1.0):
        for pose in "waving", "running":
            target = Shape(fox.posed(points, pose, amount), faces)
            yield Case(tier, source, target, None, fox.posed(source.vertices, pose, amount))


def ours(case: Case) -> Answer:
    target = (case.target.vertices, case.target.faces) if len(case.target.faces) else case.target.vertices
    result = Fitter((case.source.vertices, case.source.faces)).fit(target, case.landmarks)
    return result.vertices, result.report["status"]


def scaled(case: Case, diagonal: float) -> tuple[trimesh.Trimesh, trimesh.Trimesh, float]:
    """The peers' defaults assume a size."""
    scale = diagonal / np.linalg.norm(np.ptp(case.source.vertices, axis=0))
    source, target = (trimesh.Trimesh(scale * s.vertices, s.faces, process=False) for s in (case.source, case.target))
    return source, target, scale


def amberg(case: Case) -> Answer:
    source, target, scale = scaled(case, 1)
    return trimesh.registration.nricp_amberg(source, target) / scale, "ok"


def monk(case: Case) -> Answer:
    import meshmonk

    meshmonk.set_log_level("error")
    source, target, scale = scaled(case, 250)  # Millimetres on a face.
    return meshmonk.pyramid_register(source, target, rigid_params={}).aligned_vertices / scale, "ok"


def timed(method: Callable[[Case], Answer], case: Case) -> Score:
    began = time.perf_counter()
    vertices, status = method(case)
    seconds, diagonal = time.perf_counter() - began, np.linalg.norm(np.ptp(case.truth, axis=0))
    return Score(seconds, 100 * np.linalg.norm(vertices - case.truth, axis=1).mean() / diagonal, status == "poor")


def against_peers(runs: dict[tuple[str, str], list[tuple[Score, Score]]]) -> Iterator[str]:
    """Prints the comparison, and yields the goals that it misses; as do the next two."""
    pooled: dict[tuple[str, str], list[tuple[Score, Score]]] = defaultdict(list)
    for (_, name), scores in runs.items():
        pooled["all", name] += scores
    for (tier, name), scores in (runs | pooled).items():
        peer, own = (np.mean([score.seconds for score in side]) for side in zip(*scores))
        print(f"{tier}: {name} {peer:.1f} s, fit-mesh {own:.2f} s, {peer / own:.1f} times as fast")
        if (tier, name) in pooled and peer / own < FASTER_THAN[name]:
            yield f"fit-mesh is not {FASTER_THAN[name]} times as fast as {name}"


def by_tier(tiers: dict[str, list[Score]]) -> Iterator[str]:
    means = {}
    for tier, scores in tiers.items():
        seconds, errors, _ = np.array(scores).T
        means[tier] = seconds.mean()
        print(
            f"{tier:14} {seconds.mean():5.2f} s  error: mean {errors.mean():6.3f}, median {np.median(errors):6.3f},"
            f" above {WRONG} in {(errors > WRONG).sum()} of {len(errors)}"
        )
    first = next(iter(means))
    ratio = max(means.values()) / means[first]
    print(f"The slowest tier takes {ratio:.1f} times as long as {first}.")
    if ratio > HARDEST_OVER_NEAR:
        yield "the slowest tier is too slow"


def by_verdict(scores: list[Score]) -> Iterator[str]:
    wrong = [score.is_poor for score in scores if score.error > WRONG]
    right = [score.is_poor for score in scores if score.error < RIGHT]
    print(f"Said poor: {sum(wrong)} of {len(wrong)} fits above {WRONG}, {sum(right)} of {len(right)} below {RIGHT}.")
    if sum(wrong) < 0.9 * len(wrong) or any(right):
        yield "the verdict is wrong too often"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", metavar="CASES", type=Path)
    parser.add_argument("--match", default="", help="only the cases whose names match this regular expression")
    parser.add_argument("--peer-tiers", default="near,heads", help="the tiers on which the peers run too")
    parser.add_argument("--peer-cases", type=int, default=99, help="in each tier; a peer can take a minute on one")
    arguments = parser.parse_args()
    cases = list(suite_cases(arguments.suite, arguments.match) if arguments.suite else fox_cases())
    ours(cases[0])  # Imports are not part of a fit.
    tiers: dict[str, list[Score]] = defaultdict(list)
    runs: dict[tuple[str, str], list[tuple[Score, Score]]] = defaultdict(list)
    for case in tqdm(cases, disable=None):
        tiers[case.tier].append(own := timed(ours, case))
        if case.tier in arguments.peer_tiers.split(",") and len(tiers[case.tier]) <= arguments.peer_cases:
            for name, method in ("trimesh", amberg), ("MeshMonk", monk):
                runs[case.tier, name].append((timed(method, case), own))
    misses = [*by_tier(tiers), *against_peers(runs), *by_verdict(sum(tiers.values(), []))]
    print("; ".join(misses) or "All goals are met.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
