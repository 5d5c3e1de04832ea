"""Each seed and each move on a case that needs it, the score, and the search that joins them."""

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
    run,
    spread,
    with_ends_twisted,
)
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity
from fitmesh.registration.initialization import search
from fitmesh.registration.initialization.assembly import assembled_parts
from fitmesh.registration.initialization.crossover import crossover
from fitmesh.registration.initialization.extremities import exchanged_limbs, matched_extremities
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis, promoted, tried
from fitmesh.registration.initialization.intrinsic import geodesic_maps, propagated_maps, symmetric_maps
from fitmesh.registration.initialization.limbs import reaching_limbs
from fitmesh.registration.initialization.placements import parts, wholes
from fitmesh.registration.initialization.rigid_ends import settled_ends
from fitmesh.registration.initialization.scoring import score
from fitmesh.registration.parameters import MIDDLE, SMALL
from fitmesh.solvers.labelling import likeliest_labellings


def placed(hypothesis):
    """The unbent source, where a hypothesis puts it."""
    template = hypothesis.scene.pair.template
    return hypothesis.scene.to_file(template.mesh.frame(template.shape.vertices))


def moved_away(shape):
    return Shape(far_away(shape.vertices), shape.faces)


def first(pair):
    return tried(next(given(pair)))


@cache
def at_rest():
    return first(pair_of(OTHER_MESH))


def through(goals):
    """The registration that takes the source's vertices near these goals, without ICP."""
    pair = at_rest().pair
    surface = pair.template.surface
    return as_given(pair).with_(pair.template.graph(SMALL).through(surface.numbers, goals, surface.areas, 0.03))


def as_candidate(registration):
    return Candidate(Hypothesis("", registration.scene), [registration], score(registration, SMALL))


def children(move, parent):
    return [tried(found) for found in move(parent, [parent])]


def miss(candidate, truth=SOURCE.vertices):
    return error(candidate.last.vertices(), truth)


def worst_miss(candidate):
    return np.linalg.norm(candidate.last.vertices() - SOURCE.vertices, axis=1).max()


def with_limbs_swapped(right):
    return min((flip for flip in children(symmetric_maps, right) if miss(flip) > 1), key=miss)


def test_what_the_user_gave_is_proposed():
    hypothesis, picked = next(given(at_rest().pair)), spread(SOURCE.vertices, 4)
    assert error(placed(hypothesis), SOURCE.vertices) < 1e-3
    pair = pair_of(moved_away(OTHER_MESH), landmarks=landmarks_at(picked, far_away(SOURCE.vertices[picked])))
    assert error(placed(next(given(pair))), far_away(SOURCE.vertices)) < 0.5


def test_a_whole_shape_is_turned_round():
    assert error(placed(next(wholes(pair_of(moved_away(OTHER_MESH))))), far_away(SOURCE.vertices)) < 0.5
    assert not list(wholes(pair_of(OTHER_MESH, align="none")))


def test_a_part_is_placed_on_the_whole_and_the_whole_on_a_part():
    def head(shape):
        return part(shape, shape.vertices[:, 1] > 0.58)[0]

    for target, source in (OTHER_MESH, head(SOURCE)), (head(OTHER_MESH), SOURCE):
        found = parts(pair_of(moved_away(target), source))
        assert min(error(placed(one), far_away(source.vertices)) for one in found) < 2
    assert not list(parts(at_rest().pair))


@pytest.mark.parametrize("move", [geodesic_maps, assembled_parts])
def test_a_pose_is_found_that_no_rigid_motion_comes_near(move):
    target, truth = posed("sitting", 1.3)
    pair, truth = pair_of(moved_away(target)), far_away(truth)
    rigid = min(miss(tried(found), truth) for found in wholes(pair))
    assert min(miss(child, truth) for child in children(move, first(pair))) < 0.6 * rigid


def test_a_labelling_gives_up_a_cheap_label_for_a_pair_that_agrees_and_leaves_out_what_only_costs():
    firsts, unary, pairwise = np.array([0, 2, 4, 5]), np.array([-3.0, -1, -2, -1, 1]), np.zeros((5, 5))
    pairwise[0, 2], pairwise[1, 3] = 4, -4
    assert likeliest_labellings(firsts, unary, pairwise + pairwise.T)[0].tolist() == [1, 3, -1]


def test_a_finalists_ends_are_settled():
    pair, graph = at_rest().pair, at_rest().pair.template.graph(MIDDLE)
    wrung = graph.through(pair.source_samples.numbers, with_ends_twisted(pair, 0.8), pair.source_samples.areas, 0.02)
    turned = as_candidate(as_given(pair).with_(wrung))
    assert miss(settled_ends(turned)) < miss(turned) / 2


def test_the_nearest_limb_is_sent_to_what_the_source_has_not_reached():
    paw = OTHER_MESH.vertices[:, 0] > OTHER_MESH.vertices[:, 0].max() - 0.08
    pair = pair_of(Shape(OTHER_MESH.vertices + np.outer(paw, (0, 0.1, 0)), OTHER_MESH.faces))
    guesses = next(reaching_limbs(as_candidate(as_given(pair)), [])).scene.guesses.moved(pair.as_given)
    rest = guesses.on(pair.template.surface.points)
    tip = np.linalg.norm(guesses.goals - rest, axis=1).argmax()
    assert rest[tip, 0] > rest[:, 0].max() - 0.06 and (guesses.goals - rest)[tip, 1] > 0.04
    assert not list(reaching_limbs(at_rest(), []))


@pytest.mark.parametrize("move", [symmetric_maps, matched_extremities, exchanged_limbs, propagated_maps])
def test_limbs_that_changed_sides_are_sent_back(move):
    swapped = with_limbs_swapped(at_rest())
    assert worst_miss(swapped) > 0.1 and miss(promoted(min(children(move, swapped), key=lambda one: one.cost))) < 0.2


def test_a_map_is_propagated_on_a_target_that_is_cut_off():
    swapped = with_limbs_swapped(first(pair_of(part(OTHER_MESH, OTHER_MESH.vertices[:, 2] > -0.3)[0])))
    assert swapped.pair.may_be_partial and min(map(miss, children(propagated_maps, swapped))) < 0.4


def test_the_parts_of_a_cut_target_are_placed_on_the_source():
    target, truth = posed("sitting", 1.3)
    pair, seen = pair_of(moved_away(part(target, OTHER_MESH.vertices[:, 1] < 0.5)[0])), SOURCE.vertices[:, 1] < 0.5
    found = children(assembled_parts, first(pair))
    assert min(error(child.last.vertices()[seen], far_away(truth)[seen]) for child in found) < 2


def test_crossover_joins_the_right_halves_of_two_candidates():
    pair = at_rest().pair
    rest = pair.template.surface.points
    lifts = (np.outer((side * rest[:, 0] - rest[:, 0].max() + 0.12).clip(0), (0, 1, 0)) for side in (1, -1))
    halves = [as_candidate(through(rest + lift)) for lift in lifts]
    (joined,) = crossover(halves[0], halves)
    goals = joined.scene.guesses.moved(pair.as_given)
    assert min(map(worst_miss, halves)) > 0.08 and np.abs(goals.goals - goals.on(rest)).max() < 0.02


def test_the_score_grows_with_misfit_with_strain_and_with_missed_landmarks():
    start, picked = as_given(at_rest().pair), spread(SOURCE.vertices, 4)
    rest = start.deformation.positions()
    wrung = Rotation.from_rotvec(np.outer(rest[:, 1], (0, 1, 0))).apply(rest)
    misled = as_given(pair_of(OTHER_MESH, landmarks=landmarks_at(picked, SOURCE.vertices[picked[::-1]])))
    for worse in through(rest + 0.02), through(wrung), misled:
        assert score(worse, SMALL).cost > score(start, SMALL).cost + 0.3


def test_a_perfect_start_still_has_rivals_and_needs_no_move(monkeypatch):
    seen, refused = [], [move._replace(propose=lambda *_: pytest.fail("No move applies.")) for move in search.MOVES]
    monkeypatch.setattr(search, "MOVES", refused)
    explored = search.explored
    monkeypatch.setattr(search, "explored", lambda *given: seen.extend(found := explored(*given)) or found)
    winner = search.search(pair_of(OTHER_MESH), "auto").finalists[0]
    assert miss(winner) < 0.2 and max(map(miss, seen)) > 10


def test_no_move_turns_a_prealigned_source_round():
    egg = Shape(ball(800).vertices * (1, 0.5, 0.25), ball(800).faces)
    move = search.Move(symmetric_maps, search.the_best, lambda _: True)

    def turned(**options):
        with search.thread_pool(1) as pool:
            found = search.explored([pair_of(egg, egg, **options)], [given], [move], pool)
        return max(miss(candidate, egg.vertices) for candidate in found) > 20

    assert turned() and not turned(align="none")


@pytest.mark.parametrize(("same", "parents"), [(0.0, 2), (search.SAME, 1)])
def test_a_move_does_not_vary_one_answer_twice(same, parents):
    varied = []

    def again(parent, _):
        varied.append(parent)
        yield parent.hypothesis

    moves = [search.Move(again, lambda found: found[-1:], lambda _: True, same)] * 2
    with search.thread_pool(1) as pool:
        search.explored([at_rest().pair], [given], moves, pool)
    assert len(varied) == parents


def test_a_new_seed_needs_only_a_line_in_the_list(monkeypatch):
    target = moved_away(OTHER_MESH)
    true = next(wholes(pair_of(target))).scene.placement

    def oracle(pair):
        for name, placement in ("off", Similarity(shift=np.ones(3)).after(true)), ("oracle", true):
            yield Hypothesis(name, replace(next(given(pair)).scene, placement=placement))

    monkeypatch.setattr(search, "SEEDS", [given, oracle])
    fit = run(target)
    assert fit.report["start"] == "oracle" and error(fit.vertices, far_away(SOURCE.vertices)) < 0.3
