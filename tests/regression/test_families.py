import numpy as np
import pytest
import statsmodels.api as sm

from gpubn._regression.design import Design
from gpubn._regression.families import fit_linear_family, fit_logistic_family

RNG = np.random.default_rng(0)
GROUP = np.append(np.arange(198) % 2, [2, 2])
X = RNG.normal(1000, 30, 200)
Y = np.where(GROUP, 0.5, -0.2) * X + RNG.normal(size=200)
FLAG = (X - 1000) / 30 + RNG.logistic(size=200) > 0
# The variables are the group, x, y and the flag.
DESIGN = Design(np.uint8([GROUP, 0 * X, 0 * X, FLAG]), np.int32([3, 0, 0, 2]), np.array([X, Y]))


def test_the_additive_form_is_weighted_least_squares():
    weights = np.arange(200) % 3 + 1.0
    inputs = np.column_stack([np.ones(200), X, GROUP == 1, GROUP == 2])
    theirs = sm.WLS(Y, inputs, weights).fit()
    for variance, dof in (("ml", weights.sum()), ("unbiased", weights.sum() - 4)):
        found = fit_linear_family(DESIGN, 2, [1, 0], weights, conditional=False, variance=variance)
        assert found.coefficients[0] == pytest.approx(theirs.params)
        assert found.sd**2 == pytest.approx([theirs.ssr / dof])


def test_a_small_group_has_the_regression_on_all_rows():
    found = fit_linear_family(DESIGN, 2, [0, 1], None, conditional=True)
    for at, rows in enumerate([GROUP == 0, GROUP == 1, GROUP >= 0]):
        theirs = sm.OLS(Y[rows], sm.add_constant(X[rows])).fit()
        assert [*found.coefficients[at], found.sd[at] ** 2] == pytest.approx(
            [*theirs.params, theirs.scale]
        )
    assert found.has_small_groups


def test_logistic_coefficients_are_in_the_parents_units():
    found = fit_logistic_family(DESIGN, 3, [1], None)
    theirs = sm.Logit(FLAG, sm.add_constant(X)).fit(disp=False)
    assert found.coefficients[0] == pytest.approx(theirs.params, rel=1e-5)
    assert not found.is_separated
    assert fit_logistic_family(DESIGN, 0, [2], None).is_separated


def test_without_slopes_a_family_is_its_margin():
    linear = fit_linear_family(DESIGN, 2, [1], None, conditional=False, slopes=False)
    assert linear.coefficients[0] == pytest.approx([Y.mean(), 0])
    logistic = fit_logistic_family(DESIGN, 3, [1], None, slopes=False)
    assert logistic.coefficients[0] == pytest.approx([np.log(FLAG.sum() / (~FLAG).sum()), 0], 1e-5)
