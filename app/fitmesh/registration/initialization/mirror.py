"""How much better the source's mirror image has to fit, before it wins.

A femur has a left and a right form, and either is as likely. A skull is nearly symmetric, so chance alone can favour
its mirror image. A person's mirror image is the same person in another pose, so it must never win.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from fitmesh.deformation.graph import GraphDeformation
from fitmesh.geometry.rigid_icp import Motions, polished
from fitmesh.geometry.similarity import Similarity, reflection
from fitmesh.geometry.surface import lengths
from fitmesh.registration.initialization.hypothesis import Candidate
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.preprocess.target import Target

NEVER = float("inf")
SYMMETRIC = 0.004  # All but a hundredth of a symmetric shape lies this near its reflection.
RESIZED = 0.02  # Exchanging two limbs that are twins makes less strain of size than this.
HANDICAPS = {0.05: 3.0, 0.1: 0.3, 0.2: 0.12, 0.3: 0.02}  # By how unlike its own reflection the source's curvature is.


def is_plainly_symmetric(source: Target) -> bool:
    """Its reflection in a principal plane lies on it without any bending."""
    mesh = source.surface
    for axis in mesh.principal_axes.T:
        image = source.samples(SMALL.samples).moved(reflection(axis, mesh.centre))
        points = polished(image, mesh, Motions.of([Similarity()]))(image.points)
        tests = (points[::8], 0.9), (points, 0.99)  # A few points are enough to show that a shape is not symmetric.
        if all(np.quantile(lengths(mesh.tree.nearest(p, 0 * p, 0.0).spots - p), q) < SYMMETRIC for p, q in tests):
            return True
    return False


def handicap(own: Candidate) -> float:
    """From the best fit of the source to its own reflection.

    A body is symmetric in any pose if that fit exchanges limbs, and changes the size of none. A hand's does not: it
    takes the palm for the back, or a thumb for a finger.
    """
    template, cells, asymmetry = own.pair.template, own.pair.template.cells, own.score.measures.curvature
    tips, reach = cells.tips[~cells.rim[cells.tips]], template.area**0.5 / 4
    limbs = tips[(cells.distances[tips] < reach) @ cells.areas * template.area < 2 * reach**2]  # A disc would have pi.
    partners = cells.owners[template.graph(SMALL).seeds[own.score.landed[limbs]]]
    exchanged = (cells.distances[limbs, partners] > 0.7 * cells.mean_distance).sum()
    deformation = cast(GraphDeformation, own.last.deformation)
    resized = deformation.strains.sizes.sum() ** 0.5
    bent = deformation.strain()  # Joints misfit a little, and change their size a little.
    is_sound = resized < max(RESIZED, bent / 16) and own.score.astray < 0.03 + bent / 10
    if exchanged >= 2 and asymmetry < max(HANDICAPS) and is_sound:
        return NEVER
    return float(np.interp(asymmetry, list(HANDICAPS), list(HANDICAPS.values())))
