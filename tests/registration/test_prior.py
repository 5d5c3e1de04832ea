"""A shape model as a prior, on heads whose true shapes are known."""

import numpy as np
import pytest
from examples import bust

import fitmesh
from fit_samples import far_away, part
from fitmesh.api import Fitter
from fitmesh.geometry.shape import Shape
from fitmesh.io.inputs import read_source
from fitmesh.registration.prior import Posterior
from fitmesh.study.prior import read_prior

VERTICES, FACES = bust.mesh(bust.HEAD, 700)
NOSE = np.linalg.norm(VERTICES - bust.landmarks()["nose"], axis=1).argmin()


def person(width, height=0.0):
    """The wider the head, the longer its nose; so the back of a head tells of its face."""
    snout = np.exp(-((VERTICES - VERTICES[NOSE]) ** 2).sum(axis=1) / 0.05**2)
    return VERTICES * (1 + 0.1 * width, 1 + 0.05 * height, 1) + np.outer(snout, (0, 0, 0.015 * width))


@pytest.fixture(scope="module")
def fitter():
    traits = np.random.default_rng(0).normal(size=(8, 2))
    examples = [far_away(person(*own), 1 + k, k) for k, own in enumerate(traits)]
    return Fitter((VERTICES, FACES), model=examples, threads=1, align="none", mirror=False)


def test_what_a_fragment_lacks_comes_from_the_model(fitter):
    truth = person(1.5, -0.5)
    back, seen = part(Shape(truth, FACES), VERTICES[:, 2] < 0.04)
    result = fitter.fit((back.vertices, back.faces), source_landmarks={"nose": VERTICES[NOSE]})
    misses = np.linalg.norm(result.vertices - truth, axis=1)
    growth = np.linalg.norm(truth[NOSE] - VERTICES[NOSE])
    assert misses[NOSE] < 0.15 * growth
    assert result.report["model"]["used"] and list(result.report["model"]["weights"]) == list("12345678")
    assert (misses < 2 * result.uncertainty).mean() > 0.9 and result.uncertainty[seen].mean() < 0.25 * growth
    assert result.report["landmarks"]["carried"][0]["uncertainty"] == pytest.approx(result.uncertainty[NOSE], rel=0.01)


def test_the_uncertainty_is_that_of_a_trait_which_the_scan_does_not_show():
    noses, snout = np.random.default_rng(0).normal(0, 0.01, 30), (VERTICES[:, 2] - 0.09).clip(0)
    examples = [VERTICES + np.outer(snout / snout[NOSE], (0, 0, length)) for length in noses]
    back = part(Shape(VERTICES, FACES), VERTICES[:, 2] < 0.04)[0]
    examples = [far_away(shape, 1) for shape in examples]
    result = fitmesh.fit((VERTICES, FACES), (back.vertices, back.faces), model=examples, align="none", mirror=False)
    assert result.uncertainty[NOSE] == pytest.approx(noses.std(), rel=0.25)
    assert np.median(result.uncertainty) < 0.2 * noses.std()


def test_a_wrong_model_is_named_and_the_scan_is_followed(fitter):
    horned = person(0.5) + np.outer(np.exp(-((VERTICES - (0, 0.1, 0.05)) ** 2).sum(1) / 0.04**2), (0, 0.03, 0.02))
    report = fitter.fit((horned, FACES)).report
    assert not report["model"]["used"] and "this model was not used" in report["warnings"][-1]
    assert report["status"] == "ok" and report["distance"]["p95"] < 0.001


@pytest.mark.parametrize("gap, is_used", [(0.05, True), (0.2, False)])
def test_only_a_gap_beyond_the_specimens_own_variety_tells_another_pose(gap, is_used, monkeypatch):
    gaps = iter([gap, 0.01])  # What the model leaves, and what the search did. Real teeth leave up to the lesser gap.
    monkeypatch.setattr("fitmesh.registration.prior._gap", lambda state: next(gaps))
    waves = np.random.default_rng(0).normal(size=(7, 3, 4))
    *examples, new = (VERTICES + 0.015 * np.sin(15 * VERTICES @ wave[:, :3] + 3 * wave[:, 3]) for wave in waves)
    report = fitmesh.fit((VERTICES, FACES), (new, FACES), model=examples, align="none", mirror=False).report
    assert report["model"]["used"] == is_used != any("another pose" in warning for warning in report["warnings"])


def test_a_model_that_was_used_is_named_only_if_the_fit_is_poor():
    posterior = Posterior({"used": True}, [], name="molars")
    assert posterior.warnings_for("ok") == [] and posterior.warnings_for("poor")[0].startswith("molars: ")


def test_the_weights_of_blendshapes_are_found_and_stay_within_their_bounds():
    shapes = bust.expressions(VERTICES)
    target = VERTICES + 0.6 * (shapes["jaw-down"] - VERTICES) - 0.2 * (shapes["smile"] - VERTICES)
    weights = fitmesh.fit((VERTICES, FACES), (far_away(target), FACES), model=shapes).report["model"]["weights"]
    assert weights == {"jaw-down": pytest.approx(0.6, abs=0.06), "smile": 0}


def test_the_weights_of_examples_mix_them_into_the_instance():
    examples = {"wide": far_away(person(1)), "tall": -person(0, 1)}
    prior = read_prior(examples, read_source((VERTICES, FACES)))
    for scores, weights in zip(prior.scores, [(0, 0), (1, 0), (0, 1)]):
        assert prior.named(scores) == pytest.approx(dict(zip(examples, weights)), abs=1e-6)
    assert np.abs(prior.mean + np.tensordot(prior.scores[2], prior.modes, 1) - person(0, 1)).max() < 0.005


@pytest.mark.parametrize(
    "model, cause", [([], "there is no model there"), (3, "there is no model there"), ([VERTICES[1:]], "vertices")]
)
def test_what_is_no_model_is_refused(model, cause):
    with pytest.raises(fitmesh.InputError, match=cause):
        Fitter((VERTICES, FACES), model=model)
