"""The one score by which candidates are compared.

It is a weighted sum of logarithms, so a difference in cost means the same for shapes that are alike and unlike.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.cells import Cells
from fitmesh.geometry.native import kernels
from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.overlap import Overlap, posterior
from fitmesh.registration.parameters import LARGE, MISSED, SMALL, TURN, Resolution
from fitmesh.registration.preprocess.subjects import PIECES
from fitmesh.registration.pullback import Pullback
from fitmesh.registration.state import Registration, Scene


class Measures(NamedTuple):
    misfit: float  # Of normals and distances, in both directions.
    curvature: float  # The difference, as a share of the contrast: 0 for the same features, and 1 for unrelated ones.
    strain: float  # With a share of the misfit, since a graph trades one for the other.
    tearing: float


WEIGHTS, FLOORS = Measures(0.42, 0.33, 0.17, 0.14), Measures(0.02, 0.01, 0.01, 0.003)
TRADE = 0.4  # That share of the misfit.
PLAIN = 0.01  # Curvatures that differ by less are no feature.
TORN, CHANCE = 0.003, 0.6  # A candidate is torn from this tearing on, and agrees by chance from this curvature measure.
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
    scene, deformation = registration.scene, cast(GraphDeformation, registration.deformation)
    template, cells, size = scene.pair.template, scene.pair.cells, deformation.scale()
    patches, dense = template.patches(resolution), template.patches(LARGE).samples
    pulled = Pullback.of(scene, patches.samples.at(*deformation.oriented(patches.samples.numbers)), TURN * size)
    target = scene.samples(resolution.samples, registration.overlap[1])
    back = Nearest.of(target, dense.at(*deformation.oriented(dense.numbers)), TURN * size)
    own, here = _misfits(pulled.source, pulled.target, pulled.found, registration.overlap[0], size)
    if scene.pair.target.is_cloud and scene.pair.target.is_open:
        # The back of a thin limb is in the same cell as its front, and its misfit would punish finding the limb.
        here = here * (dots(pulled.source.normals, pulled.target.normals) * 2 - 0.5).clip(1e-3, 1)
        here /= here.sum()
    other, there = _misfits(target, target.at(back.hits.spots, back.hits.normals), back, registration.overlap[1], size)

    rest = patches.at_rest
    bends = patches.curvature(pulled.target.at(pulled.target.points / size, pulled.target.normals))
    contrast = sum(here @ abs(side - here @ side) for side in (rest, bends)) + abs(here @ (bends - rest))
    unlike = (abs(bends - rest) + PLAIN) / (contrast + PLAIN)

    scale, strains = registration.target_scale, deformation.strains.gaps
    tears = _tearing(pulled.found, here, cells[0], cells[1], scale)
    # A right fit parts limbs that a scan has fused.
    is_sound = scene.pair.target.genus <= template.mesh.genus and not scene.pair.target.is_cloud
    parted = _tearing(back, there, cells[1], cells[0], 1 / scale) * is_sound
    misfit = (here @ own + there @ other) / 2
    measures = Measures(
        *map(float, (misfit, here @ unlike, strains.sum() + TRADE * misfit, tears.sum() + parted.sum()))
    )

    # The target's misfit is measured to samples, whose noise must not beat an exact copy.
    shapes = _cost(registration, measures, is_exact=here @ own < 1e-3) + _colours(scene, pulled, here)
    misses = (registration.landmark_misses() / MISSED) ** 2
    cost = shapes + LANDMARK * (misses / (1 + misses)).sum() - _prior(registration)

    slopes, graph = Measures(*np.divide(WEIGHTS, np.add(measures, FLOORS))), template.graph(SMALL)
    nodes, owners, per_misfit = (
        graph.followed[:, 0],
        cells[1].owners[target.numbers],
        slopes.misfit + TRADE * slopes.strain,
    )
    local = here * (per_misfit * own / 2 + slopes.curvature * unlike) + slopes.tearing * tears
    spots = nodes[np.r_[patches.samples.numbers, deformation.graph.seeds]]
    at_nodes = np.bincount(spots, np.r_[local, slopes.strain * strains], len(graph.nodes))
    at_cells = np.bincount(owners, per_misfit * there * other / 2 + slopes.tearing * parted, len(cells[1].seeds))
    landed = np.zeros(len(at_cells), int)
    landed[owners] = nodes[dense.numbers[back.corners[:, 0]]]
    astray, cost = max(here @ (own > 0.8), there @ (other > 0.8)), np.nan_to_num(cost, nan=1e9, posinf=1e9)
    return Score(measures, float(astray), float(shapes), float(cost), at_nodes, at_cells, landed)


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


def _misfits(
    own: Samples, met: Samples, found: Nearest, overlap: Overlap, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's, in units of difference in normals, and its share of the overlap."""
    offsets = (met.points - own.points) / (TURN * size)
    # Distance along the surface is only the spacing of the samples, unless it leads beyond a border.
    distances = np.where(found.rejected, lengths(offsets), dots(offsets, met.normals))
    # The overlap's cells are coarse. On its rim, a point's own distance says which side it is on.
    weights = own.areas * posterior(overlap.at(own), lengths(offsets)) + 1e-20
    return np.hypot(lengths(met.normals - own.normals), distances).clip(max=2), weights / weights.sum()


def _colours(scene: Scene, pulled: Pullback, weights: np.ndarray) -> float:
    """A gain for the share of the target's colours that the source's explain. Unrelated ones gain next to nothing."""
    if scene.pair.colours is None:
        return 0.0
    sides = scene.pair.colours[0][pulled.source.numbers], pulled.values(scene.pair.colours[1])
    own, other = (np.sqrt(weights)[:, None] * (side - weights @ side) for side in sides)
    correlation = max(np.vdot(own, other), 0) / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-6)
    return float(WEIGHTS.curvature / 2 * np.log(1 - 0.9 * correlation**2))


def _tearing(found: Nearest, weights: np.ndarray, own: Cells, other: Cells, scale: float) -> np.ndarray:
    """How much further each sample's neighbours lie from it along the other surface, which `scale` resizes.

    Where two limbs touch, the source can change from one to the other and still lie on the target everywhere. Distant
    pairs are left out, since other proportions change their geodesics too.
    """
    picks = slice(None, None, len(weights) // 300 + 1)
    here, there = own.owners[found.asking.numbers[picks]], other.owners[found.asked.numbers[found.corners[picks, 0]]]
    slack = max(own.spacing, own.coarseness, scale * other.spacing, scale * other.coarseness)
    shares, tears = floats(weights[picks] / weights[picks].sum()), np.zeros(len(weights))
    excess, limits = np.empty_like(shares), (1.5, slack, 0.35 * own.mean_distance)
    kernels.tearing(own.distances, here, other.least_distances, there, shares, scale, *limits, excess)
    tears[picks] = shares * excess / own.mean_distance
    return tears


def _prior(registration: Registration) -> float:
    """For keeping the place, the attitude and the size that the user gave the source, or that the previous fit has."""
    pair, source = registration.scene.pair, registration.scene.pair.source_samples
    resized = min((abs(np.log(registration.target_scale / scale)) for scale in pair.unit_scales[:1]), default=np.inf)
    sized = PRIOR / 2 * pair.may_be_partial * np.exp(-((resized / 0.25) ** 2))
    if pair.is_mirrored and not pair.previous:
        return sized - pair.handicap
    if pair.previous:  # Its vertices may be other than the samples, if a cap has since been taken for a cut.
        source = pair.template.surface.part(pair.previous.corners[:, 0], pair.previous.weights)
    given = pair.as_given(pair.previous.goals) if pair.previous else source.points
    places = pair.as_given.after(registration.scene.placement.inverse())(
        registration.deformation.positions(source.numbers)
    )
    arms = [side - source.areas @ side for side in (given, places)]
    radii = [float(source.areas @ lengths(side)) + 1e-20 for side in arms]
    moves = places - given, arms[1] * (radii[0] / radii[1]) - arms[0]
    return sized + PRIOR * np.mean([np.exp(-((source.areas @ lengths(move) / IN_PLACE) ** 2)) for move in moves])
