import numpy as np
import pytest
import torch

from fit_samples import ball, pair_of
from fitmesh.deformation.interface import Residuals
from fitmesh.energies.arap import ARAP
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.gpu import Gpu
from fitmesh.geometry.neighbourhoods import build_neighbourhoods
from fitmesh.native.library import load
from fitmesh.registration.parameters import SMALL
from fitmesh.solvers import descent, local_global
from fitmesh.solvers.descent import Curvature, Descent
from fitmesh.solvers.local_global import LocalGlobal

TEMPLATE = pair_of(ball(200), ball(200)).template
REST, STIFFNESS = TEMPLATE.surface, 0.02
CELLS = build_neighbourhoods(REST.points, REST.faces)
SKINNING = TEMPLATE.graph(SMALL).skinning
ENERGY = ARAP(REST, CELLS, SKINNING)
HELD = REST.numbers % 50 == 0
X = REST.points * np.float32([1, 1.05, 1])
EMULATED = Gpu(torch.device("cpu"), load("fit", "emulated"))


def random_residuals(width):
    random, count = np.random.default_rng(width), len(REST.faces)
    corners, weights = REST.faces[:, :width], np.full(count, 1 / count)
    coefficients, offsets = random.dirichlet(np.ones(width), count), random.normal(0, 0.01, (count, 3))
    return Residuals(corners, coefficients, offsets, REST.normals[corners[:, 0]], weights, 0.3 * weights)


RESIDUALS = [random_residuals(width) for width in (1, 2, 3)]
SOLVERS = {
    "native": lambda: LocalGlobal(ENERGY, SKINNING, HELD, CPU),
    "emulated": lambda: LocalGlobal(ARAP(REST, CELLS, SKINNING, EMULATED), SKINNING, HELD, EMULATED),
    "lbfgs": lambda: Descent(ENERGY, HELD, REST.areas, "lbfgs", 100, 0),
}


def gradient_after(step):
    step = step.clone().requires_grad_()
    rigidity = (step * (2 * torch.tensor(ENERGY.local_step(X).slope) + Curvature(ENERGY) @ step)).sum()
    (STIFFNESS**2 * rigidity + sum(part.energy_after(step) for part in RESIDUALS)).backward()
    return step.grad[~HELD].norm()


@pytest.mark.parametrize("name", SOLVERS)
def test_a_step_minimises_the_linearised_energy_and_holds_fixed_vertices(name, monkeypatch):
    monkeypatch.setattr(descent, "ROUND", 30)
    x = (EMULATED if name == "emulated" else CPU).array(X)
    step = torch.as_tensor(SOLVERS[name]().step(x, RESIDUALS, STIFFNESS) - x)
    assert gradient_after(step) < 0.02 * gradient_after(0 * step)
    assert not step[HELD].any()


def test_a_step_slides_a_wide_area_along_the_target_only_where_that_is_wanted(monkeypatch):
    template = pair_of(ball(200), ball(4000)).template
    rest, skinning = template.surface, template.graph(SMALL).skinning
    energy = ARAP(rest, build_neighbourhoods(rest.points, rest.faces), skinning)
    # The target holds each vertex along its normal, and pulls one sideways.
    sideways, ones = 0.01 * np.cross(rest.normals, [0, 0, 1]), np.ones((len(rest.points), 1))
    pulls = [Residuals(rest.numbers[:, None], ones, sideways, rest.normals, rest.areas, 1e-3 * (rest.numbers == 2000))]

    def step(is_wanted):
        solver = LocalGlobal(energy, skinning, rest.numbers < 0, CPU).sliding(np.full(len(ones), is_wanted))
        return solver.step(rest.points, pulls, 3e-4) - rest.points

    far, near = step(True), step(False)
    monkeypatch.setattr(local_global, "ITERATIONS", 200)
    exact = step(True)
    misses = np.linalg.norm([far - exact, near - exact], axis=(1, 2)) / np.linalg.norm(exact)
    assert misses[0] < 0.4 and misses[1] > 0.7
