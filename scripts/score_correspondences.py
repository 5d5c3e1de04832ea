"""Scores fit-mesh on a correspondence benchmark in the usual layout: meshes, and a .vts file for each.

    python scripts/score_correspondences.py FAUST_r --match 'tr_reg_0[89]'

Line i of every .vts file names the vertex, counted from 1, that is point i of the collection. A mesh and its .vts file
have the same stem, and may lie anywhere under the folder. The error is the mean distance along the target's edges from
the vertex that was found to the true one, times 100, over the root of the target's area.
"""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np
import trimesh
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from fitmesh.api import Fitter
from fitmesh.io.meshes import read_file

MESH_SUFFIXES = (".off", ".obj", ".ply")
WRONG, RIGHT = 8, 3  # The errors beyond which a verdict is judged.

Marked = tuple[trimesh.Trimesh, np.ndarray]  # A mesh, and the vertex of each of the collection's points.


def collection(folder: Path, pattern: str) -> dict[str, Marked]:
    lists = {path.stem: path for path in folder.rglob("*.vts")}
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in MESH_SUFFIXES and path.stem in lists and re.search(pattern, path.stem):
            shape, points = read_file(path).shape, np.loadtxt(lists[path.stem], ndmin=2)[:, 0].astype(int) - 1
            if points.min() < 0 or points.max() >= len(shape.vertices):
                raise SystemExit(f"{lists[path.stem]}: its numbers must lie from 1 to {len(shape.vertices)}.")
            found[path.stem] = trimesh.Trimesh(shape.vertices, shape.faces, process=False), points
    if len(found) < 2:
        raise SystemExit(f"{folder}: fewer than two meshes have a .vts file of their own name.")
    if len({len(points) for _, points in found.values()}) > 1:
        raise SystemExit(f"{folder}: the .vts files differ in length. Choose one class of shapes with --match.")
    return found


def geodesic_error(target: trimesh.Trimesh, true: np.ndarray, fitted: np.ndarray) -> float:
    """`fitted` holds the places that were found for the `true` vertices."""
    found, count = KDTree(target.vertices).query(fitted)[1], len(target.vertices)
    graph = coo_matrix((target.edges_unique_length + 1e-12, target.edges_unique.T), (count, count)).tocsr()
    along = dijkstra(graph, directed=False, indices=true)[np.arange(len(true)), found]
    straight = np.linalg.norm(target.vertices[true] - target.vertices[found], axis=1)
    return float(100 * np.where(np.isfinite(along), along, straight).mean() / target.area**0.5)


def scores(shapes: dict[str, Marked], pairs: int, points: int, turn: bool) -> Iterator[tuple[float, bool]]:
    """The error of each pair, and whether its fit said `poor`."""
    random, every = np.random.default_rng(0), list(permutations(shapes, 2))
    for number in np.sort(random.permutation(len(every))[:pairs]):
        (source, here), (target, there) = (shapes[name] for name in every[number])
        picks = random.permutation(len(here))[:points]
        rotation = Rotation.random(random_state=int(number)) if turn else Rotation.identity()
        began = time.perf_counter()
        fit = Fitter(source).fit((rotation.apply(np.array(target.vertices)), target.faces))
        seconds, status = time.perf_counter() - began, fit.report["status"]
        error = geodesic_error(target, there[picks], rotation.inv().apply(fit.vertices[here[picks]]))
        print(f"{' onto '.join(every[number]):60} {error:6.2f} {status:4} {seconds:5.1f} s", flush=True)
        yield error, status == "poor"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--match", default="", help="only the meshes whose names match this regular expression")
    parser.add_argument("--pairs", type=int, default=400, help="at most this many ordered pairs, drawn at random")
    parser.add_argument("--points", type=int, default=300, help="measure at most this many points of each pair")
    parser.add_argument("--turn", action="store_true", help="turn each target at random")
    args = parser.parse_args(arguments)
    rows = scores(collection(args.folder, args.match), args.pairs, args.points, args.turn)
    errors, poor = map(np.array, zip(*rows))
    print(f"mean {errors.mean():.2f}, median {np.median(errors):.2f}, over {len(errors)} pairs")
    for kind, chosen in ("wrong", errors > WRONG), ("right", errors < RIGHT):
        print(f"poor on {poor[chosen].sum()} of {chosen.sum()} {kind} fits")


if __name__ == "__main__":
    main()
