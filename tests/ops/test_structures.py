"""Against the real PyTorch3D. scripts/test_pytorch3d.sh builds an environment that has it."""

import pytest
import torch

import fitmesh
from fitmesh import Rigidity, deform
from fitmesh.ops import vertex_normals
from ops_samples import blob, noise

structures = pytest.importorskip("pytorch3d.structures", reason="needs PyTorch3D: run scripts/test_pytorch3d.sh")
losses = pytest.importorskip("pytorch3d.loss")
Meshes, Pointclouds = structures.Meshes, structures.Pointclouds
SIZES = [(40,), (40, 40, 40), (40, 25, 61)]


def meshes_of(sizes):
    vertices, faces = zip(*(blob(size, seed) for seed, size in enumerate(sizes)))
    return Meshes([part.float() for part in vertices], list(faces))


def shaken(meshes):
    offsets = (0.05 * noise(*meshes.verts_packed().shape)).float().requires_grad_()
    return meshes.offset_verts(offsets), offsets


@pytest.mark.parametrize("sizes", SIZES)
def test_normals_and_their_gradients_are_pytorch3ds(sizes):
    meshes, offsets = shaken(meshes_of(sizes))
    ours, theirs = vertex_normals(meshes), meshes.verts_normals_padded()
    torch.testing.assert_close(ours, theirs)
    mix = noise(*ours.shape).float()
    gradients = (torch.autograd.grad(normals, offsets, mix, retain_graph=True) for normals in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("sizes", SIZES)
def test_each_member_of_a_batch_has_the_energy_that_it_has_alone(sizes):
    rest = meshes_of(sizes)
    moved, _ = shaken(rest)
    members = list(zip(rest.verts_list(), rest.faces_list(), moved.verts_list()))
    torch.testing.assert_close(Rigidity(rest)(moved), torch.stack([Rigidity(r, f)(x) for r, f, x in members]))
    clouds = Rigidity(Pointclouds(rest.verts_list()))(Pointclouds(moved.verts_list()))
    torch.testing.assert_close(clouds, torch.stack([Rigidity(r)(x) for r, _, x in members]))
    assert Rigidity(rest)(moved, per_vertex=True).numel() == sum(sizes)


def test_one_rest_mesh_serves_a_batch_but_not_other_sizes():
    rest = meshes_of([40])
    moved, _ = shaken(rest.extend(4))
    torch.testing.assert_close(Rigidity(rest)(moved), Rigidity(*blob(40))(moved.verts_padded()))
    with pytest.raises(ValueError, match=r"\[25, 40\] vertices"):
        Rigidity(meshes_of([40, 25]))(meshes_of([25, 40]))


def test_rigidity_is_one_more_loss_in_a_pytorch3d_loop():
    source = meshes_of([40, 61])
    rigidity, target = Rigidity(source), (noise(2, 300, 3) * 0.6).float()

    def train(weight):
        offsets = torch.zeros_like(source.verts_packed(), requires_grad=True)
        optimiser = torch.optim.Adam([offsets], lr=0.02)
        for _ in range(40):
            moved = source.offset_verts(offsets)
            chamfer = losses.chamfer_distance(Pointclouds(moved.verts_list()), target)[0]
            optimiser.zero_grad()
            (chamfer + weight * rigidity(moved).mean()).backward()
            optimiser.step()
        return chamfer.item(), rigidity(moved).mean().item()

    start = losses.chamfer_distance(Pointclouds(source.verts_list()), target)[0]
    (_, free_strain), (chamfer, strain) = train(0), train(0.02)
    assert chamfer < 0.9 * start and strain < free_strain / 4


@pytest.mark.parametrize("is_mesh", [True, False])
def test_deform_takes_a_batch_and_gives_one_back(is_mesh):
    meshes = meshes_of([40, 25])
    given = meshes if is_mesh else Pointclouds(meshes.verts_list(), features=meshes.verts_list())
    handles, positions = [40, 45, 50], meshes.verts_packed()[[40, 45, 50]] * 1.2
    result = deform(given, None, handles, positions)
    first, second = result.verts_list() if is_mesh else result.points_list()
    alone = deform(meshes.verts_list()[1], meshes.faces_list()[1] if is_mesh else None, [0, 5, 10], positions)
    assert type(result) is type(given) and torch.equal(first, meshes.verts_list()[0])
    torch.testing.assert_close(second, alone)
    assert is_mesh or torch.equal(result.features_packed(), given.features_packed())


@pytest.mark.parametrize("as_cloud", [False, True])
def test_fit_takes_meshes_and_clouds_and_gives_a_mesh_back(as_cloud):
    source = meshes_of([2000])
    truth = source.verts_packed() * torch.tensor([1.05, 1.0, 0.97])
    dense = meshes_of([8000]).verts_packed() * torch.tensor([1.05, 1.0, 0.97])
    target = Pointclouds([dense]) if as_cloud else Meshes([truth], source.faces_list())
    fitted = fitmesh.fit(source, target, align="none").mesh()
    assert isinstance(fitted, Meshes) and torch.equal(fitted.faces_packed(), source.faces_packed())
    radii = (fitted.verts_packed() / torch.tensor([1.05, 0.7, 1.3 * 0.97])).norm(dim=1)  # 1 on the target
    assert (radii - 1).abs().mean() < 0.003
