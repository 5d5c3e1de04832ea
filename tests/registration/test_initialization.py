"""Each proposer on a case that needs it, the score, and the search that joins them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fit_samples import (
    OTHER_MESH,
    SOURCE,
    as_given,
    ball,
    error,
    far_away,
    landmarks_at,
    pair_of,
    part,
    posed,
    spread,
    with_ends_twisted,
)
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity
from fitmesh.registration.initialization import limbs, search
from fitmesh.registration.initialization.crossover import crossover
from fitmesh.registration.initialization.geodesic import geodesic_maps, symmetric_maps
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import SEARCH, Candidate, Hypothesis
from fitmesh.registration.initialization.partial import parts
from fitmesh.registration.initialization.principal_axes import principal_axes
from fitmesh.registration.initialization.rigid_ends import turned_ends
from fitmesh.registration.initialization.scoring import cost
from fitmesh.registration.parameters import FROM_AFAR
from fitmesh.registration.state import Scene


def placed(pair, hypothesis):
    """The unbent source, where a hypothesis puts it."""
    return Scene(pair, hypothesis.placement).to_file(pair.template.surface.points)


def moved_away(shape):
    return Shape(far_away(shape.vertices), shape.faces)


@cache
def at_rest():
    pair = pair_of(OTHER_MESH)
    return pair, search.tried(pair, next(given(pair, [])))


def through(goals):
    """The registration that takes the source's vertices near these goals, without ICP."""
    pair = at_rest()[0]
    surface = pair.template.surface
    return as_given(pair).with_(pair.template.graph(FROM_AFAR).through(surface.numbers, goals, surface.areas, 0.03))


def doubted(candidate):
    return replace(candidate, cost=1.0, first_cost=1.0)


def worst_miss(candidate):
    return np.linalg.norm(candidate.last.vertices() - SOURCE.vertices, axis=1).max()


def test_what_the_user_gave_is_proposed():
    pair, picked = at_rest()[0], spread(SOURCE.vertices, 4)
    (hypothesis,) = given(pair, [])
    assert hypothesis.is_given and error(placed(pair, hypothesis), SOURCE.vertices) < 1e-3
    pair = pair_of(moved_away(OTHER_MESH), landmarks=landmarks_at(picked, far_away(SOURCE.vertices[picked])))
    assert error(placed(pair, next(given(pair, []))), far_away(SOURCE.vertices)) < 0.5


def test_principal_axes_turn_a_whole_shape_round():
    pair = pair_of(moved_away(OTHER_MESH))
    assert error(placed(pair, next(principal_axes(pair, []))), far_away(SOURCE.vertices)) < 0.5
    assert not list(principal_axes(pair_of(OTHER_MESH, align="none"), []))


def test_a_part_is_placed_on_the_whole_and_the_whole_on_a_part():
    def head(shape):
        return part(shape, shape.vertices[:, 1] > 0.58)[0]

    for target, source in (OTHER_MESH, head(SOURCE)), (head(OTHER_MESH), SOURCE):
        pair = pair_of(moved_away(target), source)
        assert min(error(placed(pair, found), far_away(source.vertices)) for found in parts(pair, [])) < 2
    assert not list(parts(at_rest()[0], []))


def test_geodesic_maps_find_a_pose_that_no_rigid_motion_comes_near():
    target, truth = posed("running", 1.5)
    pair, truth = pair_of(moved_away(target)), far_away(truth)

    def least_error(proposer):
        return min(error(search.tried(pair, found).last.vertices(), truth) for found in proposer(pair, []))

    assert least_error(geodesic_maps) < 0.6 * least_error(principal_axes)


def test_ends_that_settled_twisted_are_turned_back():
    pair, right = at_rest()
    twisted = search.tried(pair, right.varied("", with_ends_twisted(pair, np.pi), pair.source_samples.areas))
    (retried,) = (search.tried(pair, found) for found in turned_ends(pair, [doubted(twisted)]))
    assert worst_miss(twisted) > 0.03 and right.cost < twisted.cost
    assert worst_miss(retried) < 0.5 * worst_miss(twisted)


def test_the_nearest_limb_is_sent_to_what_the_source_has_not_reached():
    paw = OTHER_MESH.vertices[:, 0] > OTHER_MESH.vertices[:, 0].max() - 0.08
    pair = pair_of(Shape(OTHER_MESH.vertices + np.outer(paw, (0, 0.1, 0)), OTHER_MESH.faces))
    start = Candidate(Hypothesis("as given", pair.as_given), [as_given(pair)], 1.0, 1.0)
    guesses = next(limbs.reaching_limbs(pair, [start])).guesses.moved(pair.as_given)
    rest = guesses.on(pair.template.surface.points)
    tip = np.linalg.norm(guesses.goals - rest, axis=1).argmax()
    assert rest[tip, 0] > rest[:, 0].max() - 0.06 and (guesses.goals - rest)[tip, 1] > 0.04
    assert not list(limbs.reaching_limbs(at_rest()[0], [at_rest()[1]]))


def test_the_sources_symmetries_exchange_like_limbs_and_so_undo_an_exchange():
    def flips(candidate):
        return [search.tried(pair, found) for found in symmetric_maps(pair, [doubted(candidate)])]

    pair, right = at_rest()
    assert not list(symmetric_maps(pair, [right]))
    wrong = next(candidate for candidate in flips(right) if worst_miss(candidate) > 0.2)
    assert min(map(worst_miss, flips(wrong))) < 0.03


def test_a_fair_fit_that_bends_no_joint_needs_no_geodesic_maps():
    right, rest = at_rest()[1], at_rest()[0].template.surface.points
    rough = replace(right, first_cost=right.first_cost - right.excess + (SEARCH.clearly_good + SEARCH.hard) / 2)
    wrung = replace(rough, steps=[through(Rotation.from_rotvec(np.outer(rest[:, 2], (0, 0, 4))).apply(rest))])
    proposed = [bool(list(geodesic_maps(at_rest()[0], [best]))) for best in (rough, wrung, doubted(right))]
    assert proposed == [False, True, True]


def test_no_symmetry_turns_a_prealigned_source_round_or_passes_for_the_users_placement():
    egg = Shape(ball(800).vertices * (1, 0.5, 0.25), ball(800).faces)

    def flips(**options):
        pair = pair_of(egg, egg, **options)
        for found in symmetric_maps(pair, [doubted(search.tried(pair, next(given(pair, []))))]):
            points = found.guesses.moved(pair.as_given)
            yield np.linalg.norm(points.goals - points.on(pair.template.surface.points), axis=1).mean(), found.is_given

    assert {is_given for move, is_given in flips() if move > 0.25} == {False}
    assert not [move for move, _ in flips(align="none") if move > 0.25]


def test_crossover_joins_the_right_halves_of_two_candidates():
    pair, right = at_rest()
    rest = pair.template.surface.points

    def with_a_paw_lifted(side):
        lift = np.outer((side * rest[:, 0] - rest[:, 0].max() + 0.12).clip(0), (0, 1, 0))
        return Candidate(right.hypothesis, [through(rest + lift)], 1.0, 1.0)

    halves = [with_a_paw_lifted(side) for side in (1, -1)]
    (joined,) = crossover(pair, halves)
    goals = joined.guesses.moved(pair.as_given)
    assert min(map(worst_miss, halves)) > 0.08 and np.abs(goals.goals - goals.on(rest)).max() < 0.02


def test_the_score_grows_with_misfit_with_strain_and_with_missed_landmarks():
    start, picked = as_given(at_rest()[0]), spread(SOURCE.vertices, 4)
    rest = start.deformation.positions()
    wrung = Rotation.from_rotvec(np.outer(rest[:, 1], (0, 1, 0))).apply(rest)
    misled = as_given(pair_of(OTHER_MESH, landmarks=landmarks_at(picked, SOURCE.vertices[picked[::-1]])))
    for worse in through(rest + 0.02), through(wrung), misled:
        assert cost(worse, FROM_AFAR) > 1.5 * cost(start, FROM_AFAR)


def test_a_new_proposer_needs_only_a_line_in_the_list(monkeypatch):
    pair = pair_of(moved_away(OTHER_MESH))
    true = next(principal_axes(pair, [])).placement

    def oracle(pair, candidates):
        assert candidates and candidates[0].hypothesis.name == "centred"
        yield Hypothesis("off", Similarity(shift=np.ones(3)).after(true))
        yield Hypothesis("oracle", true)

    monkeypatch.setattr(
        search, "PROPOSERS", [given, oracle, lambda *_: pytest.fail("A good candidate ends the search.")]
    )
    winner = search.initialize(pair)[0]
    assert winner.hypothesis.name == "oracle" and error(winner.last.vertices(), far_away(SOURCE.vertices)) < 0.3
