"""What oriented boxes gain on a mesh of slivers, as CAD exports it. Exits with 1 if the goal is missed."""

from __future__ import annotations

import copy
import sys
import time
import timeit
from functools import partial

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.search import Tree, floats
from fitmesh.geometry.surface import unit

SECTIONS, GOAL = 6000, 3


def main() -> int:
    cylinder = trimesh.creation.cylinder(0.15, 0.8, sections=SECTIONS)
    vertices = floats(Rotation.random(random_state=0).apply(np.array(cylinder.vertices)))
    points = floats(np.random.default_rng(0).normal(0, 0.2, (2000, 3)))
    oriented = Tree(vertices, unit(vertices), cylinder.faces)
    upright = copy.copy(oriented)
    upright.is_oriented = False
    trees, gains = (upright.moved(vertices, unit(vertices)), oriented), []
    for name, search in ("crossings", Crossings.of), ("nearest points", lambda tree: tree.nearest(points, points, 0.0)):
        slow, fast = (min(timeit.repeat(partial(search, tree), timer=time.thread_time, number=1)) for tree in trees)
        gains.append(slow / fast)
        print(f"{name}: {fast:.3f} s, {gains[-1]:.1f} times as fast as with upright boxes (at least {GOAL})")
    return int(min(gains) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
