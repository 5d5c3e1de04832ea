from pathlib import Path

import numpy as np
import pytest
from examples import bust
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import fitmesh
from fitmesh.io.meshes import read_file
from fitmesh.transfer.blendshapes import DeformationTransfer
from io_samples import made_result

DATA = Path(__file__).parents[2] / "data"
TURN = Rotation.from_euler("xyz", (20, 70, -40), degrees=True).as_matrix()


def lids(gap):
    """Two strips of 5 rows, one above the other, and the numbers of the rows that face each other."""
    x, y = np.meshgrid(np.linspace(0, 1, 11), np.linspace(0, 0.4, 5))
    strip = np.c_[x.ravel(), y.ravel(), 0 * x.ravel()]
    corner = np.arange(55).reshape(5, 11)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corner + (0, 1, 11), corner + (1, 12, 11)])
    return (
        np.vstack([strip, strip + (0, 0.4 + gap, 0)]),
        np.vstack([faces, faces + 55]),
        np.arange(44, 55),
        np.arange(55, 66),
    )


@pytest.mark.parametrize("hand", [1, -1])
def test_a_blendshape_turns_and_scales_with_the_fit_and_moves_nothing_else(hand):
    vertices, faces = bust.face()
    smile = bust.expressions(vertices)["smile"]
    after = 50 * hand * vertices @ TURN.T + 1e4
    moved = DeformationTransfer(vertices, faces, after, hand < 0)(smile)
    assert np.abs(moved - (50 * hand * smile @ TURN.T + 1e4)).max() < 1e-4
    still = (smile == vertices).all(axis=1)
    assert still.any() and np.array_equal(moved[still], after[still])


def test_a_lid_closes_a_wider_eye():
    vertices, faces, lower, upper = lids(gap=0.3)
    closed, wider = vertices.copy(), vertices + np.outer(np.arange(110) >= 55, (0, 0.2, 0))
    closed[55:, 1] -= 0.3 * np.repeat(np.linspace(1, 0, 5), 11)
    moved = DeformationTransfer(vertices, faces, wider)(closed)
    assert np.abs(moved[upper] - moved[lower]).max() < 0.01


def test_lips_that_stay_shut_do_not_tear_and_those_that_part_do():
    vertices, faces, lower, upper = lids(gap=0.0)
    after = vertices + np.outer(np.maximum(vertices[:, 1] - 0.4, 0), (0, 1, 0.5))
    transfer = DeformationTransfer(vertices, faces, after)
    pout = transfer(vertices + np.outer(np.clip(0.3 - np.abs(vertices[:, 1] - 0.4), 0, 1), (0, 0, 1)))
    assert np.array_equal(pout[upper], pout[lower]) and (pout - after)[lower, 2].min() > 0.2
    opened = transfer(vertices - np.outer(np.arange(110) < 55, (0, 0.2, 0)))
    assert (opened[upper] - opened[lower])[:, 1].min() > 0.15


def test_blendshape_files_keep_their_form_and_others_are_refused(tmp_path):
    result = fitmesh.fit(DATA / "face.obj", DATA / "bust.ply", blendshapes=DATA / "expressions", visuals="none")
    folder = result.save(tmp_path / "fit").parent / "blendshapes"
    for name, shape in bust.expressions(result.run.source.vertices).items():
        written = read_file(folder / f"{name}.obj").vertices
        assert np.abs(written - result.transfer(DATA / "expressions" / f"{name}.obj")).max() < 1e-6
        truth = bust.scanned(shape) - bust.scanned(result.run.source.vertices)
        assert np.linalg.norm(written - result.vertices - truth) < 0.25 * np.linalg.norm(truth)
    assert (folder / "smile.obj").read_text().startswith("# A toy smile")
    with pytest.raises(fitmesh.InputError, match="eyes.obj: it has .* vertices and the source has"):
        fitmesh.fit(DATA / "face.obj", DATA / "bust.ply", blendshapes=DATA / "eyes.obj")
    order = np.random.default_rng(0).permutation(len(result.vertices))
    with pytest.raises(fitmesh.InputError, match="another order"):
        result.transfer((result.run.source.vertices[order], np.argsort(order)[result.faces]))


def test_rigid_pieces_go_along_unbent(tmp_path):
    result = made_result(DATA / "face.obj", lambda points: bust.another_person(points) * (1.3, 1, 1))
    eyes = read_file(DATA / "eyes.obj").vertices
    bent, whole = (
        read_file(result.apply(DATA / "eyes.obj", tmp_path / "e.obj", rigid)).vertices for rigid in (False, True)
    )
    for eye in np.split(np.arange(len(eyes)), 2):
        assert np.ptp(pdist(whole[eye]) / pdist(eyes[eye])) < 1e-6 < 0.1 < np.ptp(pdist(bent[eye]) / pdist(eyes[eye]))
        assert np.allclose(whole[eye].mean(axis=0), bent[eye].mean(axis=0))
