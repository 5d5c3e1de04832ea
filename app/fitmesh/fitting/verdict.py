"""Says when a fit is probably wrong, why, and what to try."""

from __future__ import annotations

from fitmesh.fitting.measures import Measures

UNEXPLAINED = 0.05


def faults(measures: Measures) -> list[str]:
    """A sentence for each reason to call the fit poor."""
    found = []
    if measures.unexplained > UNEXPLAINED:
        found.append(
            f"The fit leaves {measures.unexplained:.0%} of the target uncovered. Add landmarks on what it misses."
        )
    return found
