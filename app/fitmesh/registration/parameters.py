"""The tuned numbers of the ICP stages. Lengths are shares of the source's diagonal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stage:
    """One run of non-rigid ICP.

    Its scale is the distance from the target that costs as much as a strain of 1. It falls from step to step, so the
    template moves as a whole before it follows detail. The terms' weights and the search for correspondences follow it.
    """

    nodes: int  # Of the deformation graph, or 0 where every vertex is free.
    samples: int  # Of each surface. With none, the stage seeks no correspondences.
    scales: tuple[float, float]  # At the first step and the last.
    steps: int
    patience: int = 0  # Further steps at the last scale, taken while parts still move.
    exact: bool = False  # Whether correspondences lie on triangles. Samples are cheaper, and do while far off.

    def schedule(self) -> np.ndarray:
        return np.pad(np.geomspace(*self.scales, self.steps), (0, self.patience), "edge")


# The smallest graph gives each segment of a limb a few nodes, and each node a few samples. Each finer one has twice the
# nodes and three times the samples. The scale halves from one stage to the next, until correspondences are exact.
_NODES, _SAMPLES = 160, 1200
_FAR, _NEAR, _SETTLED, _CHOSEN = (0.1 / 2**halvings for halvings in range(4))
_CLOSE, _FINEST = 0.0022, 0.0003
_STEPS, _LONGER = 6, 10

GUIDED = Stage(_NODES, 0, (_NEAR, _NEAR), _STEPS // 2)  # Bends the template towards a hypothesis's guesses.
SPECTRAL = Stage(_NODES, 0, (_FAR, _NEAR), _STEPS - 1)  # Goes on from there in the product space.
FROM_AFAR = Stage(_NODES, _SAMPLES, (_FAR, _SETTLED), _LONGER)  # Tries a hypothesis that only places the template.
FROM_NEAR = Stage(_NODES, _SAMPLES, (_NEAR, _SETTLED), _STEPS)  # Tries one that also poses it.
FINALS = Stage(2 * _NODES, 3 * _SAMPLES, (_SETTLED, _CHOSEN), _STEPS, _STEPS)  # Tells close candidates apart.
PLACED = Stage(FINALS.nodes, 0, (_CHOSEN, _CHOSEN), GUIDED.steps)  # Takes the winner's ends to their own places,
SETTLED = Stage(FINALS.nodes, FINALS.samples, (_CHOSEN, _CHOSEN), GUIDED.steps)  # and back onto the target.
STIFF = Stage(FINALS.nodes, FINALS.samples, (_FAR, _FAR), _LONGER)  # Shows how own terms would pose the source.
COARSE = Stage(2 * FINALS.nodes, 3 * FINALS.samples, (_CHOSEN, _CLOSE), _LONGER, _STEPS // 2, exact=True)
FINE = Stage(0, 2 * COARSE.samples, (_FINEST, _FINEST), _LONGER, exact=True)


@dataclass(frozen=True)
class Icp:
    """What all stages share."""

    outlying: float = 2.0  # A pair loses weight from this many median distances on, or from the finest scale.
    certain: float = 0.8  # On an open scan no partner is likelier than this, so that hair and hats let go.
    # On triangles, pairs from the source count this little. They land between the target's vertices, where its faces
    # cut the corners, and would shrink the fit.
    from_source: float = 0.01
    borders: float = 0.02  # The weight of pairs between borders that both meshes have.
    same_border: float = 0.03  # Two loops are the same border within this distance,
    loop: float = 0.08  # or this share of their length, give or take a factor of 2.
    friction: float = 10.0  # The weight of point-to-point distance, in squared scales.
    normals: float = 0.5  # That of normal agreement,
    curvature: float = 0.15  # of curvature,
    landmarks: float = 400.0  # of all landmarks together, or of a hypothesis's guesses,
    fixed: float = 1e4  # and of the fixed vertices.
    noise: float = 4.0  # The stiffness stays above this many times the target's noise.
    at_rest: float = 0.15  # Patience ends when the surface moves by less than this many scales in a step,
    stragglers: float = 0.03  # but for this share of it, since some pairs always flicker.


ICP = Icp()
