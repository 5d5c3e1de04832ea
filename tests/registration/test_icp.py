"""The loop, its correspondences and the overlap."""

from dataclasses import replace

import numpy as np
import pytest

from fit_samples import OTHER_MESH, SOURCE, as_given, error, pair_of, part, posed
from fitmesh.deformation.interface import Residuals
from fitmesh.geometry.shape import Shape
from fitmesh.registration.icp import nonrigid_icp
from fitmesh.registration.matchers import OnTriangles
from fitmesh.registration.overlap import Overlap, Votes
from fitmesh.registration.parameters import LARGE
from fitmesh.registration.refinement import on_graph
from fitmesh.registration.stages import FINALS, FROM_AFAR, GUESSED


def test_each_step_is_yielded_and_the_source_comes_onto_the_target():
    target, truth = posed(amount=0.4)
    start = as_given(pair_of(target))
    steps = list(nonrigid_icp(start, FROM_AFAR))
    assert len(steps) == FROM_AFAR.steps and steps[-1].data < 0.1 * steps[0].data
    assert error(steps[-1].vertices(), truth) < 0.25 * error(start.vertices(), truth)
    *_, finer = on_graph(steps[-1], FINALS)
    assert error(finer.vertices(), truth) < error(steps[-1].vertices(), truth)


def test_patience_is_spent_only_while_the_source_moves():
    stage = replace(FROM_AFAR, steps=2, patience=30)
    still, moving = (len(list(nonrigid_icp(as_given(pair_of(target)), stage))) for target in (SOURCE, posed()[0]))
    assert still == stage.steps < moving < stage.steps + stage.patience


def test_a_new_term_needs_only_its_residuals():
    class Lift:
        def residuals(self, iteration):
            vertices = np.arange(0, 2000, 100, dtype=np.int32)
            offsets = iteration.deformation.positions(vertices) - rest[vertices] - (0, 0.1, 0)
            yield Residuals(vertices[:, None], np.ones((20, 1)), offsets, offsets, np.zeros(20), np.ones(20))

    start = as_given(pair_of(SOURCE))
    rest = start.deformation.positions()
    *_, last = nonrigid_icp(start, replace(GUESSED, terms=(lambda *_: [Lift()],)))
    np.testing.assert_allclose(last.deformation.positions(), rest + (0, 0.1, 0), atol=1e-3)


def test_correspondences_lie_on_triangles_and_give_the_true_distance():
    start = as_given(pair_of(Shape(SOURCE.vertices + (0, 0, 0.002), SOURCE.faces)), LARGE)
    pairs = OnTriangles(start, LARGE)(start.deformation.surface(), 0.001)[0]
    shift = 0.002 * start.scene.pair.template.mesh.frame.scale
    assert pairs.corners.shape[1] == 3 and 0.3 * shift < np.median(pairs.distances) < 1.01 * shift
    assert (pairs.weights @ pairs.offsets)[2] < -0.2 * shift


def upper(shape):
    return part(shape, shape.vertices[:, 1] > 0.4)[0]


@pytest.mark.parametrize("whole", ["source", "target"])
def test_the_overlap_leaves_out_what_lies_beyond_the_other_surface(whole):
    pair = pair_of(upper(OTHER_MESH), SOURCE) if whole == "source" else pair_of(OTHER_MESH, upper(SOURCE))
    *_, last = nonrigid_icp(as_given(pair), FROM_AFAR)
    order = 1 if whole == "source" else -1
    (large, small), (side, frame) = (
        last.overlap[::order],
        [(pair.template, pair.template.mesh.frame), (pair.target, pair.target.frame)][::order][0],
    )
    heights, chances = frame.inverse()(side.surface.points)[:, 1], large.at(side.surface)
    assert chances[heights > 0.5].mean() > 0.9 and chances[heights < 0.3].mean() < 0.1 and small.share > 0.9
    assert error(last.vertices(), pair.template.shape.vertices) < 0.5


@pytest.mark.parametrize(("is_open", "was_out"), [(True, True), (True, False), (False, True)])
def test_a_leg_that_an_open_target_lacks_stays_out_while_it_finds_only_its_twin(is_open, was_out):
    template = pair_of(OTHER_MESH).template
    cells, (x, y, z) = template.cells, template.mesh.frame.inverse()(template.cells.points).T
    lost, twin = (x < 0) & (y < 0.15) & (z > -0.12), cells.seeds[np.where(x > 0, y, 1).argmin()]
    overlap = replace(Overlap.whole(cells, template.priors), chances=1.0 - lost * was_out)
    numbers = cells.seeds, np.where(lost, twin, cells.seeds)
    own = Votes(*numbers, cells.areas.astype(np.float32), (~lost).astype(np.float32), np.zeros(len(lost), bool))
    after = overlap.estimated(own, Votes(*(v[~lost] for v in own)), cells if is_open else None)
    assert (after.chances[lost & (y < 0.08)].mean() < 0.1) == (is_open and was_out)


def test_closed_surfaces_overlap_wholly_however_far_apart_their_limbs_are():
    first = next(nonrigid_icp(as_given(pair_of(posed("running")[0])), FROM_AFAR))
    assert [overlap.share for overlap in first.overlap] == pytest.approx([1, 1])
