from pathlib import Path

import numpy as np
import pytest
from examples import fox
from scipy.spatial.transform import Rotation

from fitmesh.io.meshes import read_file
from fitmesh.visuals.upright import carried, upright
from visuals.made_runs import sheet

Z_UP = Rotation.from_euler("x", 90, degrees=True).as_matrix()


def test_a_figure_stands_and_faces_us_along_any_axes():
    vertices, faces = fox.mesh(1500)
    for turn in Rotation.create_group("O").as_matrix():
        assert np.allclose(upright((vertices + 7) @ turn.T, faces) @ turn, np.eye(3))


def test_a_figure_that_lies_askew_is_stood_up():
    vertices, faces = fox.mesh(1500)
    for turn in Rotation.random(5, 0).as_matrix():
        assert np.diag(upright(vertices @ turn.T, faces) @ turn).min() > 0.85


@pytest.mark.parametrize("winding", [1, -1])
@pytest.mark.parametrize("turn", [np.eye(3), Z_UP])
def test_a_mask_is_seen_from_outside(turn, winding):
    vertices, faces = fox.mesh(1500)
    face = faces[(vertices[faces] > (-1, 0.6, 0.03)).all(axis=(1, 2))]
    used, face = np.unique(face, return_inverse=True)
    assert np.allclose(upright(vertices[used] @ turn.T, face.reshape(-1, 3)[:, ::winding]) @ turn, np.eye(3))


@pytest.mark.parametrize("turn", [np.eye(3), Z_UP, Rotation.from_rotvec((0.5, 0.3, 0.8)).as_matrix()])
def test_a_flat_sheet_is_seen_face_on(turn):
    flat = sheet(8)
    rotation = upright(flat.vertices @ turn.T, flat.faces)
    assert abs(rotation[2] @ turn[:, 1]) == pytest.approx(1)
    assert np.linalg.det(rotation) == pytest.approx(1)


@pytest.mark.parametrize("proportions", [(1, 1, 1), (3, 0.1, 2), (3, 2, 0.1)])
def test_a_mirror_image_is_seen_upright_and_from_its_front(proportions):
    vertices = fox.mesh(1500)[0] * proportions
    turn = Rotation.from_rotvec((1.2, 1.5, 0.3)).as_matrix()
    assert np.allclose(carried(np.eye(3), vertices, (vertices * (-1, 1, 1)) @ turn.T) @ turn, np.eye(3))


def test_a_leaning_subject_leans_and_a_turned_frame_is_turned_back():
    vertices, _ = fox.mesh(1500)
    lean, turn = (Rotation.from_rotvec(vector).as_matrix() for vector in ((0, 0, 0.4), (1.2, 1.5, 0.3)))
    assert np.allclose(carried(np.eye(3), vertices, vertices @ lean.T), np.eye(3))
    assert np.allclose(carried(np.eye(3), vertices, 1000 * vertices @ turn.T + 5) @ turn, np.eye(3))


@pytest.mark.parametrize("turn", [np.eye(3), Z_UP])
def test_the_example_heads_and_the_face_look_at_us(turn):
    data = Path(__file__).parents[2] / "data"
    for path in data / "face.obj", *data.glob("study/templates/*.ply"), data / "heads/h02.ply":
        head = read_file(path)
        assert np.allclose(upright(head.vertices @ turn.T, head.faces) @ turn, np.eye(3)), path
