"""Takes: each frame follows the one before, and a reference frame keeps that from drifting."""

import functools

import numpy as np
import pytest
import trimesh
from examples import actor, fox

from fit_samples import error
from fitmesh.api import Fitter
from fitmesh.errors import InputError
from fitmesh.registration import tracking
from fitmesh.registration.matchers import OnFrame

REST, FACES = fox.mesh(2000)
SCANNED = fox.mesh(1500, seed=1)
HAND = np.array([-1, 1, 1])


def frame(amount, pose="waving", seed=0):
    """Another tessellation, with fresh noise."""
    noise = np.random.default_rng(seed).normal(0, 5e-4, SCANNED[0].shape)
    return fox.posed(SCANNED[0], pose, amount) + noise, SCANNED[1]


@functools.cache
def begun():
    fitter = Fitter((REST, FACES), visuals="none", threads=1)
    return fitter, fitter.fit(frame(0))


def followed(frames, fitter, reference):
    results = [reference]
    for scan in frames:
        results.append(fitter.fit(scan, start=results[-1].vertices, reference=reference))
    return results[1:]


def test_an_easy_frame_needs_no_search_and_follows_the_pose(monkeypatch):
    fitter, reference = begun()
    monkeypatch.setattr(tracking, "search", None)
    *_, last = followed([frame(step / 10) for step in (1, 2, 3)], fitter, reference)
    assert last.report["status"] == "ok" and error(last.vertices, fox.posed(REST, "waving", 0.3)) < 0.5


@pytest.mark.slow
def test_a_take_of_200_frames_returns_to_its_first_fit():
    fitter, reference = begun()
    amounts = 0.3 * (1 - np.cos(np.linspace(0, 10 * np.pi, 200)))
    poses = np.repeat(["waving", "walking", "dancing", "running", "waving"], 40)
    results = followed(map(frame, amounts, poses, range(200)), fitter, reference)
    returns = [error(results[number].vertices, reference.vertices) for number in (40, 199)]
    assert returns[1] < 0.25 and returns[1] < 1.5 * returns[0]
    assert max(error(one.vertices, fox.posed(REST, *pose)) for one, *pose in zip(results, poses, amounts)) < 1


def test_after_a_cut_to_another_place_the_search_takes_over():
    vertices, faces = frame(0.2)
    turned = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    (result,) = followed([(vertices @ turned + 5, faces)], *begun())
    assert error(result.vertices, fox.posed(REST, "waving", 0.2) @ turned + 5) < 0.5


def test_what_a_frame_does_not_show_comes_back_in_the_next():
    vertices, faces = frame(0.1)
    half = vertices, faces[(vertices[faces, 1] > np.median(vertices[:, 1])).all(1)]
    *_, last = followed([half, frame(0.2)], *begun())
    assert error(last.vertices, fox.posed(REST, "waving", 0.2)) < 0.5


def test_a_prop_that_enters_a_frame_leaves_the_track_in_place():
    prop = trimesh.creation.icosphere(2, 0.1).apply_translation((0.6, 0.3, 0))
    scan = trimesh.Trimesh(*frame(0.1), process=False) + prop
    (result,) = followed([scan], *begun())
    assert error(result.vertices, fox.posed(REST, "waving", 0.1)) < 0.5


def test_a_mirrored_take_stays_mirrored():
    fitter = Fitter((REST, FACES), visuals="none", mirror=True)
    scans = [(vertices * HAND, faces[:, ::-1]) for vertices, faces in map(frame, (0, 0.15))]
    (result,) = followed(scans[1:], fitter, fitter.fit(scans[0]))
    assert result.report["mirrored"] and error(result.vertices, fox.posed(REST, "waving", 0.15) * HAND) < 0.5


def test_a_rig_gives_the_weights_of_each_frame_and_the_lids_follow():
    shapes = {name: actor.template(**{name: 1})[0] for name in ("blink", "smile")}
    fitter, take = Fitter(actor.template(), visuals="none", model=shapes, align="none"), actor.TAKE[1:4]
    results = followed([actor.scan(*weights) for weights in take], fitter, fitter.fit(actor.scan()))
    for result, weights in zip(results, take):
        np.testing.assert_allclose([*result.report["model"]["weights"].values()], weights, atol=0.2)
        truth = actor.as_the_actor(actor.template(*weights)[0])
        assert abs(actor.lid_gaps(result.vertices) - actor.lid_gaps(truth)).max() < 1.5


def test_a_blinks_weight_agrees_with_a_partly_closed_lid():
    shapes = {name: actor.template(**{name: 1})[0] for name in ("blink", "smile")}
    result = Fitter(actor.template(), visuals="none", model=shapes, align="none").fit(actor.scan(0.35))
    assert result.report["model"]["weights"]["blink"] == pytest.approx(0.35, abs=0.2)


def egg(subdivisions, swelling=0.0):
    ball = trimesh.creation.icosphere(subdivisions)
    x, y, z = ball.vertices.T
    radii = 1 + 0.15 * np.sin(3 * x + 1) * np.cos(2 * y + z + 1) + swelling * x.clip(0) ** 12
    return trimesh.Trimesh(ball.vertices * (1, 0.8, 0.6) * radii[:, None], ball.faces)


def test_a_frame_does_not_draw_hidden_gums_and_teeth_keep_their_sizes(monkeypatch):
    teeth = [trimesh.creation.icosphere(1, 0.1).apply_translation((x, 0, 0)) for x in (-0.7, 0.8)]
    head = trimesh.util.concatenate([*teeth, egg(2).apply_scale(0.5), egg(3)])
    fitter = Fitter((head.vertices, head.faces), visuals="none", align="none")
    reference, pulls, match = fitter.fit(egg(4)), [], OnFrame.__call__

    def watched(matcher, source, scale):
        pairs = match(matcher, source, scale)
        is_hidden = fitter._template.hidden[pairs[1].corners[:, 0]]
        pulls.append([pairs[1].weights[is_hidden].max(), pairs[1].weights.max()])
        return pairs

    monkeypatch.setattr(OnFrame, "__call__", watched)
    (result,) = followed([egg(4, 0.35)], fitter, reference)
    on_gums, on_skin = np.max(pulls, 0)
    assert on_gums == 0 < on_skin
    still, swollen = (
        one[: 2 * len(teeth[0].vertices)].reshape(2, -1, 3).var(1).sum(1)
        for one in (reference.vertices, result.vertices)
    )
    assert swollen[0] / swollen[1] == pytest.approx(still[0] / still[1], rel=1e-3)


def test_a_reference_of_another_source_is_refused():
    with pytest.raises(InputError, match="a fit of another source"):
        Fitter((2 * REST, FACES)).fit(frame(0), reference=begun()[1])
    with pytest.raises(InputError, match="the result of a fit"):
        begun()[0].fit(frame(0), reference=REST)
