import numpy as np
import pytest

from fitmesh.geometry.curves import CurveRows, evenly, gaps, partners, slid, spline


def egg(turns):
    angles = 2 * np.pi * turns
    return np.c_[2 * np.cos(angles), np.sin(angles), 0.3 * np.cos(2 * angles)]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("way", [1, -1])
def test_spots_in_order_along_a_curve_are_their_own_partners_however_it_runs(closed, way):
    shares = np.linspace(0, 1, 100, endpoint=not closed)
    spots = egg((shares + 0.08 * np.sin(2 * np.pi * shares)) * (1 if closed else 0.6))
    curve = evenly(spline(egg(np.arange(23) / 23 + 0.37 if closed else np.linspace(0, 0.6, 13)), closed), closed, 100)
    assert abs(slid(spots, curve[::way], closed)[0] - spots).max() < 0.01


def test_partners_keep_their_order_and_cover_a_curve_that_is_far_and_larger():
    turns = np.arange(64) / 64
    circle = np.c_[np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns), 0 * turns]
    found = slid(0.1 * circle + 7, np.roll(circle, 20, axis=0)[::-1], True)[0]
    assert abs(found - circle).max() < 1e-3


def test_only_the_inside_of_an_open_curve_slides_and_a_short_one_misses_at_its_end():
    line = np.outer(np.linspace(0, 1, 11), [1, 0, 0])
    spots, goals, curves = np.vstack([[5, 5, 5], 0.8 * line]), np.vstack([[5, 5, 6], line]), [CurveRows(1, 12, False)]
    assert partners(spots, goals, curves)[1][:, 0].tolist() == [0, 0, *[1] * 9, 0]
    assert gaps(spots, goals, curves) == pytest.approx([1, *[0] * 9, 0.1, 0.2])
