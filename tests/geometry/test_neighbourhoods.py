import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from fitmesh.geometry.neighbourhoods import KINDS, build_neighbourhoods
from ops_samples import blob, messy, noise

VERTICES, FACES = (part.numpy() for part in blob(40))


def edges_of(cells, vertex):
    return sorted(map(sorted, cells.ends[cells.offsets[vertex] : cells.offsets[vertex + 1]].tolist()))


def test_spokes_and_rims_are_the_sides_of_the_faces_around_a_vertex():
    faces = FACES[5:]  # With a border
    cells = build_neighbourhoods(VERTICES, faces)
    for vertex in range(40):
        around = faces[(faces == vertex).any(1)].tolist()
        sides = {tuple(sorted((face[k], face[k - 1]))) for face in around for k in range(3)}
        assert edges_of(cells, vertex) == sorted(map(list, sides))


@pytest.mark.parametrize(("kind", "rings"), [("one_ring", 1), ("k_ring", 1), ("k_ring", 2), ("k_ring", 3)])
def test_rings_reach_the_vertices_within_so_many_edges(kind, rings):
    links = np.zeros((40, 40))
    links[FACES, np.roll(FACES, 1, 1)] = 1
    hops, cells = shortest_path(links, directed=False), build_neighbourhoods(VERTICES, FACES, kind, rings=rings)
    assert sorted(cells.ends.tolist()) == np.argwhere((hops > 0) & (hops <= rings)).tolist()
    assert (cells.ends[:, 0] == cells.owners).all()


def test_nearest_finds_the_nearest_other_points_of_the_same_member():
    points = noise(30, 3).numpy()
    distances = np.linalg.norm(points[:20, None] - points[:20], axis=2)
    cells = build_neighbourhoods(points, None, neighbours=9, sizes=[20, 1, 9])
    assert (cells.ends[:180, 1].reshape(20, 9) == distances.argsort(1)[:, 1:10]).all()
    assert np.diff(cells.offsets)[20:].tolist() == [0] + [8] * 9 and cells.ends[180:].min() == 21


def test_coincident_points_still_get_their_count_of_neighbours():
    cells = build_neighbourhoods(np.zeros((9, 3)), None, neighbours=3)
    assert (np.diff(cells.offsets) == 3).all() and (cells.ends[:, 0] != cells.ends[:, 1]).all()


def test_cotangent_weights_give_libigls_laplacian():
    igl = pytest.importorskip("igl")
    theirs, cells = -igl.cotmatrix(VERTICES, FACES).toarray(), build_neighbourhoods(VERTICES, FACES)
    assert cells.weights.min() < 0
    np.testing.assert_allclose(cells.laplacian().toarray(), 3 * theirs, atol=1e-10)
    spokes = build_neighbourhoods(VERTICES, FACES, "one_ring")
    np.testing.assert_allclose(spokes.weights, (-theirs[tuple(spokes.ends.T)]).clip(min=0), atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("squash", [1, 1e-3, 1e-9, 0])
def test_slivers_and_zero_areas_give_bounded_weights_and_no_negative_energy(kind, squash):
    for vertices, faces in (blob(40), messy()):
        cells = build_neighbourhoods(vertices.numpy() * [1, squash, squash], faces.numpy(), kind)
        assert np.abs(cells.weights).max() < 501  # Two faces an edge
        assert np.linalg.eigvalsh(cells.laplacian().toarray()).min() > -1e-9


def test_a_face_with_no_area_resists_everything_but_a_shift():
    line = np.outer([1.0, 2, 4], [2.1, 0.3, 0.7])
    stiffness = np.linalg.eigvalsh(build_neighbourhoods(line, np.array([[0, 1, 2]])).laplacian().toarray())
    assert abs(stiffness[0]) < 1e-9 and stiffness[1] > 1e-4


def test_weights_do_not_depend_on_the_unit():
    weights = [build_neighbourhoods(VERTICES * scale, FACES).weights for scale in (1, 1e-20, 1e20)]
    np.testing.assert_allclose(weights[1:], [weights[0]] * 2, atol=1e-10)
    assert (build_neighbourhoods(VERTICES, FACES, edge_weights="uniform").weights == 1).all()
