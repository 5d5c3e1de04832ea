import numpy as np
from examples import fox

from fitmesh.geometry.shape import Shape
from fitmesh.visuals.scene import MOST_FACES, MOST_POINTS, build_scene, lighten
from visuals.made_runs import fox_run, made_run, sheet


def test_steps_run_from_the_placed_source_to_the_fit_with_the_landmarks_on_them():
    run = fox_run()
    scene = build_scene(run)
    assert scene.stages == ["source", *run.fit.report["frames"], "fit"]
    assert np.allclose(scene.at(0)[0], scene.placement(run.fit.placed))
    assert np.allclose(scene.at(0.5)[0], scene.placement((run.fit.placed + run.fit.vertices) / 2), atol=1e-6)
    assert np.allclose(scene.at(1)[1], scene.goals, atol=1e-6)


def test_a_soup_is_joined_and_an_unused_vertex_is_dropped():
    vertices, faces = fox.mesh(1500)
    soup = np.vstack([[(1e6, 0, 0)], vertices[faces].reshape(-1, 3)])
    light = lighten(Shape(soup, 1 + np.arange(faces.size).reshape(-1, 3)))
    assert len(light.kept) == len(vertices)
    assert np.array_equal(soup[light.kept][light.faces], vertices[faces])


def test_a_fine_mesh_is_thinned_and_keeps_its_worst_spot():
    fine = sheet(500)
    values = np.zeros(len(fine.vertices))
    values[123_457] = 3
    light = lighten(fine)
    assert MOST_FACES / 3 < len(light.faces) <= MOST_FACES
    (worst,) = np.flatnonzero(light.worst(values) == 3)
    assert np.linalg.norm(fine.vertices[light.kept[worst]] - fine.vertices[123_457]) < 0.01


def test_strays_and_a_wide_floor_do_not_shrink_the_subject():
    vertices, faces = fox.mesh(1500)
    random = np.random.default_rng(0)
    floor, strays = random.uniform((-3, 0, -3), (3, 0, 3), (20_000, 3)), random.normal(0, 50, (500, 3))
    cloud = np.vstack([np.repeat(vertices, 30, axis=0), floor, strays])
    scene = build_scene(made_run(Shape(vertices, faces), Shape(cloud), vertices))
    assert len(scene.target.vertices) == MOST_POINTS
    assert np.ptp(scene.outline, axis=0).max() < 1.3


def test_a_target_that_the_fit_never_reached_is_in_view():
    vertices, faces = fox.mesh(1500)
    scene = build_scene(made_run(Shape(vertices, faces), Shape(vertices + (4, 0, 0), faces), vertices))
    assert scene.outline[:, 0].max() > 3
