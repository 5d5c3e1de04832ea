"""Generated cases of what real scans and production templates hold."""

import numpy as np
import pytest
import trimesh
from examples import bust
from examples.bust import BUST, HEAD, another_person
from examples.solids import blend, carve, egg, limb, pair
from scipy.spatial.transform import Rotation

from fit_samples import SOURCE, ball, error, far_away, joined, pair_of, plain_fit, posed, run, sheet
from fit_samples import as_given as unfitted
from fitmesh.geometry.intersections import Crossings
from fitmesh.geometry.shape import Shape
from fitmesh.registration.untangling import untangled


def meshed(solid, count, seed=0):
    return Shape(*bust.mesh(solid, count, seed))


TRUNK = blend(0.05, BUST, egg((0, -0.55, -0.03), (0.19, 0.38, 0.12)))
BODY = blend(0.03, TRUNK, pair(limb((0.1, -0.8, -0.03), (0.14, -1.6, 0), 0.09, 0.05)))


@pytest.mark.parametrize(
    "solid, count, scale",
    [(BUST, 8000, 1000), (BUST, 8000, 37), (BODY, 25_000, 1000)],
    ids=["bust in mm", "bust", "body"],
)
def test_a_face_on_a_larger_scan_keeps_its_size_and_outline(solid, count, scale):
    face, scan = Shape(*bust.face()), meshed(solid, count, seed=1)
    fit = run(Shape(far_away(another_person(scan.vertices), scale), scan.faces), face)
    assert error(fit.vertices, far_away(another_person(face.vertices), scale)) < 1.5
    assert fit.report["status"] == "ok" and fit.report["coverage"]["target"] < 0.3


def test_a_cavity_that_the_scan_lacks_follows_the_head_and_stays_inside():
    cavity = blend(
        0.005, egg((0, -0.05, 0.03), (0.035, 0.025, 0.04)), limb((0, -0.058, 0), (0, -0.058, 0.12), 0.008, 0.008)
    )
    source, scan = meshed(carve(0.003, HEAD, cavity), 6000), meshed(HEAD, 5000, seed=1)
    inner = HEAD(source.vertices) < -0.01
    fit = run(Shape(another_person(scan.vertices), scan.faces), source)
    assert inner.sum() > 200 and fit.report["self_intersections"] == 0
    truth = another_person(source.vertices)
    before, after = (np.linalg.norm(points - truth, axis=1)[inner] for points in (source.vertices, fit.vertices))
    assert after.max() < 0.01 and after.mean() < 0.7 * before.mean()


def two_balls(gap):
    one = ball(800)
    return joined(*(Shape(one.vertices + (side * (1 + gap / 2), 0, 0), one.faces) for side in (-1, 1)))


def test_surfaces_that_were_pressed_through_each_other_are_pushed_apart():
    scene = unfitted(pair_of(two_balls(0.05), two_balls(0.05))).scene
    template = scene.pair.template
    pressed = np.float32(template.mesh.frame(two_balls(-0.025).vertices))[np.argsort(template.mesh.number)]

    def crossings(points):
        return len(Crossings.of(template.surface.tree.moved(points, points)))

    freed = untangled(scene, pressed)
    moves = np.linalg.norm(freed - pressed, axis=1)
    assert crossings(pressed) > 5 and crossings(freed) == 0
    assert moves.max() < 0.006 and (moves > 0).mean() < 0.15


def test_the_report_counts_only_the_crossings_that_the_source_lacks():
    assert run(two_balls(-0.3), two_balls(0.05), align="none").report["self_intersections"] > 20
    assert run(two_balls(-0.3), two_balls(-0.3)).report["self_intersections"] == 0


ROOTS = limb((-0.15, 0, 0), (-0.25, -0.7, 0), 0.18, 0.06), limb((0.15, 0, 0.05), (0.2, -0.5, 0.1), 0.18, 0.06)
TOOTH = blend(0.1, egg((0, 0.3, 0), (0.4, 0.35, 0.3)), *ROOTS)


def teeth(count, gap, jitter, seed=0):
    """An arch of growing teeth, each nudged on its own. The seed changes only the tessellation."""
    tooth, random, row = meshed(TOOTH, 300, seed), np.random.default_rng(0), []
    for number in range(count):
        turn, shift = jitter * random.normal(size=(2, 3))
        points = Rotation.from_rotvec(turn).apply(tooth.vertices * (0.7 + number / count / 2)) + shift + (0, 0, 6)
        row.append(Shape(Rotation.from_rotvec([0, number * gap / 6, 0]).apply(points), tooth.faces))
    return joined(*row)


@pytest.mark.parametrize("count, gap, place", [(2, 4, np.asarray), (24, 1.1, np.asarray), (8, 1.5, far_away)])
def test_each_piece_finds_its_own(count, gap, place):
    target, truth = teeth(count, gap, 0.08, seed=1), teeth(count, gap, 0.08)
    fit = run(Shape(place(target.vertices), target.faces), teeth(count, gap, 0))
    assert error(fit.vertices, place(truth.vertices)) < 0.4 and fit.report["status"] == "ok"


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_far_speck_changes_nothing_and_its_distance_is_reported(side):
    shapes = {"source": SOURCE, "target": posed()[0]}
    shapes[side] = joined(shapes[side], Shape(0.01 * ball(12).vertices + (20, 0, 0), ball(12).faces))
    fit = run(**shapes)
    np.testing.assert_allclose(fit.vertices[: len(SOURCE.vertices)], plain_fit().vertices, atol=1e-6)
    assert fit.report["status"] == "ok" and (fit.report["distance"]["max"] > 10) == (side == "source")


def any_mesh(seed):
    """A coarse CAD part, a sheet, a row of pieces or a rough hollow shell, in some frame and unit."""
    random, made = np.random.default_rng(seed), trimesh.creation
    sizes, count = random.uniform(0.2, 3, 3), int(random.integers(3, 30))
    rough = ball(1500).vertices * random.uniform(0.93, 1, (1500, 1)) * sizes
    shape = [
        lambda: made.box(sizes),
        lambda: made.cylinder(sizes[0], sizes[1], sections=count),
        lambda: made.annulus(sizes[0], sizes[0] + sizes[1], sizes[2] / 5),
        lambda: sheet(count),
        lambda: teeth(count // 3 + 1, 1.3, 0.1),
        lambda: joined(Shape(rough, ball(1500).faces), Shape(0.85 * rough, ball(1500).faces[:, ::-1])),
    ][seed % 6]()
    return Shape(far_away(np.array(shape.vertices), 10 ** random.uniform(-3, 3), seed), np.array(shape.faces))


@pytest.mark.parametrize("seed", range(12))
def test_any_mesh_fitted_to_itself_stays_and_is_ok(seed):
    shape = any_mesh(seed)
    fit = run(shape, shape)
    assert error(fit.vertices, shape.vertices) < 0.1
    assert (fit.report["status"], fit.report["self_intersections"]) == ("ok", 0)
