import re
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from examples import bust
from examples.bust import BUST
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from fit_samples import (
    OTHER_MESH,
    SOURCE,
    as_given,
    ball,
    error,
    far_away,
    joined,
    landmarks_at,
    pair_of,
    part,
    plain_fit,
    posed,
    run,
    spread,
)
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import best_similarity
from fitmesh.registration.evaluation.confidence import disagreement, doubt, freedom
from fitmesh.registration.initialization.hypothesis import Candidate, Hypothesis
from fitmesh.registration.initialization.scoring import score
from fitmesh.registration.parameters import SMALL
from fitmesh.registration.records import Regions


def fused(body, extra):
    """Joined by one face, so that the extra part is no separate piece, which would be left out."""
    one = cKDTree(extra.vertices).query(body.vertices)[0].argmin()
    others = cKDTree(extra.vertices).query(body.vertices[one], 2)[1] + len(body.vertices)
    both = joined(body, extra)
    return Shape(both.vertices, np.vstack([both.faces, [one, *others]]))


def reasons(fit):
    assert fit.report["status"] == "poor" and fit.report["confidence"] < 0.5
    return " ".join(fit.report["warnings"])


@pytest.mark.parametrize(
    "target", [ball(2000), Shape(np.random.default_rng(0).random((3000, 3)))], ids=["ball", "dust"]
)
def test_an_unrelated_shape_is_poor(target):
    assert "does not look like the source" in reasons(run(target))


@pytest.mark.parametrize("align", ["auto", "none"])
def test_a_scrap_leaves_the_rest_in_shape_and_is_poor_unless_the_rest_is_ignored(align):
    def on_face(shape):
        return np.linalg.norm(shape.vertices - (0, 0.68, 0.25), axis=1) < 0.15

    scrap = part(OTHER_MESH, on_face(OTHER_MESH))[0]
    fit = run(scrap, align=align)
    assert "the rest is a guess" in reasons(fit)
    assert error(fit.vertices, best_similarity(SOURCE.vertices, fit.vertices, scale=1.0)(SOURCE.vertices)) < 1
    assert run(scrap, regions=Regions(ignore=np.flatnonzero(~on_face(SOURCE))), align=align).report["status"] == "ok"


def test_a_mesh_too_stiff_to_reach_the_target_is_poor():
    assert "uncovered" in reasons(run(posed("running")[0], rigidity={"weight": 1e6}))


def test_landmarks_that_cannot_be_met_are_poor():
    (target, truth), picked = posed(), spread(SOURCE.vertices, 10)
    assert "landmarks. Check" in reasons(run(target, landmarks=landmarks_at(picked, truth[np.roll(picked, 3)])))


def test_a_right_fit_is_confident_and_in_doubt_nowhere():
    fit = plain_fit()
    assert fit.report["confidence"] > 0.95 and not fit.report["warnings"] and fit.doubt.max() < 0.5


def test_what_the_source_lacks_is_named_by_its_place():
    stick = Shape(ball(600).vertices * (0.35, 0.08, 0.08) + (0.45, 0.95, 0), ball(600).faces)
    said = reasons(run(fused(OTHER_MESH, stick), align="none", rigidity={"weight": 1e4}))
    vertex = int(re.search(r"uncovered, around source vertex (\d+)", said)[1])
    assert SOURCE.vertices[vertex, 0] > 0 and SOURCE.vertices[vertex, 1] > 0.7


def test_right_landmarks_on_a_hard_target_are_not_blamed():
    (target, truth), picked = posed("running"), spread(SOURCE.vertices, 10)
    fit = run(target, landmarks=landmarks_at(picked, truth[picked]), rigidity={"weight": 300})
    said, worst = reasons(fit), max(pair["miss"] for pair in fit.report["landmarks"]["pairs"])
    assert worst > 0.04 and "lower rigidity.weight" in said and "landmarks" not in said


def test_finalists_that_differ_in_one_paw_put_only_that_paw_in_doubt():
    start = as_given(pair_of(OTHER_MESH))
    graph, rest = start.deformation.graph, start.deformation.positions()
    lift = np.outer((rest[:, 0] - rest[:, 0].max() + 0.12).clip(0), (0, 3, 0))
    winner, rival = (
        Candidate(Hypothesis("", start.scene), [start.with_(start.deformation.shifted(moves))], score(start, SMALL))
        for moves in (0 * lift, lift)
    )
    doubted = doubt(disagreement([winner, rival]), *np.zeros((2, len(graph.nodes)))) > 0.5
    assert doubted.any() and (lift[graph.seeds[doubted], 1] > 0).all()
    assert disagreement([winner, replace(rival, score=replace(rival.score, cost=rival.cost + 0.3))]).max() < 1e-4


def test_landmarks_speak_for_a_fit_as_far_as_they_are_spread():
    template = pair_of(OTHER_MESH).template
    points = template.surface.points
    huddled = np.argsort(-points[:, 0])[:40]
    many, few = (freedom(template, np.asarray(spread(points, count))) for count in (12, 3))
    assert many < 0.15 < few < 0.9 < freedom(template, huddled) <= freedom(template, huddled[:0]) == 1


def test_the_landmarks_that_a_fit_meets_raise_its_confidence():
    (target, truth), picked = posed("running"), spread(SOURCE.vertices, 12)
    alone, guided = (run(target, landmarks=marks) for marks in (None, landmarks_at(picked, truth[picked])))
    assert 1 - guided.report["confidence"] < (1 - alone.report["confidence"]) / 3


def test_a_turned_symmetric_shape_is_poor_because_another_start_is_as_good():
    source, target = (Shape(ball(count).vertices * (1, 0.5, 0.25), ball(count).faces) for count in (900, 1500))
    turned = Shape(Rotation.from_rotvec([0, 1.3, 0.9]).apply(target.vertices) + 9, target.faces)
    assert "scored nearly as well" in reasons(run(turned, source))
    assert run(target, source).report["status"] == "ok"


def test_a_collar_that_the_source_lacks_is_named_and_leaves_the_fit_ok():
    ring = trimesh.creation.annulus(0.055, 0.095, 0.01).subdivide().subdivide()
    collar = Shape(ring.vertices[:, [1, 2, 0]] + (0, -0.15, -0.025), np.array(ring.faces))
    source, target = Shape(*bust.mesh(BUST, 4000, 0)), fused(Shape(*bust.mesh(BUST, 5000, 1)), collar)
    fit = run(target, source, rigidity={"weight": 30})
    assert fit.report["status"] == "ok" and error(fit.vertices, source.vertices) < 1
    vertex = int(re.search(r"uncovered, around source vertex (\d+)", " ".join(fit.report["warnings"]))[1])
    assert abs(source.vertices[vertex, 1] + 0.15) < 0.04


@pytest.mark.parametrize("radii", [(1, 1, 1), (1, 0.15, 0.15)], ids=["ball", "rod"])
def test_a_featureless_shape_in_another_frame_is_poor(radii):
    source, target = (Shape(ball(count).vertices * radii, ball(count).faces) for count in (900, 1500))
    assert "scored nearly as well" in reasons(run(Shape(far_away(target.vertices), target.faces), source))


@pytest.mark.parametrize("is_swapped", [False, True])
def test_two_landmarks_too_close_to_contradict_the_rest_are_named_if_swapped(is_swapped):
    eyes = [np.linalg.norm(SOURCE.vertices - (x, 0.72, 0.25), axis=1).argmin() for x in (0.04, -0.04)]
    (target, truth), picked = posed(), np.r_[eyes, spread(SOURCE.vertices, 6)]
    marks = landmarks_at(picked, truth[np.r_[eyes[:: -1 if is_swapped else 1], picked[2:]]])
    report = run(target, landmarks=marks).report
    assert report["status"] == ("poor" if is_swapped else "ok")
    named = f"Landmarks '{marks.names[0]}' and '{marks.names[1]}' seem to be swapped"
    assert [warning.startswith(named) for warning in report["warnings"]] == [True] * is_swapped


def test_a_right_fit_of_a_part_whose_faces_span_whole_sides_is_not_taken_for_torn():
    arc = np.linspace(0, np.pi / 2, 700)
    outline = np.vstack([[(-2, -1), (1, -1)], np.c_[np.cos(arc), np.sin(arc)], [(-2, 0.4)]])
    fan = np.c_[np.zeros(len(outline) - 2, int), np.arange(1, len(outline) - 1), np.arange(2, len(outline))]
    plate = trimesh.creation.extrude_triangulation(outline, fan, 0.3)
    truth = plate.vertices * (1.05, 1, 0.95)
    fit = run(Shape(truth, np.array(plate.faces)), Shape(np.array(plate.vertices), np.array(plate.faces)))
    assert fit.report["status"] == "ok" and error(fit.vertices, truth) < 1
