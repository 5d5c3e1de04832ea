"""Follows a take from frame to frame, as docs/method.md describes.

A fit of the frame before has little way to go, so it does not slide, but its errors add up. A fit of the reference
frame slides with the pose, but has no memory. Each frame takes the first, and a little of the second.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitmesh.geometry.devices import on_host
from fitmesh.geometry.similarity import REFLECTION, Similarity, best_similarity
from fitmesh.geometry.surface import lengths, vertex_areas
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.evaluation.metrics import COVERED
from fitmesh.registration.icp import nonrigid_icp
from fitmesh.registration.initialization.hypothesis import POSED, Candidate, Hypothesis, decluttered, promoted, ranked
from fitmesh.registration.initialization.scoring import score
from fitmesh.registration.initialization.search import Outcome, search
from fitmesh.registration.lids import LEAST, with_lids, with_lids_of
from fitmesh.registration.options import Options
from fitmesh.registration.parameters import LARGE, MIDDLE, SMALL
from fitmesh.registration.preprocess.pair import Pair
from fitmesh.registration.preprocess.template import Template
from fitmesh.registration.records import Fit
from fitmesh.registration.stages import FOLLOWING, RESETTLED, TRACKING
from fitmesh.registration.state import Registration, Scene
from fitmesh.registration.terms import Settings
from fitmesh.registration.trials.batching import alone
from fitmesh.registration.trials.stages import staged

LEAK = 0.15  # Each frame forgets this share of the drift so far,
MODELLED = 0.8  # or this share if blendshapes pose the reference, which then slides little.
JUMP, LOST = 0.15, 0.005  # The track may be lost if a part has moved this far, or this much less is covered.
ELSEWHERE, MARGIN = 0.01, 0.03  # The search then takes over if its winner lies this far off, and costs this much less.


@dataclass(frozen=True, eq=False)
class Reference:
    """The fit of one frame, as the rest shape of all others."""

    fit: Fit
    in_file: np.ndarray  # (N,3) its positions, laid on the source's
    template: Template

    @classmethod
    def of(cls, template: Template, fit: Fit) -> Reference:
        mesh, fitted = template.mesh, REFLECTION(fit.vertices) if fit.report["mirrored"] else fit.vertices
        inner = fitted[template.members]
        in_file = mesh.frame.inverse()(_onto(template, inner)(fitted))
        return cls(fit, in_file, template.reshaped_as(in_file))

    def followed(self, previous: np.ndarray | None, options: Options, pair: Pair, _: bool | str) -> Outcome:
        """Stands in for the search, with the (N,3) fit of the frame before. A take keeps to one hand."""
        mirrored = bool(self.fit.report["mirrored"])
        if previous is None:
            return search(pair, mirrored)
        hands = [one.mirrored() if mirrored else one for one in pair.alternatives()]
        found = {_anchored(hand, last): last for hand in hands for last in _followed(hand, previous, Settings(options))}
        best = ranked(found)[0]
        is_covered = _coverage(found[best]) > self.fit.report["coverage"]["target"] - LOST
        if _travel(found[best]) > JUMP or best.score.is_torn or not is_covered:
            outcome = search(pair, mirrored)
            winner = outcome.finalists[0]
            if winner.distance(best) > ELSEWHERE and winner.score.shapes < promoted(best).score.shapes - MARGIN:
                return outcome
        return Outcome([decluttered(best)], None, None)


def steadied(registration: Registration, has_model: bool) -> np.ndarray:
    """(N,3) its positions, or nearly those of the track if it has one."""
    scene, positions = registration.scene, on_host(registration.deformation.positions())
    if scene.track is None or scene.departure is not None:
        return positions
    leak = MODELLED if has_model else LEAK
    return np.asarray(leak * positions + (1 - leak) * scene.placement(scene.track))


def _followed(pair: Pair, previous: np.ndarray, settings: Settings) -> Iterator[Registration]:
    """With the frame before as the rest shape, for each side of the target that may be its outside."""
    template, points = pair.template, pair.target.frame(previous[pair.template.members])
    placement = _onto(template, points)
    before = template.reshaped(placement(points))
    for side in pair.sides:
        scene = Scene(replace(pair, template=before), placement, side, heeded=True)
        *_, last = alone(staged(Registration.of(scene, before.graph(SMALL).at_rest()), FOLLOWING))
        start = with_lids(last, LEAST) or last.with_(before.graph(LARGE).taking_over(last.deformation))
        *_, last = nonrigid_icp(start.outside_only(), TRACKING, settings)
        yield last


def _onto(template: Template, points: np.ndarray) -> Similarity:
    """Lays a fit on the template: by what is fixed, or else at the same area, which a pose does not change."""
    rest, weights = template.mesh.vertices, template.surface.areas
    if len(template.fixed):
        return best_similarity(points, rest, weights + 1e6 * np.isin(template.surface.numbers, template.fixed))
    own, other = (vertex_areas(shape, template.mesh.faces).sum() for shape in (rest, points))
    return best_similarity(points, rest, weights, float(own / max(other, 1e-300)) ** 0.5)


def _travel(last: Registration) -> float:
    return float(lengths(last.deformation.positions() - last.scene.pair.template.surface.points).max())


def _coverage(last: Registration) -> float:
    """Of the target, as the report measures it."""
    samples = last.scene.placed(last.scene.pair.target.samples(LARGE.samples))
    is_covered = Nearest.of(samples, last.deformation.surface(), 0.0).distances < COVERED + 3 * last.scene.noise
    return float(samples.areas @ is_covered / samples.areas.sum() * last.scene.pair.target.share)


def _anchored(pair: Pair, followed: Registration) -> Candidate:
    """The reference frame's own graph, bent to the same place."""
    positions = followed.deformation.positions()
    template = with_lids_of(pair.template, positions)
    graph, scene = template.graph(MIDDLE), followed.scene
    scene = replace(
        scene, pair=replace(pair, template=template, previous=None), track=scene.placement.inverse()(positions)
    )
    samples, radius = graph.samples, (template.area / MIDDLE.nodes) ** 0.5
    bent = graph.through(samples.numbers, positions[samples.numbers], samples.areas, radius)
    steps = alone(staged(Registration(scene, bent, followed.overlap), RESETTLED))
    return Candidate(Hypothesis("the previous frame", scene, POSED), steps, score(steps[-1], MIDDLE))
