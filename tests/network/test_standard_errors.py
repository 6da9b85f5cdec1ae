"""`coefficients(name, errors=True)`, against statsmodels and against simulated studies."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import norm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import gpubn


def study(n=400, seed=0):
    """Each child has the slope 0.5 for x, and the shift 0.4 for arm=b."""
    random = np.random.default_rng(seed)
    x, arm = random.normal(3, 1.5, n), random.choice(["a", "b", "c"], n)
    mean = 0.5 * x + 0.4 * (arm == "b") - 1.5
    rows = pd.DataFrame({"x": x, "arm": arm, "y": mean + random.normal(size=n)})
    rows["ill"] = (mean + random.logistic(size=n) > 0).astype(int)
    utilities = np.array([0 * mean, mean, -mean / 2]) + random.gumbel(size=(3, n))
    rows["ward"] = np.array(["p", "q", "r"])[utilities.argmax(axis=0)]
    rows["grade"] = np.searchsorted([-0.7, 0.2, 1.0], mean + random.normal(size=n))
    rows["cost"] = np.maximum(mean + random.normal(size=n), 0)
    return rows


def fitted(rows, child, parents=("x", "arm"), **options):
    roles = [options[key] for key in ("weights", "intervention") if key in options]
    scales = {name: "linear" for name in (*parents, child) if rows[name].dtype == float}
    if "local" not in options:
        options = {"scale": scales, "ordinal": ["grade"] if child == "grade" else False} | options
    return gpubn.fit([(x, child) for x in parents], rows[[*parents, child, *roles]], **options)


def table(rows, child, parents=("x", "arm"), **options):
    return fitted(rows, child, parents, **options).coefficients(child, errors=True)


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows.x, rows.arm == "b", rows.arm == "c"])


def summary(found):
    return np.column_stack([found.params, found.bse, found.conf_int(), found.pvalues])


@pytest.fixture(scope="module")
def rows():
    return study()


@pytest.mark.parametrize(("child", "model"), [("y", sm.OLS), ("ill", sm.Logit)])
def test_the_table_is_that_of_statsmodels(rows, child, model):
    found = table(rows[:60], child, local="additive")
    assert list(found.index) == ["intercept", "x", "arm=b", "arm=c"]
    assert list(found) == ["estimate", "standard_error", "low", "high", "p_value"]
    expected = model(rows[child][:60], design(rows[:60])).fit(disp=False)
    np.testing.assert_allclose(found, summary(expected), rtol=1e-3)


def test_each_state_of_a_multinomial_child_has_its_rows(rows):
    found = table(rows, "ward", local="additive")
    assert found.index.names == ["ward", "term"]
    expected = sm.MNLogit(rows.ward, design(rows)).fit(disp=False).bse.to_numpy()
    np.testing.assert_allclose(found.loc["r", "standard_error"], expected[:, 1], rtol=1e-5)


def test_each_group_has_its_own_errors(rows):
    found = table(rows, "y", local="conditional")
    for arm, own in rows.groupby("arm"):
        np.testing.assert_allclose(found.loc[arm], summary(smf.ols("y ~ x", own).fit()), rtol=1e-7)


@pytest.mark.parametrize("states", [[0, 1, 2, 3], [-1, 0, 1, 1.5, 2, 3, 4]])
def test_thresholds_have_errors_unless_no_row_lies_below_them(rows, states):
    found = table(rows, "grade", prior=None, states={"grade": states})["standard_error"]
    model = OrderedModel(rows.grade, design(rows)[:, 1:], distr="probit")
    expected = model.fit(method="newton", disp=False)
    # statsmodels has the logarithms of the steps between thresholds.
    slopes = approx_fprime(
        expected.params.to_numpy(),
        lambda x: np.r_[x[:3], model.transform_threshold_params(x)[1:-1]],
    )
    errors = np.sqrt(np.diag(slopes @ expected.cov_params() @ slopes.T))
    np.testing.assert_allclose(found.dropna(), errors, rtol=1e-4 if len(states) == 4 else 0.03)


@pytest.mark.parametrize("is_survey", [False, True])
def test_a_censored_regression_has_the_errors_of_its_likelihood(rows, is_survey):
    weights = np.random.default_rng(1).uniform(0.2, 3, len(rows)) ** is_survey
    network = fitted(rows.assign(w=weights), "cost", prior=None, weights="w")
    (mass,) = network._model.conditionals[-1].censoring.masses

    def logs(parameters):
        means, sd = design(rows) @ parameters[:-1], parameters[-1]
        seen, piled = norm.logpdf(rows.cost, means, sd), norm.logcdf(mass.high, means, sd)
        return weights * np.where(rows.cost > 0, seen, piled)

    (best,) = network.coefficients("cost").to_numpy()
    covariance = np.linalg.inv(-approx_hess(best, lambda x: logs(x).sum()))
    if is_survey:
        pulls = approx_fprime(best, logs) @ covariance
        covariance = pulls.T @ pulls
    found = network.coefficients("cost", errors=True)["standard_error"]
    expected = np.sqrt(covariance.diagonal()[:-1])
    np.testing.assert_allclose(found, expected, rtol=0.02 if is_survey else 1e-3)


def test_the_errors_of_a_curve_are_those_of_its_heights(rows):
    bent = rows.assign(y=rows.y + (rows.x - 3) ** 2)
    network = fitted(bent, "y", ["x"])
    knots = network._model.conditionals[1].terms[0].knots
    basis = f"cr(x, knots={knots[1:-1]}, lower_bound={knots[0]}, upper_bound={knots[-1]})"
    steps = np.eye(len(knots))
    steps[1:, 0] = -1
    expected = smf.ols(f"y ~ 0 + {basis}", bent).fit().t_test(steps)
    found = network.coefficients("y", errors=True)
    assert list(found.index) == list(network.coefficients("y"))[:-1]
    np.testing.assert_allclose(found["standard_error"], expected.sd, rtol=1e-6)


def test_the_errors_are_in_the_units_of_logarithms_and_days(rows):
    days = (rows.x * 100).round()
    dated = rows.assign(day=pd.to_datetime(days + 18_000, unit="D"), pay=np.exp(rows.y))
    network = gpubn.fit([("day", "pay")], dated[["day", "pay"]], scale={"pay": "log"})
    expected = sm.OLS(rows.y, sm.add_constant(days + 18_000)).fit()
    np.testing.assert_allclose(network.coefficients("pay", errors=True), summary(expected), 1e-6)


@pytest.mark.parametrize("child", ["y", "ward", "grade", "cost"])
def test_frequencies_count_as_rows(rows, child):
    counted = rows.assign(n=np.arange(len(rows)) % 3)
    repeated = rows.loc[rows.index.repeat(counted.n)]
    np.testing.assert_allclose(table(counted, child, weights="n"), table(repeated, child), 1e-4)


@pytest.mark.parametrize("parents", [["x", "arm"], ["arm"]])
@pytest.mark.parametrize("child", ["y", "ill"])
def test_survey_weights_give_the_sandwich(rows, child, parents):
    weights = np.random.default_rng(1).lognormal(0, 0.7, len(rows))
    found = table(rows.assign(w=weights), child, parents, weights="w", local="additive")
    family = sm.families.Binomial() if child == "ill" else sm.families.Gaussian()
    inputs = design(rows)[:, [0, 1, 2, 3] if "x" in parents else [0, 2, 3]]
    expected = sm.GLM(rows[child], inputs, family, var_weights=weights).fit(cov_type="HC0")
    assert (found["standard_error"] / expected.bse.to_numpy()).between(1, 1.03).all()


def test_a_row_that_is_alone_in_its_state_is_not_certain_under_survey_weights(rows):
    lone = rows.assign(arm=["d", *rows.arm[1:]], w=np.linspace(0.5, 1.5, len(rows)))
    assert table(lone, "y", weights="w", local="additive").loc["arm=d", "standard_error"] > 0.9


def test_rows_in_which_the_child_was_set_do_not_count(rows):
    tried = rows.assign(set=np.where(rows.index < 300, "y", ""))
    found = table(tried, "y", intervention="set", local="additive")
    np.testing.assert_allclose(found, table(rows[300:], "y", local="additive"))
    always = table(rows.assign(set="y"), "y", intervention="set", local="additive")
    assert always["standard_error"].isna().all()


def test_completed_rows_do_not_count(rows):
    gaps = rows.assign(x=rows.x.mask(rows.index >= 100))
    network = fitted(gaps, "y", local="additive")
    complete = sm.OLS(rows.y[:100], design(rows[:100])).fit()
    expected = complete.bse / complete.scale**0.5 * network.coefficients("y")["sd"].item()
    np.testing.assert_allclose(network.coefficients("y", errors=True)["standard_error"], expected)
    assert "too small" in table(gaps, "y", missing="marginal").attrs["caption"]


def unknown(found):
    assert "has no error" in found.attrs["caption"]
    assert found["estimate"].notna().all()
    return list(found.index[found.drop(columns="estimate").isna().all(axis=1)])


@pytest.mark.parametrize("child", ["y", "ill", "grade", "cost"])
def test_collinear_terms_have_no_errors_and_leave_the_others_alone(rows, child):
    found = table(rows.assign(twice=2 * rows.x + 1), child, ["x", "twice", "arm"])
    assert {"x", "twice"} <= set(unknown(found))
    alone = table(rows, child).loc["arm=b", "standard_error"]
    assert found.loc["arm=b", "standard_error"] == pytest.approx(alone, rel=0.01)


@pytest.mark.parametrize("prior", ["bdeu", None])
@pytest.mark.parametrize("child", ["ill", "grade", "cost"])
def test_a_state_that_separates_has_no_error(rows, child, prior):
    sure = rows.assign(**{child: rows[child].where(rows.arm != "c", 0)})
    assert unknown(table(sure, child, prior=prior)) == ["arm=c"]


@pytest.mark.parametrize("prior", ["bdeu", None])
def test_a_number_that_separates_has_no_error(rows, prior):
    assert "x" in unknown(table(rows.assign(ill=rows.x > 3), "ill", prior=prior))


def test_states_and_groups_without_enough_rows_have_no_errors(rows):
    states = {"arm": ["a", "b", "c", "d", "e"]}
    few = rows.assign(arm=["d", "d", *rows.arm[2:]])
    assert unknown(table(few, "y", local="additive", states=states)) == ["arm=e"]
    found = table(few, "y", local="conditional", states=states)
    assert unknown(found) == [(arm, term) for arm in "de" for term in ("intercept", "x")]
    # By default a group of eight rows borrows from the others.
    small = rows.assign(arm=[*"d" * 8, *rows.arm[8:]], y=rows.y + 3 * rows.x * (rows.arm == "b"))
    assert unknown(table(small, "y")) == [("d", "intercept"), ("d", "x")]


@pytest.mark.parametrize("child", ["y", "ward", "grade", "cost"])
def test_a_file_keeps_the_errors(rows, child, tmp_path):
    network = fitted(rows, child, states={"arm": list("abcd")})
    network.save(path := tmp_path / "network.json")
    assert "NaN" not in path.read_text()
    pd.testing.assert_frame_equal(
        gpubn.load(path).coefficients(child, errors=True), network.coefficients(child, errors=True)
    )


@pytest.mark.parametrize(
    "saved", [[], {"standard": [[1]], "dof": [5]}, {"standard": [[1, 1, -1, 1]], "dof": [5]}]
)
def test_broken_errors_in_a_file_are_refused(rows, saved, tmp_path):
    fitted(rows, "y").save(path := tmp_path / "network.json")
    document = json.loads(path.read_text())
    document["variables"][-1]["errors"] = saved
    path.write_text(json.dumps(document))
    with pytest.raises(gpubn.GpubnError, match="\"errors\" of 'y'"):
        gpubn.load(path)


def test_a_changed_regression_has_no_errors_until_it_is_fitted_again(rows):
    used = rows[["x", "y", "arm", "ill"]]
    network = gpubn.fit([("x", "y"), ("x", "ill")], used)
    edits = [network.with_edge("arm", "y"), network.without_edge("x", "y")]
    for changed in [*edits, network.update(used[:20]), network.intervene({"y": 1})]:
        with pytest.raises(gpubn.GpubnError, match=r"no standard errors.*gpubn\.fit"):
            changed.coefficients("y", errors=True)
    assert (
        edits[0].coefficients("ill", errors=True).equals(network.coefficients("ill", errors=True))
    )
    assert gpubn.fit(edits[0], used).coefficients("y", errors=True).notna().all(axis=None)


def test_a_network_over_time_has_errors():
    level = np.random.default_rng(0).normal(size=200)
    for at in range(1, 200):
        level[at] += 0.7 * level[at - 1]
    series = pd.DataFrame({"day": range(200), "level": level})
    dynamic = gpubn.learn_dynamic(series, time="day", method="hc", local="additive")
    expected = sm.OLS(level[1:], sm.add_constant(level[:-1])).fit()
    np.testing.assert_allclose(dynamic.coefficients("level", errors=True), summary(expected), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("child", ["y", "ill", "grade", "cost"])
def test_intervals_hold_the_truth_where_the_child_decides_what_is_missing(child):
    held = []
    for seed in range(60):
        rows = study(300, seed)
        is_lost = np.random.default_rng([seed, 1]).random(300) < 0.2 + 0.3 * (rows[child] > 0)
        found = table(rows.assign(x=rows.x.mask(is_lost)), child, ["x"] + ["arm"] * (child != "y"))
        held.append(found.loc["x", "low"] < 0.5 < found.loc["x", "high"])
    assert np.mean(held) >= 0.88
