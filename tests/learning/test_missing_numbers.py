"""Missing values and latent variables beside continuous columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gpubn
from scripts.benchmarks.linear import linear_rows


def test_em_has_the_closed_form_where_one_column_is_incomplete():
    """Anderson (1957): regress the incomplete column on the complete one, and turn that round."""
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y = x + random.normal(size=2000)
    seen = y < 0.5
    slope, intercept = np.polyfit(y[seen], x[seen], 1)
    variance = np.var(x[seen] - slope * y[seen]) + slope**2 * y.var()
    frame = pd.DataFrame({"x": np.where(seen, x, np.nan), "y": y})
    network = gpubn.fit([("x", "y")], frame, local="additive")
    mean = network.coefficients("x")["intercept"].item()
    assert mean == pytest.approx(intercept + slope * y.mean(), abs=1e-4)
    assert network.coefficients("y")["x"].item() == pytest.approx(slope * y.var() / variance, 1e-4)


def test_structural_em_finds_the_graph_and_scores_the_observed_cells():
    edges, rows = linear_rows(8, 2, 1500)
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = np.nan
    result = gpubn.learn(rows, score="bic", local="additive")
    assert gpubn.compare(result, edges).shd == 0
    observed = gpubn.fit(result, rows).log_probability(rows).sum()
    assert result.score == pytest.approx(observed - (16 + len(edges)) * np.log(1500) / 2, abs=0.5)


@pytest.mark.parametrize("missing", ["em", "drop", "marginal", "nearest"])
def test_every_policy_for_missing_values_works_on_a_mixed_table(clinic, clinic_edges, missing):
    frame = clinic.mask(np.random.default_rng(0).random(clinic.shape) < 0.03)
    network = gpubn.fit(clinic_edges, frame, continuous="auto", missing=missing)
    assert network.coefficients("dead")["level"].item() == pytest.approx(1, abs=0.2)
    graph = gpubn.learn(frame, "hc", continuous="auto", missing=missing).graph
    assert graph.to_undirected().has_edge("level", "dead")


def test_a_latent_variable_makes_a_mixture():
    random = np.random.default_rng(0)
    centres = np.repeat([0.0, 5.0], [300, 100])
    frame = pd.DataFrame(centres[:, None] + random.normal(size=(400, 2)), columns=["x", "y"])
    options = {"continuous": "auto", "missing": "em", "states": {"kind": ["a", "b"]}}
    network = gpubn.fit([("kind", "x"), ("kind", "y")], frame.assign(kind=None), **options)
    assert sorted(network.query("kind")) == pytest.approx([0.25, 0.75], abs=0.01)


def test_a_constant_with_missing_values_is_fitted_as_a_complete_one():
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50), "k": 1.5})
    options = {"continuous": ["x", "k"], "missing": "em"}
    found = gpubn.fit([], rows.assign(k=rows["k"][:2]), **options).coefficients("k")
    pd.testing.assert_frame_equal(found, gpubn.fit([], rows, **options).coefficients("k"), atol=0)


@pytest.mark.parametrize("cause", ["a", "y", "w"])
def test_no_bias_where_another_column_decides_what_is_missing(cause):
    """The complete rows miss these means by a third of a standard deviation and more."""
    random, n = np.random.default_rng(0), 1500
    a = random.normal(size=n)
    x = a + random.normal(size=n)
    d = x + random.logistic(size=n) > 0
    rows = pd.DataFrame({"a": a, "x": x, "d": d, "y": x + d + random.normal(0, 0.5, n)})
    rows["w"] = np.abs(x) + random.normal(0, 0.4, n)
    edges = [("a", "x"), ("x", "d"), ("x", "y"), ("d", "y"), ("x", "w")]
    chances = np.where(rows[cause] > rows[cause].median(), 0.7, 0.05)
    holed = rows.assign(**{k: rows[k].mask(random.random(n) < chances) for k in ("x", "d")})
    drawn, whole = gpubn.fit(edges, holed, scale="linear").sample(20_000), rows.astype(float)
    drawn = drawn.astype(float)
    assert ((drawn.mean() - whole.mean()).abs() < 0.06 * whole.std()).all()
    assert (drawn.std() / whole.std()).between(0.95, 1.05).all()


def test_a_drawn_score_is_near_the_integral():
    random, n = np.random.default_rng(0), 400
    x = random.normal(size=n)
    d = np.where(2 * x + random.logistic(size=n) > 0, "yes", "no")
    rows = pd.DataFrame({"x": np.where(random.random(n) < 0.4, np.nan, x), "d": d})
    network = gpubn.fit([("x", "d")], rows, local="additive", prior=None)
    (mean, sd), (base, slope) = (network.coefficients(k).to_numpy()[0] for k in "xd")
    signs, grid = np.where(d == "yes", 1, -1), stats.norm.ppf((np.arange(999) + 0.5) / 999)
    seen = stats.norm.logpdf(x, mean, sd) + np.log(expit(signs * (base + slope * x)))
    summed = np.log(expit(signs[:, None] * (base + slope * (mean + sd * grid))).mean(axis=1))
    expected = np.where(rows["x"].isna(), summed, seen).sum()
    assert gpubn.score([("x", "d")], rows, "loglik", local="additive") == pytest.approx(
        expected, abs=2
    )


def test_a_total_stays_the_sum_of_its_parts():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(500, 2)), columns=["a", "b"])
    rows["total"] = rows["a"] + rows["b"] + random.normal(0, 0.001, 500)
    rows["high"] = np.where(rows["a"] + random.logistic(size=500) > 0, "yes", "no")
    holed = rows.assign(a=rows["a"].mask(random.random(500) < 0.3))
    network = gpubn.fit([("a", "total"), ("b", "total"), ("a", "high")], holed)
    assert network.coefficients("total")["sd"].item() == pytest.approx(0.001, rel=0.25)


def test_a_completion_makes_neither_a_curve_nor_hides_one():
    random = np.random.default_rng(0)
    x = random.exponential(size=3000)
    rows = pd.DataFrame({"x": x, "line": x + random.normal(0, 0.7, 3000)})
    rows["bend"] = np.sqrt(x) + random.normal(0, 0.2, 3000)
    rows["x"] = rows["x"].mask(random.random(3000) < 0.5)
    network = gpubn.fit([("x", "line"), ("x", "bend")], rows, scale="linear")
    assert list(network.coefficients("line")) == ["intercept", "x", "sd"]
    assert network.coefficients("bend").shape[1] > 3


def test_a_short_table_with_heavy_weights_is_not_completed_as_a_long_one():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(200, 3)).cumsum(axis=1), columns=list("abc"))
    rows = rows.mask(random.random(rows.shape) < 0.15)
    tracemalloc.start()
    try:
        heavy = gpubn.score([("a", "b")], rows, "loglik", local="additive", weights=[1e6] * 200)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    light = gpubn.score([("a", "b")], rows, "loglik", local="additive")
    assert heavy / 1e6 == pytest.approx(light, rel=0.005)
    assert peak < 100e6
