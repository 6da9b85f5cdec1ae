"""Series under the default model: one scale at every lag, and room to move."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import gpubn

STEPS = np.arange(200)
NOISE = np.random.default_rng(0).normal(size=200)


def learned(series, **options):
    rows = pd.DataFrame({"t": np.arange(len(series)), "x": series})
    return rows, gpubn.learn_dynamic(rows, time="t", **options)


def autoregression(n, slope, seed=0):
    return signal.lfilter([1], [1, -slope], np.random.default_rng(seed).normal(size=n))


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (100 + STEPS + NOISE, 319),
        (-1 - STEPS + NOISE / 10, -220),
        (17 + 0.4 * STEPS + NOISE / 5, 104.6),
        (np.exp(0.04 * STEPS + NOISE / 100), np.exp(0.04 * 219)),
        (STEPS // 5, 43),
    ],
    ids=["up", "down", "past 100", "by ratios", "whole numbers"],
)
def test_a_trend_leaves_the_range_of_its_rows(series, expected, tmp_path):
    rows, dynamic = learned(series)
    found = dynamic.forecast_proba(rows, "x", 20)
    assert found["mean"].iloc[-1] == pytest.approx(expected, rel=0.03)
    assert found["2.5%"].iloc[-1] <= expected <= found["97.5%"].iloc[-1]
    dynamic.save(tmp_path / "series.json")
    assert gpubn.load(tmp_path / "series.json").forecast_proba(rows, "x", 20).equals(found)


def test_a_falling_count_stops_at_zero():
    rows, dynamic = learned(np.rint(205 - STEPS + NOISE).astype(int))
    found = dynamic.forecast_proba(rows, "x", 40)
    assert (found.min() >= 0).all()
    assert found["50%"].iloc[-1] == 0
    drawn = dynamic.sample(20, 300)["x"]
    assert (drawn.min(), (drawn % 1).max()) == (0, 0)


def test_a_lognormal_series_by_its_formulas():
    logs = 6 + 0.6 * autoregression(3000, 0.7)
    rows, dynamic = learned(np.exp(logs), lags=2)
    assert list(dynamic.graph.edges) == [(("x", 1), ("x", 0))]
    powers = 0.7 ** np.arange(1, 5)
    means, sds = 6 + powers * (logs[-1] - 6), 0.6 * np.sqrt((1 - powers**2) / 0.51)
    found = dynamic.forecast_proba(rows, "x", 4)
    assert found["mean"].to_numpy() == pytest.approx(np.exp(means + sds**2 / 2), rel=0.07)
    assert found["2.5%"].to_numpy() == pytest.approx(np.exp(means - 1.96 * sds), rel=0.15)
    assert np.log(dynamic.sample(500, 6)["x"]).std() == pytest.approx(logs.std(), rel=0.1)


def test_a_lone_wild_cell_is_missing_but_an_outbreak_is_real():
    with pytest.warns(gpubn.GpubnWarning, match="1 cell lies far"):
        rows, dynamic = learned(np.where(STEPS == 50, 54321.5, 100 + STEPS + NOISE))
    assert dynamic.forecast(rows)["x"].item() == pytest.approx(300, abs=4)
    rows, dynamic = learned(np.append(5 + NOISE, [50, 120, 300, 700, 1600]))
    assert 1600 < dynamic.forecast(rows, 3)["x"].iloc[-1] < 100_000


def test_answers_are_ordinal_at_every_step_and_an_unseen_one_is_a_number():
    scores = np.digitize(autoregression(1500, 0.8), [-2, -0.7, 0.7, 2]) * 10
    dynamic = learned(scores, lags=2)[1]
    assert all(column.cat.ordered for _, column in dynamic.unroll(3).sample(5).items())
    means = [
        dynamic.forecast_proba(pd.DataFrame({"x": [20, last]}), "x").iloc[0] @ np.arange(5)
        for last in (20, 24, 30)
    ]
    assert means[0] + 0.1 < means[1] < means[2] - 0.1


def test_a_scale_that_is_asked_for_is_kept():
    dynamic = learned(100 + STEPS + NOISE, scale="log")[1]
    assert "log(" in dynamic.coefficients("x").columns.name
