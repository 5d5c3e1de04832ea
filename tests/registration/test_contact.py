"""Limbs that are sunk into the body, so that a scan shows neither their inner side nor the skin under it."""

import functools

import numpy as np
import pytest
from examples.solids import ball, blend, limb, pair
from skimage.measure import marching_cubes

from fit_samples import as_given, far_away, pair_of, run
from fitmesh.geometry.shape import Shape
from fitmesh.registration.contact import are_buried
from fitmesh.registration.correspondences import Nearest
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.trials.batching import alone
from fitmesh.registration.trials.misfits import DOUBLED, misfits

SHOULDER = np.array([0.1, 0.71, 0])
BODY = blend(
    0.015,
    limb((0, 0.475, 0), (0, 0.69, 0), 0.068, 0.068),
    limb((0, 0.75, 0), (0, 0.84, 0.015), 0.035, 0.045),
    ball((0, 0.825, 0.065), 0.015),
    limb((0, 0.71, 0), SHOULDER, 0.03, 0.03),
    limb((0.043, 0.45, 0), (0.095, 0.035, 0), 0.038, 0.025),
    limb((0.095, 0.025, 0), (0.105, 0.02, 0.08), 0.02, 0.02),
)


def hand(degrees):
    """The arm is lowered by so much from level."""
    return SHOULDER + 0.3 * np.array([np.cos(np.radians(degrees)), -np.sin(np.radians(degrees)), 0])


def meshed(solid, seed=0):
    corner = np.random.default_rng(seed).uniform(0, 0.01, 3) - (0.43, 0.03, 0.1)
    grid = corner + 0.01 * np.moveaxis(np.indices((86, 95, 23)), 0, -1)
    vertices, faces, *_ = marching_cubes(solid(grid.reshape(-1, 3)).reshape(grid.shape[:3]), 0)
    return Shape(corner + 0.01 * vertices, faces)


@functools.cache
def figure(degrees, seed=0):
    return meshed(pair(blend(0.01, BODY, limb(SHOULDER, hand(degrees), 0.024, 0.019))), seed)


@pytest.mark.parametrize(("degrees", "seed"), [(93, 1), (95, 3), (97, 2)])
def test_arms_that_are_sunk_into_the_body_keep_their_length(degrees, seed):
    source, target = figure(25), figure(degrees, seed)
    fit = run(Shape(far_away(target.vertices), target.faces), source)
    for side in (1, 1, 1), (-1, 1, 1):
        tip = np.linalg.norm(source.vertices - side * hand(25), axis=1) < 0.025
        found, true = fit.vertices[tip].mean(0), far_away(np.array([side * hand(degrees), side * SHOULDER]))
        assert np.linalg.norm(found - true[0]) < 0.2 * np.linalg.norm(true[1] - true[0])


def test_a_source_that_is_only_too_thin_is_not_buried():
    start = as_given(pair_of(figure(25), figure(25)))
    rest = start.scene.pair.template.graph(SMALL).samples
    found = Nearest.of(rest.at(rest.points - 0.01 * rest.normals, rest.normals), start.scene.surface, 0.02)
    assert np.median(found.distances) > 0.008 and are_buried(found, rest, 0.001, True).mean() < 0.01


def test_an_arm_that_lies_in_the_other_earns_no_credit_for_its_fit():
    start = as_given(pair_of(figure(25, 1), figure(25)))
    template = start.scene.pair.template
    graph, points = template.graph(SMALL), template.mesh.frame.inverse()(template.surface.points)
    is_moved = points[:, 0] < -0.2
    # Half a turn about the upright axis lays one forearm in the other.
    goals = template.mesh.frame(np.where(is_moved[:, None], points * (-1, 1, -1), points))
    numbers = graph.samples.numbers
    doubled = start.with_(graph.through(numbers, goals[numbers], graph.samples.areas, 0.03))
    before, after = (alone(misfits(state, SMALL))[0] for state in (start, doubled))
    forearms = abs(points[after.numbers, 0]) > 0.27
    assert (before.misfits == np.float32(DOUBLED)).mean() < 0.005
    assert (after.misfits[forearms] == np.float32(DOUBLED)).mean() > 0.25


def test_jaws_that_a_scan_has_fused_are_no_tear():
    def tongs(spread):
        jaws = limb((0, 0.4, 0), (spread, 0.9, 0), 0.03, 0.03), limb((0, 0.4, 0), (-spread, 0.8, 0), 0.03, 0.03)
        return meshed(blend(0.01, limb((0, 0.2, 0.04), (0, 0.4, 0), 0.04, 0.04), *jaws))

    source = tongs(0.22)
    fit = run(tongs(0.03), source)
    assert fit.report["status"] == "ok" and fit.vertices[source.vertices[:, 1] > 0.9, 1].min() > 0.88
