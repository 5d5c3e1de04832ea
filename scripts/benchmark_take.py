"""The CPU time of a tracked frame beside a fit from nothing, on generated takes. Exits with 1 if the goal is missed."""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np
from examples import actor, fox

from fitmesh.api import Fitter

AT_MOST = 0.5


def share(name: str, source: tuple[np.ndarray, np.ndarray], frames: list[Any], truth: Any = None) -> float:
    """`truth` holds the true positions in each frame but the first."""
    fitter = Fitter(source, visuals="none", threads=1)
    result = reference = fitter.fit(frames[0])
    seconds, found = [], []
    for frame in frames[1:]:
        began = time.process_time()
        result = fitter.fit(frame, start=result.vertices, reference=reference)
        between = time.process_time()
        Fitter(source, visuals="none", threads=1).fit(frame)
        seconds.append((between - began, time.process_time() - between))
        found.append(result.vertices)
    tracked, alone = np.median(seconds, axis=0)
    print(f"{name}: tracked {tracked:.2f} s, from nothing {alone:.2f} s: {tracked / alone:.2f} (at most {AT_MOST})")
    if truth is not None:
        misses = 100 * (np.array(found) - truth) / np.linalg.norm(np.ptp(source[0], axis=0))
        error, jitter = (np.linalg.norm(part, axis=-1).mean() for part in (misses, np.diff(misses, 2, axis=0)))
        print(f"{name}: error {error:.3f}, jitter {jitter:.3f}, in % of the diagonal")
    return float(tracked / alone)


def main() -> int:
    source, (vertices, faces), amounts = fox.mesh(13_000), fox.mesh(13_000, seed=1), np.linspace(0.5, 1, 6)
    poses = [(fox.posed(vertices, "running", amount), faces) for amount in amounts]
    truth = [fox.posed(source[0], "running", amount) for amount in amounts[1:]]
    scans = [actor.scan(*weights, seed=seed) for seed, weights in enumerate(actor.TAKE)]
    shares = share("A running fox", source, poses, truth), share("A face", actor.template(), scans)
    return int(max(shares) > AT_MOST)


if __name__ == "__main__":
    sys.exit(main())
