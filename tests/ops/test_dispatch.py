"""The ops under autograd's checks, torch.func, torch.compile and autocast."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func

from fitmesh import Rigidity, ops
from fitmesh.native import library
from ops_samples import assert_alike, blob, noise, with_gradients

REST, FACES = blob(6)
CASES = {
    "svd3": (lambda A: torch.cat([part.flatten() for part in ops.svd3(A)]), noise(2, 3, 3)),
    "closest_rotation": (ops.closest_rotation, noise(2, 3, 3)),
    "vertex_normals": (lambda x: ops.vertex_normals(x, FACES), REST + 0.1 * noise(6, 3)),
    "rigidity": (Rigidity(REST, FACES), REST + 0.1 * noise(6, 3)),
}
every_op = pytest.mark.parametrize(("op", "x"), CASES.values(), ids=CASES)


def scalar(op):
    return lambda x: op(x).sin().sum()


@every_op
def test_gradcheck_and_gradgradcheck_pass(op, x):
    x = x.clone().requires_grad_()
    assert torch.autograd.gradcheck(op, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(op, x, check_fwd_over_rev=True, fast_mode=True)


@every_op
def test_torch_func_gives_autograds_first_derivatives(op, x):
    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(func.grad(scalar(op))(x), jacobian(scalar(op), x))
    torch.testing.assert_close(func.jacrev(op)(x), jacobian(op, x))
    torch.testing.assert_close(func.jacfwd(op)(x), jacobian(op, x))
    with torch.no_grad():  # Here the backward kernel itself is mapped.
        without_graph = func.jacrev(op)(x)
    torch.testing.assert_close(without_graph, jacobian(op, x))


@every_op
def test_every_order_of_modes_gives_the_same_hessian(op, x):
    expected = torch.autograd.functional.hessian(scalar(op), x)
    assert expected.abs().max() > 0.01
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            torch.testing.assert_close(outer(inner(scalar(op)))(x), expected)


@every_op
def test_vmap_equals_a_loop(op, x):
    batch = x + 0.1 * noise(4, *x.shape)
    for function in (op, func.grad(scalar(op))):
        expected = torch.stack([function(member) for member in batch])
        torch.testing.assert_close(func.vmap(function, in_dims=1)(batch.movedim(0, 1)), expected)
    assert_alike(
        with_gradients(func.vmap(op), batch), with_gradients(lambda b: torch.stack([*map(op, b)]), batch), 1e-12
    )


def test_vmap_may_run_over_faces():
    faces = torch.stack([FACES, FACES.flip(1)])
    normals = func.vmap(ops.vertex_normals, in_dims=(None, 0))(REST, faces)
    torch.testing.assert_close(normals, torch.stack([ops.vertex_normals(REST, some) for some in faces]))


@pytest.mark.skipif(torch.__version__ < "2.1", reason="torch 2.0 cannot read values inside torch.func")
def test_a_rigidity_may_be_built_inside_torch_func():
    x = CASES["rigidity"][1]

    def energy(rest):
        return Rigidity(rest, FACES)(x)

    expected = torch.autograd.functional.jacobian(energy, REST)
    torch.testing.assert_close(func.grad(energy)(REST), expected)
    torch.testing.assert_close(func.jacfwd(energy)(REST), expected)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="torch.compile traces autograd.Function from torch 2.5")
def test_all_ops_compile_into_one_graph():
    learnable = Rigidity(torch.nn.Parameter(REST.clone()), FACES)

    def everything(x):
        A = x.reshape(-1, 3, 3)
        return (
            *ops.svd3(A),
            ops.closest_rotation(A),
            ops.vertex_normals(x, FACES),
            CASES["rigidity"][0](x),
            learnable(x),
        )

    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    for batch in (2, 5):  # The second size is traced as a symbol.
        x = REST + 0.1 * noise(batch, 6, 3)
        assert_alike(with_gradients(compiled, x), with_gradients(everything, x), 1e-12)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="torch.compile traces torch.func from torch 2.5")
def test_torch_func_works_inside_torch_compile():
    op, x = CASES["vertex_normals"]
    gradient = func.grad(scalar(op))
    torch.testing.assert_close(torch.compile(gradient, fullgraph=True, backend="eager")(x), gradient(x))


@every_op
def test_autocast_costs_no_precision(op, x):
    low = x.bfloat16()
    expected = with_gradients(op, low.float())
    with torch.autocast("cpu", torch.bfloat16):
        assert_alike(with_gradients(op, low.float()), expected, 0)
        output, gradient = with_gradients(op, low)
        with ops.use_twins():
            assert_alike(with_gradients(op, low.float()), expected, 1e-4)
    assert torch.equal(output, expected[0]) and torch.equal(gradient, expected[1].bfloat16())


@every_op
def test_strides_and_inference_mode_change_nothing(op, x):
    strided = torch.stack([x, x], -1)[..., 0].mT.contiguous().mT
    assert not strided.is_contiguous()
    assert_alike(with_gradients(op, strided), with_gradients(op, x), 0)
    with torch.inference_mode():
        inferred = op(x.clone())
    assert torch.equal(inferred, op(x))


def test_python_threads_do_not_disturb_each_other():
    def normals(count):
        vertices, faces = blob(count)
        return ops.vertex_normals(vertices + 0.01 * noise(4, count, 3), faces)

    counts = list(range(300, 312)) * 3
    with ThreadPoolExecutor(4) as pool:
        assert_alike(list(pool.map(normals, counts)), list(map(normals, counts)), 0)


@every_op
def test_use_twins_runs_no_kernel(op, x, monkeypatch):
    monkeypatch.setattr(library.Library, "run", lambda *_: pytest.fail("A kernel ran."))
    with ops.use_twins():
        assert ops.path() == "torch"
        with_gradients(op, x)
    assert ops.path() == library.cpu_levels()[-1]


def test_cuda_without_kernels_takes_the_twin_and_says_once_how_to_build_them(monkeypatch):
    monkeypatch.setattr(library, "locate", lambda *_: None)
    for name in ("load", "_cuda_library", "_warn_once"):  # Fresh caches
        monkeypatch.setattr(library, name, library.functools.cache(getattr(library, name).__wrapped__))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [ops.path(device) for device in ("cuda:0", "cuda:0", "cuda:1")] == ["torch"] * 3
    assert len(caught) == 1 and "pip install" in str(caught[0].message) and "nvcc" in str(caught[0].message)


def test_the_ops_import_nothing_heavy():
    code = """if True:
        import sys, torch, fitmesh
        x, faces = torch.randn(3, 3, requires_grad=True), torch.tensor([[0, 1, 2]])
        loss = fitmesh.Rigidity(torch.eye(3), faces)(x) + fitmesh.ops.vertex_normals(x, faces).sum()
        (loss + fitmesh.ops.closest_rotation(x).sum()).backward()
        print(*{"torch._dynamo", "hydra", "trimesh", "open3d", "scipy"} & set(sys.modules))
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
