import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import gpubn

RANDOM, N = np.random.default_rng(0), 4000
FRAME = pd.DataFrame(
    {
        "income": RANDOM.lognormal(10, 1, N).round(2),
        "hours": np.where(RANDOM.random(N) < 0.2, 40, RANDOM.integers(5, 90, N)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(900, size=N), "D"),
        "wait": pd.to_timedelta(RANDOM.integers(9000, size=N), "s"),
        "dose": np.where(RANDOM.random(N) < 0.1, np.nan, RANDOM.normal(size=N)),
        "grade": RANDOM.choice([1, 2, np.nan], N),
    }
)


@pytest.fixture(scope="module")
def network():
    return gpubn.fit([("hours", "income")], FRAME, bins=4, missing="state")


def test_numbers_lie_in_the_bins_that_the_same_seed_draws(network):
    numbers, bins = network.sample(3000, numbers=True, seed=4), network.sample(3000, seed=4)
    assert network.log_probability(numbers).equals(network.log_probability(bins))
    cuts = [-np.inf, *network._variables[0].cuts, np.inf]
    assert (pd.cut(numbers["income"], cuts, labels=False) == bins["income"].cat.codes).all()
    for name in ("dose", "grade"):
        assert numbers[name].isna().equals(bins[name] == "(missing)")


def test_each_column_has_its_own_type_digits_and_distribution(network):
    rows = network.sample(100_000, numbers=True)
    assert [dtype.kind for dtype in rows.dtypes] == list("fiMmfO")
    assert rows["income"].equals(rows["income"].round(2))
    assert rows["day"].equals(rows["day"].dt.normalize())
    assert rows["income"].mean() == pytest.approx(FRAME["income"].mean(), rel=0.015)
    for name in ("income", "hours", "day", "wait", "dose"):
        own, real = rows[name].dropna(), FRAME[name].dropna()
        assert real.min() <= own.min() < own.max() <= real.max()
        assert ks_2samp(own.to_numpy(), real.to_numpy()).statistic < 0.02


def test_bins_that_are_chosen_for_a_target_keep_their_numbers():
    frame = FRAME[["income"]].assign(rich=FRAME["income"] > 60_000)
    network = gpubn.fit([("income", "rich")], frame, bin_method="mdl", bin_target="rich")
    means = network.sample(100_000, numbers=True).groupby("rich")["income"].mean()
    assert list(means) == pytest.approx(list(frame.groupby("rich")["income"].mean()), rel=0.02)


def test_weights_count_as_repeated_rows():
    frame = FRAME[["income"]].assign(n=np.where(FRAME["income"] % 7 < 2, 5, 1))
    weighted = gpubn.fit([], frame, weights="n", bins=4).sample(50, numbers=True)
    repeated = gpubn.fit([], frame.loc[frame.index.repeat(frame["n"]), ["income"]], bins=4)
    pd.testing.assert_frame_equal(weighted, repeated.sample(50, numbers=True))


def test_words_empty_bins_and_infinities():
    cells = [*map(str, range(100, 400, 2)), *["refused"] * 30]
    frame = pd.DataFrame({"a": cells, "b": [np.inf, *np.arange(179) / 8]})
    network = gpubn.fit([], frame, bins={"a": 3, "b": [-9, -5, 3]}, prior="k2")
    rows, bins = network.sample(3000, numbers=True), network.sample(3000)
    assert (rows["a"] == "refused").equals(bins["a"] == "refused")
    assert set(bins["b"].cat.codes) == {0, 1, 2, 3}
    assert np.isfinite(rows["b"]).all()
    assert network.log_probability(rows).equals(network.log_probability(bins))


def test_json_keeps_the_numbers_and_other_files_say_that_they_do_not(network, tmp_path):
    network.save(path := tmp_path / "net.json")
    assert gpubn.load(path).sample(99, numbers=True).equals(network.sample(99, numbers=True))
    document = json.loads(path.read_text())
    del document["variables"][0]["bin_means"]
    path.write_text(json.dumps(document))
    with pytest.warns(gpubn.GpubnWarning, match="guessed from the cut points"):
        rows = gpubn.load(path).sample(99, numbers=True)
    assert network.log_probability(rows).equals(network.log_probability(network.sample(99)))
    network.save(path := tmp_path / "net.xmlbif")
    with pytest.warns(gpubn.GpubnWarning, match="stay labels"):
        gpubn.load(path).sample(9, numbers=True)


def test_continuous_days_and_counts_come_back_whole():
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=50), "n": range(0, 500, 10)})
    drawn = gpubn.fit([], rows, continuous=["day", "n"]).sample(500, numbers=True)
    assert (drawn["day"] == drawn["day"].dt.normalize()).all()
    assert drawn["n"].dtype == np.int64
    assert drawn["n"].mean() == pytest.approx(rows["n"].mean(), abs=20)
