"""Missing values and latent variables beside continuous columns."""

import numpy as np
import pandas as pd
import pytest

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
    network = gpubn.fit([("x", "y")], frame, continuous="auto")
    mean = network.coefficients("x")["intercept"].item()
    assert mean == pytest.approx(intercept + slope * y.mean(), abs=1e-4)
    assert network.coefficients("y")["x"].item() == pytest.approx(slope * y.var() / variance, 1e-4)


def test_structural_em_finds_the_graph_and_scores_the_observed_cells():
    edges, rows = linear_rows(8, 2, 1500)
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = np.nan
    result = gpubn.learn(rows, continuous="auto")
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
