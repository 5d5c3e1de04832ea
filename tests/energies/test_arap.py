import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from fit_samples import SOURCE, pair_of
from fitmesh import Rigidity
from fitmesh.energies import arap
from fitmesh.geometry.neighbourhoods import build_neighbourhoods
from fitmesh.registration.parameters import FROM_AFAR

TEMPLATE = pair_of(SOURCE).template
REST, CELLS = TEMPLATE.surface, build_neighbourhoods(TEMPLATE.surface.points, TEMPLATE.surface.faces)
SHAKEN = REST.points + np.random.default_rng(0).normal(0, 1e-3, REST.points.shape)


def local_step(points):
    energy = arap.ARAP(REST, CELLS, TEMPLATE.graph(FROM_AFAR).skinning, torch.device("cpu"))
    return energy.local_step(torch.tensor(points, dtype=torch.float32))


def test_a_rigid_motion_costs_nothing():
    moved = Rotation.from_rotvec([1, 2, 0.5]).apply(REST.points) + 0.1
    assert local_step(moved).energy < 1e-3 * local_step(SHAKEN).energy


def test_without_bending_and_allowance_it_is_the_public_loss(monkeypatch):
    monkeypatch.setattr(arap, "SKIN", arap.Skin(bending=0, allowance=0))
    edges = REST.points[CELLS.ends[:, 0]] - REST.points[CELLS.ends[:, 1]]
    sizes = np.bincount(CELLS.owners, CELLS.weights * (edges**2).sum(1))
    loss = Rigidity(torch.tensor(REST.points).double(), REST.faces, vertex_weights=REST.areas / sizes)
    expected, found = loss.evaluate(torch.tensor(SHAKEN)), local_step(SHAKEN)
    assert float(found.energy) == pytest.approx(float(expected.energy), rel=1e-2)
    assert (2 * found.slope - expected.gradient).norm() < 1e-2 * expected.gradient.norm()


def test_a_smooth_stretch_is_allowed_for_and_a_local_one_is_not(monkeypatch):
    shapes = 1.1 * REST.points, SHAKEN
    allowed = [float(local_step(points).energy) for points in shapes]
    monkeypatch.setattr(arap, "SKIN", arap.Skin(allowance=0))
    full = [float(local_step(points).energy) for points in shapes]
    assert allowed[0] < 0.4 * full[0] and allowed[1] > 0.9 * full[1]
