"""Finished fits that no search made, for tests of what is done to them."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.shape import Shape
from fitmesh.runs.config import FROM_PYTHON
from fitmesh.runs.folder import load_run
from quick_fits import STORED

TURN = Rotation.from_rotvec([0.4, -1.1, 2.0])


def bump(points, centre, reach):
    return np.exp(-((points - centre) ** 2).sum(1, keepdims=True) / reach**2)


@cache
def head(level=3):
    """An egg with a nose and two ears, whose vertices are mirror images in x = 0. Its diagonal is about 4."""
    ball = trimesh.creation.icosphere(level)
    points, ear = np.array(ball.vertices), (0.95, 0.2, -0.2)
    lumps = bump(points, (0, -0.2, 1), 0.35) + bump(points * (-1, 1, 1), ear, 0.3) + bump(points, ear, 0.3)
    return points * (1 + 0.4 * lumps) * (0.8, 1.25, 1), np.array(ball.faces)


def twins_of(vertices):
    return np.linalg.norm(vertices[:, None] - vertices * (-1, 1, 1), axis=2).argmin(1)


def in_a_scanner(points):
    return 100 * TURN.apply(points) + (30, -500, 70)


def made_fit(source, vertices, target=None, **report):
    """What `refine=` takes. The target is the fit's own surface, unless another is given."""
    run, zeros = load_run(STORED / "6b2cf5a/rigged"), np.zeros(len(vertices))
    target = Shape(*target) if target else Shape(vertices, source[1])
    distances = TriangleIndex(target.vertices, target.faces).closest(vertices).distances if len(target.faces) else zeros
    values = dict.fromkeys(("stretch", "doubt", "uncertainty"), zeros) | {"defects": zeros.astype(np.uint8)}
    report = run.fit.report | {"status": "ok", "confidence": 0.9, "warnings": [], "frames": ["fine"]} | report
    arrays = {"vertices": vertices, "placed": vertices, "frames": 0 * vertices[None], "distances": distances}
    config = run.config | {"source": FROM_PYTHON, "target": FROM_PYTHON, "rig": False, "visuals": "none", "threads": 1}
    fit = replace(run.fit, report=report, **arrays, **values)
    return SimpleNamespace(run=replace(run, source=Shape(*source), target=target, fit=fit, config=config, fans=None))
