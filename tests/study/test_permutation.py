import itertools

import numpy as np
import pytest
from scipy import stats

from fitmesh.study import permutation
from fitmesh.study.permutation import Design, holm

K = 12
ALONE, PAIRS, NOTHING = np.arange(K), np.arange(K) // 2, np.zeros((K, 0))
HALVES, SIDES = (ALONE[:, None] >= 6) * 1.0, ALONE[:, None] % 2 * 1.0


def test_two_groups_agree_with_all_their_possible_splits():
    shapes = np.random.default_rng(0).normal(size=(K, 5, 3)) + 1.5 * HALVES[..., None] * np.eye(5)[0, :, None]
    splits = np.array([np.isin(ALONE, chosen) for chosen in itertools.combinations(ALONE, 6)])
    between = (np.einsum("pk,knd->pnd", splits - 0.5, shapes) ** 2).sum(axis=2) / 3
    shares, design = between / (K * shapes.var(axis=0).sum(axis=1)), Design(HALVES, NOTHING, ALONE)
    anova, vertex_p = design.anova(shapes.reshape(K, -1)), design.vertex_p(np.split(shapes.reshape(K, -1), [6], axis=1))
    assert anova.p == pytest.approx(np.mean(between.sum(axis=1) >= between[0].sum() - 1e-9), abs=0.01)
    assert anova.r2 == pytest.approx(between[0].sum() / (K * shapes.var(axis=0).sum()))
    assert np.allclose(vertex_p, (shares.max(axis=1, keepdims=True) >= shares[0] - 1e-9).mean(axis=0), atol=0.04)


def test_f_is_scipys_for_groups_slopes_pairs_and_individuals():
    y, x = np.random.default_rng(1).normal(size=(2, K))
    means, line = y.reshape(-1, 2).mean(axis=1), stats.linregress(x, y)
    for term, individuals, f in [
        ((ALONE[:, None] % 3 == [1, 2]) * 1.0, ALONE, stats.f_oneway(*y.reshape(-1, 3).T).statistic),
        (x[:, None], ALONE, (line.slope / line.stderr) ** 2),
        (SIDES, PAIRS, stats.ttest_rel(y[::2], y[1::2]).statistic ** 2),
        (HALVES, PAIRS, stats.ttest_ind(means[:3], means[3:]).statistic ** 2),
        (np.where(ALONE[:, None] < 2, np.nan, HALVES), ALONE, stats.ttest_ind(y[2:6], y[6:]).statistic ** 2),
    ]:
        assert Design(term, NOTHING, individuals).anova(y[:, None]).f == pytest.approx(f)


def test_an_adjusted_term_is_scikit_learns():
    regression = pytest.importorskip("sklearn.linear_model").LinearRegression
    shapes, nuisance = np.split(np.random.default_rng(2).normal(size=(K, 8)) + HALVES, [6], axis=1)
    fits = [(regression().fit(columns, shapes), columns) for columns in (nuisance, np.c_[nuisance, HALVES])]
    without, left = (((shapes - fit.predict(columns)) ** 2).sum() for fit, columns in fits)
    design = Design(HALVES, nuisance, ALONE)
    assert design.anova(shapes).f == pytest.approx((without - left) / (left / (K - 4)))
    assert np.allclose(design.slopes @ shapes, fits[1][0].coef_[:, -1])


@pytest.mark.parametrize("kind", ["groups", "confounded", "within individuals", "between individuals"])
def test_shuffled_labels_are_significant_one_time_in_twenty(kind, monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 199)
    monkeypatch.setattr(permutation, "MAP_PERMUTATIONS", 199)
    random, found, alone, nothing = np.random.default_rng(3), [], np.arange(20), np.zeros((20, 0))
    for _ in range(200):
        shapes, size, sides = random.exponential(size=(20, 30)), random.normal(size=(20, 1)), alone[:, None] % 2 * 1.0
        if kind == "groups":
            design = Design(random.permutation(sides), nothing, alone)
        elif kind == "confounded":
            design, shapes = Design(size + random.normal(size=(20, 1)), size, alone), shapes + 3 * size
        else:
            design = Design(sides if kind == "within individuals" else size[alone // 2], nothing, alone // 2)
            shapes += 3 * random.normal(size=(10, 30))[alone // 2]
        found.append((design.anova(shapes).p <= 0.05, design.vertex_p([shapes]).min() <= 0.05))
    least, most = stats.binom.interval(0.999, 200, 0.05)
    assert all(least <= count <= most for count in np.sum(found, axis=0))


def test_holms_correction_steps_down_and_never_falls():
    assert np.allclose(holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
