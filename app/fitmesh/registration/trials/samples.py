"""Samples as csrc/trials/matches.h takes them."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from fitmesh.geometry.samples import Samples
from fitmesh.geometry.search import floats

NO_NUMBERS, NO_FLOATS, NO_POINTS = np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros((0, 3), np.float32)
NO_SAMPLES = SimpleNamespace(
    points=NO_POINTS,
    normals=NO_POINTS,
    areas=NO_FLOATS,
    rejected=NO_FLOATS,
    numbers=NO_NUMBERS,
    elements=NO_NUMBERS,
    corners=1,
    rows=0,
)


def sample_arrays(samples: Samples) -> SimpleNamespace:
    """A kernel sets the boxes of their tree itself, so the tree of the same samples in any place will do."""
    tree = (samples.like or samples).tree
    return SimpleNamespace(
        points=samples.points,
        normals=samples.normals,
        areas=floats(samples.areas),
        rejected=samples.rejected,
        numbers=samples.numbers,
        elements=tree.elements,
        corners=tree.elements.shape[1],
        rows=len(tree.nodes),
    )
