import numpy as np
import pytest
from examples import fox

from fitmesh.visuals.render import NO_FACES, Camera, Layer, frame, render, render_with_coats, turn

PIXELS = Camera(np.eye(3), np.zeros(3), 1.0, (41, 30))
RED, BLUE = np.array([200, 0, 0]), np.array([0, 0, 200])


def nearest_triangle(corners, slack=0.0):
    """By brute force, the triangle that each of the 2 x 2 samples of each pixel sees, or -1."""
    y, x = (np.mgrid[:60, :82] + 0.5) / 2
    weights = np.linalg.inv(np.dstack([corners[..., :2], np.ones(corners.shape[:2])]))
    weights = np.einsum("dyx,tdc->tcyx", np.stack([x, y, np.ones_like(x)]), weights)
    depth = np.where((weights >= -slack).all(axis=1), np.einsum("tcyx,tc->tyx", weights, corners[..., 2]), -np.inf)
    return np.where(depth.max(axis=0) > -np.inf, depth.argmax(axis=0), -1).reshape(30, 2, 41, 2)


@pytest.mark.parametrize("seed", range(5))
def test_each_pixel_shows_the_nearest_triangle(seed):
    corners = np.random.default_rng(seed).uniform((-10, -10, -5), (50, 40, 5), (3, 3, 3))
    image = render([Layer(corners.reshape(9, 3), np.arange(9).reshape(3, 3), np.repeat(200 * np.eye(3), 3, 0))], PIXELS)
    seen = nearest_triangle(corners)
    either = np.stack([seen, nearest_triangle(corners, slack=1e-3)])  # A sample on an edge may go either way.
    whole = np.ptp(either, axis=(0, 2, 4)) == 0
    drawn = np.where(image.min(axis=2) == 255, -1, image.argmax(axis=2))
    assert (drawn == seen[:, 0, :, 0])[whole].all()
    assert (drawn >= 0).any()


def test_the_winding_does_not_change_the_picture():
    vertices, faces = fox.mesh(1500)
    mixed = np.where(np.random.default_rng(0).random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])
    (camera,) = frame(vertices, [turn(30, 10)], (120, 160))
    first, second = (render([Layer(vertices, some, RED)], camera).astype(int) for some in (faces, mixed))
    assert np.abs(first - second).max() <= 1
    assert first[..., 0][first[..., 2] < 50].std() > 10  # It is shaded.


@pytest.mark.parametrize("depth, through", [(-3, False), (3, True)])
def test_a_translucent_layer_tints_only_what_lies_behind_it(depth, through):
    triangle, faces = np.array([(-50.0, -50, 0), (200, -50, 0), (-50, 200, 0)]), np.array([(0, 1, 2)])
    red, _, blue = render([Layer(triangle, faces, RED), Layer(triangle, faces, BLUE, 0.5, lift=depth)], PIXELS)[15, 20]
    assert red > 60 and (blue > 60) == through


def test_a_coat_gives_the_picture_of_the_first_layer_alone_in_that_colour():
    vertices, faces = fox.mesh(1500)
    layers = [Layer(vertices, faces, RED), Layer(vertices + 0.1, faces, BLUE, 0.5)]
    (camera,) = frame(vertices, [turn(30, 10)], (120, 160))
    both, alone = render_with_coats(layers, [fox.coat(vertices)], camera)
    assert np.array_equal(both, render(layers, camera))
    assert np.array_equal(alone, render([Layer(vertices, faces, fox.coat(vertices))], camera))


def test_a_point_is_a_disc_of_its_radius():
    image = render([Layer(np.array([(20.0, 15, 0)]), NO_FACES, RED, radius=10)], PIXELS)
    assert (image[..., 2] < 128).sum() == pytest.approx(np.pi * 100, rel=0.05)


@pytest.mark.parametrize("faces", [NO_FACES, np.array([(0, 1, 2)])])
@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_wild_coordinates_draw_nothing(wild, faces):
    with np.errstate(invalid="ignore"):
        image = render([Layer(wild * np.array([(1, 1, 1), (2, 1, 1), (1, 2, 1)]), faces, RED, radius=2)], PIXELS)
    assert (image == 255).all()


@pytest.mark.parametrize("corner", [3, -1])
def test_a_face_with_a_missing_corner_is_an_error(corner):
    with pytest.raises(IndexError):
        render([Layer(np.eye(3), np.array([(0, 1, corner)]), RED)], PIXELS)
