"""Chooses between the source and its mirror image, as for a left and a right bone."""

from __future__ import annotations

from fitmesh.geometry.samples import Samples
from fitmesh.geometry.similarity import reflection
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, beyond, clearly_below
from fitmesh.registration.initialization.landmark_outliers import initialize_without_outliers
from fitmesh.registration.initialization.principal_axes import principal_axes
from fitmesh.registration.initialization.scoring import least_cost, misfit
from fitmesh.registration.initialization.search import tried
from fitmesh.registration.parameters import FROM_AFAR
from fitmesh.registration.preprocess.pair import Pair


def initialize_either_hand(pair: Pair, mirror: bool | str) -> list[Candidate]:
    """The finalists, the winner first. Under `auto` the source as it is wins a tie, since it may be symmetric."""
    if mirror is True:
        return initialize_without_outliers(pair.mirrored())
    plain = initialize_without_outliers(pair)
    if mirror is False or len(pair.template.fixed):
        return plain
    mirrored = initialize_without_outliers(pair.mirrored())
    return mirrored if SEARCH.tie * mirrored[0].cost < plain[0].cost else plain


def fits_better_mirrored(winner: Candidate) -> bool:
    """Tries only the likeliest placement of the mirror image, so that ordinary fits pay little for the question."""
    pair = winner.last.scene.pair
    least = least_cost(pair.template, FROM_AFAR)
    needed = clearly_below(winner.first_cost, least)
    gain = winner.first_cost - needed
    # The mirror image can gain no more than it differs from the source, and a tie is no gain.
    if SEARCH.tie * needed > winner.first_cost or gain > _asymmetry(pair.source_samples, least):
        return False
    mirrored = pair.mirrored()
    hypothesis = next(iter((given if pair.landmarks or pair.prealigned else principal_axes)(mirrored, [])), None)
    if hypothesis is None:
        return False
    return tried(mirrored, hypothesis).cost < needed


def _asymmetry(source: Samples, least: float) -> float:
    """The misfit, beyond the least, of the source's reflection in the best of its principal planes."""
    misfits = [misfit(source.moved(reflection(axis, source.centre)), source) for axis in source.principal_axes.T]
    return beyond(min(misfits), least)
