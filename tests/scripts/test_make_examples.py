from pathlib import Path

import make_examples
import numpy as np
import pytest
import trimesh
from examples import bust, fox
from scipy.spatial import KDTree

import fitmesh

DATA = Path(__file__).parents[2] / "data"


def load(path):
    return trimesh.load(path, process=False)


def test_the_script_writes_the_same_bytes_every_time(tmp_path):
    for name in ("first.ply", "second.ply"):
        fox._mesh.cache_clear()
        make_examples.write_pose(tmp_path / name, "running", 500, seed=3)
    assert (tmp_path / "first.ply").read_bytes() == (tmp_path / "second.ply").read_bytes()


def test_the_bundled_template_is_the_fox_that_the_script_models():
    template = load(DATA / "fox.obj")
    assert template.is_volume and np.abs(fox.BODY(template.vertices)).max() < 1e-3


@pytest.mark.parametrize("pose", fox.POSES)
def test_each_bundled_pose_is_the_posed_template_in_another_tessellation(pose):
    target = load(DATA / ("fox-waving.ply" if pose == "waving" else f"poses/{pose}.ply"))
    template = load(DATA / "fox.obj").vertices
    truth = fox.posed(template, pose)
    gaps = KDTree(target.vertices).query(truth)[0]
    assert target.is_watertight
    assert np.median(gaps) > 1e-3 and gaps.max() < 0.03
    assert np.linalg.norm(truth - template, axis=1).max() > 0.1


def test_the_bundled_face_lands_on_the_bundled_bust():
    result = fitmesh.fit(DATA / "face.obj", DATA / "bust.ply")
    misses = np.linalg.norm(result.vertices - bust.scanned(load(DATA / "face.obj").vertices), axis=1)
    assert result.report["status"] == "ok" and misses.mean() < 3


def test_the_bundled_landmarks_are_true():
    table = np.loadtxt(DATA / "fox-waving.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3, 4))
    spots = load(DATA / "fox.obj").vertices[table[:, 0].astype(int)]
    assert np.allclose(fox.posed(spots, "waving"), table[:, 1:], atol=2e-4)


def test_a_scan_lies_on_the_pose_and_misses_the_back():
    points, colours = fox.scan("waving", 5000)
    truth = fox.posed(load(DATA / "fox.obj").vertices, "waving")
    assert points.shape == colours.shape == (5000, 3)
    assert np.median(KDTree(truth).query(points)[0]) < 0.01
    assert 0.1 < np.mean(KDTree(points).query(truth)[0] > 0.025) < 0.5


@pytest.mark.parametrize("count", [500, 1500, 13_000])
def test_a_mesh_is_one_closed_outward_surface_of_well_shaped_triangles(count):
    mesh = trimesh.Trimesh(*fox.mesh(count), process=False)
    assert len(mesh.vertices) == pytest.approx(count, rel=0.02)
    assert mesh.is_volume and mesh.euler_number == 2
    assert np.degrees(np.percentile(mesh.face_angles.min(axis=1), 1)) > 20
    assert np.abs(fox.BODY(mesh.vertices)).max() < 2e-3
