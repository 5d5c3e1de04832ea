"""Each key has its documented effect, at a size that shows in a picture. The fox is about 1 tall."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from fit_samples import OTHER_MESH, SOURCE, error, landmarks_at, plain_fit, posed, run, spread
from fitmesh.geometry.samples import vertex_normals
from fitmesh.geometry.shape import Shape

NORMALS = vertex_normals(SOURCE.vertices, SOURCE.faces)


def assert_all_differ_and_fit(fits):
    for one, other in combinations(fits, 2):
        assert error(one.vertices, other.vertices) > 0.03
        assert np.linalg.norm(one.vertices - other.vertices, axis=1).max() > 0.003
    assert max(error(fit.vertices, posed()[1]) for fit in fits) < 0.7


def test_each_neighbourhood_gives_a_fit_of_its_own():
    choices = [{"neighbourhood": name} for name in ("one_ring", "k_ring", "nearest")] + [{"edge_weights": "uniform"}]
    assert_all_differ_and_fit([plain_fit(), *(run(posed()[0], rigidity=choice) for choice in choices)])


@pytest.mark.parametrize("name, key, sizes", [("k_ring", "rings", (1, 3)), ("nearest", "neighbours", (6, 24))])
def test_the_size_of_a_neighbourhood_matters(name, key, sizes):
    assert_all_differ_and_fit([run(posed()[0], rigidity={"neighbourhood": name, key: size}) for size in sizes])


def test_each_solver_takes_a_path_of_its_own():
    adam = {"name": "adam", "iterations": 20}
    solvers = [adam, {**adam, "step": 3e-3}, {"iterations": 1}]
    assert_all_differ_and_fit([plain_fit(), *(run(posed()[0], solver=solver) for solver in solvers)])


def test_either_distance_brings_the_source_onto_the_target_in_its_own_way():
    by_point, by_both, by_neither = (
        run(posed()[0], terms={"point": {"weight": point}, "plane": {"weight": plane}})
        for point, plane in ((1, 0), (1000, 1), (0, 0))
    )
    assert_all_differ_and_fit([plain_fit(), by_point, by_both])
    assert by_neither.report["distance"]["mean"] > 2 * by_point.report["distance"]["mean"]


def test_the_normal_term_turns_a_stiff_surface_to_follow_ripples():
    rippled = SOURCE.vertices + 0.006 * np.sin(40 * SOURCE.vertices[:, 1:2]) * NORMALS

    def mismatch(weight):
        fit = run(Shape(rippled, SOURCE.faces), rigidity={"weight": 300}, terms={"normal": {"weight": weight}})
        return np.linalg.norm(
            vertex_normals(fit.vertices, SOURCE.faces) - vertex_normals(rippled, SOURCE.faces), axis=1
        )

    assert mismatch(1000).mean() < 0.8 * mismatch(0).mean()


def test_the_robust_kernel_decides_whether_a_lump_is_followed():
    belly = SOURCE.vertices[np.linalg.norm(SOURCE.vertices - (0, 0.35, 0.2), axis=1).argmin()]
    lump = np.exp(-((np.linalg.norm(OTHER_MESH.vertices - belly, axis=1) / 0.025) ** 2))
    target = Shape(OTHER_MESH.vertices + np.outer(lump, (0, 0, 0.03)), OTHER_MESH.faces)

    def height(kernel):
        fit = run(target, rigidity={"weight": 30}, terms={"plane": {"robust": kernel}})
        return (fit.vertices - SOURCE.vertices)[np.linalg.norm(SOURCE.vertices - belly, axis=1) < 0.03, 2].max()

    followed, damped, ignored = map(height, ("none", "soft", "cauchy"))
    assert followed > damped + 0.002 and damped > ignored + 0.002


@cache
def miss_of_a_displaced_landmark(weight, robust="soft"):
    (target, truth), picked = posed(), spread(SOURCE.vertices, 12)
    points = truth[picked] + np.outer(np.arange(12) == 5, (0.03, 0.03, 0.03))
    fit = run(target, landmarks=landmarks_at(picked, points), terms={"landmark": {"weight": weight, "robust": robust}})
    return fit.report["landmarks"]["pairs"][5]["miss"]


def test_the_landmark_weight_decides_between_a_landmark_and_the_surface():
    free, usual, forced = map(miss_of_a_displaced_landmark, (0, 1, 1e4))
    assert free > usual + 0.005 and usual > forced + 0.005
