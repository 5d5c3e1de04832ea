"""Says how likely a fit is right; and if it is probably wrong, why, where, and what to try.

Each sign is a measure over the limit at which right and wrong fits part. The odds that the fit is wrong are the sum of
the signs' fourth powers, and the fit is poor when those are even. So the confidence and the status cannot disagree.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitmesh.registration.evaluation.confidence import TEMPERATURE
from fitmesh.registration.evaluation.metrics import Metrics, Place

NOTABLE = 0.02  # A part that is amiss in a fit that is probably right is named from this share on.


class Verdict(NamedTuple):
    confidence: float
    warnings: list[str]  # The likeliest cause first.

    @property
    def status(self) -> str:
        return "poor" if self.confidence < 0.5 else "ok"


def judged(metrics: Metrics, names: Sequence[str]) -> Verdict:
    """`names` are the landmarks'."""
    causes, effects = (
        sorted(((_odds(sign), sentence.strip()) for sign, sentence in signs), reverse=True)
        for signs in (_of_inputs(metrics, names), _of_the_fit(metrics))
    )
    odds = float(sum(part for part, _ in causes + effects))
    if odds <= 1:
        return Verdict(1 / (1 + odds), list(_remarks(metrics)))
    # A wrong input explains whatever else is amiss.
    named = [sentence for part, sentence in causes if part > 1]
    least = min(1, max(causes + effects)[0])
    return Verdict(1 / (1 + odds), named or [sentence for part, sentence in effects + causes if part >= least])


def with_sign(report: dict[str, Any], sign: float, sentence: str) -> dict[str, Any]:
    """A finished report with one more sign, which counts from 1 on."""
    if sign <= 1:
        return report
    confidence = 1 / (1 / (report["confidence"] or 1) + _odds(sign))
    warnings = [*report["warnings"], sentence] if report["status"] == "poor" else [sentence, *report["warnings"]]
    return report | {"status": "poor", "confidence": confidence, "warnings": warnings}


def _odds(sign: float) -> float:
    return min(sign, 30) ** 4


def _of_inputs(m: Metrics, names: Sequence[str]) -> Iterator[tuple[float, str]]:
    yield (
        np.exp(min(m.mirror_gain / TEMPERATURE, 20) / 4),
        "The source's mirror image fits clearly better, as a left bone's would on a right one. Leave out "
        "mirror=false, or set mirror=true.",
    )
    advice, used = "Check their order, their names and their units.", m.used_landmarks
    yield max(m.unguided_gain, 0) / 0.35, f"The source fits clearly better without the landmarks. {advice}"
    for one, other in m.swapped_landmarks:
        yield (
            1.2,
            f"Landmarks '{names[one]}' and '{names[other]}' seem to be swapped. The fit crosses over there.",
        )
    # A few that contradict the rest are left out, and named on their own.
    unmet = m.unmet_landmarks.sum()
    if m.unmet_landmarks[used].any() or (~used).sum() > len(used) / 3:
        yield 1 + unmet / len(used), f"The fit misses {unmet} of {len(used)} landmarks. {advice}"


def _of_the_fit(m: Metrics) -> Iterator[tuple[float, str]]:
    # A flat surface has no features to agree, and so counts as unlike, but only up to here.
    unlike, free, where = min(m.measures.curvature, 0.5), m.freedom**0.25, _near(m.doubted)
    mend = _landmarks(m.doubted)
    yield (
        m.disagreement / 0.022,
        f"Another placement scored nearly as well, and puts a part elsewhere, {where}. "
        + (mend if m.doubted.share < 0.5 else "Add three landmarks, or line the two up roughly and set align=none."),
    )
    # Strain alone is a pose, and unlike features alone are another species.
    yield (
        max(free * m.strain * unlike / 0.21, m.astray / 0.33),
        "The target does not look like the source in any pose that was found. Check that these are the right files, "
        f"and crop away what does not belong to the subject. It is most in doubt {where}. {mend}",
    )
    yield (
        free * m.measures.tearing / 0.012,
        f"The source passes from one part of the target over to another, {_near(m.costliest)}. "
        + _landmarks(m.costliest),
    )
    yield (
        free * m.flipped_share / 0.03,
        f"{m.flipped} faces folded over, so a part may be misplaced, {_near(m.folded)}. {_landmarks(m.folded)}",
    )
    # Where the features agree, what is left over is likelier a collar than a limb.
    yield max((unlike / 0.3) ** 2, 0.35) * m.unexplained.share / 0.06, _uncovered(m)
    yield (
        m.bare.share / 0.15,
        f"{m.bare.share:.0%} of the source lies off the target, {_near(m.bare)}. List parts that the target lacks in "
        f"regions.ignore. {_landmarks(m.bare)}",
    )
    yield (
        (1 / max(m.source_covered, 1e-3) - 1) / 4,
        f"The target covers only {m.source_covered:.0%} of the source, so the rest is a guess. Check that these are "
        "the right files, or list what was not scanned in regions.ignore.",
    )


def _remarks(m: Metrics) -> Iterator[str]:
    if m.doubted.share > NOTABLE:
        yield f"{m.doubted.share:.0%} of the source is in doubt, {_near(m.doubted)}. {_landmarks(m.doubted)}".strip()
    if m.unexplained.share > NOTABLE:
        yield _uncovered(m).strip()


def _uncovered(m: Metrics) -> str:
    return (
        f"The fit leaves {m.unexplained.share:.0%} of the target uncovered, {_near(m.unexplained)}. If the source has "
        f"that part, lower rigidity.weight. {_landmarks(m.unexplained)}"
    )


def _near(place: Place) -> str:
    return f"around source vertex {place.vertex}, at ({', '.join(f'{value + 0.0:.15g}' for value in place.point)})"


def _landmarks(place: Place) -> str:
    return "" if place.has_landmark else "A landmark there may mend it (fit-mesh pick)."
