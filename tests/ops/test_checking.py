import pytest
import torch

from fitmesh import Rigidity
from fitmesh.ops import check_gradients, closest_rotation, svd3, vertex_normal_gradients, vertex_normals, with_backward
from ops_samples import blob, noise

XYZ, FACES = blob(12)


def test_our_own_backwards_pass():
    rigidity = Rigidity(XYZ, FACES)
    checks = [
        check_gradients(svd3, noise(2, 3, 3).float()),
        check_gradients(closest_rotation, torch.eye(3)),
        check_gradients(vertex_normals, XYZ * 1e-6, FACES),
        check_gradients(rigidity, XYZ * 2),
        check_gradients(rigidity, XYZ),  # The gradient is 0 here.
    ]
    assert all(check and check.autograd is not None for check in checks)


@pytest.mark.parametrize("mistake", [0.01, torch.nan])
def test_one_wrong_element_is_named_even_if_no_sample_would_hit_it(mistake):
    def backward(inputs, output, grad):
        gradient = vertex_normal_gradients(*inputs, grad).xyz
        gradient[7, 1] += mistake
        return gradient

    check = check_gradients(with_backward(vertex_normals, backward), XYZ, FACES, samples=0)
    assert not check and (check.input, check.element) == (0, (7, 1))
    assert check.autograd == pytest.approx(check.finite_difference)
    assert "DISAGREE" in str(check) and "element (7, 1)" in str(check)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        a, b = ctx.saved_tensors
        return grad * b, grad * b  # The second should be grad * a.


def test_a_users_function_is_checked_with_or_without_a_twin():
    a, b = noise(4), noise(4, seed=1)
    alone, beside_twin = check_gradients(Product.apply, a, b), check_gradients(Product.apply, a, b, twin=torch.mul)
    assert not alone and alone.input == 1 and alone.autograd is None
    assert not beside_twin and beside_twin.autograd == pytest.approx(beside_twin.finite_difference)
    assert check_gradients(Product.apply, a.requires_grad_(), b)  # Now only the first input is asked about.


def test_a_backward_that_agrees_with_a_wrong_twin_still_fails():
    assert not check_gradients(lambda x: x * x.detach(), noise(3))


def test_an_own_backward_gets_every_input_and_output():
    def backward(inputs, output, grads):
        (_, scale), (U, _, Vh) = inputs, output
        return scale * U * grads[1][..., None, :] @ Vh

    scaled = with_backward(lambda A, scale: svd3(A * scale), backward)
    assert check_gradients(lambda A: scaled(A, 3.0)[1], noise(2, 3, 3))
