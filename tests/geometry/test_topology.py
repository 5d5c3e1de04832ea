import numpy as np
import pytest
import trimesh

from fit_samples import ball, joined, part
from fitmesh.geometry.edges import Edges
from fitmesh.geometry.repair import clean
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import weld


def test_edges_are_counted_and_paired_in_a_soup_of_triangles():
    faces = np.random.default_rng(0).permuted(np.tile(np.arange(30), (200, 1)), axis=1)[:, :3]
    sides, edges = np.sort(np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2)), Edges.of(faces)
    ends, uses = np.unique(sides, axis=0, return_counts=True)
    assert {1, 2, 3} <= set(uses) and (edges.twins[:, 0] < edges.twins[:, 1]).all()
    np.testing.assert_array_equal(edges.ends, ends)
    np.testing.assert_array_equal(edges.uses, uses)
    np.testing.assert_array_equal(sides[edges.twins], np.stack([ends[uses == 2]] * 2, 1))


@pytest.mark.parametrize("count", [0, 1, 2, 500])
@pytest.mark.parametrize("units", [(1, 1, 1), (1e20, 1, 1e-20)], ids=["alike", "lost in a sum"])
def test_welding_joins_equal_points_and_no_others(count, units):
    points = np.random.default_rng(0).integers(-3, 4, (count, 3)) * np.array(units, float)
    first, number = weld(points)
    np.testing.assert_array_equal(first, np.sort(np.unique(points, axis=0, return_index=True)[1]))
    np.testing.assert_array_equal(points[first][number], points)


def test_the_genus_counts_handles_and_neither_holes_nor_pieces():
    ring = trimesh.creation.torus(2, 0.5)
    ring, bowl = Shape(ring.vertices + 5, ring.faces), part(ball(), ball().vertices[:, 0] < 0.5)[0]
    assert [clean(shape).genus for shape in (ball(), bowl, ring, joined(bowl, ring))] == [0, 0, 1, 1]
