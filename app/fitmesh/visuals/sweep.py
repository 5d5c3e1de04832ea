"""Which value of a sweep won. Distance alone would choose the softest fit, however distorted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import numpy as np

from fitmesh.geometry.search import Tree
from fitmesh.geometry.surface import lengths
from fitmesh.io.keys import KEYS_OF_A_TARGET
from fitmesh.runs.run import Run
from fitmesh.visuals.scene import evenly
from fitmesh.visuals.summary_rows import MANUAL, MISFIT, Measure, Row

STRETCH_WEIGHT = 0.01  # An edge that is 1 % too long counts as a vertex that is 0.01 % of the size off the target.
_SAMPLES = 5000  # Of the target's points.
_TIE = 0.02  # A value that is within this share of the best is as good.


@dataclass(frozen=True)
class Contender:
    values: str  # Such as rigidity.weight=2.
    not_ok: int  # Of its runs.
    score: float  # Its mean measure; infinite without a result.


@dataclass(frozen=True)
class Ranking:
    measure: Measure
    targets: int
    contenders: list[Contender]  # The best first.

    @property
    def sentence(self) -> str:
        best, *others = self.contenders
        by = "the least mean distance from the manual landmarks" if self.measure is MANUAL else "the least misfit"
        if any(one.not_ok > best.not_ok and one.score < best.score for one in others):
            by += " of those with the most fits that are ok"
        ties = [one.values for one in others if one.not_ok == best.not_ok and one.score <= (1 + _TIE) * best.score]
        return f"{best.values} won, with {by}." + f" Within {_TIE:.0%} of it: {'; '.join(ties)}." * bool(ties)


def compete(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether runs with these sources and targets are tries at the same fits. A study's templates are not."""
    return len(set(pairs)) < len(pairs) or len({target for _, target in pairs}) == 1 < len(pairs)


def misfit(run: Run) -> float:
    """The mean distance as a share of the source's diagonal, plus the weighted mean stretch.

    The distance is taken in the direction that gives less. What only one shape has would else reward its collapse.
    """
    report, (used, faces) = run.fit.report, np.unique(run.source.faces, return_inverse=True)
    size, centre = report["scale"] * lengths(np.ptp(run.source.vertices[used], axis=0)), run.fit.vertices[used].mean(0)
    fitted, points = (run.fit.vertices[used] - centre) / size, run.target.vertices
    points = points[np.isfinite(points).all(axis=1)]
    points = (points[evenly(len(points), _SAMPLES)] - centre) / size
    back = lengths(Tree(fitted, fitted, faces.reshape(-1, 3)).nearest(points, points, 0.0).spots - points).mean()
    return float(min(report["distance"]["mean"] / size, back) + STRETCH_WEIGHT * report["stretch"]["mean"])


def ranking(rows: Sequence[Row]) -> Ranking | None:
    """Over the targets on which every combination of values was tried. None if there is nothing to compare."""
    runs: dict[str, dict[str, Row]] = {}
    for row in rows:
        swept = (f"{key}={value}" for key, value in row.labels.items() if key not in ("target", *KEYS_OF_A_TARGET))
        runs.setdefault(", ".join(swept), {})[row.target] = row
    tried = set.intersection(*map(set, runs.values()))
    results = [found for own in runs.values() if (found := {target for target in tried if own[target].report})]
    shared = set.intersection(*results) if results else set()
    done = [row for row in rows if row.report and row.target in shared]
    measure = next((one for one in (MANUAL, MISFIT) if all(one.of(row) is not None for row in done)), None)
    if len(runs) < 2 or not done or not measure:
        return None
    contenders = []
    for values, own in runs.items():
        scores = [score for target in shared if (score := measure.shown(own[target])) is not None]
        not_ok = sum(own[target].status != "ok" for target in tried)
        contenders.append(Contender(values, not_ok, mean(scores) if scores else np.inf))
    return Ranking(
        measure, len(shared), sorted(contenders, key=lambda one: (one.score == np.inf, one.not_ok, one.score))
    )
