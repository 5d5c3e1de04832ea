"""The tuned numbers that the stages of ICP share. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Resolution(NamedTuple):
    nodes: int  # Of a deformation graph.
    samples: int  # Of each surface.


# The small graph gives each segment of a limb a few nodes, and each node a few samples.
SMALL, MIDDLE, LARGE = (Resolution(160 * 2**level, 1200 * 3**level) for level in range(3))
VERTEX_SAMPLES = 2 * LARGE.samples  # Of the target, once every vertex is free.

# A stage's scale is the distance from the target that costs as much as a strain of 1. It halves from one stage to the
# next, until correspondences are exact.
FAR, NEAR, SETTLED, CHOSEN, SOFT = (0.1 / 2**halvings for halvings in range(5))
CLOSE, FINEST = 0.0022, 0.0003

BENT = 0.1  # From this strain of a graph on, the target may be in another pose.
TURN = 0.02  # When candidates are compared, a unit of difference in normals is worth this distance.
MISSED, OUTLIER = 0.04, 0.06  # A landmark is missed by this distance, and contradicts an answer by that.


@dataclass(frozen=True)
class Icp:
    outlying: float = 2.0  # A pair loses weight from this many median distances on, or from the finest scale.
    certain: float = 0.8  # On an open scan no partner is likelier than this, so that hair and hats let go.
    # On triangles, pairs from the source count this little. They land between the target's vertices, where its faces
    # cut the corners, and would shrink the fit.
    from_source: float = 0.01
    borders: float = 0.02  # The weight of pairs between borders that both meshes have,
    outlines: float = 0.1  # and that while a hypothesis lays one outline on the other.
    along_border: float = 0.01  # Along a border, distance counts this share as much as across it.
    same_border: float = 0.03  # Two loops are the same border within this distance,
    loop: float = 0.08  # or this share of their length, give or take a factor of 2.
    friction: float = 10.0  # The weight of point-to-point distance, in squared scales.
    normals: float = 0.5  # That of normal agreement,
    curvature: float = 0.09  # of curvature,
    landmarks: float = 400.0  # of all single landmarks together,
    guesses: float = 400.0  # of a hypothesis's guesses,
    stillness: float = 0.006  # of staying where the last frame was,
    posing: float = 10.0  # of a user's own term at most, while it poses the source,
    fixed: float = 1e4  # and of the fixed vertices.
    curves: float = 100.0  # A curve as long as the diagonal weighs this many times as much as those landmarks.
    noise: float = 4.0  # The stiffness stays above this many times the target's noise.
    at_rest: float = 0.15  # Patience ends when the surface moves by less than this many scales in a step,
    stragglers: float = 0.03  # but for this share of it, since some pairs always flicker.


ICP = Icp()
