import numpy as np
import pytest

from fitmesh.io.heat import RAMP, distance_top, heat_colours


def test_the_scale_runs_from_blue_to_red_and_what_is_unknown_looks_bad():
    colours = heat_colours(np.array([0, 2, 50, np.nan]), top=2)
    assert colours.tolist() == RAMP[[0, -1, -1, -1]].tolist()


@pytest.mark.parametrize("unit", [1e-6, 1, 1000])
def test_the_top_is_a_hundredth_of_the_size_in_any_unit(unit):
    corners = np.array([(0, 0, 0), (1, 2, 2)]) + 1e4
    assert distance_top(unit * corners) == pytest.approx(0.03 * unit)
