import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fit_samples import OTHER_MESH, SOURCE, ball, landmarks_at, part, posed, run, spread
from fitmesh.geometry.shape import Shape


def reasons(fit):
    assert fit.report["status"] == "poor"
    return " ".join(fit.report["warnings"])


@pytest.mark.parametrize(
    "target", [ball(2000), Shape(np.random.default_rng(0).random((3000, 3)))], ids=["ball", "dust"]
)
def test_an_unrelated_shape_is_poor(target):
    assert "does not look like the source" in reasons(run(target))


def test_a_scrap_that_was_placed_by_searching_is_poor():
    scrap = part(OTHER_MESH, np.linalg.norm(OTHER_MESH.vertices - (0, 0.68, 0.25), axis=1) < 0.14)[0]
    assert "too little to be sure" in reasons(run(Shape(scrap.vertices + 9, scrap.faces)))
    assert run(scrap, align="none").report["status"] == "ok"


def test_a_mesh_too_stiff_to_reach_the_target_is_poor():
    assert "uncovered" in reasons(run(posed("running")[0], rigidity={"weight": 1e6}))


def test_landmarks_that_cannot_be_met_are_poor():
    (target, truth), picked = posed(), spread(SOURCE.vertices, 10)
    assert "landmarks. Check" in reasons(run(target, landmarks=landmarks_at(picked, truth[np.roll(picked, 3)])))


def test_a_turned_symmetric_shape_is_poor_because_another_start_is_as_good():
    source, target = (Shape(ball(count).vertices * (1, 0.5, 0.25), ball(count).faces) for count in (900, 1500))
    turned = Shape(Rotation.from_rotvec([0, 1.3, 0.9]).apply(target.vertices) + 9, target.faces)
    assert "scored nearly as well" in reasons(run(turned, source))
    assert run(target, source).report["status"] == "ok"
