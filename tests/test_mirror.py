"""Left and right bones."""

from functools import cache

import numpy as np
import pytest
from examples.meshing import tessellate
from examples.solids import ball, blend, egg, limb
from scipy.spatial.transform import Rotation

import fitmesh
from fit_samples import SOURCE, error, posed, spread
from fitmesh.api import Fitter
from fitmesh.errors import InputError

SHAFT, NECK = limb((0, 0, 0), (0, 0.8, 0), 0.05, 0.045), limb((0, 0.78, 0), (0.18, 0.92, 0), 0.04, 0.035)
KNEE, CREST = egg((0, 0, 0.07), (0.07, 0.07, 0.16)), egg((0, 0.66, -0.08), (0.03, 0.09, 0.08))
BONE = blend(0.03, SHAFT, NECK, ball((0.2, 0.94, 0), 0.08), KNEE, CREST)
LEFT, OTHER = (tessellate(BONE, lambda at: np.ones(len(at)), 2000, seed) for seed in (0, 1))


def placed(points, hand):
    return 30 * Rotation.from_rotvec([1, -0.4, 2]).apply(points * (hand, 1.05, 1)) + 7


def specimen(hand):
    return placed(OTHER[0], hand), OTHER[1][:, ::hand]


@cache
def fitted(mirror, hand):
    return Fitter(LEFT, mirror=mirror).fit(specimen(hand))


@pytest.mark.parametrize("mirror, hand", [(False, 1), (True, -1), ("auto", 1), ("auto", -1)])
def test_the_fit_lies_on_the_target_as_it_is(mirror, hand):
    result = fitted(mirror, hand)
    assert error(result.vertices, placed(LEFT[0], hand)) < 0.6
    assert (result.report["status"], result.report["mirrored"]) == ("ok", hand < 0)
    assert not result.report["warnings"]


def test_the_wrong_hand_is_poor_and_the_warning_names_the_key():
    report = fitted(False, -1).report
    assert (report["status"], report["mirrored"]) == ("poor", False) and "mirror=true" in report["warnings"][0]


def test_a_symmetric_source_is_not_mirrored():
    target = posed()[0]
    result = fitmesh.fit((SOURCE.vertices, SOURCE.faces), (target.vertices, target.faces), mirror="auto")
    assert result.report["mirrored"] is False


def test_landmarks_guide_a_mirrored_fit():
    truth = placed(LEFT[0], -1)
    marks = {int(vertex): truth[vertex] for vertex in spread(LEFT[0], 6)}
    assert error(fitmesh.fit(LEFT, specimen(-1), marks, mirror=True).vertices, truth) < 0.6


def test_points_off_the_surface_stay_on_their_side_of_it():
    points = np.array([[0.2, 0.94, 0.11], [0.2, 0.94, 0.05], [0.08, 0.4, 0]])
    assert np.linalg.norm(fitted(True, -1).apply(points) - placed(points, -1), axis=1).max() < 30 * 0.01


@pytest.mark.parametrize("options", [{"mirror": "maybe"}, {"mirror": 1}, {"mirror": True, "regions": {"fixed": [0]}}])
def test_what_cannot_be_meant_is_refused(options):
    with pytest.raises(InputError, match="mirror"):
        fitmesh.fit(LEFT, specimen(1), **options)
