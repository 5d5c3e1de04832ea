import numpy as np
import pytest
import torch

from fitmesh import Deformer, Rigidity, deform
from ops_samples import blob, messy, rotations, sheet

VERTICES, FACES = (part.numpy() for part in blob(150))
HANDLES = np.argsort(VERTICES[:, 2])[np.r_[:12, -12:0]]
POSITIONS = VERTICES[HANDLES] + np.repeat([[0, 0, 0], [0.6, 0.1, 0.2]], 12, axis=0)


def libigl(iterations):
    igl = pytest.importorskip("igl")
    data = igl.ARAPData()
    data.energy, data.max_iter = igl.ARAPEnergyType.ARAP_ENERGY_TYPE_SPOKES_AND_RIMS, iterations
    igl.arap_precomputation(VERTICES, FACES, 3, HANDLES.astype(np.int32), data)
    return igl.arap_solve(POSITIONS, data, VERTICES)


@pytest.mark.parametrize("iterations", [1, 10])
def test_classic_steps_are_libigls(iterations):
    ours = Deformer(VERTICES, FACES, HANDLES).solve(POSITIONS, start=VERTICES, iterations=iterations)
    np.testing.assert_allclose(ours, libigl(iterations), atol=1e-4)  # Its SVD is single precision.


def test_the_default_is_where_libigl_converges():
    np.testing.assert_allclose(deform(VERTICES, FACES, HANDLES, POSITIONS), libigl(500), atol=1e-4)


def test_handles_are_met_and_the_rest_is_in_balance():
    x = deform(VERTICES, FACES, HANDLES, POSITIONS)
    forces = Rigidity(VERTICES, FACES).evaluate(torch.from_numpy(x)).gradient.numpy()
    assert (x[HANDLES] == POSITIONS).all()
    assert np.abs(np.delete(forces, HANDLES, 0)).max() < 1e-4 * np.abs(forces).max()


@pytest.mark.parametrize("faces", [FACES, None])
def test_handles_that_move_rigidly_take_a_mesh_or_cloud_along(faces):
    solver = Deformer(VERTICES, faces, HANDLES)
    for turn in rotations(3).numpy():
        moved = VERTICES @ turn + 1e6
        np.testing.assert_allclose(solver.solve(moved[HANDLES]), moved, rtol=0, atol=1e-6)


def test_one_handle_shifts_and_all_handles_dictate():
    np.testing.assert_allclose(deform(VERTICES, FACES, [3], VERTICES[[3]] + 2), VERTICES + 2)
    assert (deform(VERTICES, FACES, range(150), 2 * VERTICES) == 2 * VERTICES).all()


def test_pieces_without_a_handle_stay_and_zero_areas_do_no_harm():
    vertices, faces = (part.numpy() for part in messy())
    positions = vertices[[0, 3, 15, 15, 16]] + [[0, 0, 0], [0, 0, 0], [0, 0, 0.3], [0, 0, 0.3], [1, 1, 1]]
    x = deform(vertices, faces, [0, 3, 15, 15, 16], positions)
    np.testing.assert_allclose(x[:16], deform(*sheet(4), [0, 3, 15], positions[:3]), atol=1e-3)
    assert np.isfinite(x).all() and (x[19:] == vertices[19:]).all()


def test_stiff_vertices_deform_less():
    stiff = VERTICES[:, 2] > 0
    results = [Deformer(VERTICES, FACES, HANDLES, vertex_weights=w).solve(POSITIONS) for w in (None, 1 + 30.0 * stiff)]
    plain, weighted = (Rigidity(VERTICES, FACES)(torch.from_numpy(x), per_vertex=True)[stiff].sum() for x in results)
    assert weighted < plain / 10


def test_the_result_is_of_the_inputs_kind_and_inputs_are_untouched():
    vertices, start = torch.tensor(VERTICES, dtype=torch.float32, requires_grad=True), VERTICES.copy()
    x = Deformer(vertices, torch.tensor(FACES), torch.tensor(HANDLES)).solve(torch.tensor(POSITIONS), start=start)
    assert x.dtype == torch.float32 and not x.requires_grad and (start == VERTICES).all()
    np.testing.assert_allclose(x, deform(VERTICES.tolist(), FACES, HANDLES, POSITIONS), atol=1e-3)


@pytest.mark.parametrize(
    ("handles", "positions", "words"),
    [
        ([], np.zeros((0, 3)), "one or more"),
        ([150], np.zeros((1, 3)), "out of range"),
        ([0.5], np.zeros((1, 3)), "integer"),
        ([0, 1], np.zeros((3, 3)), r"positions must have shape \(2, 3\)"),
        ([0], [[0, np.nan, 0]], "finite"),
        ([4, 4], np.eye(3)[:2], "vertex 4 twice"),
    ],
)
def test_wrong_handles_are_named(handles, positions, words):
    with pytest.raises((ValueError, TypeError, IndexError), match=words):
        deform(VERTICES, FACES, handles, positions)
