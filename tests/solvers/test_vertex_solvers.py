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
from fitmesh.solvers import descent
from fitmesh.solvers.descent import Curvature, Descent
from fitmesh.solvers.local_global import LocalGlobal

TEMPLATE = pair_of(ball(200), ball(200)).template
REST, STIFFNESS = TEMPLATE.surface, 0.02
CELLS = build_neighbourhoods(REST.points, REST.faces)
ENERGY = ARAP(REST, CELLS, TEMPLATE.graph(SMALL).skinning)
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
    "native": lambda: LocalGlobal(ENERGY, HELD, CPU),
    "emulated": lambda: LocalGlobal(ARAP(REST, CELLS, TEMPLATE.graph(SMALL).skinning, EMULATED), HELD, EMULATED),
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
