import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.datasets import load_iris
from sklearn.metrics import mutual_info_score

import gpubn
from gpubn import GpubnError, Table

MDL = {"bin_method": "mdl", "bin_target": "y"}


def cuts(table):
    return {variable.name: variable.cuts for variable in table._dataset.variables}


def plain_mdl(x, y):
    """The paper's recursion, in bits."""

    def bits(labels):
        return entropy(np.unique(labels, return_counts=True)[1], base=2)

    def left_after(cut):
        return sum(side.mean() * bits(y[side]) for side in (x <= cut, x > cut))

    middles = [(low + high) / 2 for low, high in pairwise(np.unique(x))]
    if not middles:
        return []
    cut = min(middles, key=lambda cut: round(left_after(cut), 10))
    low, k = x <= cut, len(set(y))
    delta = (
        math.log2(3**k - 2) - k * bits(y) + sum(len(set(y[s])) * bits(y[s]) for s in (low, ~low))
    )
    if bits(y) - left_after(cut) <= (math.log2(len(x) - 1) + delta) / len(x):
        return []
    return [*plain_mdl(x[low], y[low]), cut, *plain_mdl(x[~low], y[~low])]


def measurements(seed, n_rows=240):
    random = np.random.default_rng(seed)
    y = random.integers(4, size=n_rows)
    a = y + random.normal(size=n_rows) * 0.5
    b = np.abs(a - 1.5) + random.normal(size=n_rows) * 0.3
    columns = {"a": a, "b": b, "noise": random.normal(size=n_rows)}
    return pd.DataFrame(columns).round(1).assign(y=y)


def test_mdl_on_iris():
    rows = load_iris(as_frame=True).frame
    found = cuts(Table(rows, bin_method="mdl", bin_target="target"))
    expected = [(5.55, 6.15), (2.95, 3.35), (2.45, 4.75), (0.8, 1.75)]
    assert [found[name] for name in rows.columns[:4]] == expected


@pytest.mark.parametrize("seed", range(3))
def test_mdl_is_the_papers_recursion(seed):
    rows = measurements(seed, 120)
    table = Table(rows, **MDL)
    for name in ("a", "b", "noise"):
        expected = plain_mdl(rows[name].to_numpy(), rows["y"].to_numpy())
        assert cuts(table)[name] == pytest.approx(expected)
        assert (table.to_frame()[name].cat.codes == np.searchsorted(expected, rows[name])).all()
    assert table.states["noise"] == ["any"]


def test_hartemink_is_the_greedy_merge():
    rows = measurements(0)
    names = ["a", "b", "noise"]
    fine = Table(rows, bins=10)
    expected = {name: list(cuts(fine)[name]) for name in names}

    def kept(name, own):
        codes = {x: np.searchsorted(expected[x], rows[x]) for x in names if x != name}
        merged = np.searchsorted(own, rows[name])
        return sum(mutual_info_score(merged, other) for other in [*codes.values(), rows["y"]])

    while pending := [name for name in names if len(expected[name]) > 1]:
        fewer = {x: [[c for c in expected[x] if c != cut] for cut in expected[x]] for x in pending}
        expected |= {x: max(fewer[x], key=lambda own, x=x: kept(x, own)) for x in pending}
    found = cuts(Table(rows, bins=2, bin_method="hartemink"))
    assert {name: list(found[name]) for name in names} == expected


def test_hartemink_finds_a_threshold_that_quantiles_miss():
    x = np.random.default_rng(0).permutation(1000) / 1000
    rows = pd.DataFrame({"x": x, "alarm": x > 0.9})
    assert cuts(Table(rows, bins=2, bin_method="hartemink"))["x"] == pytest.approx([0.9], abs=0.002)
    alone = Table(rows[["x"]], bin_method="hartemink").to_frame()["x"].value_counts()
    assert len(alone) == 4
    assert alone.min() >= 150


@pytest.mark.parametrize("options", [MDL, {"bin_method": "hartemink"}])
def test_order_plays_no_part_and_weights_are_repeated_rows(options):
    rows, times = measurements(1), np.random.default_rng(0).integers(4, size=240)
    repeated = rows.loc[rows.index.repeat(times)]
    expected = cuts(Table(repeated, **options))
    assert cuts(Table(repeated.iloc[::-1, ::-1], **options)) == expected
    assert cuts(Table(rows, weights=times, **options)) == expected


@pytest.mark.parametrize("options", [MDL, {"bin_method": "hartemink"}])
@pytest.mark.parametrize("missing", ["state", "em"])
def test_words_gaps_dates_and_later_rows(options, missing, tmp_path):
    rows = measurements(2)
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((rows["a"] * 10).round(), "D")
    rows["a"] = rows["a"].astype(object)
    rows.loc[:3, "a"], rows.loc[4:9, "a"], rows.loc[10:19, "y"] = "refused", None, None
    rows.loc[20:21, "b"] = np.inf, -np.inf
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    table = Table(path, missing=missing, **options)
    assert cuts(table) == cuts(Table(rows, missing=missing, **options))
    assert len(cuts(table)["day"]) >= 2
    assert (table.to_frame()["a"][:4] == "refused").all()
    assert any(options["bin_method"] in note for note in table.notes)
    network = gpubn.fit([("y", "a"), ("y", "day"), ("y", "b")], table)
    assert network.log_probability(rows).tolist() == network.log_probability(table).tolist()


def test_mdl_under_other_options():
    rows = measurements(0)
    expected = cuts(Table(rows, **MDL))["a"]
    assert cuts(Table(rows, columns=["a"], **MDL)) == {"a": expected}
    assert set(cuts(Table(rows, bins=2, **MDL))["a"]) < set(expected)
    assert cuts(Table(rows, bins={"a": [0.0]}, **MDL))["a"] == (0.0,)
    unlabelled = pd.concat([rows, measurements(1).assign(y=None)])
    assert cuts(Table(unlabelled, **MDL))["a"] == expected
    by_number = cuts(Table(rows, bin_method="mdl", bin_target="a"))
    assert by_number["a"] == cuts(Table(rows, bins=4))["a"]
    assert by_number["b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin_method": "mdl"}, "Name it in bin_target"),
        ({"bin_target": "y"}, "only with bin_method='mdl'"),
        ({"bin_method": "mdl", "bin_target": "z"}, "'z'"),
    ],
)
def test_a_wrong_target_is_named(options, message):
    with pytest.raises(GpubnError, match=message):
        Table(measurements(0), **options)
