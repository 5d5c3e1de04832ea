"""The runs of a batch or sweep as its summary sees them, and the measures that it shows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fitmesh.runs.run import METHOD

_WORST_FIRST = ("failed", "unfinished", "poor", "ok")


@dataclass(frozen=True)
class Row:
    name: str  # The run folder, from the summary's.
    source: str
    target: str
    labels: dict[str, str]  # Its value of each swept key.
    status: str  # ok, poor, failed or unfinished
    message: str  # Why it failed, or its warnings.
    report: dict[str, Any] | None = None  # None unless it has a result.
    method: int = METHOD

    @property
    def mirrored(self) -> bool:
        return bool(self.report and self.report["mirrored"])

    def badness(self) -> tuple[int, float]:
        """Sorts the worst first: by the misfit in a sweep, and else by the distance."""
        score = self.report.get("misfit", self.report["distance"]["mean"]) if self.report else 0.0
        return _WORST_FIRST.index(self.status), -score


@dataclass(frozen=True)
class Measure:
    column: str  # In summary.csv.
    title: str
    read: Callable[[dict[str, Any]], float | None]
    shown_times: float = 1.0  # 100 for a share that the page shows in per cent.
    on_page: bool = True

    def of(self, row: Row) -> float | None:
        return self.read(row.report) if row.report else None

    def shown(self, row: Row) -> float | None:
        value = self.of(row)
        return None if value is None else self.shown_times * value


def worst_pair(report: dict[str, Any]) -> dict[str, Any]:
    return max(report["landmarks"]["pairs"], key=lambda pair: pair["miss"], default={"name": "", "miss": None})


MANUAL = Measure("landmarks.manual_error", "From manual", lambda report: report["landmarks"].get("manual_error"))
MISFIT = Measure("misfit", "Misfit, %", lambda report: report.get("misfit"), 100)  # The summary adds it in a sweep.
MEASURES = (
    Measure("distance.mean", "Mean distance", lambda report: report["distance"]["mean"]),
    Measure("distance.p95", "95th percentile", lambda report: report["distance"]["p95"]),
    Measure("distance.max", "Largest distance", lambda report: report["distance"]["max"], on_page=False),
    Measure("stretch.mean", "Stretch, %", lambda report: report["stretch"]["mean"], 100),
    Measure("stretch.p95", "Stretch p95", lambda report: report["stretch"]["p95"], on_page=False),
    Measure("coverage.target", "Covered, %", lambda report: report["coverage"]["target"], 100),
    Measure("coverage.source", "Source covered", lambda report: report["coverage"]["source"], on_page=False),
    Measure("flipped_faces", "Flipped faces", lambda report: report["flipped_faces"]),
    Measure("scale", "Scale", lambda report: report["scale"], on_page=False),
    Measure("landmarks.count", "Landmarks", lambda report: report["landmarks"]["count"], on_page=False),
    Measure("landmarks.largest_miss", "Landmark miss", lambda report: worst_pair(report)["miss"]),
    Measure("seconds", "Seconds", lambda report: report["timings"]["total"]),
    Measure("confidence", "Confidence, %", lambda report: report["confidence"], 100),
    MANUAL,
    MISFIT,
)
