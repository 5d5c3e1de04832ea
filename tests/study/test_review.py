"""The review of a batch's fits through similar specimens. The fits here are scripted, so that they cost nothing."""

from dataclasses import replace

import numpy as np
import pytest
from examples import bust

from fitmesh.geometry import likeness
from fitmesh.geometry.shape import Shape
from fitmesh.registration.options import Options
from fitmesh.study.review import CORRECTED, DOUBTED, RESCUED, review
from fitmesh.study.workshop import Estimate
from fitmesh.visuals.summary_rows import Row

VERTICES, FACES = bust.mesh(bust.HEAD, 300)
TURNED = np.array([-1, 1, -1])


@pytest.fixture(autouse=True)
def few_points(monkeypatch):
    monkeypatch.setattr(likeness, "POINTS", 200)


def head(length):
    return VERTICES * (1, 1 + length, 1)


class Scripted(list):
    """A workshop in which a guide hands its own mistake on, and is otherwise right, unless the scan is `erratic`."""

    source, options, firsts = Shape(VERTICES, FACES), Options(), slice(None)

    def __init__(self, lengths, wrong=(), poor=(), erratic=()):
        self.lengths, self.erratic, self.fits = lengths, erratic, 0
        for number, length in enumerate(lengths):
            vertices = head(length) * TURNED ** (number in (*wrong, *poor))
            self.append(Estimate(vertices, np.zeros(len(vertices)), False, "poor" if number in poor else "ok"))
        self.first_fit = [*self].__getitem__
        reports = ({"mirrored": False, "stretch": {"mean": length}} for length in lengths)
        review(self, [Row("", "", "", {}, own.status, "", report) for own, report in zip(self, reports)])

    def fitter(self, guide):
        def fit(number, earlier, may_mirror, **_):
            self.fits += 1
            vertices = head(self.lengths[number]) * TURNED ** (guide[:, 2] @ VERTICES[:, 2] < 0)
            return replace(earlier, vertices=vertices + self.fits * (number in self.erratic), status="ok")

        return fit


def test_a_mistake_that_a_whole_group_shares_is_corrected_and_a_poor_fit_is_rescued():
    lengths = [0, 0.05, 0.1, 0.15, 0.8, 0.82, 0.84, 0.86, 0.4]
    work = Scripted(lengths, wrong=[4, 5, 6, 7], poor=[8])
    assert [one.finding for one in work] == [""] * 4 + [CORRECTED] * 4 + [RESCUED]
    assert all(one.status == "ok" and np.allclose(one.vertices, head(length)) for one, length in zip(work, lengths))


def test_guides_that_do_not_agree_change_nothing():
    work = Scripted([0, 0.05, 0.1, 0.5, 0.6], poor=[4], erratic=[3, 4])
    assert [(one.finding, one.status) for one in work[3:]] == [(DOUBTED, "ok"), ("", "poor")]
    assert np.array_equal(work[3].vertices, head(0.5))


def test_a_sound_batch_costs_one_fit_for_each_specimen():
    assert Scripted(np.linspace(0, 0.5, 30)).fits == 29


def test_a_signature_tells_shapes_apart_and_not_their_frames_or_meshes(monkeypatch):
    monkeypatch.undo()
    finer, faces = bust.mesh(bust.HEAD, 700)
    shapes = (VERTICES, FACES), (5 - 1000 * finer[:, [1, 2, 0]], faces[:, ::-1]), (head(0.4), FACES)
    _, same, other = likeness.differences(np.array([likeness.signature(*shape) for shape in shapes]))[0]
    assert same < other / 2
