import copy
import dataclasses
import io
import pickle

import pytest
import torch
from scipy.spatial.transform import Rotation

from fitmesh import Rigidity
from fitmesh.geometry.neighbourhoods import KINDS
from ops_samples import blob, noise, rotations

REST, FACES = blob(25)
X = REST + 0.1 * noise(25, 3, seed=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rigid_motion_costs_nothing_and_is_recovered(kind):
    rigidity, turns = Rigidity(REST, FACES, neighbourhood=kind), rotations(4)
    x = REST @ turns.mT + noise(4, 1, 3)
    assert rigidity(x).shape == (4,) and rigidity(x).abs().max() < 1e-25 and rigidity(x.float()).abs().max() < 1e-9
    torch.testing.assert_close(rigidity.rotations(x), turns[:, None].expand(4, 25, 3, 3))
    assert rigidity(-REST) > 0.01  # A mirror image is no rigid motion.


def test_the_energy_follows_its_definition():
    rigidity = Rigidity(REST, FACES, edge_weights="uniform")
    cells, energies = rigidity.neighbourhoods, rigidity(X, per_vertex=True)
    for vertex in range(25):
        head, tail = cells.ends[cells.owners == vertex].T
        distance = Rotation.align_vectors(X.numpy()[head] - X.numpy()[tail], REST.numpy()[head] - REST.numpy()[tail])[1]
        assert energies[vertex].item() == pytest.approx(distance**2)
    assert rigidity(X).shape == () and rigidity(X).item() == pytest.approx(energies.sum().item())


def test_growing_costs_six_times_the_area():
    """Each face's cotangent-weighted squared sides add up to twice its area, and three vertices count them."""
    a, b, c = REST[FACES].unbind(1)
    area = torch.linalg.cross(b - a, c - a).norm(dim=1).sum() / 2
    torch.testing.assert_close(Rigidity(REST, FACES)(1.5 * REST), 6 * area * 0.5**2)


def test_renumbering_the_vertices_changes_nothing():
    order = noise(25).argsort()
    torch.testing.assert_close(Rigidity(REST[order], order.argsort()[FACES])(X[order]), Rigidity(REST, FACES)(X))


@pytest.mark.parametrize("kind", ["spokes_and_rims", "one_ring", "nearest"])
def test_the_rest_shape_and_vertex_weights_get_first_and_second_derivatives(kind):
    def energy(x, rest, weights):
        return Rigidity(rest, FACES, neighbourhood=kind, vertex_weights=weights)(x)

    inputs = [value.clone().requires_grad_() for value in (X, REST, noise(25).abs())]
    assert torch.autograd.gradcheck(energy, inputs, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(energy, inputs, fast_mode=True)


def test_second_derivatives_and_those_of_the_rotations_are_right_at_rest():
    rigidity, x = Rigidity(REST, FACES), REST.clone().requires_grad_()
    assert torch.autograd.gradgradcheck(rigidity, x, fast_mode=True)
    assert torch.autograd.gradcheck(rigidity.rotations, x, fast_mode=True)


def test_a_trained_rest_shape_acts_like_a_new_one():
    rigidity = Rigidity(torch.nn.Parameter(REST.clone()), FACES)
    (rest,) = rigidity.parameters()
    before = rigidity(X)
    before.backward()
    with torch.no_grad():
        rest -= 0.003 * rest.grad
    assert rigidity(X) < before
    torch.testing.assert_close(rigidity(X), Rigidity(rest.detach(), FACES)(X))


def test_a_rest_shape_that_changes_unnoticed_between_two_calls_is_followed():
    rigidity, x = Rigidity(REST, FACES), X.clone().requires_grad_()
    before = rigidity(x)
    rigidity.rest.numpy()[:] *= 1.5
    after, fresh = rigidity(x), Rigidity(1.5 * REST, FACES)(x)
    assert after > 2 * before
    torch.testing.assert_close((after, *torch.autograd.grad(after, x)), (fresh, *torch.autograd.grad(fresh, x)))


def test_optimising_the_tensor_that_gave_the_rest_shape_leaves_that_alone():
    x, faces = REST.clone(), FACES.int()
    rigidity = Rigidity(x, faces)
    x.copy_(X), faces.fill_(10**6)
    assert rigidity(x) == Rigidity(REST, FACES)(X)


@pytest.mark.parametrize("kind", ["spokes_and_rims", "nearest"])
def test_each_member_of_a_batch_may_have_its_own_rest_shape_and_faces(kind):
    rests, faces = map(torch.stack, zip(*(blob(25, seed) for seed in range(3))))
    x = X + 0.1 * noise(2, 3, 25, 3)
    for rest, face in [(rests, faces), (rests, FACES), (REST, faces), (REST[None], FACES[None])]:
        members = zip(rest.expand_as(rests), face.expand_as(faces), x.unbind(1))
        expected = torch.stack([Rigidity(r, f, neighbourhood=kind)(moved) for r, f, moved in members], 1)
        torch.testing.assert_close(Rigidity(rest, face, neighbourhood=kind)(x), expected)


def test_evaluate_gives_what_autograd_gives():
    weights, x = noise(25).abs(), (X + 0.1 * noise(4, 25, 3)).requires_grad_()
    rigidity = Rigidity(REST, FACES, vertex_weights=weights.numpy())
    energies = Rigidity(REST, FACES)(x, per_vertex=True) * weights
    expected = energies.sum(1), energies, torch.autograd.grad(energies.sum(), x)[0], rigidity.rotations(x)
    torch.testing.assert_close(tuple(rigidity.evaluate(x)), expected)
    torch.testing.assert_close(rigidity(x), expected[0])


def test_it_is_a_module_that_converts_and_copies():
    rigidity = Rigidity(REST.numpy(), FACES.numpy())
    assert rigidity(X.float()).dtype == torch.float32
    for other in (pickle.loads(pickle.dumps(rigidity)), copy.deepcopy(rigidity).float()):
        assert other(X).item() == pytest.approx(rigidity(X).item(), rel=1e-5)
    assert Rigidity(X, neighbourhood=rigidity.neighbourhoods)(X) < 1e-25


def held(rest, faces=FACES, **options):
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(2, 2), "loss": Rigidity(rest, faces, **options)})


def saved(model):
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def outcome(rigidity):
    """By both paths, of which one remembers sums over the rest shape."""
    x = X.clone().requires_grad_()
    return rigidity(X, per_vertex=True).detach(), torch.autograd.grad(rigidity(x), x)[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, noise(25).abs()], ids=["plain", "weighted"])
def test_a_checkpoint_brings_its_rest_shape_neighbourhoods_and_weights(kind, weights):
    model, other = held(REST, neighbourhood=kind, vertex_weights=weights), held(*blob(25, seed=3))
    assert not torch.allclose(outcome(other.loss)[0], outcome(model.loss)[0])
    other.load_state_dict(saved(model))
    torch.testing.assert_close(outcome(other.loss), outcome(model.loss), rtol=0, atol=0)
    assert (other.loss.neighbourhoods.ends == model.loss.neighbourhoods.ends).all()


@pytest.mark.parametrize("kind", ["spokes_and_rims", "one_ring", "nearest"])
@pytest.mark.parametrize("wrap", [torch.nn.Parameter, torch.clone])
def test_a_trained_rest_shape_loads_into_a_module_that_trains_it_or_not(kind, wrap):
    model, other = held(torch.nn.Parameter(REST.clone()), neighbourhood=kind), held(wrap(X.clone()))
    model.loss.rest.data *= torch.tensor([1, 2, 0.5])
    other.load_state_dict(saved(model))
    torch.testing.assert_close(outcome(other.loss), outcome(model.loss))


@pytest.mark.parametrize("assign", [False, True] if torch.__version__ >= "2.1" else [False])
def test_a_checkpoint_fills_a_module_without_memory(assign):
    model, other = held(REST), held(X).to("meta")
    if assign:
        other.load_state_dict(saved(model), assign=True)
    else:
        other.to_empty(device="cpu").load_state_dict(saved(model))
    torch.testing.assert_close(outcome(other.loss), outcome(model.loss), rtol=0, atol=0)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_checkpoint_of_version_1_loads_and_says_that_it_has_no_rest_shape(has_metadata):
    plain, frozen = held(REST), held(torch.nn.Parameter(X.clone(), requires_grad=False))
    state = torch.nn.ModuleDict({"layer": torch.nn.Linear(2, 2), "loss": torch.nn.Module()}).state_dict()
    state = state if has_metadata else dict(state)
    with pytest.warns(UserWarning, match="no loss.rest"):
        plain.load_state_dict(state)
    state["loss.rest"] = REST  # Version 1 did keep a parameter.
    frozen.load_state_dict(state)
    for model in plain, frozen:
        assert torch.equal(model.layer.weight, state["layer.weight"])
        torch.testing.assert_close(outcome(model.loss), outcome(Rigidity(REST, FACES)))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda state: state.update(held(*blob(30)).state_dict()), r"'loss': rest has shape \(30, 3\)"),
        (lambda state: state["loss.ends"].add_(1), "is 25"),
        (lambda state: state["loss.offsets"].mul_(2), "not those of a shape"),
    ],
)
def test_a_wrong_checkpoint_is_refused_and_changes_nothing(spoil, words):
    model, other = held(REST), held(X)
    spoil(state := model.state_dict())
    with pytest.raises(RuntimeError, match=words):
        other.load_state_dict(state)
    for found, rest in (model, REST), (other, X):
        torch.testing.assert_close(outcome(found.loss), outcome(Rigidity(rest, FACES)), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["rest", "ends", "weights", "vertex_weights"])
def test_a_key_that_a_checkpoint_has_lost_is_named(name):
    model = held(REST, vertex_weights=torch.ones(25))
    state = model.state_dict()
    del state[f"loss.{name}"]
    assert model.load_state_dict(state, strict=False) == ([f"loss.{name}"], [])


@pytest.mark.parametrize("wrap", [torch.nn.Parameter, torch.clone])
@pytest.mark.parametrize("cast", [torch.nn.Module.bfloat16, torch.nn.Module.half, lambda model: model.type(torch.half)])
def test_a_model_in_half_precision_keeps_its_rigidity_whole(cast, wrap):
    model = held(wrap(REST.float()), vertex_weights=noise(25).abs().float())
    expected = outcome(model.loss)
    assert cast(model).layer.weight.element_size() == 2
    torch.testing.assert_close(outcome(model.loss), expected, rtol=0, atol=0)
    torch.testing.assert_close(outcome(model.float().loss), expected, rtol=0, atol=0)


CELLS = Rigidity(REST, FACES).neighbourhoods


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: Rigidity(REST, FACES)(X[1:]), ValueError, r"\(..., 25, 3\), not \(24, 3\)"),
        (lambda: Rigidity(REST, FACES)(X.long()), TypeError, "float32"),
        (lambda: Rigidity(REST, FACES)(X.to("meta")), ValueError, "Move it"),
        (lambda: Rigidity(REST, FACES + 1), IndexError, "is 25"),
        (lambda: Rigidity(REST / 0, FACES), ValueError, "not finite"),
        (lambda: Rigidity(REST.expand(2, -1, 3), FACES.expand(3, -1, 3)), ValueError, "rest must be"),
        (lambda: Rigidity(REST, neighbourhood="one_ring"), ValueError, "need faces"),
        (lambda: Rigidity(REST, FACES, neighbourhood="ring"), ValueError, "one of spokes_and_rims"),
        (lambda: Rigidity(REST, neighbours=0), ValueError, "neighbours"),
        (lambda: Rigidity(REST, FACES, vertex_weights=torch.ones(25, 1))(X), ValueError, "vertex_weights"),
        (lambda: Rigidity(noise(30, 3), neighbourhood=CELLS), ValueError, "30 vertices"),
        (lambda: Rigidity(REST, neighbourhood=dataclasses.replace(CELLS, ends=CELLS.ends - 1)), IndexError, "is -1"),
    ],
)
def test_a_wrong_argument_is_named(action, error, words):
    with pytest.raises(error, match=words):
        action()


@pytest.mark.parametrize("batch", [1, 9])
@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 2e-4), (torch.float64, 1e-10)])
@pytest.mark.parametrize("squash", [(1, 1, 1), (1, 1, -1), (1, 1e-2, 1e-2), (0, 0, 0)])
def test_the_total_and_its_gradient_from_one_kernel_equal_those_of_the_vertices(batch, dtype, tolerance, squash):
    from examples import fox

    vertices, faces = fox.mesh(500)
    rigidity, random = Rigidity(torch.tensor(vertices).to(dtype), faces), torch.Generator().manual_seed(0)
    x = rigidity.rest + 0.01 * torch.randn(batch, *vertices.shape, generator=random, dtype=dtype)
    x, mix = (x * x.new_tensor(squash)).requires_grad_(), torch.arange(1, batch + 1).to(dtype)
    totals = rigidity(x), rigidity(x, per_vertex=True).sum(-1)
    gradients = [torch.autograd.grad(total, x, mix)[0] for total in totals]
    for found, expected in totals, gradients:
        assert (found - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("kind", KINDS)
def test_the_total_from_one_kernel_keeps_the_members_of_a_batch_apart(kind):
    rests, faces = map(torch.stack, zip(*(blob(25, seed) for seed in range(3))))
    rigidity, x = Rigidity(rests, faces[:, 3:], neighbourhood=kind), (X + 0.1 * noise(2, 3, 25, 3)).requires_grad_()
    totals = rigidity(x), rigidity(x, per_vertex=True).sum(-1)
    torch.testing.assert_close(*totals)
    for create_graph in (False, True):
        gradients = [torch.autograd.grad(total, x, noise(2, 3), True, create_graph) for total in totals]
        torch.testing.assert_close(*gradients)


def test_the_total_of_a_rigid_motion_from_one_kernel_is_the_square_of_rounding():
    x = (REST @ rotations(4).mT).requires_grad_()
    assert Rigidity(REST, FACES)(x).abs().max() < 1e-25 and Rigidity(REST, FACES)(x.float()).abs().max() < 1e-9
