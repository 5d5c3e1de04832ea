"""Says when a fit is probably wrong, why, where, and what to try."""

from __future__ import annotations

from fitmesh.registration.evaluation.metrics import Metrics, Place
from fitmesh.registration.initialization.hypothesis import SEARCH
from fitmesh.registration.initialization.scoring import SCORE

# The limits lie above what right fits reach; docs/benchmarks.md has the counts.
UNCOVERED = 0.04
BARE = 0.15
SCRAP = 0.2  # So small a part of the source fits somewhere, whatever it shows.
UNLIKE = 0.017  # Beyond the cost of a perfect fit, where the whole source is covered.
NOTABLE = 0.02  # A part in doubt is named from this share of the source on.


def faults(metrics: Metrics) -> list[str]:
    """A sentence for each reason to call the fit poor: the hard faults, and then a low confidence."""
    m, used = metrics, metrics.used_landmarks
    unmet = int((m.landmark_misses[used] > SCORE.off).sum())
    unmet += int((~used).sum()) if (~used).sum() > len(used) / 3 else 0
    unlike = UNLIKE * m.source_covered**SCORE.part  # A small part of anything fits somewhere fairly well.
    checks = [
        (
            m.better_mirrored,
            "The source's mirror image fits clearly better, as a left bone's would on a right one. Set mirror=true, or "
            "mirror=auto for a batch with both kinds.",
        ),
        (
            m.better_unguided,
            "The source fits clearly better without the landmarks. Check their order, their names and their units.",
        ),
        (
            m.cost > m.least_cost + unlike and not m.better_unguided,
            "The target does not look like the source in any pose. Check that these are the right files, and crop "
            "away what does not belong to the subject.",
        ),
        (
            unmet > 0,
            f"The fit misses {unmet} of {len(used)} landmarks. Check their order, their names and their units.",
        ),
        (
            m.unexplained.share > UNCOVERED,
            f"The fit leaves {m.unexplained.share:.0%} of the target uncovered, {_near(m.unexplained)}. Crop what the "
            f"source lacks, or lower rigidity.weight. {_landmarks(m.unexplained)}",
        ),
        (
            m.bare.share > BARE,
            f"{m.bare.share:.0%} of the source lies off the target, {_near(m.bare)}. List parts that the target lacks "
            f"in regions.ignore. {_landmarks(m.bare)}",
        ),
        (
            m.source_covered < SCRAP,
            f"The target covers only {m.source_covered:.0%} of the source, so the rest is a guess. Check that these "
            "are the right files, or list what was not scanned in regions.ignore.",
        ),
        (
            m.rival < m.cost + (SEARCH.tie - 1) * m.least_cost,
            "Another, different placement scored nearly as well, so this one may be the wrong way round. Line the two "
            f"up roughly and set align=none. {_landmarks(m.doubted)}",
        ),
        (m.signs.confidence < 0.5, _low_confidence(m)),
    ]
    return [sentence.strip() for failed, sentence in checks if failed]


def remarks(metrics: Metrics) -> list[str]:
    """For a fit that is probably right as a whole."""
    part = metrics.doubted
    sentence = f"{part.share:.0%} of the source is in doubt, {_near(part)}. {_landmarks(part)}"
    return [sentence.strip()] if part.share > NOTABLE else []


def _low_confidence(m: Metrics) -> str:
    signs, where = m.signs, _near(m.doubted)
    causes = {
        signs.strain: f"The source had to stretch and twist a lot, so parts may lie in the wrong place, as {where}.",
        signs.folding: f"{m.flipped} faces folded over, so a part may lie in the wrong place, {where}.",
        signs.disagreement: f"Answers that scored nearly as well put a part elsewhere, {where}.",
    }
    return f"{causes[max(causes)]} {_landmarks(m.doubted) or 'Use a source that is more like the target.'}"


def _near(place: Place) -> str:
    return f"around source vertex {place.vertex}, at ({', '.join(f'{value:.4g}' for value in place.point)})"


def _landmarks(place: Place) -> str:
    return "" if place.has_landmark else "A landmark there may mend it (fit-mesh pick)."
