"""Every kernel, on every path, against its twin. On a GPU these are the device-parity tests."""

import numpy as np
import pytest
import torch

from fitmesh import Rigidity, ops
from fitmesh.geometry.neighbourhoods import Neighbourhoods
from ops_samples import assert_alike, blob, messy, noise, rotations, sheet, with_gradients

TOLERANCE = {torch.float32: 2e-4, torch.float64: 1e-11}


def assert_equals_twin(function, inputs, device, dtype):
    inputs = [value.to(dtype) for value in inputs]
    with ops.use_twins():
        expected = with_gradients(function, *(value.double() for value in inputs))
    found = with_gradients(function, *(value.to(device) for value in inputs))
    assert all(value.dtype == dtype and value.device.type == device.type for value in found)
    assert_alike(found, expected, TOLERANCE[dtype])


@pytest.mark.parametrize("op", [ops.svd3, ops.closest_rotation])
def test_matrix_kernels_equal_their_twins_at_sizes_that_fill_no_pack_or_block(op, device, dtype):
    for count in (1, 7, 33, 129, 601):
        values = torch.tensor([3.0, 2, 1]) * noise(count, 3).sign() + 0.1 * noise(count, 3, seed=1)
        assert_equals_twin(op, [rotations(count) * values[:, None] @ rotations(count, 1)], device, dtype)


def test_normal_kernels_equal_their_twin(device, dtype):
    for batch, count in [((), 5), ((2,), 131), ((3,), 37), ((3, 3), 601)]:
        vertices, faces = blob(count)
        xyz = vertices + 1e-3 * noise(*batch, count, 3)
        assert_equals_twin(lambda x, faces=faces[1:]: ops.vertex_normals(x, faces), [xyz], device, dtype)


def test_normal_kernels_equal_their_twin_on_any_triangles(device):
    """Random faces, different for each mesh, are as far from a manifold as can be."""
    faces = torch.randint(30, (4, 70, 3), generator=torch.Generator().manual_seed(0))
    for some in (faces, faces[0]):
        assert_equals_twin(lambda x, some=some: ops.vertex_normals(x, some), [noise(4, 30, 3)], device, torch.float64)


def test_rigidity_kernels_equal_their_twin(device, dtype):
    for batch, count in [((), 5), ((2,), 131), ((3,), 37), ((9,), 141)]:
        rest, faces = blob(count)
        x = rest @ rotations(1)[0] * 1.2 + 0.02 * noise(*batch, count, 3)

        def energies(x, rest, faces=faces):
            return Rigidity(rest, faces)(x, per_vertex=True)

        assert_equals_twin(energies, [x, rest], device, dtype)


def test_the_total_rigidity_equals_that_of_the_vertices_on_any_edges_and_at_any_scale(device, dtype):
    """Random edges, with repeats and loops, make the walk through a neighbourhood branch and jump."""
    rest, random = noise(30, 3), np.random.default_rng(0)
    ends = random.integers(30, size=(30, 40, 2))
    ends[:, ::3, 0] = ends[:, 1::9, 1] = np.arange(30)[:, None]
    cells = Neighbourhoods(np.arange(31) * 40, ends.reshape(-1, 2), random.random(1200))
    x = (rest @ rotations(3) + 0.2 * noise(3, 30, 3, seed=1)).to(device)
    for unit, growth in [(1, 1), (1e-9, 1), (1e9, 1), (1, 1e-12), (1, 1e-5), (1, 1e5), (1, 1e12)]:
        rigidity = Rigidity(unit * rest, neighbourhood=cells).to(device)
        for some in (unit * growth * x[:1], unit * growth * x):
            expected = with_gradients(lambda x, rigidity=rigidity: rigidity(x, per_vertex=True).sum(-1), some)
            assert_alike(with_gradients(rigidity, some.to(dtype)), expected, TOLERANCE[dtype])


@pytest.mark.parametrize("batch", [1, 4])
def test_gradients_are_finite_at_rest_on_flat_and_degenerate_meshes(batch, device, dtype):
    for rest, faces in (sheet(4), messy()):
        rest = rest.to(device, dtype)

        def both(x, rest, faces=faces):
            return ops.vertex_normals(x, faces), Rigidity(rest, faces)(x)

        for x in (rest, 0 * rest, rest * rest):
            assert all(value.isfinite().all() for value in with_gradients(both, x.expand(batch, -1, 3), rest))


def test_vertices_with_no_area_have_no_normal_and_no_gradient(device, dtype):
    vertices, faces = messy()
    for xyz in (vertices, vertices.expand(4, -1, 3)):
        normals, gradient = with_gradients(lambda x: ops.vertex_normals(x, faces), xyz.to(device, dtype))
        assert (normals[..., :16, 2] == 1).all() and not normals[..., 16:, :].any() and not gradient[..., 16:, :].any()


def test_empty_tensors_give_empty_results(device):
    rest, faces = blob(6)
    cases = [
        (ops.svd3, (0, 3, 3)),
        (ops.closest_rotation, (2, 0, 3, 3)),
        (lambda x: ops.vertex_normals(x, faces), (0, 6, 3)),
        (lambda x: ops.vertex_normals(x, faces.expand(0, -1, 3)), (0, 6, 3)),
        (lambda x: ops.vertex_normals(x, faces[:0]), (4, 0, 3)),
        (lambda x: ops.vertex_normals(x, faces[:0]), (4, 6, 3)),
        (Rigidity(rest, faces).to(device), (0, 6, 3)),
        (Rigidity(rest, faces[:0]).to(device), (4, 6, 3)),
        (Rigidity(rest[:0], faces[:0]).to(device), (4, 0, 3)),
    ]
    for function, shape in cases:
        results = with_gradients(function, noise(*shape).to(device))
        assert results[-1].shape == shape and not any(result.any() for result in results)


def test_a_nan_stays_in_its_mesh(device):
    rest, faces = blob(20)
    x = (rest + 0.1 * noise(5, 20, 3)).to(device)
    x[2, 3, 1] = torch.nan
    rigidity = Rigidity(rest, faces).to(device)
    for result in with_gradients(lambda x: (ops.vertex_normals(x, faces), rigidity(x)), x):
        assert result.reshape(5, -1).isnan().any(1).tolist() == [False, False, True, False, False]


@pytest.mark.parametrize("batch", [1, 5])
def test_results_do_not_depend_on_the_thread_count(batch):
    rest, faces = sheet(190)  # Above 32,768 vertices, where torch starts to split a sum
    x, rigidity = (rest + 0.01 * noise(batch, *rest.shape)).float(), Rigidity(rest, faces)

    def everything(threads):
        torch.set_num_threads(threads)
        matrices = x[0, :9000].reshape(-1, 3, 3)
        on_meshes = with_gradients(lambda x: (ops.vertex_normals(x, faces), rigidity(x)), x)
        return on_meshes + with_gradients(lambda A: (*ops.svd3(A), ops.closest_rotation(A)), matrices)

    before = torch.get_num_threads()
    try:
        assert_alike(everything(3), everything(1), tolerance=0)
    finally:
        torch.set_num_threads(before)
