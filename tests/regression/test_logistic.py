import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from gpubn._regression.logistic import fit_logistic


def rows(n_states, n_rows=300, seed=0):
    """Inputs as [column, row], and each row's state."""
    rng = np.random.default_rng(seed)
    inputs = np.vstack([np.ones(n_rows), rng.normal(size=(3, n_rows))])
    logits = rng.normal(size=(n_states, 4)) @ inputs
    return inputs, (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)


def fit(inputs, states, weights=None, **options):
    weights = np.ones(len(states)) if weights is None else weights
    outcomes = (states == np.arange(1, max(states.max(), 1) + 1)[:, None]) * weights
    options = {"ridge": 1e-9, "tolerance": 1e-10} | options
    found = fit_logistic(inputs[None], outcomes[None], weights[None], **options)
    return found.log_likelihoods[0], found.coefficients[0]


@pytest.mark.parametrize("n_states", [2, 4])
def test_the_maximum_is_that_of_statsmodels(n_states):
    inputs, states = rows(n_states)
    theirs = sm.MNLogit(states, inputs.T).fit(disp=False)
    log_likelihood, coefficients = fit(inputs, states)
    assert log_likelihood == pytest.approx(theirs.llf, abs=1e-8)
    assert coefficients == pytest.approx(theirs.params.T, abs=1e-7)


def test_a_ridge_and_weights_are_those_of_scikit_learn():
    (inputs, states), weights = rows(2), np.arange(300) % 4 / 2
    theirs = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10)
    theirs.fit(inputs[1:].T, states, weights)
    found = fit(inputs, states, weights, ridge=np.array([1e-12, 10, 10, 10]))[1]
    assert found[0] == pytest.approx([*theirs.intercept_, *theirs.coef_[0]], abs=1e-7)


@pytest.mark.parametrize("n_weightings", [1, 3])
def test_each_fit_of_a_batch_is_as_it_would_be_alone(n_weightings):
    tables = [rows(2, seed=seed) for seed in range(3)]
    # Separated states take many more steps than the others.
    tables[1] = tables[1][0], (tables[1][0][1] > 0) * 1
    inputs, states = map(np.array, zip(*tables, strict=True))
    weights = np.random.default_rng(0).integers(3, size=(n_weightings, 300)) * 1.0
    outcomes = (states * weights)[:, None]
    found = fit_logistic(inputs, outcomes, weights, ridge=1e-3, tolerance=1e-10)
    for at, table in enumerate(tables):
        alone = fit(*table, weights[at % n_weightings], ridge=1e-3)[1]
        assert found.coefficients[at] == pytest.approx(alone)


def test_a_start_that_is_far_off_changes_nothing():
    inputs, states = rows(3)
    found = fit(inputs, states, ridge=0.01, start=np.full((1, 2, 4), -400.0))[1]
    assert found == pytest.approx(fit(inputs, states, ridge=0.01)[1])


@pytest.mark.parametrize("weight", [1.0, 1e14])
def test_a_copied_column_shares_its_coefficient(weight):
    inputs, states = rows(2)
    doubled, weights = inputs[[0, 1, 2, 3, 3]], np.full(300, weight)
    found = fit(doubled, states, weights, ridge=1e-5, tolerance=1e-10 * weight)[1][0]
    assert [*found[:3], found[3:].sum()] == pytest.approx(fit(inputs, states)[1][0], abs=1e-5)


def test_a_state_that_never_occurs_is_nearly_impossible():
    inputs = rows(2)[0]
    coefficients = fit(inputs, np.zeros(300, int))[1]
    assert 0 < np.exp(coefficients @ inputs).max() < 1e-9
