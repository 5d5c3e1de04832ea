import numpy as np
import pytest
import torch

from fitmesh.ops import closest_rotation, svd3, vertex_normal_gradients, vertex_normals
from ops_samples import blob, noise, rotations

XYZ, FACES = blob(30)


def steps(xyz, faces):
    """The definition, one step at a time."""
    corners = xyz[faces]
    face = torch.linalg.cross(corners[:, 2] - corners[:, 1], corners[:, 0] - corners[:, 1])
    summed = torch.zeros_like(xyz).index_add(0, faces.flatten(), face.repeat_interleave(3, 0))
    return summed / summed.norm(dim=1, keepdim=True), summed, face, corners, xyz


def test_normals_follow_the_definition_and_point_outwards():
    normals = vertex_normals(XYZ, FACES)
    torch.testing.assert_close(normals, steps(XYZ, FACES)[0])
    assert ((normals * XYZ).sum(1) > 0).all()


@pytest.mark.parametrize("scale", [1e-14, 1, 1e15])
def test_normals_turn_with_the_mesh_at_any_scale(scale):
    turn = rotations(1)[0]
    moved = ((XYZ @ turn + 3) * scale).float()
    torch.testing.assert_close(vertex_normals(moved, FACES), (vertex_normals(XYZ, FACES) @ turn).float())


def test_each_intermediate_gradient_is_autograds():
    values, grad = steps(XYZ.clone().requires_grad_(), FACES), noise(30, 3)
    expected = torch.autograd.grad(values[0], values, grad)
    torch.testing.assert_close(tuple(vertex_normal_gradients(XYZ, FACES, grad)), expected)


def test_each_mesh_of_a_batch_may_have_its_own_faces():
    meshes = [blob(30, seed) for seed in range(4)]
    found = vertex_normals(*map(torch.stack, zip(*meshes)))
    torch.testing.assert_close(found, torch.stack([vertex_normals(*mesh) for mesh in meshes]))


def test_every_spelling_of_the_same_faces_gives_the_same_normals():
    batch, expected = XYZ.expand(2, -1, 3), vertex_normals(XYZ, FACES).expand(2, -1, 3)
    spellings = [FACES.int(), FACES.T.contiguous().T, FACES[None], FACES.expand(2, -1, 3), FACES.repeat(2, 1, 1)]
    for faces in [*spellings, FACES.tolist(), FACES.numpy().astype(np.uint32)]:
        assert torch.equal(vertex_normals(batch, faces), expected)


def test_faces_changed_behind_torchs_back_are_noticed():
    faces = FACES.clone()
    before = vertex_normals(XYZ, faces)
    faces.numpy()[:] = FACES.flip(1).numpy()
    torch.testing.assert_close(vertex_normals(XYZ, faces), -before)
    with pytest.raises(IndexError, match="29 vertices"):
        vertex_normals(XYZ[:29], faces)


def test_faces_first_seen_in_inference_mode_serve_training():
    vertices, faces = blob(17)
    with torch.inference_mode():
        vertex_normals(vertices, faces)
    assert torch.autograd.gradcheck(lambda x: vertex_normals(x, faces), vertices.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "words"),
    [
        (vertex_normals, (XYZ[:, :2], FACES), ValueError, r"xyz must have shape \(..., N, 3\), not \(30, 2\)"),
        (vertex_normals, (XYZ[0], FACES), ValueError, "xyz must have shape"),
        (vertex_normals, (XYZ.long(), FACES), TypeError, "float32 or float64"),
        (vertex_normals, (XYZ.numpy(), FACES), TypeError, "torch.Tensor"),
        (vertex_normals, (XYZ,), TypeError, "faces must be given"),
        (vertex_normals, (XYZ, FACES.float()), TypeError, "integer"),
        (vertex_normals, (XYZ, FACES[:, :2]), ValueError, "faces must have shape"),
        (vertex_normals, (XYZ, [[0, 1, 2], [3, -1, 4]]), IndexError, r"faces\[1, 1\] is -1"),
        (vertex_normals, (XYZ, FACES + 2**32), IndexError, "out of range"),
        (vertex_normals, (XYZ.expand(2, -1, 3), [[[0, 1, 30]], [[0, 1, 2]]]), IndexError, r"faces\[0, 0, 2\] is 30"),
        (vertex_normals, (XYZ.expand(2, -1, 3), FACES.expand(3, -1, 3)), ValueError, "batch"),
        (vertex_normal_gradients, (XYZ, FACES, XYZ[1:]), ValueError, "grad_normals"),
        (svd3, (noise(4, 4),), ValueError, r"\(..., 3, 3\)"),
        (svd3, (noise(3, 3).half(),), TypeError, "float16"),
        (closest_rotation, (noise(3),), ValueError, r"\(..., 3, 3\)"),
        (closest_rotation, (noise(3, 3).to_sparse(),), TypeError, "dense"),
    ],
)
def test_a_wrong_argument_is_named(op, arguments, error, words):
    with pytest.raises(error, match=words):
        op(*arguments)
