import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from fitmesh.transfer import elements, spreading, volume
from fitmesh.transfer.carrier import Carrier, InverseCarrier
from fitmesh.transfer.elements import TET, jacobian_ratios
from fitmesh.transfer.solid import Rays, closed_pieces
from fitmesh.transfer.untangling import untangled
from io_samples import bend, tube

SPHERE, BOX = trimesh.creation.icosphere(2), trimesh.creation.box()
BALL, FACES = np.array(SPHERE.vertices), np.array(SPHERE.faces)
GRID = np.indices((7, 7, 7)).reshape(3, -1).T / 6 - 0.5


@pytest.fixture(autouse=True)
def coarse_and_quick(monkeypatch):
    monkeypatch.setattr(volume, "_CELLS", 200)
    monkeypatch.setattr(spreading, "_SAMPLES", 6000)


def squeezed(points):
    return points * (2, 0.4, 1) + 0.3 * np.sin(2 * points[:, [1, 2, 0]])


def cubes():
    """Six tetrahedra in each cell of the grid."""
    firsts = np.arange(343).reshape(7, 7, 7)[:-1, :-1, :-1].reshape(-1, 1, 1)
    ways = [(0, a, a + b, 57) for a in (1, 7, 49) for b in (1, 7, 49) if a != b]
    return TET, (firsts + ways).reshape(-1, 4)


def test_no_element_inside_a_closed_source_is_crushed_and_the_inverse_undoes_the_map():
    nodes, after = 1.1 * GRID, squeezed(BALL)
    moved = Carrier(BALL, FACES, after).move(nodes)[0]
    assert jacobian_ratios(cubes(), nodes, moved).min() > 0.4
    points = np.vstack([nodes[::9], 1.1 * BALL[::9], BALL[::9], [[np.nan] * 3]])
    mirror = -1000 * after
    there = Carrier(BALL, FACES, mirror, True).move(points)[0]
    np.testing.assert_allclose(InverseCarrier(mirror, FACES, BALL, True).move(there)[0], points, atol=1e-4)


def test_ripples_in_a_fit_do_not_crush_flat_elements_below_them():
    fine = trimesh.creation.icosphere(3)
    before = np.array(fine.vertices)
    rippled = before * (1 + 0.02 * np.sin(12 * before).prod(axis=1, keepdims=True))
    flat = np.array([[0.15, 0.15, 0.01], [-0.15, -0.15, 0.01], [0.15, -0.15, -0.01], [-0.15, 0.15, -0.01]])
    nodes = (Rotation.random(200, random_state=0).as_matrix() @ (flat + (0, 0, 0.85)).T).swapaxes(1, 2).reshape(-1, 3)
    moved = Carrier(before, np.array(fine.faces), rippled).move(nodes)[0]
    assert jacobian_ratios((TET, np.arange(800).reshape(-1, 4)), nodes, moved).min() > 0.8


def test_solids_that_nearly_touch_part_freely():
    before, faces = np.vstack([BOX.vertices, BOX.vertices + (1.01, 0, 0)]), np.vstack([BOX.faces, BOX.faces + 8])
    after, nodes = before + np.outer(np.arange(16) > 7, (0, 3, 0)), 0.98 * GRID
    moved = Carrier(before, faces, after).move(np.vstack([nodes, nodes + (1.01, 0, 0)]))[0]
    assert np.abs(moved - np.vstack([nodes, nodes + (1.01, 3, 0)])).max() < 0.01


def test_the_map_has_no_step_at_the_surface():
    depths = np.array([1, 1 - 1e-4, 1 - 1e-3])[:, None, None]
    moved = Carrier(BALL, FACES, squeezed(BALL)).move((depths * BALL).reshape(-1, 3))[0].reshape(3, -1, 3)
    assert (np.linalg.norm(moved[1:] - moved[0], axis=2) < 4 * (1 - depths[1:, 0])).all()


def test_the_inside_is_found_whatever_the_winding_and_through_a_small_hole_but_a_tube_has_none():
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (2000, 3))
    points = points[np.abs(np.linalg.norm(points, axis=1) - 1) > 0.03]
    for faces in FACES, FACES[:, ::-1], np.vstack([FACES[::2], FACES[1::2, ::-1]]), FACES[1:]:
        assert np.array_equal(Rays(closed_pieces(BALL, faces)).contains(points), np.linalg.norm(points, axis=1) < 1)
    assert not len(closed_pieces(*tube(12, 6)[:3:2]))


@pytest.mark.parametrize("name", ["TET", "TET10", "PYRAMID", "WEDGE", "WEDGE15", "HEX", "HEX20"])
def test_a_jacobian_is_the_change_of_volume_and_a_mirror_order_turns_its_sign(name):
    kind, matrix = getattr(elements, name), np.array([[2, 0.3, 0], [0, 1, 0.5], [0.1, 0, 0.7]])
    cells, after = np.arange(len(kind.nodes))[None], kind.nodes @ matrix
    assert np.allclose(jacobian_ratios((kind, cells), kind.nodes, after), np.linalg.det(matrix))
    assert np.allclose(jacobian_ratios((kind, cells), kind.nodes, after[kind.mirror]), -np.linalg.det(matrix))


def test_a_curved_element_is_inverted_although_its_corners_are_not():
    kind, after = elements.TET10, elements.TET10.nodes.copy()
    after[4, 0] = 0.3  # Nearer to its corner than a quarter of the edge.
    assert jacobian_ratios((kind, np.arange(10)[None]), kind.nodes, after)[0] == pytest.approx(-0.4)


def test_inverted_elements_are_mended_from_within_and_sound_ones_are_left_alone():
    heights, tangled = 0.5 - np.abs(GRID).max(axis=1), GRID.copy()
    tangled[171] += (0.3, 0, 0)
    assert jacobian_ratios(cubes(), GRID, tangled).min() < 0
    mended, ratios = untangled([cubes()], GRID, tangled, heights)
    assert ratios.min() > 0.25 and np.array_equal(mended[heights < 1e-9], GRID[heights < 1e-9])
    assert np.allclose(ratios, jacobian_ratios(cubes(), GRID, mended))
    assert np.array_equal(untangled([cubes()], GRID, bend(GRID), heights)[0], bend(GRID))
