"""The one score by which candidates are compared.

It is a weighted sum of logarithms, so a difference in cost means the same for shapes that are alike and unlike.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.registration.parameters import MISSED, SMALL, Resolution
from fitmesh.registration.preprocess.subjects import PIECES
from fitmesh.registration.state import Registration, Scene
from fitmesh.registration.trials.batching import Trial, alone
from fitmesh.registration.trials.misfits import Misfits, misfits


class Measures(NamedTuple):
    misfit: float  # Of normals and distances, in both directions.
    curvature: float  # The difference, as a share of the contrast: 0 for the same features, and 1 for unrelated ones.
    strain: float  # With a share of the misfit, since a graph trades one for the other.
    tearing: float


WEIGHTS, FLOORS = Measures(0.42, 0.33, 0.17, 0.14), Measures(0.02, 0.01, 0.01, 0.003)
TRADE = 0.4  # That share of the misfit.
TORN, CHANCE = 0.003, 0.6  # A candidate is torn from this tearing on, and agrees by chance from this curvature measure.
FUSED = 0.03  # The target has fused parts if this share of the source is buried.
OVERLAP = 1.5  # The weight of the overlap's logarithm, times the square of the curvature measure.
OUTLINE, COPY = 0.25, 0.15  # What open surfaces pay at most for not covering each other, and what an exact copy gains.
CLUTTER, CUT = 0.5, 0.05  # What it costs to take all of the scan for clutter, and flat caps for cuts.
SPARE, LIMB = 3.0, 0.12  # What pieces of up to that share add, times the share of the source without a partner.
LANDMARK, PRIOR = 0.1, 0.15  # What a missed landmark costs, and what staying in the user's place gains.
IN_PLACE = 0.05  # That gain fades over this distance. Two files often agree more loosely by chance, back to front too.


@dataclass(frozen=True)
class Score:
    measures: Measures
    astray: float  # The share of either surface that misfits grossly.
    unexplained_tearing: float  # Without the target's, if it has fused parts that a right fit parts.
    shapes: float  # The cost of the measures and the overlap,
    cost: float  # and that with the landmarks and the prior.
    at_nodes: np.ndarray  # How the measures' cost is spread over the smallest graph's nodes,
    at_cells: np.ndarray  # and over the target's cells.
    landed: np.ndarray  # The node that lies on each of those cells.

    @property
    def is_torn(self) -> bool:
        return self.measures.tearing > TORN

    @property
    def is_chance(self) -> bool:
        return self.measures.curvature > CHANCE


def score(registration: Registration, resolution: Resolution) -> Score:
    return alone(scored(registration, resolution))


def scored(registration: Registration, resolution: Resolution) -> Trial[Score]:
    scene, deformation = registration.scene, cast(GraphDeformation, registration.deformation)
    source, target = yield from misfits(registration, resolution)
    own, other = (side.weights * side.misfits for side in (source, target))
    unlike, strains, misfit = source.weights * source.unlike, deformation.strains.gaps, (own.sum() + other.sum()) / 2
    tearing = source.tears.sum() + target.tears.sum()
    measures = Measures(*map(float, (misfit, unlike.sum(), strains.sum() + TRADE * misfit, tearing)))

    # The target's misfit is measured to samples, whose noise must not beat an exact copy.
    shapes = _cost(registration, measures, is_exact=own.sum() < 1e-3) + _colours(scene, source)
    misses = (registration.landmark_misses() / MISSED) ** 2
    cost = shapes + LANDMARK * (misses / (1 + misses)).sum() - _prior(registration)

    slopes, graph = Measures(*np.divide(WEIGHTS, np.add(measures, FLOORS))), scene.pair.template.graph(SMALL)
    nodes, cells, per_misfit = (
        graph.followed[:, 0],
        scene.pair.target.cells,
        (slopes.misfit + TRADE * slopes.strain) / 2,
    )
    local = per_misfit * own + slopes.curvature * unlike + slopes.tearing * source.tears
    at_nodes = np.bincount(nodes[source.numbers], local, len(graph.nodes))
    at_nodes += np.bincount(nodes[deformation.graph.seeds], slopes.strain * strains, len(graph.nodes))
    owners, landed = cells.owners[target.numbers], np.zeros(len(cells.seeds), int)
    at_cells = np.bincount(owners, per_misfit * other + slopes.tearing * target.tears, len(landed))
    landed[owners] = nodes[target.corners[:, 0]]
    astray = max(side.weights @ (side.misfits > 0.8) for side in (source, target))
    torn = source.tears.sum() if source.buried > FUSED else tearing  # In the cost, this would reward hiding a limb.
    cost = cost if cost < 1e9 else 1e9
    return Score(measures, float(astray), float(torn), float(shapes), float(cost), at_nodes, at_cells, landed)


def _cost(registration: Registration, measures: Measures, is_exact: bool) -> float:
    """A small overlap fits somewhere by chance, so it is believed only as far as its features agree.

    The target's share counts less: a source that lies wholly on it has all of its own features to explain.
    """
    pair, shares = registration.scene.pair, [max(overlap.share, 1e-9) for overlap in registration.overlap]
    cost = np.dot(WEIGHTS, np.log1p(np.divide(measures, FLOORS)))
    cost -= OVERLAP * measures.curvature**2 * np.log(shares[0] * max(shares) * shares[1] ** 0.2)
    if pair.template.is_open and pair.target.is_open:  # A spiral fits itself anywhere, but ends in only one place.
        cost += OUTLINE / (1 + pair.is_cut) * min((1 - np.prod(shares)) / 0.3, 1)  # An image ends anywhere.
    # A piece is cheap to give up only if the source has no part to spare for it, such as a limb that was not found.
    unmet = pair.target.share * registration.overlap[1].clutter
    cost += SPARE * min(unmet + pair.target.left_out.get(PIECES, 0), LIMB) * (1 - shares[0])
    cost += CLUTTER * (unmet + 1 - pair.target.share) + CUT * pair.is_cut
    return cost - COPY * (is_exact and min(shares) > 0.999)


def _colours(scene: Scene, source: Misfits) -> float:
    """A gain for the share of the target's colours that the source's explain. Unrelated ones gain next to nothing."""
    if scene.pair.colours is None:
        return 0.0
    weights, seen = source.weights, np.einsum("kc,kcd->kd", source.barycentric, scene.pair.colours[1][source.corners])
    sides = scene.pair.colours[0][source.numbers], seen
    own, other = (np.sqrt(weights)[:, None] * (side - weights @ side) for side in sides)
    correlation = max(np.vdot(own, other), 0) / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-6)
    return float(WEIGHTS.curvature / 2 * np.log(1 - 0.9 * correlation**2))


def _prior(registration: Registration) -> float:
    """For keeping the place, the attitude and the size that the user gave the source, or that the previous fit has."""
    pair, source = registration.scene.pair, registration.scene.pair.source_samples
    resized = min((abs(np.log(registration.target_scale / scale)) for scale in pair.unit_scales[:1]), default=np.inf)
    is_part = pair.may_be_part if pair.target.is_cut else pair.may_be_partial  # Size is no reason to cut a cloud.
    sized = PRIOR / 2 * is_part * np.exp(-((resized / 0.25) ** 2))
    if pair.is_mirrored and not pair.previous:
        return sized - pair.handicap
    if pair.previous:  # Its vertices may be other than the samples, if a cap has since been taken for a cut.
        source = pair.template.surface.part(pair.previous.corners[:, 0], pair.previous.weights)
    given = pair.as_given(pair.previous.goals) if pair.previous else source.points
    places = pair.as_given.after(registration.scene.placement.inverse())(
        registration.deformation.positions(source.numbers)
    )
    # NumPy is slow along a short last axis.
    sides = np.array([given.T, places.T], np.float32, order="C")
    arms = sides - (sides @ source.areas)[:, :, None]
    radii = np.sqrt((arms * arms).sum(1)) @ source.areas + 1e-20
    moves = np.array([sides[1] - sides[0], arms[1] * (radii[0] / radii[1]) - arms[0]])
    return sized + PRIOR * float(np.exp(-((np.sqrt((moves * moves).sum(1)) @ source.areas / IN_PLACE) ** 2)).mean())
