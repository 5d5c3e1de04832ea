"""refine=, from Python."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from examples import fox

import fitmesh
from fit_samples import SOURCE
from fitmesh.errors import InputError
from fitmesh.geometry.search import TriangleIndex
from fitmesh.geometry.surface import lengths
from fitmesh.registration import pipeline
from fitmesh.runs.refining import Earlier
from made_fits import head, in_a_scanner, made_fit

VERTICES, FACES = HEAD = head(4)
FITTED = in_a_scanner(VERTICES)
POOR = {"status": "poor", "confidence": 0.2, "warnings": ["It is wrong."]}
SCAN = TriangleIndex(FITTED, FACES)


def at(*point):
    return int(lengths(VERTICES - point).argmin())


def slid(vertex, *way):
    return SCAN.closest(in_a_scanner(VERTICES[vertex] + way)[None]).points[0]


CHEEK = at(0.5, -0.3, 0.7)
MARK, APART = {CHEEK: slid(CHEEK, 0, 0.15, 0)}, lengths(VERTICES - VERTICES[CHEEK])


@pytest.mark.parametrize("kind", ["cloud", "mirrored"])
def test_a_landmark_slides_its_neighbourhood_along_the_scan_and_nothing_else(kind):
    hand = -1 if kind == "mirrored" else 1
    cloud = trimesh.sample.sample_surface(trimesh.Trimesh(FITTED, FACES), 8000, seed=0)[0]
    target = (np.array(cloud),) if kind == "cloud" else (hand * FITTED, FACES[:, ::hand])
    earlier = made_fit(HEAD, hand * FITTED, target, mirrored=hand < 0)
    result = fitmesh.fit(refine=earlier, landmarks={CHEEK: hand * MARK[CHEEK]})
    moves, miss = hand * result.vertices - FITTED, lengths(MARK[CHEEK] - FITTED[CHEEK])
    assert result.report["landmarks"]["pairs"][0]["miss"] < miss / 30 and result.report["mirrored"] == (hand < 0)
    assert not moves[APART > 0.85].any() and result.report["refined"]["moved"] == moves.any(1).sum()
    assert lengths(moves[APART < 0.12]).min() > miss / 2
    assert (
        lengths(moves[FACES[:, 0]] - moves[FACES[:, 1]]) / lengths(FITTED[FACES[:, 0]] - FITTED[FACES[:, 1]])
    ).max() < 0.5
    assert SCAN.closest(hand * result.vertices).distances.max() < miss / (20 if kind == "cloud" else 30)
    assert (result.report["status"], result.report["warnings"]) == ("ok", [])


@pytest.mark.filterwarnings("ignore:It is wrong")
def test_nothing_new_changes_nothing_and_earlier_landmarks_hold():
    first = fitmesh.fit(refine=made_fit(HEAD, FITTED, **POOR), landmarks=MARK)
    again = fitmesh.fit(refine=first, landmarks=MARK)
    assert np.array_equal(again.vertices, first.vertices)
    assert {key for key, value in again.report.items() if value != first.report[key]} <= {"timings", "refined"}
    other = at(0.5, -0.6, 0.6)
    second = fitmesh.fit(refine=again, landmarks={other: slid(other, 0.08, 0, -0.1)})
    assert [pair["miss"] < 0.5 for pair in second.report["landmarks"]["pairs"]] == [True, True]
    assert (second.report["status"], second.report["confidence"]) == ("poor", 0.2)
    moved = replace(first.run.landmarks, points=FITTED[[CHEEK]])
    merged, is_new = Earlier.of(second).with_landmarks(moved)
    assert merged.corners[:, 0].tolist() == [other, CHEEK] and is_new.tolist() == [False, True]


def test_landmarks_that_disagree_in_one_spot_tear_nothing_and_are_named():
    spots = FITTED[FACES[(FACES == CHEEK).any(1)][0]].T @ [[0.4, 0.45], [0.3, 0.25], [0.3, 0.3]]
    goals = np.array([MARK[CHEEK], slid(CHEEK, 0, 0.05, 0)])
    result = fitmesh.fit(refine=made_fit((FITTED, FACES), FITTED), landmarks=(spots.T, goals))
    assert lengths(result.vertices - FITTED).max() < 30 and "misses landmark" in result.report["warnings"][0]


def test_what_is_near_in_space_but_far_along_the_surface_stays():
    u, v = (side.ravel() for side in np.meshgrid(np.linspace(-1, 1, 41), np.linspace(0, 1, 15)))
    corners = np.arange(41 * 15).reshape(15, 41)[:-1, :-1].ravel()[:, None]
    sheet = (
        np.c_[np.hypot(u, 0.03), v, 0.01 * np.tanh(20 * u)],
        np.vstack([corners + (0, 1, 42), corners + (0, 42, 41)]),
    )
    spot = 7 * 41 + 36
    result = fitmesh.fit(refine=made_fit(sheet, sheet[0]), landmarks={spot: sheet[0][spot] + (0.03, 0.02, 0)})
    moved = (result.vertices != sheet[0]).any(1)
    assert moved.sum() > 20 and not moved[u < 0].any() and np.abs(result.vertices - sheet[0])[:, 2].max() < 1e-3


def test_regions_and_loose_pieces_keep_their_rules():
    ball = trimesh.creation.icosphere(1, 0.04)
    near, far = (np.array(ball.vertices) + 0.97 * VERTICES[spot] for spot in (at(0.5, -0.2, 0.7), at(0, 0, -1)))
    count = len(VERTICES)
    source = np.vstack([VERTICES, near, far]), np.vstack([FACES, ball.faces + count, ball.faces + count + len(near)])
    fixed, stiff = np.flatnonzero((APART > 0.25) & (VERTICES[:, 1] < -0.5)), np.flatnonzero(APART < 0.12)
    goal = SCAN.closest(in_a_scanner(VERTICES[[CHEEK]] + (0, 0.1, 0)))
    marks = {CHEEK: goal.weights[0] @ VERTICES[FACES[goal.faces[0]]]}
    result = fitmesh.fit(
        refine=made_fit(source, source[0], HEAD), landmarks=marks, regions={"fixed": fixed, "stiff": stiff}
    )
    moves, piece = result.vertices - source[0], result.vertices[count : count + len(near)]
    assert not moves[fixed].any() and not moves[-len(far) :].any()
    assert np.ptp(moves[stiff], axis=0).max() < 1e-9 < 0.08 < lengths(moves[CHEEK])
    assert lengths((piece - near).mean(0)) > 0.04 and np.allclose(lengths(piece - piece.mean(0)), 0.04, atol=1e-5)


def test_a_misplaced_limb_is_taken_from_a_new_fit_with_its_verdict(monkeypatch):
    source, name = (SOURCE.vertices, SOURCE.faces), next(name for name in fox.BONES if "arm" in name)
    truth = fox.posed(SOURCE.vertices, {name: (0, 0, 80)})
    paw = int(lengths(truth - SOURCE.vertices).argmax())
    anew = made_fit(source, truth + 0.002, (truth, SOURCE.faces)).run.fit
    monkeypatch.setattr(pipeline, "register", lambda *_, **__: anew)
    earlier = made_fit(source, SOURCE.vertices, (truth, SOURCE.faces), **POOR)
    result = fitmesh.fit(refine=earlier, landmarks={paw: truth[paw]})
    assert lengths(result.vertices - truth).max() < 0.015 and result.report["status"] == "ok"
    is_far = (SOURCE.vertices[:, 0] * SOURCE.vertices[paw, 0] < -0.03) | (SOURCE.vertices[:, 1] < 0.25)
    assert np.array_equal(result.vertices[is_far], SOURCE.vertices[is_far])


@pytest.mark.parametrize(
    "options, words",
    [
        ({"source": (1.1 * VERTICES, FACES)}, "is not the source of"),
        ({"target": (FITTED + 50, FACES)}, "was not made on this target"),
        ({"start": FITTED}, "cannot name another"),
        ({"refine": FITTED}, "must be a run's folder"),
    ],
)
def test_what_does_not_belong_to_the_run_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        fitmesh.fit(**{"refine": made_fit(HEAD, FITTED), **options})


def test_a_curve_is_met_is_not_new_a_second_time_and_holds():
    spots = [at(x, -0.7, 0.8) for x in (-0.3, -0.1, 0.1, 0.3)]
    goals = np.array([slid(spot, 0, -0.1, -0.05) for spot in spots])
    lists = {"lip": fitmesh.Curve(spots)}, {"lip": fitmesh.Curve(goals[::-1])}
    first = fitmesh.fit(refine=made_fit(HEAD, FITTED), source_landmarks=lists[0], target_landmarks=lists[1])
    assert first.report["landmarks"]["pairs"][0]["miss"] < 0.5 and not first.report["warnings"]
    assert np.array_equal(first.vertices[VERTICES[:, 1] > 0], FITTED[VERTICES[:, 1] > 0])
    assert not Earlier.of(first).with_landmarks(first.run.landmarks)[1].any()
    pairs = fitmesh.fit(refine=first, landmarks=MARK).report["landmarks"]["pairs"]
    assert [(pair["name"], pair["miss"] < 0.5) for pair in pairs] == [(f"vertex {CHEEK}", True), ("lip", True)]
