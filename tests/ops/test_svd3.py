"""The accuracy of svd3 and closest_rotation, which share one routine."""

import functools
import itertools

import pytest
import torch

from fitmesh.native.library import LEVELS
from fitmesh.ops import closest_rotation, path, svd3, use_twins
from ops_samples import needs_gpu, noise, rotations

COUNT = 61
EYE = torch.eye(3, dtype=torch.float64)


def with_values(*values):
    return rotations(COUNT, 1) * torch.tensor(values, dtype=torch.float64) @ rotations(COUNT, 2)


@functools.cache
def hard_matrices():
    """Each kind at each scale."""
    kinds = [
        noise(COUNT, 3, 3),
        torch.zeros(1, 3, 3),
        with_values(1, 0, 0),
        with_values(1, 0.3, 0),
        with_values(1, 1, 0),
        with_values(1, 1, 1),
        with_values(2, 1, 1),
        with_values(1, 1, -1),
        with_values(3, 2, -1),
        with_values(1, 1e-4, 1e-8),
        with_values(1, 0.5**0.5, 0),  # The squares are evenly spaced, so neither outer one is more isolated.
        with_values(1, 1 - 1e-4, 0.5),
        with_values(1, 1 - 1e-4, 1 - 3e-4),
        EYE + 1e-6 * noise(COUNT, 3, 3),
        noise(COUNT, 3, 3).round().clamp(-1, 1),  # Exact zeros and ties
        noise(COUNT, 3, 3) * 10 ** (3 * noise(COUNT, 1, 3, seed=1)).clamp(max=3),
    ]
    return torch.cat([kind * scale for kind in kinds for scale in (1e-20, 1e-7, 1, 1e9, 1e20)])


def norm(matrices):
    return torch.linalg.matrix_norm(matrices)


def test_factors_rebuild_the_matrix_and_are_orthogonal_within_16_epsilons(device, dtype):
    A, bound = hard_matrices().to(dtype), 16 * torch.finfo(dtype).eps
    if path(device) == "torch":
        bound *= 4  # The twin's values are LAPACK's, which the 16 of our kernels does not bind.
    U, S, Vh = (part.cpu().double() for part in svd3(A.to(device)))
    assert (norm(U * S[:, None] @ Vh - A) <= bound * norm(A.double())).all()
    assert (U.mT @ U - EYE).abs().max() <= bound and (Vh @ Vh.mT - EYE).abs().max() <= bound
    assert (S[:, :2] >= S[:, 1:]).all() and (S >= 0).all()
    assert ((S - torch.linalg.svdvals(A.double())).abs() <= bound * S[:, :1]).all()


@pytest.mark.parametrize("device", [*LEVELS, "emulated", pytest.param("cuda", marks=needs_gpu)], indirect=True)
def test_a_short_column_keeps_the_digits_of_its_singular_value(device):
    """The kernels do. LAPACK, which the twin calls, does not promise it."""
    for lengths in itertools.permutations([1, 1e-3, 1e-6]):
        A = (with_values(3, 2, 1) * torch.tensor(lengths)).float()
        assert (svd3(A.to(device)).S.cpu() / torch.linalg.svdvals(A.double()) - 1).abs().max() < 1e-4


def test_closest_rotation_is_a_rotation_and_none_is_closer(device, dtype):
    A, bound = hard_matrices().to(dtype), 16 * torch.finfo(dtype).eps
    R, A = closest_rotation(A.to(device)).cpu().double(), A.double()
    assert (R.mT @ R - EYE).abs().max() <= bound and (torch.linalg.det(R) > 0.999).all()
    U, S, Vh = torch.linalg.svd(A)
    best = S[:, 0] + S[:, 1] + S[:, 2] * torch.linalg.det(U @ Vh).sign()
    assert (((R * A).sum((1, 2)) - best).abs() <= 2 * bound * norm(A)).all()


def test_gradients_are_finite_on_every_hard_matrix(device, dtype):
    A = hard_matrices().to(device, dtype).requires_grad_()
    for output in (*svd3(A), closest_rotation(A)):
        assert torch.autograd.grad(output, A, noise(*output.shape).to(A), retain_graph=True)[0].isfinite().all()


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_nan_stays_in_its_matrix(device, bad):
    clean = noise(40, 3, 3).float().to(device)
    dirty, others = clean.clone(), torch.arange(40) % 4 != 1
    for entry, matrix in enumerate(range(1, 40, 4)):
        dirty[matrix].view(9)[entry % 9] = bad
    for before, after in zip((*svd3(clean), closest_rotation(clean)), (*svd3(dirty), closest_rotation(dirty))):
        assert torch.equal(before[others], after[others])
        assert after[~others].flatten(1).isnan().any(1).all()


def test_the_identity_and_zero_give_the_identity():
    for A in (EYE, 0 * EYE, -0.0 * EYE):
        svd = svd3(A)
        for found, expected in [(svd.U, EYE), (svd.S, A.diagonal()), (svd.Vh, EYE), (closest_rotation(A), EYE)]:
            torch.testing.assert_close(found, expected)


def test_gradients_are_right_at_the_identity_where_torchs_are_nan():
    def polar(A):
        U, _, Vh = svd3(A)
        return U @ Vh

    A = EYE.clone().requires_grad_()
    assert torch.autograd.gradcheck(polar, A)
    assert torch.autograd.gradcheck(closest_rotation, A) and torch.autograd.gradgradcheck(closest_rotation, A)
    with use_twins():
        assert torch.autograd.gradcheck(polar, A) and torch.autograd.gradcheck(closest_rotation, A)


def test_svd3_has_torchs_gradient():
    def loss(decompose, A):
        U, S, Vh = decompose(A)
        return (U**2 * noise(3, 3)).sum() + (S * noise(3)).sum() + ((U @ Vh + Vh**2) * noise(3, 3, seed=1)).sum()

    A = noise(20, 3, 3).requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(loss(svd, A), A) for svd in (svd3, torch.linalg.svd)))


def test_closest_rotation_agrees_with_roma():
    roma = pytest.importorskip("roma")
    A, grad = noise(50, 3, 3).requires_grad_(), noise(50, 3, 3, seed=1)
    ours, theirs = closest_rotation(A), roma.special_procrustes(A)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, A, grad), torch.autograd.grad(theirs, A, grad))
