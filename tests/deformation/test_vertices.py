import numpy as np

from fit_samples import SOURCE, as_given, pair_of
from fitmesh.deformation.vertices import FreeVertices
from fitmesh.geometry.devices import CPU
from fitmesh.geometry.samples import vertex_normals


class Stretching:
    def strain(self, x):
        return float(x[:, 1].max())

    def step(self, x, residuals, stiffness):
        return x * np.float32([1, stiffness, 1])


def test_a_step_gives_a_new_state_with_its_own_normals():
    start = as_given(pair_of(SOURCE))
    rest = start.scene.pair.template.surface
    before = FreeVertices(rest.points, rest, rest.fans, start.deformation, Stretching(), CPU)
    after = before.stepped([], 2.0)
    np.testing.assert_array_equal(before.positions(), rest.points)
    np.testing.assert_array_equal(after.positions(np.int32([3, 1])), (rest.points * np.float32([1, 2, 1]))[[3, 1]])
    np.testing.assert_array_equal(after.surface().normals, vertex_normals(after.positions(), rest.faces))
    assert after.strain() == 2 * before.strain()
