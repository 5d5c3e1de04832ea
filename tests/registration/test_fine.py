"""Solvers and terms of the per-vertex stage."""

import numpy as np
import pytest
import torch

from fit_samples import SOURCE, error, plain_fit, posed, run
from fitmesh.errors import InputError


def fine_energies(fit):
    return [step["data"] + step["rigidity"] for step in fit.report["history"] if step["stage"] == "fine"]


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_autograd_solvers_reach_the_minimum_of_the_default_solver(solver):
    converged = run(posed()[0], solver={"iterations": 30})
    first, least = fine_energies(converged)[0], fine_energies(converged)[-1]
    fit = run(posed()[0], solver=solver)
    assert fine_energies(fit)[-1] < least + 0.15 * (first - least)
    assert error(fit.vertices, converged.vertices) < 0.1
    assert error(fit.vertices, plain_fit().vertices) > 1e-3  # It was not the default solver that ran.


def test_the_default_solver_lowers_the_energy():
    assert fine_energies(plain_fit())[-1] < 0.8 * fine_energies(plain_fit())[0]


def above(state, floor):
    return (floor - state.to_target(state.vertices)[:, 1]).relu().square().mean()


@pytest.mark.parametrize("solver", ["newton", "adam"])
def test_a_term_of_the_users_own_acts(solver):
    floor = plain_fit().vertices[:, 1].min() + 0.008
    fit = run(posed()[0], solver=solver, terms={"floor": {"_target_": above, "floor": floor, "weight": 100}})
    assert fit.vertices[:, 1].min() > floor - 0.002


@pytest.mark.parametrize("weight", [10, 1e4])
def test_a_floor_lifts_the_whole_leg_and_leaves_the_rest(weight):
    plain = plain_fit().vertices
    heights, floor = plain[:, 1] - plain[:, 1].min(), plain[:, 1].min() + 0.04
    fit = run(posed()[0], terms={"floor": {"_target_": above, "floor": floor, "weight": weight}})
    shin = (heights > 0.06) & (heights < 0.1) & (SOURCE.vertices[:, 0] < 0)
    assert fit.vertices[:, 1].min() > floor - 0.001 and (fit.vertices - plain)[shin, 1].mean() > 0.012
    assert error(fit.vertices[heights > 0.35], plain[heights > 0.35]) < 0.05


@pytest.mark.parametrize(
    "term, cause",
    [("no.such.module", "cannot make"), (lambda state: 1.0, "one number"), (lambda state: state.missing, "failed")],
)
def test_a_broken_term_is_refused_by_name(term, cause):
    with pytest.raises(InputError, match=f"terms.mine.*{cause}"):
        run(posed()[0], terms={"mine": {"_target_": term}})


def test_a_fit_runs_inside_inference_mode():
    with torch.inference_mode():
        fit = run(posed()[0])
    np.testing.assert_array_equal(fit.vertices, plain_fit().vertices)
