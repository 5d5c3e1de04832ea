"""Landmarks, regions and stiffness."""

import numpy as np
import pytest
from examples import fox
from scipy.spatial.transform import Rotation

from fit_samples import OTHER_MESH, SOURCE, ball, error, landmarks_at, plain_fit, posed, run, spread
from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import best_similarity
from fitmesh.registration.records import Regions

PICKED = spread(SOURCE.vertices, 12)
SNOUT = np.flatnonzero(SOURCE.vertices[:, 2] > 0.15)


def change_of_shape(moved, rest):
    return np.linalg.norm(best_similarity(rest, moved)(rest) - moved, axis=1).mean()


def with_short_snout():
    points = OTHER_MESH.vertices.copy()
    points[:, 2] -= 0.6 * (points[:, 2] - 0.15).clip(0)
    return Shape(points, OTHER_MESH.faces)


def test_landmarks_decide_what_the_shape_cannot():
    source, picked = ball(), spread(ball().vertices, 5)
    truth = Rotation.from_rotvec([1.0, 2.0, 0.5]).apply(source.vertices)
    fit = run(ball(900), source, landmarks_at(picked, truth[picked]))
    assert error(fit.vertices, truth) < 1


def test_noisy_landmarks_do_no_harm_and_their_misses_are_reported():
    target, truth = posed()
    points = truth[PICKED] + np.random.default_rng(0).normal(0, 0.003, (12, 3))
    fit = run(target, landmarks=landmarks_at(PICKED, points))
    assert error(fit.vertices, truth) < error(plain_fit().vertices, truth) + 0.03
    misses = {pair["name"]: pair["miss"] for pair in fit.report["landmarks"]["pairs"]}
    assert misses["mark3"] == pytest.approx(np.linalg.norm(fit.vertices[PICKED[3]] - points[3]), abs=1e-5)


def test_a_swapped_pair_is_named_and_not_used():
    target, truth = posed()
    fit = run(target, landmarks=landmarks_at(PICKED, truth[PICKED[[1, 0, *range(2, 12)]]]))
    assert [name for name in range(12) if f"'mark{name}'" in " ".join(fit.report["warnings"])] == [0, 1]
    assert error(fit.vertices, truth) < error(plain_fit().vertices, truth) + 0.05


@pytest.mark.parametrize("part", ["toe", "ear"])
def test_left_and_right_swapped_are_named_although_the_mesh_could_be_wrung_to_meet_them(part):
    (target, truth), spots = posed(), fox.landmarks()
    picked = np.array([np.linalg.norm(SOURCE.vertices - spot, axis=1).argmin() for spot in spots.values()])
    pair, goals = [number for number, name in enumerate(spots) if name.endswith(part)], truth[picked]
    goals[pair] = goals[pair[::-1]]
    fit = run(target, landmarks=landmarks_at(picked, goals))
    assert [name for name in range(len(spots)) if f"'mark{name}'" in " ".join(fit.report["warnings"])] == pair
    assert error(fit.vertices, truth) < error(plain_fit().vertices, truth) + 0.05


def test_a_fixed_region_does_not_move_at_all():
    target, truth = posed()
    foot = np.flatnonzero((SOURCE.vertices[:, 1] < 0.05) & (SOURCE.vertices[:, 0] < 0))  # The one that it stands on.
    fit = run(Shape(target.vertices + 0.01, target.faces), regions=Regions(fixed=foot))
    np.testing.assert_array_equal(fit.vertices[foot], SOURCE.vertices[foot])
    assert error(fit.vertices, truth + 0.01) < 1


@pytest.mark.parametrize("kind", ["ignore", "stiff"])
def test_an_ignored_or_stiff_region_keeps_its_shape(kind):
    free, held = (run(with_short_snout(), regions=regions).vertices for regions in (None, Regions(**{kind: SNOUT})))
    rest = SOURCE.vertices[SNOUT]
    assert change_of_shape(held[SNOUT], rest) < 0.3 * change_of_shape(free[SNOUT], rest)


def test_a_stiff_region_that_the_target_lacks_does_not_slide_to_another_bump():
    points = ball().vertices / np.linalg.norm(ball().vertices, axis=1, keepdims=True)
    own, shared = (0.8 * np.exp(14 * (points @ way - 1)) for way in ([0, 1, 0], [-0.5, 0.3, 0.81]))
    source, target = (Shape(points * (1 + h[:, None]) * [1, 0.3, 0.5], ball().faces) for h in (own + shared, shared))
    fit = run(target, source, regions=Regions(stiff=np.flatnonzero(own > 0.03)), align="none")
    assert np.linalg.norm((fit.vertices - source.vertices)[own > 0.03].mean(0)) < 0.04  # A free one moves by 0.065.


def test_a_stiff_region_that_the_target_has_is_placed_on_it():
    target, truth = posed()
    fit = run(target, regions=Regions(stiff=SNOUT))
    assert np.linalg.norm(fit.vertices - truth, axis=1)[SNOUT].mean() < 0.005


def test_ignoring_everything_is_refused():
    with pytest.raises(InputError, match="nothing to fit"):
        run(OTHER_MESH, regions=Regions(ignore=np.arange(len(SOURCE.vertices))))


def test_a_stiffer_mesh_stretches_less_and_stays_further_off():
    stiff, usual = run(posed()[0], rigidity={"weight": 3000}).report, plain_fit().report
    assert stiff["stretch"]["mean"] < 0.7 * usual["stretch"]["mean"]
    assert stiff["distance"]["mean"] > 1.5 * usual["distance"]["mean"]


@pytest.mark.parametrize("signs", [(-1, -1, 1), (1, 1, 1)], ids=["lps", "unlabelled ras"])
def test_a_source_keeps_its_place_on_a_target_in_the_other_coordinate_system(signs):
    (target, truth), feet = posed("waving", 0.3), np.flatnonzero(SOURCE.vertices[:, 1] < 0.05)
    fit = run(Shape(target.vertices * signs, target.faces, space="RAS"), regions=Regions(fixed=feet))
    assert error(fit.vertices, truth * signs) < 1
    assert np.array_equal(fit.vertices[feet], SOURCE.vertices[feet] * signs)
