"""The GPU's path against the CPU's: emulated everywhere, and for real where there is a GPU."""

import multiprocessing
from collections import Counter

import numpy as np
import pytest
import torch
import trimesh
from examples import actor, fox
from torch.utils._python_dispatch import TorchDispatchMode

from fit_samples import SOURCE, error, landmarks_at, part, posed, run, spread
from fitmesh.api import Fitter
from fitmesh.errors import InputError
from fitmesh.geometry import devices, gpu
from fitmesh.geometry.devices import Device
from fitmesh.geometry.gpu import Gpu
from fitmesh.geometry.shape import Shape
from fitmesh.io.landmarks.curves import with_curve
from fitmesh.native.library import load
from fitmesh.registration.records import Regions
from ops_samples import needs_gpu

EMULATED = Gpu(torch.device("cpu"), load("fit", "emulated"))
EMULATED.trials = devices.CPU.trials  # test_trials.py has those. Here they would give each side its own start.


def with_borders_and_landmarks():
    """At some other heights the border slides, which magnifies rounding a hundredfold."""
    (source, used), (target, truth) = part(SOURCE, SOURCE.vertices[:, 1] > 0.15), posed()
    picked, rest = spread(source.vertices, 6), Shape(*fox.mesh(4000, seed=1))
    landmarks = landmarks_at(picked, truth[used][picked])
    line = np.argsort(np.linalg.norm(source.vertices - source.vertices[picked[1]], axis=1))[[0, 20]]
    landmarks = with_curve(landmarks, "line", False, source.vertices[line], truth[used][line], source, target)
    return {"target": part(target, rest.vertices[:, 1] > 0.15)[0], "source": source, "landmarks": landmarks}


def with_regions_and_an_own_term():
    heights = SOURCE.vertices[:, 1]
    regions = Regions(fixed=np.flatnonzero(heights < 0.02), stiff=np.flatnonzero(heights > 0.9 * heights.max()))
    pull = {"_target_": lambda state: 1e-5 * state.vertices.square().mean()}
    return {"target": posed(amount=0.2)[0], "regions": regions, "terms": {"pull": pull}}


CASES = {
    "mesh": with_borders_and_landmarks,
    "cloud": lambda: {"target": Shape(fox.scan("waving", 6000)[0])},
    "regions": with_regions_and_an_own_term,
}


def refuse(*_, **__):
    raise TypeError("On a GPU, NumPy could not read this tensor.")


@pytest.fixture
def emulate(monkeypatch):
    def begin():
        monkeypatch.setattr(Device, "choose", lambda *_: EMULATED)
        monkeypatch.setattr(torch.Tensor, "__array__", refuse)

    return begin


@pytest.mark.parametrize("case, solver", [*((case, "newton") for case in CASES), ("mesh", "adam")])
def test_the_gpu_path_agrees_with_the_cpu_when_its_kernels_are_emulated(case, solver, emulate):
    expected = run(**CASES[case](), solver=solver)
    emulate()
    assert 0 < error(run(**CASES[case](), solver=solver).vertices, expected.vertices) < 2e-3


def test_a_coloured_take_with_a_blink_agrees_too(emulate):
    def painted(vertices, faces):
        colours = 128 + 100 * np.sin(vertices[:, [0, 1, 0]] / (5, 6, 9))
        return trimesh.Trimesh(vertices, faces, vertex_colors=colours.astype(np.uint8), process=False)

    def take():
        fitter = Fitter(painted(*actor.skin()), align="none", visuals="none")
        first = fitter.fit(painted(*actor.skin(1)))
        return first.vertices, fitter.fit(
            painted(*actor.skin(0.5, 0.2)), start=first.vertices, reference=first
        ).vertices

    expected = take()
    emulate()
    assert all(0 < error(*both) < 0.05 for both in zip(take(), expected))


@needs_gpu
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("solver", ["newton", "adam", "lbfgs"])
def test_cuda_agrees_with_the_cpu(case, solver):
    fit, expected = (run(**CASES[case](), solver=solver, device=device) for device in ("cuda", "cpu"))
    assert fit.report["path"]["ops"] == "cuda"
    assert error(fit.vertices, expected.vertices) < 0.01


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.counts[function.__name__.partition(".")[0]] += 1
        return function(*arguments, **(keywords or {}))


def test_a_step_of_the_vertices_reads_few_numbers_back_from_the_gpu(emulate):
    emulate()
    readings = []
    for steps in 2, 6:
        with Calls() as calls:
            run(posed()[0], solver={"iterations": steps}, threads=1)
        readings.append(sum(calls.counts[name] for name in ("_local_scalar_dense", "nonzero", "equal")))
    assert 0 < readings[1] - readings[0] <= 4 * 5


@pytest.mark.parametrize("count", [1, 700, 300_000])
def test_the_gpus_sums_hold_for_any_count(count):
    """The last is more than the first launch has threads."""
    random, shares = np.random.default_rng(0), []
    corners, weights = SOURCE.faces[random.integers(len(SOURCE.faces), size=count)], np.ones(count)
    normals, barycentric = np.tile([0.0, 1, 0], (count, 1)), np.full((count, 3), 1 / 3)
    bulge = ((SOURCE.vertices[corners] - SOURCE.vertices[np.roll(corners, 1, 1)]) ** 2).sum((1, 2)) / 18
    given = {"vertices": SOURCE.vertices, "vertex_normals": SOURCE.vertices, "corners": corners, "weights": weights}
    given |= {"barycentric": barycentric, "offsets": -0.3 * bulge[:, None] * normals, "normals": normals}
    for device in devices.CPU, EMULATED:
        shares.append(device.empty_array(1))
        moved = dict(zip(("new_offsets", "new_normals", "new_target_normals"), device.empty_array(3, count, 3)))
        device.native.curved_faces(
            **given, **moved, target_normals=normals, share=shares[-1], partial_sums=device.partial_sums()
        )
    np.testing.assert_allclose(np.concatenate([devices.on_host(share) for share in shares]), 0.3, rtol=1e-3)


def test_a_missing_gpu_is_refused():
    with pytest.raises(InputError, match="device=cuda:99"):
        run(posed()[0], device="cuda:99")


def test_a_full_gpu_leaves_the_fit_to_the_cpu_and_says_so(monkeypatch):
    class Full(Gpu):
        def empty_array(self, *_, **__):
            raise torch.cuda.OutOfMemoryError

    expected = run(posed()[0])
    monkeypatch.setattr(Device, "choose", lambda *_: Full(EMULATED.place, EMULATED.kernels))
    fit = run(posed()[0], device="cuda")
    np.testing.assert_array_equal(fit.vertices, expected.vertices)
    assert "device=cuda ran out of memory" in fit.report["warnings"][-1]


@pytest.mark.parametrize(
    "worker, name, index",
    [
        ("LokyProcess-4", "cuda", 1),
        ("LokyProcess-5", "cuda", 2),
        ("LokyProcess-5", "cuda:0", 0),
        ("MainProcess", "cuda", 2),
    ],
)
def test_the_workers_of_a_batch_take_the_gpus_in_turn_and_others_keep_their_current_one(
    worker, name, index, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
    monkeypatch.setattr(gpu, "cuda_library", lambda *_: EMULATED.kernels)
    monkeypatch.setattr(multiprocessing.current_process(), "name", worker)
    assert Device.choose(name).place.index == index
