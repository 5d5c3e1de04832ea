import json

import numpy as np
import pytest
import torch
from examples import fox
from examples.meshing import tessellate
from examples.solids import blend, egg, limb, pair

from fit_samples import SOURCE, ball, error, far_away, joined, part, plain_fit, posed, run, sheet
from fitmesh.errors import InputError
from fitmesh.geometry.shape import Shape

GOOD = 0.6  # In % of the diagonal. Unfitted, these poses are off by 5 to 15.


def test_a_pose_is_found_and_reported():
    fit, truth = plain_fit(), posed()[1]
    assert error(SOURCE.vertices, truth) > 5 * GOOD > 5 * error(fit.vertices, truth)
    report = json.loads(json.dumps(fit.report, allow_nan=False))
    assert (report["status"], report["warnings"], report["repairs"]) == ("ok", [], [])
    assert report["distance"]["mean"] == pytest.approx(fit.distances.mean(), rel=1e-4)
    assert report["coverage"]["target"] > 0.99
    assert len(report["frames"]) == len(fit.frames)
    np.testing.assert_allclose(fit.placed + fit.frames[-1], fit.vertices, atol=1e-6)


@pytest.mark.parametrize("pose, scale", [("dancing", 1000), ("running", 0.01), ("sitting", 1)])
def test_any_pose_is_found_in_any_frame_and_unit(pose, scale):
    target, truth = posed(pose)
    fit = run(Shape(far_away(target.vertices, scale), target.faces))
    assert error(fit.vertices, far_away(truth, scale)) < GOOD
    assert fit.report["scale"] == pytest.approx(scale, rel=0.15)


def test_another_body_is_found():
    target, truth = posed("walking")
    heavier = np.array([1.25, 0.9, 1.3])
    assert error(run(Shape(target.vertices * heavier, target.faces)).vertices, truth * heavier) < 2 * GOOD


def test_crossed_legs_do_not_change_over_where_they_meet():
    legs, neck = pair(limb((0.06, 0.75, 0), (0.06, 0.05, 0), 0.03, 0.02)), limb((0, 0.8, 0), (0, 0.9, 0.2), 0.05, 0.03)
    stork = blend(0.02, egg((0, 0.8, 0), (0.12, 0.14, 0.09)), neck, legs)
    source, other = (Shape(*tessellate(stork, lambda at: np.ones(len(at)), 2500, seed)) for seed in (0, 1))

    def crossed(points):
        return points + np.sign(points[:, :1]) * (0.62 - points[:, 1:2]).clip(0) * (-0.3, 0, 0.03)

    assert error(run(Shape(crossed(other.vertices), other.faces), source).vertices, crossed(source.vertices)) < GOOD


def test_the_result_is_the_same_on_every_run_and_thread_count():
    before = torch.get_num_threads()
    for threads in 1, 3:
        np.testing.assert_array_equal(run(posed()[0], threads=threads).vertices, plain_fit().vertices)
    assert torch.get_num_threads() == before


def test_renumbering_the_source_changes_nothing():
    order = np.random.default_rng(0).permutation(len(SOURCE.vertices))
    fit = run(posed()[0], Shape(SOURCE.vertices[order], np.argsort(order)[SOURCE.faces]))
    assert error(fit.vertices, plain_fit().vertices[order]) < 1e-3


@pytest.mark.parametrize("shape", [SOURCE, ball(), sheet(12)], ids=["fox", "ball", "sheet"])
def test_a_shape_fitted_to_itself_stays(shape):
    fit = run(shape, shape)
    assert error(fit.vertices, shape.vertices) < 0.1
    assert fit.report["status"] == "ok"


@pytest.mark.parametrize("count", [4, 12])
def test_a_handful_of_vertices_can_be_fitted(count):
    source = ball(count)
    target = Shape(source.vertices * (1.1, 1, 0.9) + 0.05, source.faces)
    assert error(run(target, source).vertices, target.vertices) < 2


def test_align_none_does_not_turn_the_source_round():
    target, truth = posed(amount=0.3)
    assert error(run(target, align="none").vertices, truth) < GOOD
    over = np.array([-1, -1, 1]), (0, 1, 0)
    fit = run(Shape(target.vertices * over[0] + over[1], target.faces), align="none")
    assert error(fit.vertices, truth * over[0] + over[1]) > 10
    assert fit.report["status"] == "poor"


def test_a_partial_noisy_scan_in_another_frame_leaves_the_unseen_side_in_shape():
    fit = run(Shape(far_away(fox.scan("waving", 12000)[0], 37.0)))
    assert error(fit.vertices, far_away(posed()[1], 37.0)) < 1.5 * GOOD
    assert fit.report["status"] == "ok"
    assert fit.report["coverage"]["source"] < 0.9


def test_a_floor_and_a_stray_object_are_left_out():
    target, truth = posed()
    floor, stray = sheet(40), ball()
    floor = Shape(2 * floor.vertices + (0, target.vertices[:, 1].min(), 0), floor.faces)
    fit = run(joined(target, floor, Shape(0.1 * stray.vertices + (0.8, 0.15, 0.5), stray.faces)))
    assert error(fit.vertices, truth) < GOOD
    assert "floor" in " ".join(fit.report["repairs"]) and "stray" in " ".join(fit.report["repairs"])


def test_a_face_is_found_on_a_whole_figure():
    face, used = part(SOURCE, (SOURCE.vertices[:, 1] > 0.62) & (SOURCE.vertices[:, 2] > 0.02))
    target, truth = posed()
    fit = run(Shape(far_away(target.vertices), target.faces), face)
    assert error(fit.vertices, far_away(truth[used])) < 1
    assert fit.report["status"] == "ok"


def test_holes_in_the_target_are_bridged():
    target, truth = posed()
    gaps = np.linalg.norm(target.vertices[:, None] - target.vertices[::700], axis=2).min(1)
    assert error(run(part(target, gaps > 0.05)[0]).vertices, truth) < GOOD


def test_an_earlier_fit_serves_as_the_start():
    target, truth = posed("running")
    fit = run(target, start=posed("running", 0.9)[1])
    assert error(fit.vertices, truth) < GOOD
    assert fit.report["start"] == "the previous fit"


def test_a_watcher_sees_every_stage_and_the_moving_mesh():
    seen = []
    fit = run(posed()[0], watch=seen.append)
    assert list(dict.fromkeys(step.stage for step in seen)) == ["prepare", "start", "coarse", "fine", "measure"]
    assert [step.done for step in seen] == sorted(step.done for step in seen) and seen[-1].done == 1
    np.testing.assert_allclose(seen[-1].vertices(), fit.vertices, atol=1e-6)


@pytest.mark.parametrize(
    "source, target, cause",
    [
        (Shape(SOURCE.vertices, name="bad"), SOURCE, "no faces"),
        (Shape(0 * SOURCE.vertices, SOURCE.faces, "bad"), SOURCE, "one spot"),
        (Shape(SOURCE.vertices * (1, 0, 0), SOURCE.faces, "bad"), SOURCE, "any area"),
        (SOURCE, Shape(np.ones((50, 3)), name="bad"), "one spot"),
        (SOURCE, Shape(np.eye(3), name="bad"), "too few"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(source, target, cause):
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        run(target, source)
