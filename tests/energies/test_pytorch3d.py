"""Against the real PyTorch3D. scripts/test_pytorch3d.sh builds an environment that has it."""

import importlib.util
from types import SimpleNamespace

import pytest
import torch

import fitmesh
from fitmesh.energies.pytorch3d import LOSSES, Loss
from ops_samples import blob, noise

HAS_IT = importlib.util.find_spec("pytorch3d") is not None
needs_it = pytest.mark.skipif(not HAS_IT, reason="needs PyTorch3D: run scripts/test_pytorch3d.sh")


def state():
    vertices, faces = blob(50)
    return SimpleNamespace(vertices=vertices.requires_grad_(), faces=faces, target_points=noise(80, 3, seed=1))


@needs_it
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_is_a_term_that_falls_along_its_gradient(name):
    term, now = Loss(name), state()
    before = term(now)
    (gradient,) = torch.autograd.grad(before, now.vertices)
    now.vertices = now.vertices - 1e-3 * gradient / gradient.abs().max()
    assert before.shape == () and term(now) < before


@needs_it
def test_chamfer_through_our_search_is_pytorch3ds():
    from fitmesh.geometry.search import TriangleIndex

    def mean_square(points, others):
        as_faces = torch.arange(len(others))[:, None].repeat(1, 3)
        return (TriangleIndex(others.numpy(), as_faces.numpy()).closest(points.numpy()).distances ** 2).mean()

    now = state()
    a, b = now.vertices.detach(), now.target_points
    assert Loss("chamfer_distance")(now).item() == pytest.approx(mean_square(a, b) + mean_square(b, a), rel=1e-5)


@needs_it
@pytest.mark.parametrize("solver", ["newton", "adam"])
def test_a_loss_named_in_the_config_shapes_the_fit(solver):
    vertices, faces = (part.numpy() for part in blob(400))
    rough = vertices * (1 + 0.03 * noise(400, 1).numpy())
    smooth = {"_target_": "fitmesh.energies.pytorch3d.Loss", "loss": "mesh_normal_consistency", "weight": 10.0}
    roughness = []
    for terms in ({}, {"smooth": smooth}):
        fit = fitmesh.fit((vertices, faces), (rough, faces), align="none", solver=solver, terms=terms)
        fitted = SimpleNamespace(
            vertices=torch.tensor(fit.vertices), faces=torch.tensor(faces), target_points=noise(1, 3)
        )
        roughness.append(Loss("mesh_normal_consistency")(fitted))
    assert roughness[1] < 0.8 * roughness[0]


def test_an_unknown_loss_is_refused():
    with pytest.raises(fitmesh.InputError, match="one of chamfer_distance"):
        Loss("chamfer")


@pytest.mark.skipif(HAS_IT, reason="PyTorch3D is installed")
def test_without_pytorch3d_the_term_says_so():
    with pytest.raises(fitmesh.InputError, match="needs PyTorch3D"):
        Loss("mesh_edge_loss")
