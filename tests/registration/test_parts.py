"""Specimens that are cut off, capped, in pieces, cluttered or only outlined."""

import functools

import numpy as np
import pytest
import trimesh
from examples import bust
from examples.solids import ball as round_solid
from examples.solids import blend, carve, egg, limb
from scipy.spatial.transform import Rotation

from fit_samples import OTHER_MESH, SOURCE, ball, error, far_away, joined, pair_of, part, plain_fit, posed, run
from fitmesh.geometry.shape import Shape
from fitmesh.registration.records import Regions

HEAD = np.array([0.13, 0.92, 0.03])
ENDS = (
    limb(HEAD, (0, 0.82, 0), 0.055, 0.04),
    round_solid(HEAD, 0.07),
    egg((-0.04, 0.86, -0.02), (0.05, 0.07, 0.045)),
    egg((0.05, 0.08, -0.02), (0.045, 0.06, 0.08)),
    egg((-0.05, 0.09, -0.01), (0.04, 0.055, 0.065)),
)
BONE = blend(
    0.02, limb((0, 0.82, 0), (0, 0.45, 0.03), 0.05, 0.038), limb((0, 0.45, 0.03), (0, 0.1, 0), 0.038, 0.05), *ENDS
)


@functools.cache
def meshed(solid, seed=0, count=2200):
    return Shape(*bust.mesh(solid, count, seed))


def other_bone(points):
    return far_away(points + 0.004 * np.sin(7 * points[:, [1, 2, 0]]), 1.0)


def moved(shape, move=other_bone):
    return Shape(move(shape.vertices), shape.faces)


def capped(shape, height, hub=0.0):
    """What lies above that height, closed by a flat cap, or by a jagged cone whose hub stands out."""
    kept, used = part(shape, shape.vertices[:, 1] > height)
    edges = trimesh.Trimesh(kept.vertices, kept.faces, process=False).edges
    rim = edges[trimesh.grouping.group_rows(np.sort(edges, 1), require_count=1)]
    if not hub:
        kept.vertices[rim, 1] = height
    fan = np.c_[rim[:, ::-1], np.full(len(rim), len(used))]
    return Shape(
        np.vstack([kept.vertices, kept.vertices[rim[:, 0]].mean(0) - (0, hub, 0)]), np.vstack([kept.faces, fan])
    )


def misses(fit, truth):
    assert fit.report["status"] == "ok"
    return np.linalg.norm(fit.vertices - truth, axis=1)


@pytest.mark.parametrize("side, hub", [("source", 0), ("target", 0), ("target", 0.015)])
def test_a_cap_is_a_cut_and_the_shorter_side_keeps_its_length(side, hub):
    shapes = {"source": meshed(BONE, 0, 2200 if hub else 5000), "target": meshed(BONE, 1, 2200 if hub else 5000)}
    shapes[side] = capped(shapes[side], 0.62, hub)
    start = other_bone(shapes["source"].vertices + 0.03) if side == "source" else None  # As a frame of a take has.
    fit = run(moved(shapes["target"]), shapes["source"], start=start, mirror=False)
    assert misses(fit, other_bone(shapes["source"].vertices))[shapes["source"].vertices[:, 1] > 0.63].mean() < 0.008
    assert any("caps" in what for what in fit.report["left_out"]) == (side == "target")


def test_both_ends_of_a_bone_are_fitted_and_tell_its_length():
    def longer(points):
        return other_bone(points + np.outer(((points[:, 1] - 0.25) / 0.45).clip(0, 1), (0, 0.08, 0)))

    source, target = meshed(BONE), meshed(BONE, 1)
    fit = run(moved(part(target, abs(target.vertices[:, 1] - 0.475) > 0.225)[0], longer), source)
    assert misses(fit, longer(source.vertices))[abs(source.vertices[:, 1] - 0.475) > 0.225].mean() < 0.01
    assert not fit.report["left_out"]


def test_a_missing_leg_does_not_join_the_one_beside_it():
    (target, truth), rest = posed("running", 0.5), OTHER_MESH.vertices
    fit = run(part(target, rest[:, 0] > 0.02)[0])
    gone = (SOURCE.vertices[:, 0] < -0.02) & (SOURCE.vertices[:, 1] < 0.1)
    assert error(fit.vertices[SOURCE.vertices[:, 0] > 0.02], truth[SOURCE.vertices[:, 0] > 0.02]) < 0.6
    assert fit.vertices[gone, 0].mean() < 0


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_stand_draws_nothing_and_is_named_and_counted(is_fused):
    box = trimesh.creation.box((0.4, 0.08, 0.4)).subdivide_to_size(0.03)
    bone, stand = meshed(BONE, 1), Shape(box.vertices - (0, 0.02, 0), np.array(box.faces))
    target = joined(bone, stand)
    if is_fused:
        low = bone.vertices[:, 1].argmin()
        corner = np.linalg.norm(stand.vertices - bone.vertices[low], axis=1).argmin()
        target = Shape(
            target.vertices,
            np.vstack([target.faces, [low, *stand.faces[(stand.faces == corner).any(1)][0, :2] + len(bone.vertices)]]),
        )
    fit = run(moved(target, lambda points: far_away(points, 1.0)), meshed(BONE))
    assert misses(fit, far_away(meshed(BONE).vertices, 1.0)).mean() < 0.005
    assert sum(fit.report["left_out"].values()) == pytest.approx(0.56, abs=0.05)
    assert fit.report["coverage"]["target"] == pytest.approx(0.44, abs=0.05)


def test_the_edge_of_a_larger_scan_does_not_draw_the_sources_own():
    source, target = (
        part(mesh, mesh.vertices[:, 2] > z)[0] for mesh, z in ((meshed(BONE), 0.025), (meshed(BONE, 1), -0.02))
    )
    assert misses(run(target, source, align="none"), source.vertices).mean() < 0.003


def test_a_ball_turns_in_its_socket():
    cup = blend(
        0.02, egg(HEAD + (0.05, 0, 0.02), (0.1, 0.075, 0.11)), limb(HEAD + (0.1, 0, 0), (0.4, 0.8, 0.1), 0.04, 0.02)
    )
    socket, turn = carve(0.01, cup, round_solid(HEAD, 0.078)), Rotation.from_rotvec((0.45, 0.1, 0))

    def joint(seed, turn):
        return joined(moved(meshed(BONE, seed), lambda at: turn.apply(at - HEAD) + HEAD), meshed(socket, seed, 1200))

    source = joint(0, Rotation.identity())
    is_ball = np.linalg.norm(source.vertices - HEAD, axis=1) < 0.074
    assert misses(run(joint(1, turn), source), joint(0, turn).vertices)[is_ball].mean() < 0.006


def test_a_small_segment_follows_the_scan_and_a_hat_that_it_lacks_rides_along():
    def arm(length):
        return limb((0, 0.3, 0), (0.1 + length, 0.3, 0), 0.025, 0.02), egg((0.15 + length, 0.3, 0), (0.055, 0.03, 0.02))

    hat = limb((-0.1, 0.93, 0), (-0.15, 0.97, 0), 0.025, 0.02)
    small = [meshed(solid, 0, 150) for solid in (*arm(0.12), hat)]
    source = joined(meshed(BONE), *small)
    fit = run(meshed(blend(0.003, BONE, *arm(0.06)), 1, 3500), source)
    hand, hat_moves = np.split(
        (fit.vertices - source.vertices)[-sum(len(one.vertices) for one in small[1:]) :], [len(small[1].vertices)]
    )
    assert np.linalg.norm(hand - (-0.06, 0, 0), axis=1).mean() < 0.01
    assert np.linalg.norm(hat_moves, axis=1).mean() < 0.005 and "ride along unfitted (1)" in str(fit.report["repairs"])


def test_an_ignored_cage_changes_nothing_and_follows_without_a_tear():
    cage, (target, _) = ball(600), posed()
    source = joined(SOURCE, Shape(cage.vertices * (0.6, 0.5, 0.6) + (0, 0.2, 0), cage.faces))
    fit = run(target, source, regions=Regions(ignore=np.arange(len(SOURCE.vertices), len(source.vertices))))
    plain = plain_fit()
    np.testing.assert_allclose(fit.vertices[: len(SOURCE.vertices)], plain.vertices, atol=1e-6)
    assert fit.report["confidence"] == pytest.approx(plain.report["confidence"])
    before, after = (
        np.linalg.norm(np.diff(at[len(SOURCE.vertices) :][cage.faces[:, :2]], axis=1), axis=2)
        for at in (source.vertices, fit.vertices)
    )
    assert (after / before).max() < 4  # With the nearest vertex alone, it would be 13.


def outlines(shape, heights):
    mesh = trimesh.Trimesh(shape.vertices, shape.faces, process=False).subdivide()
    return np.vstack([trimesh.intersections.mesh_plane(mesh, (0, 1, 0), (0, y, 0)).mean(1) for y in heights])


def test_a_surface_is_lofted_through_outlines_and_an_inner_wall_faces_its_cavity():
    walls = [Shape(ball(3000).vertices * radii, ball(3000).faces) for radii in ((1, 2, 0.8), (0.8, 1.8, 0.6))]
    target = pair_of(Shape(outlines(joined(*walls), np.arange(-1.7, 1.8, 0.25)))).target
    points, normals = target.frame.inverse()(target.surface.points), target.surface.normals @ target.frame.rotation
    levels = np.stack([np.linalg.norm(points / radii, axis=1) for radii in ((1, 2, 0.8), (0.8, 1.8, 0.6))])
    is_inner = abs(levels - 1).argmin(0) == 1
    assert abs(levels - 1).min(0).max() < 0.03 and np.histogram(points[:, 1], 40)[0].min() > len(points) / 200
    assert (((points * normals).sum(1) < 0) == is_inner).mean() > 0.99


def test_a_bone_is_fitted_to_its_outlines():
    fit = run(Shape(other_bone(outlines(meshed(BONE, 1, 5000), np.arange(0.03, 1, 0.035)))), meshed(BONE))
    assert misses(fit, other_bone(meshed(BONE).vertices)).mean() < 0.008


def test_two_jagged_outlines_do_not_twist_the_fit():
    source, target = Shape(*bust.face(2000)), Shape(*bust.face(6000))
    fit = run(moved(target, bust.another_person), source, align="none")
    assert error(fit.vertices, bust.another_person(source.vertices)) < 1.4
