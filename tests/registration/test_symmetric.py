"""symmetric=true."""

import numpy as np
import pytest
import trimesh
from examples import fox
from scipy.spatial.transform import Rotation

import fitmesh
from fit_samples import SOURCE
from fitmesh.errors import InputError
from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.shape import Shape
from fitmesh.geometry.surface import area_vectors, lengths
from fitmesh.geometry.symmetry import Symmetry
from made_fits import TURN, bump, head, in_a_scanner, made_fit, twins_of

VERTICES, FACES = HEAD = head()
TWINS = twins_of(VERTICES)


def person(points, lopsided=0.0):
    return points * (1.1, 0.95, 1) * (1 + lopsided * bump(points, (0.6, -0.4, 0.6), 0.5))


def asymmetry(result):
    return np.abs(result.vertices - result.run.fit.plane(result.vertices[TWINS])).max()


def test_the_plane_and_the_twins_are_found_in_any_frame_whatever_the_diagonals_and_seams():
    x, y = (side.ravel() for side in np.meshgrid(np.linspace(-1, 1, 13), np.linspace(0, 3, 15)))
    corners = np.arange(13 * 15).reshape(15, 13)[:-1, :-1].ravel()[:, None]
    vertices, faces = np.c_[x, y, np.cos(2 * x) * y / 4], np.vstack([corners + (0, 1, 14), corners + (0, 14, 13)])
    vertices, faces[0, 0] = np.vstack([vertices, vertices[0]]), len(vertices)
    symmetry = Symmetry.of(Shape(there := in_a_scanner(vertices), faces))
    assert not symmetry.gaps.any() and np.allclose(symmetry.twins @ vertices, vertices * (-1, 1, 1))
    assert np.allclose(symmetry.plane(symmetry.twins @ there), there)


def test_a_star_has_a_plane_though_its_principal_axes_are_open():
    points = np.array(trimesh.creation.icosphere(3).vertices)
    radii = 1 + 0.3 * np.cos(5 * np.arctan2(points[:, 1], points[:, 0])) * (1 - points[:, 2] ** 2)
    star = in_a_scanner(points * np.c_[radii, radii, 0.3 + 0.1 * points[:, 2]])
    assert not Symmetry.of(Shape(star, FACES)).gaps.any()


def test_an_asymmetric_source_is_refused_by_its_name(tmp_path):
    trimesh.Trimesh(person(VERTICES, 0.3), FACES).export(tmp_path / "lumpy.ply")
    with pytest.raises(InputError, match=r"lumpy\.ply: symmetric=true needs a source with mirror symmetry"):
        fitmesh.fit(tmp_path / "lumpy.ply", HEAD, symmetric=True)


def test_a_fit_is_exactly_symmetric_lies_between_the_scans_sides_and_reports_its_own_distances():
    scan = in_a_scanner(person(head(4)[0], 0.06)), head(4)[1]
    result, index = fitmesh.fit(HEAD, scan, symmetric=True, threads=1), TriangleIndex(*scan)
    assert result.report["status"] == "ok" and asymmetry(result) < 1e-9
    assert abs(result.run.fit.plane.normal @ TURN.apply([1, 0, 0])) > 0.999
    distances = index.closest(result.vertices).distances
    assert result.report["distance"]["mean"] == pytest.approx(distances.mean(), rel=1e-3)
    gaps = index.closest(result.run.fit.plane(scan[0])).distances
    assert 0.35 * gaps.max() < distances.max() < 0.7 * gaps.max()


def test_the_side_that_the_scan_shows_supplies_the_other():
    truth, is_missing = person(VERTICES), VERTICES[:, 0] < -0.2
    guess = truth - 0.2 * (VERTICES[:, :1] + 0.2).clip(max=0) * (1, 0.5, 0)
    scan = in_a_scanner(truth), FACES[~is_missing[FACES].any(1)]
    result = fitmesh.fit(refine=made_fit(HEAD, in_a_scanner(guess), scan), symmetric=True)
    assert result.report["status"] == "ok" and asymmetry(result) < 1e-9
    assert lengths(result.vertices - scan[0]).max() < 0.25 * lengths(in_a_scanner(guess) - scan[0]).max()


def test_an_asymmetric_pose_is_poor_and_gives_the_mean_pose_with_whole_limbs():
    """The fox's two sides have unrelated triangles."""
    name = next(name for name in fox.BONES if "arm" in name)
    posed = fox.posed(SOURCE.vertices, {name: (0, 0, 90)})
    with pytest.warns(UserWarning, match="The target is not symmetric"):
        result = fitmesh.fit(refine=made_fit((SOURCE.vertices, SOURCE.faces), posed), symmetric=True)
    assert result.report["status"] == "poor" and result.report["confidence"] < 0.5
    images = TriangleIndex(result.vertices, SOURCE.faces).closest(result.run.fit.plane(result.vertices))
    assert np.quantile(images.distances, 0.99) < 0.006
    paws = SOURCE.faces[(np.abs(SOURCE.vertices[:, 0]) > 0.22)[SOURCE.faces].all(1)]
    before, after = (lengths(area_vectors(side, paws)).sum() for side in (SOURCE.vertices, result.vertices))
    assert after == pytest.approx(before, rel=0.08)


def test_a_landmark_on_one_side_is_met_and_moves_both():
    plane = {"normal": TURN.apply([1, 0, 0]), "point": in_a_scanner(np.zeros(3))}
    earlier = made_fit(HEAD, before := in_a_scanner(person(VERTICES)), symmetry=plane)
    spot = bump(VERTICES, (0.6, -0.4, 0.6), 1).argmax()
    goal = in_a_scanner(person(Rotation.from_rotvec([0.08, 0, 0]).apply(VERTICES)))[spot]
    result = fitmesh.fit(refine=earlier, landmarks={int(spot): goal}, symmetric=True)
    assert lengths(result.vertices[spot] - goal) < 0.1 and asymmetry(result) < 1e-9
    assert np.array_equal(result.vertices[VERTICES[:, 2] < -0.5], before[VERTICES[:, 2] < -0.5])
    assert "symmetry" not in fitmesh.fit(refine=earlier, landmarks={int(spot): goal}, symmetric=False).report


def test_a_fixed_region_stays_and_its_twins_join_it():
    fixed = np.flatnonzero((VERTICES[:, 1] < -0.9) & (VERTICES[:, 0] > -0.1))
    fitted = VERTICES + 0.05 * bump(VERTICES, (0.5, 0.8, 0), 0.6) * (VERTICES[:, 1:2] > -0.9)
    result = fitmesh.fit(refine=made_fit(HEAD, fitted), symmetric=True, regions={"fixed": fixed})
    assert np.array_equal(result.vertices[fixed], VERTICES[fixed]) and asymmetry(result) < 1e-6
