"""Trends, seasons, unit roots and memories: no edges from the clock, and forecasts that go on."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from statsmodels.api import OLS
from statsmodels.tsa.arima.model import ARIMA

import gpubn
from gpubn import Constraints, GpubnError, GpubnWarning

STEPS = np.arange(240)
WAVE = 3 * np.sin(STEPS * np.pi / 6)
MONTHS = pd.date_range("2000", periods=240, freq="MS")


def table(make, times=STEPS, names="abc", seed=1):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"t": times} | {x: make(random.normal(size=len(times))) for x in names})


def learn(rows, **options):
    return gpubn.learn_dynamic(rows, time="t", **options)


def across(graph):
    return {(parent, child) for parent, child in graph.edges if parent[0] != child[0]}


def driven(times=MONTHS):
    """`b` follows `a` a step later. All three have the season, and `a` and `c` a trend."""
    rows = table(lambda noise: WAVE + noise, times)
    rows["a"] += 0.05 * STEPS
    rows["b"] += 0.8 * (rows["a"] - 0.05 * STEPS).shift(fill_value=0)
    return rows.assign(c=rows["c"] - 0.03 * STEPS)


DRIVEN = {(("a", 1), ("b", 0))}
SHARED = {
    "line": (lambda e: 0.05 * STEPS + e, STEPS),
    "S-curve": (lambda e: 20 / (1 + np.exp((120 - STEPS) / 12)) + e, STEPS),
    "a break": (lambda e: 5 * (STEPS > 90) + e, STEPS),
    "growth": (lambda e: np.exp(0.02 * STEPS + e / 10), STEPS),
    "random walks": (lambda e: np.cumsum(0.3 + e), STEPS),
    "months": (lambda e: WAVE + e, MONTHS),
    "a spike in numbered steps": (lambda e: 5 * (STEPS % 7 == 3) + e, STEPS),
    "a season that swells": (lambda e: STEPS / 60 * WAVE + e, MONTHS),
    "labels": (lambda e: np.where(WAVE / 2 + e > 0, "up", "down"), MONTHS),
}


@pytest.mark.parametrize("kind", SHARED)
def test_series_that_share_only_the_clock_get_no_edge(kind):
    dynamic = learn(rows := table(*SHARED[kind]))
    assert not across(dynamic.graph)
    assert set(dynamic.graph) == {(name, lag) for name in "abc" for lag in (0, 1)}
    assert kind == "random walks" or across(learn(rows, trend="none", season="none").graph)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "hc", "max_parents": 1},
        {"method": gpubn.search.K2([(x, lag) for lag in (1, 0) for x in "abc"])},
        {"method": "order"},
        {"score": "bge", "continuous": "auto"},
        {"local": "additive"},
        {"constraints": Constraints(allowed=[("a", "b"), ("c", "a")])},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_real_edge_shows_beside_the_clock(options):
    assert across(learn(driven(), **options).graph) == DRIVEN


def test_missing_values_and_the_bootstrap_keep_the_clock_out_of_the_graph():
    rows = driven()
    assert across(learn(rows.assign(a=rows["a"].mask(STEPS % 11 == 5))).graph) == DRIVEN
    sure = gpubn.bootstrap(rows, 10, time="t", method="hc")
    assert (across(sure.consensus(0.9)), len(sure.arcs)) == (DRIVEN, 6)


def test_tables_take_the_season_as_a_parent():
    dynamic = learn(rows := table(lambda e: WAVE + e, MONTHS), bins=2, score="bdeu")
    assert not across(dynamic.graph)
    is_high = (rows["a"] > rows["a"].median())[1:].groupby(MONTHS[1:].strftime("%b")).mean()
    found = dynamic.cpt("a").iloc[:, 1]
    assert found.to_dict() == pytest.approx(is_high.to_dict(), abs=0.01)
    ahead = dynamic.forecast_proba(rows[:100], "a", 12)
    assert ahead.iloc[:, 1].tolist() == pytest.approx(
        found[MONTHS[100:112].strftime("%b")].tolist()
    )


def test_only_the_families_that_need_them_take_the_trend_and_the_season():
    rows = table(lambda e: e, MONTHS)
    dynamic = learn(rows.assign(a=rows["a"] + 0.05 * STEPS, b=rows["b"] + WAVE))
    assert [list(dynamic.coefficients(name))[1:-1] for name in "abc"] == [
        ["(trend)"],
        ["(season of 12, sin 1)", "(season of 12, cos 1)"],
        [],
    ]
    assert "(trend)" in learn(rows, trend="linear").coefficients("c")


def test_a_band_is_the_prediction_interval_of_least_squares():
    """On 15 rows, the doubt about the line and the spread makes it half as wide again."""
    rows = table(lambda e: STEPS[:15] + e - 5, STEPS[:15], "a")
    found = learn(rows, trend="linear").forecast(rows, 10, bands=True)
    design = np.column_stack([np.ones(25), STEPS[:25]])
    fitted = OLS(rows["a"][1:], design[1:15]).fit().get_prediction(design[15:])
    assert found["t"].tolist() == list(range(15, 25))
    assert found["a"].to_numpy() == pytest.approx(fitted.predicted_mean)
    low, high = fitted.conf_int(obs=True).T
    assert (found["a 97.5%"] - found["a 2.5%"]).to_numpy() == pytest.approx(high - low, rel=0.1)


def test_a_random_walk_goes_on_from_its_last_value():
    dynamic = learn(rows := table(lambda e: np.cumsum(0.3 + e) - 20, names="a"))
    changes, found = np.diff(rows["a"]), dynamic.forecast_proba(rows, "a", 100)
    ahead = np.arange(1, 101)
    assert found["mean"].to_numpy() == pytest.approx(rows["a"].iloc[-1] + ahead * changes.mean())
    sds = changes.std(ddof=1) * np.sqrt(ahead + ahead**2 / len(changes))
    assert found["sd"].to_numpy() == pytest.approx(sds, rel=0.1)
    terms = dynamic.coefficients("a", errors=True)
    assert terms["standard_error"]["intercept"] == pytest.approx(changes.std(ddof=1) / 239**0.5)


def test_a_walk_is_a_parent_by_its_changes_or_by_its_level():
    rows = table(np.cumsum)
    rows["b"] += 0.7 * rows["a"]
    rows["c"] = signal.lfilter(
        [1], [1, -0.4], 0.6 * rows["a"].shift(fill_value=0) + rows["c"].diff().fillna(0)
    )
    dynamic = learn(rows, constraints=Constraints(tiers=[["a"], ["b", "c"]]))
    b, c = (dynamic.coefficients(name).iloc[0] for name in "bc")
    assert (b["b[t-1]"], b["a[t]"] + b["a[t-1]"]) == pytest.approx((1, 0))
    assert (b["a[t]"], c["a[t-1]"], c["c[t-1]"]) == pytest.approx((0.7, 0.6, 0.4), abs=0.12)


@pytest.fixture(scope="module")
def momentum():
    """The changes of `a` have the autocorrelation 0.8, and `b` has a season that wanders."""
    rows = table(lambda e: e, MONTHS, "ab")
    rows["a"] = np.cumsum(signal.lfilter([1], [1, -0.8], rows["a"]))
    rows["b"] += 3 * WAVE + np.random.default_rng(2).normal(size=(20, 12)).cumsum(axis=0).ravel()
    return rows, learn(rows)


def test_a_memory_forecasts_as_arima_does(momentum):
    rows, dynamic = momentum
    expected = ARIMA(rows["a"].to_numpy(), order=(1, 1, 0), trend="t").fit().get_forecast(6)
    found = dynamic.forecast_proba(rows, "a", 6)
    assert (np.abs(found["mean"] - expected.predicted_mean) < expected.se_mean / 3).all()
    assert found["sd"].to_numpy() == pytest.approx(expected.se_mean, rel=0.2)


def test_a_local_season_follows_the_last_years(momentum):
    rows, dynamic = momentum
    found, years = dynamic.forecast(rows, 12)["b"].to_numpy(), rows["b"].to_numpy().reshape(20, 12)
    assert np.std(found - years[-1]) < np.std(years.mean(axis=0) - years[-1]) / 2


def test_the_unrolled_network_and_samples_have_the_memory_too(momentum):
    rows, dynamic = momentum
    network, history = dynamic.unroll(18, start=100), rows[100:114]
    seen = {(name, step): x for name in "ab" for step, x in enumerate(history[name])}
    drawn = dynamic.sample(2000, 16)
    assert drawn["t"][:16].tolist() == MONTHS[:16].tolist()
    expected = dynamic.unroll(16).sample(2000, seed=1)
    for name in "ab":
        answer, found = network.query((name, 17), seen), dynamic.forecast_proba(history, name, 4)
        assert found["mean"][4] == pytest.approx(answer["mean"], abs=0.05 * answer["sd"])
        paths = drawn[name].to_numpy().reshape(2000, 16)
        change = expected[name, 15] - expected[name, 3]
        assert np.std(paths[:, 15] - paths[:, 3]) == pytest.approx(change.std(), rel=0.08)


def test_a_saved_network_keeps_all_of_this(momentum, tmp_path):
    rows, dynamic = momentum
    dynamic.save(path := tmp_path / "trend.json")
    found, expected = (x.forecast(rows, 14, bands=True) for x in (gpubn.load(path), dynamic))
    pd.testing.assert_frame_equal(found, expected)
    saved = json.loads(path.read_text())
    for damage in (
        {"inputs": []},
        {"inputs": [x | {"period": 0} for x in saved["inputs"]]},
        {"memories": [x | {"decay": 1.5} for x in saved["memories"]]},
        {"memories": saved["memories"][:1]},
        {"covariance_roots": [[1], [1]]},
    ):
        path.write_text(json.dumps(saved | damage))
        with pytest.raises(GpubnError, match=r"trend\.json"):
            gpubn.load(path)


def test_bands_widen_after_turbulent_steps():
    dynamic = learn(rows := table(lambda e: e, names="a"))
    rough = rows.assign(a=rows["a"] * np.where(STEPS > 180, 2, 1))
    calm, found = (dynamic.forecast_proba(x, "a")["sd"].item() for x in (rows, rough))
    assert (calm, found) == pytest.approx((rows["a"].std(), rough["a"][190:].std()), rel=0.2)


def test_shocks_that_strike_all_subjects_are_no_season_or_trend():
    random, (ids, times) = np.random.default_rng(0), np.indices((60, 18))
    cells = random.normal(size=18) + random.normal(size=(60, 18))
    rows = pd.DataFrame({"id": ids.ravel(), "t": times.ravel(), "a": cells.ravel()})
    assert not any(name.startswith("(") for name in learn(rows, unit="id").coefficients("a"))


def test_lags_are_chosen():
    rows = table(lambda e: e)
    assert learn(rows, lags="auto").lags == 1
    dynamic = learn(rows.assign(b=rows["b"] + rows["a"].shift(3, fill_value=0)), lags="auto")
    assert (dynamic.lags, set(dynamic.graph.edges)) == (3, {(("a", 3), ("b", 0))})
    with pytest.warns(GpubnWarning, match="fewer steps than the network's 3 lags"):
        dynamic.forecast(rows[-2:])


def test_a_forecast_with_a_trend_needs_its_times():
    with pytest.raises(GpubnError, match=r"when the history ends.*'t'"):
        learn(rows := driven()).forecast(rows.drop(columns="t"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trend": "cubic"}, "trend must be"),
        ({"season": 1}, "season must be"),
        ({"season": "monthly"}, "season must be"),
        ({"season": 365}, "longer than the table"),
        ({"lags": "many"}, 'or "auto"'),
        ({"season": 12, "method": "tree"}, "no room"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(GpubnError, match=message):
        learn(driven(), **options)


@pytest.mark.parametrize("n_subjects", [12, 60])
def test_a_column_that_never_changes_is_no_random_walk(n_subjects):
    random, (ids, times) = np.random.default_rng(0), np.indices((n_subjects, 300 // n_subjects))
    height = random.normal(size=n_subjects)[ids].ravel()
    rows = pd.DataFrame({"id": ids.ravel(), "t": times.ravel(), "height": height})
    rows["a"] = 0.3 * height / height.std() + random.normal(size=300)
    assert across(learn(rows, unit="id", continuous="auto").graph) == {(("height", 0), ("a", 0))}


def test_among_many_subjects_a_walk_can_have_a_curved_effect():
    random, (ids, times) = np.random.default_rng(0), np.indices((100, 6))
    weight = (random.normal(size=(100, 1)) + random.normal(size=(100, 6)).cumsum(1) / 10).ravel()
    rows = pd.DataFrame({"id": ids.ravel(), "t": times.ravel(), "weight": weight})
    dynamic = learn(rows.assign(risk=weight**2 + random.normal(size=600)), unit="id")
    assert {parent[0] for parent in dynamic.graph.pred["risk", 0]} == {"weight"}


def visits(n_subjects, n_visits, entries=0):
    random, (ids, steps) = (
        np.random.default_rng(0),
        np.indices((n_subjects, n_visits)).reshape(2, -1),
    )
    cells = {name: 2 * steps + random.normal(size=len(ids)) for name in "abc"}
    return pd.DataFrame({"id": ids, "t": steps + entries * (ids * 7 % 40), **cells})


@pytest.mark.parametrize(
    "rows", [visits(60, 6, entries=1), visits(200, 3)], ids=["staggered", "three"]
)
def test_a_trend_may_run_from_each_subjects_entry_or_over_three_visits(rows):
    dynamic, n_visits = learn(rows, unit="id"), (rows["id"] == 0).sum()
    assert not dynamic.graph.edges
    ahead = dynamic.forecast(rows[rows["id"] < 3], 2)["a"].to_numpy().reshape(3, 2)
    assert ahead == pytest.approx(np.tile([2 * n_visits, 2 * n_visits + 2], (3, 1)), abs=0.5)
    drawn = dynamic.sample(200, 3)["a"].to_numpy().reshape(200, 3)
    assert drawn.mean(axis=0) == pytest.approx([0, 2, 4], abs=0.4)


def test_a_quarterly_figure_in_a_monthly_table_has_its_trend():
    rows = table(lambda e: e, names="ab")
    rows["a"] = (rows["a"] + STEPS).where(STEPS % 3 == 0)
    assert learn(rows).forecast(rows)["a"].item() == pytest.approx(240, abs=1)


def test_a_value_last_seen_long_ago_still_counts():
    rows = table(lambda e: np.cumsum(e + 0.5) - 9, names="a").assign(b=np.cos(STEPS**2))
    stale = rows.assign(a=rows["a"].where(STEPS < 220))
    dynamic = learn(rows)
    found, expected = dynamic.forecast(stale)["a"].item(), dynamic.forecast(rows[:220], 21)["a"][21]
    assert found == pytest.approx(expected, abs=1)
    assert dynamic.sample(300, 1)["a"].mean() == pytest.approx(rows["a"][0], abs=10)


def test_a_memory_fades_over_missing_steps(momentum):
    rows, dynamic = momentum
    late, both = rows[-2:], pd.concat([rows[:100], rows[-2:]])
    assert dynamic.forecast(both)["a"].item() == pytest.approx(dynamic.forecast(late)["a"].item())


def test_a_share_that_levels_off_stays_below_one():
    rows = table(lambda e: 1 / (1 + np.exp((120 - STEPS) / 33 + e / 50)), names="a")
    assert 0.97 < learn(rows).forecast(rows, 100, bands=True)["a 97.5%"].max() <= 1


def test_a_far_last_value_is_named():
    with pytest.warns(GpubnWarning, match="'a' ends on a value far"):
        learn(table(lambda e: np.where(STEPS == 239, 500, 50 + e), names="a"))
