from xml.etree import ElementTree

import numpy as np
import pytest

from fitmesh.visuals.charts import Series, chart, histogram


def test_a_dot_lies_at_the_ticks_of_its_values():
    svg = ElementTree.fromstring(chart([Series("a", [0, 10, 30], [1e-4, 1e-2, 1], line=False)], "x", "y", log=True))
    labels = {label.text: label for label in svg.iter("text")}
    dot = list(svg.iter("circle"))[1]
    assert dot.get("cx") == labels["10"].get("x")
    assert float(dot.get("cy")) == pytest.approx(float(labels["1e-2"].get("y")), abs=5)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [[], [0], [3], [2, 2], [np.nan, 1, np.inf], [1e-300, 1e300], [-1, 1]])
def test_any_values_give_a_well_formed_chart(values, log):
    svg = chart([Series("<a>", range(len(values)), values), Series("&", [], [])], '"x"', "<y>", log, [(0, "<b>")])
    ElementTree.fromstring(svg)
    assert "nan" not in svg and "inf" not in svg


def test_the_histogram_counts_every_vertex_even_beyond_its_scale():
    svg = ElementTree.fromstring(histogram(np.array([0, 0, 0, 99.0]), top=1))
    assert [bar.findtext("title") for bar in svg.iter("rect")] == ["75% of the vertices", "25% of the vertices"]
