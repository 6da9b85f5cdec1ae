"""Forecasts, samples, files, pictures and commands of a dynamic network."""

import json
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError
from scripts.benchmarks.series import process_rows


@cache
def learned(kind):
    rows = process_rows(kind, 4, 2, 80, 8, seed=3)[1]
    options = {"lags": 2, "continuous": "auto", "method": "hc"}
    return rows, gpubn.learn_dynamic(rows, time="t", unit="id", **options)


@pytest.fixture(scope="module", params=["discrete", "gaussian", "mixed"])
def case(request):
    return learned(request.param)


def as_evidence(history):
    cells = history.set_index("t").drop(columns="id").stack().dropna()
    return {(name, step): value for (step, name), value in cells.items()}


def histories(rows):
    """Complete; shorter than the lags; with missing values; and with a missing step."""
    own = [rows[(rows["id"] == at) & (rows["t"] < n)] for at, n in enumerate([5, 1, 4, 4])]
    own[2] = own[2].assign(x0=own[2]["x0"].where(own[2]["t"] < 2), x1=None)
    own[3] = own[3][own[3]["t"] != 2]
    return own


def test_a_forecast_is_the_unrolled_networks_posterior(case):
    """But that a band also holds the doubt about the coefficients, and any recent turbulence."""
    rows, dynamic = case
    own, network = histories(rows), dynamic.unroll(8)
    for name in ("x0", "x1", "x3"):
        found = dynamic.forecast_proba(pd.concat(own)[::-1], name, 3)
        for subject, history in enumerate(own):
            for step in (1, 3):
                expected = network.query((name, history["t"].max() + step), as_evidence(history))
                margin = 0.3 if name in dynamic.continuous else 0.04
                close = pytest.approx(expected, abs=1e-9 if found.attrs["exact"] else margin)
                assert found.loc[subject, step].to_numpy() == close


def test_a_far_forecast_follows_paths_and_states_its_error():
    rows, dynamic = learned("discrete")
    history = histories(rows)[2]
    near, far = (dynamic.forecast_proba(history, "x1", steps) for steps in (2, 110))
    assert near.attrs["exact"]
    assert "standard_error" not in near.attrs
    assert not far.attrs["exact"]
    expected = dynamic.unroll(114).query(("x1", 113), as_evidence(history))
    assert 0 < (error := far.attrs["standard_error"]) < 0.016
    assert far.iloc[-1].tolist() == pytest.approx(expected.tolist(), abs=4 * error)


def test_an_autoregression_by_its_formulas():
    series = np.zeros(2000)
    for at, noise in enumerate(np.random.default_rng(0).normal(size=1999)):
        series[at + 1] = 1 + 0.7 * series[at] + noise
    rows = pd.DataFrame({"day": range(2000), "x": series})
    dynamic = gpubn.learn_dynamic(rows, time="day", continuous="auto")
    slope, intercept = np.polyfit(series[:-1], series[1:], 1)
    sd = np.std(series[1:] - slope * series[:-1], ddof=2)
    assert dynamic.coefficients("x").iloc[0].tolist() == pytest.approx([intercept, slope, sd])
    level, powers = intercept / (1 - slope), slope ** np.arange(1, 6)
    found = dynamic.forecast_proba(rows[["x"]], "x", 5)
    assert found["mean"].to_numpy() == pytest.approx(level + powers * (series[-1] - level))
    sds = sd * np.sqrt((1 - powers**2) / (1 - slope**2))
    assert found["sd"].to_numpy() == pytest.approx(sds, rel=0.05)
    assert dynamic.forecast(rows, 5)["x"].tolist() == pytest.approx(found["mean"].tolist())


def test_a_history_that_ends_in_missing_numbers():
    rng, x = np.random.default_rng(0), np.zeros((300, 10))
    for step in range(1, 10):
        x[:, step] = 0.95 * x[:, step - 1] + rng.normal(size=300)
    alarm = 3 * np.roll(x, 1, axis=1) - 9 + rng.logistic(size=x.shape) > 0
    alarm[:, 0] = False
    ids, steps = np.divmod(np.arange(x.size), 10)
    rows = pd.DataFrame({"id": ids, "t": steps, "x": x.ravel(), "alarm": alarm.ravel()})
    dynamic = gpubn.learn_dynamic(rows, time="t", unit="id", continuous=["x"])
    for alarms in ([False, False, None, None, None], [False, False, False, True, False]):
        cells = {"t": range(5), "x": [0, 1, None, None, None], "alarm": alarms}
        history = pd.DataFrame({"id": 0, **cells})
        twins = pd.concat([history, history.assign(id=1)])
        for name, margin in (("x", 0.25), ("alarm", 0.025)):
            found = dynamic.forecast_proba(twins, name, 1).to_numpy()
            expected = dynamic.unroll(6).query((name, 5), as_evidence(history))
            assert found[0] == pytest.approx(expected.to_numpy(), abs=margin)
            assert found[1] == pytest.approx(found[0])


def test_samples_follow_the_unrolled_network(case):
    rows, dynamic = case
    drawn = dynamic.sample(4000, 4)
    assert list(drawn.columns) == list(rows.columns)
    wide, expected = drawn.pivot(index="id", columns="t"), dynamic.unroll(4).sample(4000, seed=1)
    wide.columns = wide.columns.to_flat_index()
    network = dynamic.unroll(4)
    own, other = (network.log_probability(x) for x in (wide, expected))
    assert own.mean() == pytest.approx(other.mean(), abs=4 * np.hypot(own.sem(), other.sem()))


def test_a_saved_network_is_the_same(case, tmp_path):
    rows, dynamic = case
    dynamic.save(tmp_path / "process.json.gz")
    loaded = gpubn.load(tmp_path / "process.json.gz")
    assert set(gpubn.cpdag(loaded).edges) == set(gpubn.cpdag(dynamic).edges)
    assert (loaded.score, loaded.notes) == (dynamic.score, dynamic.notes)
    pd.testing.assert_frame_equal(loaded.sample(5, 4), dynamic.sample(5, 4))
    pd.testing.assert_frame_equal(loaded.forecast(rows[:200], 2), dynamic.forecast(rows[:200], 2))
    with pytest.raises(GpubnError, match="unroll"):
        dynamic.save(tmp_path / "process.bif")


def test_a_saved_network_names_no_subject(tmp_path):
    rows = learned("mixed")[0]
    rows = rows.assign(id="Person" + rows["id"].astype(str)).drop(index=[3, 20, 21])
    rows = rows[(rows["id"] != "Person7") | (rows["t"] == 0)]
    gpubn.learn_dynamic(rows, time="t", unit="id", method="hc").save(path := tmp_path / "d.json")
    assert "Person" not in path.read_text()


@pytest.mark.parametrize(
    "damage",
    [
        {"lags": 1},
        {"lags": 0},
        {"lags": 10**30},
        {"names": ["x0"]},
        {"initial": None},
        {"static": ["y"]},
        {"version": 99},
        {"clock": {"time": "t", "step": 0}},
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    learned("discrete")[1].save(path := tmp_path / "process.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(GpubnError, match=r"process\.json"):
        gpubn.load(path)


def test_slices_stand_side_by_side():
    rows, dynamic = learned("discrete")
    strengths = gpubn.bootstrap(rows, 2, time="t", unit="id", lags=2, method="hc")
    lags, steps = ["t − 2", "t − 1", "t"], ["step 0", "step 1", "step 2"]
    for thing, headings in ((dynamic, lags), (strengths, lags), (dynamic.unroll(3), steps)):
        texts = gpubn.plot(thing, labels={"x1": "pain"}).axes[0].texts
        columns = [next(x.get_position()[0] for x in texts if x.get_text() == y) for y in headings]
        assert all(left < right for left, right in pairwise(columns))
        across, down = zip(
            *(x.get_position() for x in texts if x.get_text() == "pain"), strict=True
        )
        assert (sorted(across), len(set(down))) == (columns, 1)


def test_commands(call):
    rows, dynamic = learned("mixed")
    rows.to_csv("rows.csv", index=False)
    learn = "rows.csv --time t --unit id --lags 2 --continuous auto --method hc"
    found = call(f"learn-dynamic {learn} -o d.json -o d.dot -o d.svg --json")
    assert {tuple(map(tuple, edge)) for edge in found["edges"]} == set(dynamic.graph.edges)
    assert "x0[t-2] -> x1[t]" in call(f"learn-dynamic {learn} --require 'x0[t-2]->x1'")
    assert call("compare d.dot d.dot --json")["shd"] == 0

    ahead = call("forecast d.json rows.csv --steps 2 --json")
    expected = dynamic.forecast(rows, 2).reset_index()
    assert (ahead["columns"], len(ahead["data"])) == (list(expected.columns), 160)
    assert (ahead["exact"], ahead["standard_error"]) == (False, expected.attrs["standard_error"])
    assert ahead["data"][3] == pytest.approx(expected.iloc[3].tolist())
    label = next(iter(dynamic.states))
    assert f"P({label}=a)" in call(f"forecast d.json rows.csv --target {label}")
    assert len(call("sample d.json -n 3 --steps 4 --json")["data"]) == 12

    number = dynamic.continuous[0]
    assert "intercept" in call(f"coefficients d.json {number}")
    call("unroll d.json --steps 3 -o u.json")
    assert "mean" in call(f"query u.json {number}[2] -e {number}[0]=1")
    assert "[t-1]" in call(f"bootstrap {learn} -n 2 -o b.csv -o b.svg")
    call("plot d.json -o d.png")
    assert "gpubn unroll" in call("query d.json x0", 2)
    assert "learn-dynamic" in call("forecast u.json rows.csv", 2)
    assert "only .json" in call(f"learn-dynamic {learn} -o d.bif", 2)
    assert "--time" in call("learn-dynamic rows.csv", 2)
