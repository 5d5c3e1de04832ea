"""A fragment that was closed by a hole filler passes for a whole, but a model knows that no whole has its shape."""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np

from fitmesh.geometry.caching import cached
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.initialization.placements import parts
from fitmesh.registration.initialization.search import Outcome, search
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.preprocess.subjects import _without
from fitmesh.registration.preprocess.target import Target
from fitmesh.registration.prior import FOREIGN, Posterior, in_the_model
from fitmesh.registration.records import ShapePrior
from fitmesh.registration.state import Registration

SUSPECT = 1.5  # From this departure on, a closed target is also tried as a fragment, which has to halve it.
ACROSS, MOST = 0.5, 0.08  # A filling's normals meet the source's at a cosine below this, and it has at most this share.
LACKING = 3.0  # The fragment lacks this many times its filling's area. Else the filling may be a deformity.
FILLING = "what closes a fragment"


class _Open(Target):
    @cached
    def is_open(self) -> bool:
        return True


def with_prior(
    pair: Pair, outcome: Outcome, prior: ShapePrior | None, mirror: bool | str
) -> tuple[Outcome, Registration, Posterior | None]:
    """The search's outcome, the registration to go on from, and what the model makes of the target."""
    whole = outcome, *in_the_model(outcome.finalists[0].last, prior)
    departure = _departure(whole[2])
    if departure < SUSPECT or pair.target.is_open or pair.prealigned:
        return whole
    filling = _filling(pair, mirror)
    if not 0 < (share := pair.target.surface.areas @ filling) < MOST:
        return whole
    outcome = search(pair.onto(_without(pair.target, filling, FILLING)), mirror)
    fragment = outcome, *in_the_model(outcome.finalists[0].last, prior)
    seen = fragment[1].overlap[0].share
    is_better = _departure(fragment[2]) < min(departure / 2, SUSPECT) and 1 - seen > LACKING * share * seen
    return fragment if is_better else whole


def _departure(posterior: Posterior | None) -> float:
    """At least that at which a model is refused, if it was."""
    return max(posterior.report.get("departure", 0.0), FOREIGN * (not posterior.report["used"])) if posterior else 0.0


def _filling(pair: Pair, mirror: bool | str) -> np.ndarray:
    """(N,) the target's points that lie across the source, where the target is best placed as a part of it."""
    hands = [pair.mirrored()] * bool(mirror) + [pair] * (mirror is not True)
    found = []
    for hand in hands:
        target = _Open(**{entry.name: getattr(hand.target, entry.name) for entry in fields(Target) if entry.init})
        for scene in (seed.scene for seed in parts(replace(hand, target=target))):
            nearest = Nearest.of(scene.surface, pair.template.surface, 0.0)
            found.append((scene.surface.areas @ nearest.distances / scene.placement.scale, nearest.cosines < ACROSS))
    return min(found, key=lambda one: one[0])[1]
