"""The CPU time of whole fits and of their search for a start, on one thread.

    python scripts/benchmark_search.py [PAIRS] [--every 10] [--against OLDER]

PAIRS is a folder of your own, with a cases.csv whose columns `source` and `target` name meshes, or .npz files of
`vertices` and `faces`. Without one, the example fox is fitted to poses of itself. --against names the folder that holds
another build of the fitmesh package, as `pip install --no-deps --target OLDER .` makes it in another checkout. The two
then take turns, and the script exits with 1 if the goal is missed.
"""

from __future__ import annotations

import argparse
import csv
import multiprocessing
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

GOAL = 0.5  # Of the other build's time for a whole fit.


def read(path: Path) -> Any:
    """As `fit` takes a mesh or a cloud."""
    if path.suffix == ".npz":
        vertices, faces = (np.load(path)[key] for key in ("vertices", "faces"))
    else:
        shape = trimesh.load(path, process=False)
        vertices, faces = np.array(shape.vertices), np.array(getattr(shape, "faces", []))
    return (vertices, faces) if len(faces) else vertices


def pairs(folder: Path | None, every: int) -> Iterator[tuple[Any, Any]]:
    if folder is None:
        from examples import fox

        source, (points, faces) = fox.mesh(5_000), fox.mesh(5_000, seed=1)
        yield from ((source, (fox.posed(points, pose, 1.3), faces)) for pose in ("waving", "running", "sitting"))
        return
    with open(folder / "cases.csv") as table:
        for row in list(csv.DictReader(table))[::every]:
            yield read(folder / row["source"]), read(folder / row["target"])


class Build:
    """Finds fitmesh in one folder. An editable install has such a hook too, which would win over sys.path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "fitmesh":
            return None
        if spec := PathFinder.find_spec(name, path or [str(self.folder)]):
            return spec
        raise ModuleNotFoundError(f"The build in {self.folder} has no {name}.", name=name)


def use(folder: Path | None) -> None:
    warnings.simplefilter("ignore")  # The verdicts are not measured here.
    if folder:
        sys.meta_path.insert(0, Build(folder.resolve()))


def package() -> Path:
    import fitmesh

    return Path(fitmesh.__file__).resolve().parent


def timed(source: Any, target: Any) -> tuple[float, float]:
    """The CPU seconds of the fit, and of its search."""
    import fitmesh

    ends, began = {}, time.process_time()
    fitmesh.fit(source, target, threads=1, watch=lambda progress: ends.update({progress.stage: time.process_time()}))
    return time.process_time() - began, ends["start"] - ends["prepare"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", nargs="?", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take one in so many of the pairs")
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "fitmesh" / "__init__.py").is_file():
        parser.error(f"{arguments.against} holds no fitmesh package.")
    folders = [None, arguments.against] if arguments.against else [None]
    cases, context = list(pairs(arguments.pairs, arguments.every)), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        builds = [stack.enter_context(ProcessPoolExecutor(1, context, use, (path,))) for path in folders]
        packages = [build.submit(package).result() for build in builds]
        if len(set(packages)) < len(packages):
            parser.error(f"{arguments.against} holds this build. Name another.")
        # The first pair is fitted twice, since imports are not part of a fit.
        seconds = [[build.submit(timed, *case).result() for build in builds] for case in cases[:1] + cases]
    means = np.mean(seconds[1:], axis=0)
    for name, (whole, search) in zip(packages, means):
        print(f"{name}: {whole:.2f} CPU seconds a fit, {search:.2f} of them in the search, over {len(cases)} pairs")
    if not arguments.against:
        return 0
    ratio = means[0, 0] / means[1, 0]
    print(f"This build takes {ratio:.2f} times as long, and the goal is {GOAL}.")
    return int(ratio > GOAL)


if __name__ == "__main__":
    sys.exit(main())
