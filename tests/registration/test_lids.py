"""Eyes are found from a head's shape, lids close as the scan's have, and eyeballs stay behind them."""

import functools

import numpy as np
import pytest
from examples import actor, bust

from fit_samples import SOURCE, as_given, far_away, landmarks_at, pair_of, part, plain_template, run, sheet
from fitmesh.geometry.shape import Shape
from fitmesh.registration.lids import with_eyeballs_behind, with_lids
from fitmesh.registration.parameters import LARGE
from fitmesh.registration.records import Regions

HEAD, SKIN = Shape(*actor.template()), len(actor.skin()[0])


@functools.cache
def fitted(blink):
    return run(Shape(actor.scan(blink)), HEAD, align="none").vertices


def clearance(vertices):
    """Of the skin from the eyeballs."""
    balls = np.split(vertices[SKIN:], 2)
    radii = [np.linalg.norm(ball - ball.mean(0), axis=1).mean() for ball in balls]
    return min(np.linalg.norm(vertices[:SKIN] - ball.mean(0), axis=1).min() - r for ball, r in zip(balls, radii))


@pytest.mark.parametrize("shape", [HEAD, Shape(*actor.skin())], ids=["eyeballs", "holes"])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_upper_lids_are_found_in_any_frame(shape, seed):
    template = plain_template(turned := Shape(far_away(shape.vertices, seed=seed), shape.faces))
    assert len(template.eyes) == 2 and turned.vertices is template.shape.vertices
    for eye in template.eyes:
        moving = shape.vertices[template.members[eye.region[eye.drops > 0.2]]]
        assert len(moving) > 10 and (moving[:, 1] > actor.EYES[0, 1]).all()
        assert len(eye.ball) == (len(shape.vertices) - SKIN) // 2


def test_other_shapes_have_no_eyes():
    square = sheet(40)
    x, _, z = square.vertices.T
    holes = [np.hypot((abs(x) - 0.2) / wide, z / high) > 1 for wide, high in ((0.08, 0.08), (0.03, 0.1), (0.1, 0.04))]
    for shape in SOURCE, Shape(*bust.face()), *(part(square, keep)[0] for keep in holes):
        assert plain_template(shape).eyes == []


@pytest.mark.parametrize("blink", [0, 1])
def test_lids_close_as_far_as_the_scans_and_not_over_its_eyeballs(blink):
    truth = actor.as_the_actor(actor.template(blink)[0])
    assert abs(actor.lid_gaps(fitted(blink)) - actor.lid_gaps(truth)).max() < 2  # An open eye is 9.7 mm high.
    assert np.linalg.norm(fitted(blink) - truth, axis=1)[SKIN:].mean() < 1.5
    assert clearance(fitted(blink)) > -0.2


def test_ignored_eyeballs_stay_whole_and_behind_closed_lids_too():
    fit = run(Shape(actor.scan(1)), HEAD, regions=Regions(ignore=np.arange(SKIN, len(HEAD.vertices))), align="none")
    for ball in np.split(fit.vertices[SKIN:], 2):
        assert np.ptp(np.linalg.norm(ball - ball.mean(0), axis=1)) < 0.01
    assert clearance(fit.vertices) > -0.2 and actor.lid_gaps(fit.vertices).max() < 2


def test_a_half_closed_lid_is_found_unless_the_user_has_a_landmark_on_it():
    source, scan = Shape(actor.as_the_actor(HEAD.vertices), HEAD.faces), Shape(actor.scan(0.5))
    lid = np.array([actor.RING // 4])
    for marks, expected in (None, [5, 5]), (landmarks_at(lid, source.vertices[lid]), [9.7, 5]):
        found = with_lids(as_given(pair_of(scan, source, marks), LARGE))
        rest = found.scene.pair.template
        gaps = actor.lid_gaps(rest.mesh.frame.inverse()(rest.mesh.vertices)[rest.mesh.number])
        np.testing.assert_allclose(gaps, expected, atol=1.3)


def test_an_eyeball_that_comes_through_its_lids_is_set_back():
    start = as_given(pair_of(HEAD, HEAD))
    mesh, vertices = start.scene.pair.template.mesh, HEAD.vertices.copy()
    vertices[SKIN:, 2] += 2.5
    moved = with_eyeballs_behind(start.scene, mesh.frame(vertices[start.scene.pair.template.members]))
    moved = mesh.frame.inverse()(moved)[mesh.number]
    assert clearance(vertices) < -1.5 and -0.2 < clearance(moved) < 0.6
    np.testing.assert_allclose(moved[:SKIN], vertices[:SKIN], atol=0.5)
