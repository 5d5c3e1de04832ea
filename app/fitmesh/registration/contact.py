"""Skin that a scan cannot show, since another part of the body presses on it.

A scan fuses an arm to the side that it hangs against. The two skins between them lie within the scan's surface, and
drawing them out to it would crumple the arm. csrc/trials/contact.h is the native twin.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitmesh.geometry.samples import Samples
from fitmesh.geometry.surface import dots, lengths
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.parameters import NEAR, TURN


class Contact(NamedTuple):
    turn: float = TURN  # The other skin is the nearest one that faces the other way.
    reach: float = NEAR  # It presses from this distance on,
    cosine: float = 0.3  # and this cosine,
    growth: float = 1.5  # if it lay this much further off at rest. The two sides of a thin limb did not.
    depth: float = 0.5  # A pressed point seeks no partner from this many usual distances within the target on.
    gross: float = 0.4  # In the score it is buried from this misfit on,
    charged: float = 0.2  # and keeps this share of its weight, or a limb could hide in the body at no cost.


CONTACT = Contact()


def are_buried(found: Nearest, rest: Samples, usual: float, is_near: bool) -> np.ndarray:
    """(K,) which of the source's samples, that asked for these pairs, lie within the target and are pressed on.

    Once the source is near, it is also enough that another part lies on the spot above. Before that, a thin limb within
    a fat body still has to be drawn out.
    """
    source, hits = found.asking, found.hits

    def meet(places: np.ndarray, directions: np.ndarray) -> np.ndarray:
        other = source.tree.nearest(places, directions, CONTACT.turn)
        gaps, before = lengths(other.spots - source.points), rest.points[source.tree.corners(other)[:, 0]] - rest.points
        is_close = (dots(other.normals, directions) > CONTACT.cosine) & (gaps < CONTACT.reach)
        return np.asarray(is_close & (lengths(before) > CONTACT.growth * gaps + CONTACT.turn))

    is_within = dots(hits.spots - source.points, hits.normals) > CONTACT.depth * usual
    return np.asarray(is_within & (meet(source.points, -source.normals) | (is_near and meet(hits.spots, hits.normals))))
