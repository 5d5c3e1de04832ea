"""Every run of non-rigid ICP that a fit makes, with its graph, its matcher, its terms and its scales."""

from __future__ import annotations

from dataclasses import replace

from fitmesh.registration import terms as t
from fitmesh.registration.icp import Stage
from fitmesh.registration.matchers import Matcher, OnFrame, OnFreeVertices, OnSamples, OnScan, OnTriangles
from fitmesh.registration.parameters import CHOSEN, CLOSE, FAR, FINEST, LARGE, MIDDLE, NEAR, SETTLED, SMALL, SOFT
from fitmesh.registration.product_space import COUNTS

_HELD = t.landmarks, t.fixed
_ROUGH = t.surface, t.outlines, *_HELD
_EXACT = t.surface, t.own

# The search tries a hypothesis by some of these.
GUESSED = Stage(SMALL, Matcher, (t.guesses, *_HELD), (NEAR, NEAR), 2)  # Bends the template towards its guesses.
SPECTRAL = Stage(SMALL, Matcher, (t.product_space, *_HELD), (FAR, NEAR), len(COUNTS))  # Goes on in the product space.
FROM_AFAR = Stage(SMALL, OnSamples, _ROUGH, (FAR, SETTLED), 10)  # For one that only places the template.
FROM_NEAR = Stage(SMALL, OnSamples, _ROUGH, (NEAR, SETTLED), 6)  # For one that also poses it.
FINALS = Stage(MIDDLE, OnScan, _ROUGH, (NEAR, CHOSEN), 14, 6)  # Stiff at first, which untwists a limb.
SHIFTED = Stage(MIDDLE, Matcher, (t.guesses, *_HELD), (CHOSEN, CHOSEN), 3)  # Moves a finalist's ends,
RESETTLED = Stage(MIDDLE, OnScan, _ROUGH, (SOFT, SOFT), 3)  # and settles it, too soft to pull back.

# These refine the winner.
STIFF = Stage(MIDDLE, OnScan, (*_ROUGH, t.own_posing), (FAR, FAR), 10)  # Shows how own terms would pose the source.
COARSE = Stage(LARGE, OnTriangles, (*_EXACT, t.borders, t.curvature, t.colours, *_HELD), (1.5 * SOFT, CLOSE), 12, 3)
BRISK = replace(COARSE, steps=6, patience=2)  # It will do without colours and own terms.
BLINKED = replace(COARSE, matcher=OnFrame, scales=(CLOSE, CLOSE / 2), steps=5)  # Settles a lid that was closed.

# These follow a take: two with the frame before as the rest shape, and the last with the reference frame. Both have
# the scan's own features, so they can be softer.
FOLLOWING = Stage(SMALL, OnScan, _ROUGH, (FAR, CHOSEN), 12, 6)
_SOFTLY = t.surface, t.borders, t.colours, *_HELD
TRACKING = Stage(LARGE, OnFrame, (*_SOFTLY, t.stillness), (SOFT, 2 * FINEST), 10, 6, 2.0)
ANCHORED = replace(TRACKING, terms=(*TRACKING.terms, t.own), scales=(SOFT / 2, 2 * FINEST), steps=6, patience=0)

# The per-vertex solvers hold the fixed vertices exactly, and their bending term does the work of curvature.
FINE = Stage(
    LARGE, OnFreeVertices, (*_EXACT, t.held_borders, t.normals, t.fine_colours, t.landmarks), (FINEST, FINEST), 18
)
