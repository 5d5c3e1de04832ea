import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.surface import area_vectors, unit
from fitmesh.io.meshes import moved_bytes, read_file
from fitmesh.io.normals import carry_normals
from io_samples import NORMALS, TRIANGLES, VERTICES, bend, rows, write

SMOOTH = vertex_normals(bend(VERTICES), TRIANGLES)


def carried(tmp_path, vertices, faces, normals, corners, motion=bend):
    statements = [[f"{v + 1}//{n + 1}" for v, n in zip(*pair)] for pair in zip(faces, corners)]
    text = rows(vertices, prefix="v ") + rows(normals, prefix="vn ") + rows(statements, prefix="f ")
    return carry_normals(read_file(write(tmp_path, "a.obj", text)), motion(vertices))


def test_hand_edited_normals_turn_with_the_mesh(tmp_path):
    edited = unit(NORMALS + 0.3 * np.random.default_rng(0).normal(size=NORMALS.shape))
    turn = Rotation.from_rotvec([1, 2, 0.5]).apply
    assert np.allclose(carried(tmp_path, VERTICES, TRIANGLES, edited, TRIANGLES, lambda p: 7 * turn(p)), turn(edited))


def test_hard_edges_stay_hard(tmp_path):
    corners = np.repeat(np.arange(len(TRIANGLES))[:, None], 3, axis=1)
    normals = carried(tmp_path, VERTICES, TRIANGLES, unit(area_vectors(VERTICES, TRIANGLES)), corners)
    assert np.allclose(normals, unit(area_vectors(bend(VERTICES), TRIANGLES)))


def test_smooth_seams_stay_smooth(tmp_path):
    soup = np.arange(TRIANGLES.size).reshape(-1, 3)
    normals = carried(tmp_path, VERTICES[TRIANGLES.ravel()], soup, NORMALS[TRIANGLES.ravel()], soup)
    assert np.allclose(normals, SMOOTH[TRIANGLES.ravel()], atol=1e-5)


def test_normals_keep_their_side_whatever_the_winding(tmp_path):
    mixed = TRIANGLES.copy()
    mixed[::2] = mixed[::2, ::-1]
    assert np.allclose(carried(tmp_path, VERTICES, mixed, -NORMALS, mixed), -SMOOTH, atol=1e-5)


def test_normals_that_were_zero_become_the_surfaces_own(tmp_path):
    assert np.allclose(carried(tmp_path, VERTICES, TRIANGLES, 0 * NORMALS, TRIANGLES), SMOOTH)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_normal_that_faces_share_is_split_where_the_fit_turns_them_apart(tmp_path, mirrored):
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(9.0), [0.0, 1]))
    quads = np.arange(8)[:, None] + [0, 1, 10, 9]
    faces = rows([[f"{k + 1}/1/-1" for k in quad] for quad in quads], prefix="f ")
    text = rows(x, y, 0 * x, prefix="v ") + f"vt 0 0\nvn 0 1 0\nvn 0 0 1\n{faces}vn 1 0 0\nf 1/1 2/1 11/1\n"
    sheet, hand = read_file(write(tmp_path, "a.obj", text)), np.array([1, -1 if mirrored else 1, 1])
    outwards = np.c_[np.sin(x / 4), 0 * x, np.cos(x / 4)]
    rolled = moved_bytes(sheet, (4 * outwards + y[:, None] * (0, 1, 0)) * hand, None, mirrored)
    normals = (rolled := read_file(write(tmp_path, "b.obj", rolled))).normals()
    assert np.array_equal(rolled.faces, sheet.wound(sheet.faces, mirrored)) and (normals.corners[-1] == -1).all()
    assert (normals.values[normals.corners[:-1]] * outwards[rolled.faces[:-1]]).sum(axis=2).min() > 0.98
    assert moved_bytes(sheet, sheet.vertices[:, [1, 2, 0]], None).endswith(text[text.index("f ") :].encode())
