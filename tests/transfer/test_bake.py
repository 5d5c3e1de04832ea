import numpy as np
import pytest

from fitmesh.transfer.bake import bake

SQUARE = np.array([[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]], float)


def baked(uv, side, asked=None):
    """Each triangle lies in space as it does in the layout, and a point's colour is its position."""

    def shade(faces, weights):
        (asked if asked is not None else []).append(len(faces))
        return {"place": np.rint(100 * np.einsum("qc,qcd->qd", weights, uv[faces]))}

    return bake(uv, np.zeros(len(uv), int), np.arange(len(uv)), shade, {"place": np.zeros(2)}, side)


def test_each_texel_is_looked_up_once_however_many_islands_lie_on_it():
    asked, shifts = [], np.random.default_rng(0).uniform(0, 0.1, (2000, 1, 1, 2))
    result = baked((0.9 * SQUARE + shifts).reshape(-1, 3, 2), 256, asked)
    assert result.overlaps and 0.95 * 256**2 < sum(asked) <= 256**2
    assert np.abs(result.images[0]["place"][128, :, 0] - 100 * (np.arange(256) + 0.5) / 256).max() < 1.5


@pytest.mark.parametrize("side", [16, 51])
def test_a_triangle_that_leaves_its_tile_wraps_around(side):
    result = baked(SQUARE + (0.25, 0), side)
    centres = (np.arange(side) + 0.5) / side
    assert not result.overlaps and len(result.images) == 1
    assert (
        np.abs(result.images[0]["place"][:, :, 0] - 100 * np.where(centres < 0.25, centres + 1, centres)).max() <= 0.501
    )
    assert np.abs(result.images[0]["place"][:, :, 1] - 100 * centres[::-1, None]).max() <= 0.501


def test_a_layout_without_area_gives_no_image():
    assert baked(0 * SQUARE, 16) is None
