import numpy as np

from fitmesh.geometry.surface import unit
from fitmesh.transfer.tangents import in_tangent_space, smooth_normals, tangents


def test_the_frames_of_a_fan_with_a_mirrored_face_are_blenders():
    vertices = np.array([(0, 0, 0), (1, 0, 0.3), (0.2, 1, 0.4), (-1, 0.3, 0.5), (-0.1, -0.9, 0.2)])
    uv = np.array([(0.5, 0.5), (0.9, 0.6), (0.4, 0.9), (0.2, 0.4), (0.3, 0.7)])
    faces = np.array([(0, 1, 2), (0, 2, 3), (0, 3, 4), (0, 4, 1)])
    normals = smooth_normals(vertices, faces)
    # From Mesh.calc_tangents in Blender 4.5, at the fan's centre.
    expected, normal = (
        [
            [0.9206, -0.3794, -0.0919, 1.0],
            [0.9206, -0.3794, -0.0919, 1.0],
            [0.9638, 0.261, -0.0551, -1.0],
            [0.9638, 0.261, -0.0551, -1.0],
        ],
        [0.0737, -0.0621, 0.9953],
    )
    assert np.allclose(normals[:, 0], normal, atol=2e-4)
    assert np.allclose(tangents(vertices[faces], normals, uv[faces])[:, 0], expected, atol=2e-4)


def test_a_shader_gets_the_direction_back_from_a_frame_that_is_not_orthonormal():
    directions, normals, along = np.random.default_rng(0).normal(size=(3, 50, 3))
    hands = np.resize([1.0, -1], (50, 1))
    x, y, z = in_tangent_space(directions, normals, np.c_[along, hands]).T[..., None]
    assert np.allclose(unit(x * along + y * hands * np.cross(normals, along) + z * normals), unit(directions))
