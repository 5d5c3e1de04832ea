import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from fit_samples import SOURCE, pair_of
from fitmesh import Rigidity
from fitmesh.energies import arap
from fitmesh.geometry.neighbourhoods import KINDS, build_neighbourhoods
from fitmesh.registration.parameters import SMALL
from fitmesh.solvers.descent import Curvature

TEMPLATE = pair_of(SOURCE).template
REST, CELLS = TEMPLATE.surface, build_neighbourhoods(TEMPLATE.surface.points, TEMPLATE.surface.faces)
SHAKEN = REST.points + np.random.default_rng(0).normal(0, 1e-3, REST.points.shape)


def local_step(points, cells=CELLS):
    energy = arap.ARAP(REST, cells, TEMPLATE.graph(SMALL).skinning)
    return energy.local_step(np.float32(points))


def test_a_rigid_motion_costs_nothing():
    moved = Rotation.from_rotvec([1, 2, 0.5]).apply(REST.points) + 0.1
    assert local_step(moved).energy < 1e-3 * local_step(SHAKEN).energy


@pytest.mark.parametrize("kind", KINDS)
def test_without_bending_and_allowance_it_is_the_public_loss(kind, monkeypatch):
    monkeypatch.setattr(arap, "SKIN", arap.Skin(bending=0))
    monkeypatch.setattr(arap, "ALLOWANCE", 0)
    cells = build_neighbourhoods(REST.points, REST.faces, kind)
    edges = REST.points[cells.ends[:, 0]] - REST.points[cells.ends[:, 1]]
    weights = REST.areas / np.bincount(cells.owners, cells.weights * (edges**2).sum(1))
    loss = Rigidity(torch.tensor(REST.points).double(), REST.faces, neighbourhood=kind, vertex_weights=weights)
    expected, found = loss.evaluate(torch.tensor(SHAKEN)), local_step(SHAKEN, cells)
    assert float(found.energy) == pytest.approx(float(expected.energy), rel=1e-2)
    assert (2 * torch.tensor(found.slope) - expected.gradient).norm() < 1e-2 * expected.gradient.norm()


def test_a_smooth_stretch_is_allowed_for_and_a_local_one_is_not(monkeypatch):
    shapes = 1.1 * REST.points, SHAKEN
    allowed = [float(local_step(points).energy) for points in shapes]
    monkeypatch.setattr(arap, "ALLOWANCE", 0)
    full = [float(local_step(points).energy) for points in shapes]
    assert allowed[0] < 0.4 * full[0] and allowed[1] > 0.9 * full[1]


def test_the_diagonal_is_that_of_the_curvature_and_asking_for_it_changes_nothing():
    energy = arap.ARAP(REST, CELLS, TEMPLATE.graph(SMALL).skinning)
    curvature = Curvature(energy)
    diagonal, vertices = curvature.diagonal, [0, 700, len(REST.points) - 1]
    columns = curvature @ torch.eye(len(diagonal))[:, vertices]
    np.testing.assert_allclose(columns[vertices, [0, 1, 2]], diagonal[vertices], rtol=1e-4)
    assert energy.local_step(np.float32(SHAKEN)).energy == local_step(SHAKEN).energy
