"""What each stage of a fit contributes: the error after it, and its share of the time.

    python scripts/benchmark_stages.py [CASES]

CASES is a folder that make_cases.py wrote. Without one, the cases are poses of the example fox. Exits with 1 if the
last stage raises the error of a tier.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from benchmark_fit import Case, fox_cases, suite_cases

from fitmesh.api import Fitter

STAGES = ("start", "coarse", "fine")


def staged(case: Case) -> tuple[list[float], dict[str, float]]:
    """The error of the best rigid placement and after each stage, in % of the diagonal, and the seconds."""
    target = (case.target.vertices, case.target.faces) if len(case.target.faces) else case.target.vertices
    last = {}
    result = Fitter((case.source.vertices, case.source.faces)).fit(
        target, case.landmarks, watch=lambda progress: last.update({progress.stage: progress.vertices})
    )
    percent = 100 / np.linalg.norm(np.ptp(case.truth, axis=0))
    shapes = [result.run.fit.placed, *(last[stage]() for stage in STAGES)]
    return [percent * np.linalg.norm(shape - case.truth, axis=1).mean() for shape in shapes], result.report["timings"]


def main() -> int:
    tiers: dict[str, list[list[float]]] = defaultdict(list)
    seconds: dict[str, float] = defaultdict(float)
    for case in suite_cases(Path(sys.argv[1])) if sys.argv[1:] else fox_cases():
        errors, timings = staged(case)
        tiers[case.tier].append(errors)
        for stage, taken in timings.items():
            seconds[stage] += taken
    means = np.array([np.mean(errors, 0) for errors in tiers.values()])
    print("| After |", " | ".join(tiers), "| Time |")
    for stage, row in zip(("rigid", *STAGES), means.T):
        share = f"{seconds[stage] / seconds['total']:.0%}" if stage in STAGES else ""
        print(f"| {stage} |", " | ".join(f"{error:.3f}" for error in row), f"| {share} |")
    return int((means[:, -1] > means[:, -2]).any())


if __name__ == "__main__":
    sys.exit(main())
