"""Native trials against ICP in Python, and a GPU's, emulated or real, against the CPU's."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import fox

from fit_samples import OTHER_MESH, SOURCE, as_given, ball, error, joined, landmarks_at, pair_of, part, posed, spread
from fitmesh.energies.distances import PointConstraints
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.gpu import Gpu
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.similarity import Similarity, rotations_about
from fitmesh.native.library import load
from fitmesh.registration.icp import nonrigid_icp
from fitmesh.registration.initialization import search
from fitmesh.registration.initialization.given import given
from fitmesh.registration.initialization.intrinsic import spectrally_relaxed
from fitmesh.registration.initialization.placements import wholes
from fitmesh.registration.initialization.scoring import score, scored
from fitmesh.registration.matchers import OnScan
from fitmesh.registration.parameters import SMALL, TURN
from fitmesh.registration.pullback import Pullback
from fitmesh.registration.records import Regions
from fitmesh.registration.stages import FROM_AFAR, GUESSED, SPECTRAL
from fitmesh.registration.threads import thread_pool
from fitmesh.registration.trials.batching import alone, side_by_side
from fitmesh.registration.trials.misfits import PLAIN, misfits
from fitmesh.registration.trials.stages import staged
from ops_samples import needs_gpu

TARGET, TRUTH = posed(amount=0.4)
SHORT = replace(FROM_AFAR, steps=4)  # Later steps would only magnify rounding.
GPUS = ["emulated", pytest.param("cuda", marks=needs_gpu)]


def gpu(kind):
    return Gpu.named("cuda") if kind == "cuda" else Gpu(torch.device("cpu"), load("fit", "emulated"))


def with_scene(start, **changes):
    return replace(start, scene=replace(start.scene, **changes))


def above(shape, height, rest=None):
    return part(shape, (rest or shape).vertices[:, 1] > height)[0]


def is_leg(points):
    return (points[:, 0] < 0) & (points[:, 1] < 0.28)


def held():
    picked, heights = spread(SOURCE.vertices, 6), SOURCE.vertices[:, 1]
    regions = Regions(fixed=np.flatnonzero(heights < 0.02), stiff=np.flatnonzero(heights > 0.8 * heights.max()))
    return with_scene(as_given(pair_of(TARGET, SOURCE, landmarks_at(picked, TRUTH[picked]), regions)), heeded=True)


def guessed():
    start, vertices = as_given(pair_of(TARGET)), np.arange(0, 2000, 7)
    goals = start.scene.pair.target.frame(TRUTH[start.scene.pair.template.members][vertices])
    return with_scene(start, guesses=PointConstraints.at_vertices(vertices, goals))


STARTS = {
    "whole": lambda: as_given(pair_of(TARGET)),
    "outlines": lambda: with_scene(
        as_given(pair_of(above(TARGET, 0.25, OTHER_MESH), above(SOURCE, 0.25))), shares_outline=True
    ),
    "a part, for which the target is sampled anew": lambda: as_given(pair_of(OTHER_MESH, above(SOURCE, 0.6))),
    "a lost leg": lambda: as_given(pair_of(part(TARGET, ~is_leg(OTHER_MESH.vertices))[0])),
    "clutter": lambda: as_given(pair_of(joined(TARGET, Shape(0.12 * ball().vertices + (0, 1, 0), ball().faces)))),
    "a cloud": lambda: as_given(pair_of(Shape(fox.scan("waving", 4000)[0]))),
    "triangles": lambda: as_given(pair_of(TARGET, Shape(*fox.mesh(600)))),
    "landmarks and regions": held,
    "guesses": guessed,
    "the product space": held,
}


@functools.cache
def case(name):
    stages = {"guesses": GUESSED, "the product space": SPECTRAL, "a lost leg": replace(SHORT, matcher=OnScan)}
    start, stage = STARTS[name](), stages.get(name, SHORT)
    return start, stage, alone(staged(start, stage))


def assert_alike(start, steps, expected):
    assert len(steps) == len(expected)
    energies = [[(step.data, step.rigidity) for step in side] for side in (steps, expected)]
    np.testing.assert_allclose(*energies, rtol=0.03, atol=1e-9)
    last, other = steps[-1], expected[-1]
    assert error(last.vertices(), other.vertices()) < 0.03 * error(start.vertices(), other.vertices())
    for own, theirs in zip(last.overlap, other.overlap):
        assert abs(own.chances - theirs.chances).mean() < 0.005
        np.testing.assert_allclose(own.belonging, theirs.belonging, atol=0.02)


@pytest.mark.parametrize("name", STARTS)
def test_a_native_stage_takes_the_steps_of_icp_in_python(name):
    start, stage, steps = case(name)
    assert_alike(start, steps, list(nonrigid_icp(start, stage)))


def test_the_cases_reach_what_they_are_named_for():
    def jobs(name):
        found = []
        for job in staged(*case(name)[:2]):
            CPU.trials.run(job.kernel, jobs=[job.fields])
            found.append(job.fields)
        return found

    assert len(jobs("a part, for which the target is sampled anew")) > 1 == len(jobs("whole"))
    assert jobs("triangles")[0].surface.source.corners == 3 and len(jobs("outlines")[0].borders.source.points)
    assert len(jobs("landmarks and regions")[0].points.stops) == 2 and len(jobs("clutter")[0].other.pieces)
    assert len(jobs("the product space")[0].cells.seeds) and len(jobs("a lost leg")[0].own.other_owners)


def test_a_native_stage_spends_its_patience_as_python_does():
    stage = replace(FROM_AFAR, steps=2, patience=30)
    for start in as_given(pair_of(SOURCE)), case("whole")[0]:
        assert len(alone(staged(start, stage))) == len(list(nonrigid_icp(start, stage))) < 32


@pytest.mark.parametrize("name", ["whole", "a cloud"])
def test_a_score_compares_the_curvatures_that_the_later_stages_do(name):
    last = case(name)[2][-1]
    patches, size = last.scene.pair.template.patches(SMALL), last.deformation.scale()
    source = patches.samples.at(*last.deformation.oriented(patches.samples.numbers))
    under, found = Pullback.of(last.scene, source, TURN * size).target, alone(misfits(last, SMALL))[0]
    rest, bends, here = patches.at_rest, patches.curvature(under.at(under.points / size, under.normals)), found.weights
    contrast = sum(here @ abs(side - here @ side) for side in (rest, bends)) + abs(here @ (bends - rest))
    single = found.unlike != 1  # The others lie on a spot that another part has.
    assert (
        abs(found.unlike - (abs(bends - rest) + PLAIN) / (contrast + PLAIN))[single].mean() < 1e-3 < single.mean() - 0.9
    )


@pytest.mark.parametrize("kind", GPUS)
def test_a_gpus_batch_of_unlike_stages_agrees_with_the_cpu(kind):
    with thread_pool(1) as pool:
        found = side_by_side((staged(*case(name)[:2]) for name in STARTS), pool, gpu(kind))
    for name, steps in zip(STARTS, found):
        assert_alike(case(name)[0], steps, case(name)[2])


@pytest.mark.parametrize("kind", GPUS)
def test_a_gpus_scores_agree_with_the_cpu(kind):
    start, turn = case("whole")[0], Similarity(rotation=rotations_about(np.array([[0, 1.5, 0]]))[0])
    torn = with_scene(start, placement=turn.after(start.scene.placement))
    states = [*(case(name)[2][-1] for name in STARTS), torn]
    with thread_pool(1) as pool:
        found = side_by_side((scored(state, SMALL) for state in states), pool, gpu(kind))
    for own, expected in zip(found, (score(state, SMALL) for state in states)):
        np.testing.assert_allclose([own.cost, *own.measures], [expected.cost, *expected.measures], 0.01, 1e-4)
        assert abs(own.at_nodes - expected.at_nodes).sum() < 0.01 and (own.landed == expected.landed).mean() > 0.98
    assert found[-1].is_torn


@pytest.mark.parametrize("kind", GPUS)
def test_a_gpu_takes_all_trials_of_a_move_in_few_launches_and_finds_the_same_winner(kind, monkeypatch):
    device, pair, batches = gpu(kind), pair_of(TARGET), []
    run, moves = device.trials.run, [search.Move(spectrally_relaxed, search.the_best, lambda _: True)]
    monkeypatch.setattr(device.trials, "run", lambda *given, jobs: batches.append(len(jobs)) or run(*given, jobs=jobs))
    with thread_pool(2) as pool:
        found, expected = (
            search.explored([replace(pair, device=one)], [given, wholes], moves, pool) for one in (device, CPU)
        )
    assert batches[1:] == [len(found) - 1, 1, 1, 1, 1] and len(found) == len(expected) > 6
    best, other = (search.ranked(side)[0] for side in (found, expected))
    assert abs(best.cost - other.cost) < 0.02 and error(best.last.vertices(), other.last.vertices()) < 0.1


def test_a_job_whose_arrays_do_not_fit_together_is_refused():
    job = next(staged(*case("whole")[:2]))
    job.fields.poses = job.fields.poses[1:]
    with pytest.raises(ValueError, match="poses has"):
        CPU.trials.run(job.kernel, jobs=[job.fields])
