"""Regressions on a long table rest on all its rows, whether those are in memory or in blocks."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gpubn
from gpubn._regression.rows import RowsInBlocks
from gpubn._regression.splines import bends, knots_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from tests.blocks.support import in_blocks, never_gathered, stored

N = 90_000
EDGES = [("x", "y"), ("kind", "y"), ("x", "u"), ("x", "ill"), ("kind", "ill"), ("u", "cost")]


def mixed(n=N):
    random = np.random.default_rng(0)
    x, *noise = random.normal(size=(5, n))
    kind = random.choice(3, n, p=[0.5, 0.3, 0.2])
    u = x + np.sin(2 * x) + noise[1]
    return pd.DataFrame(
        {
            "x": x,
            "kind": np.array(["a", "b", "c"])[kind],
            "y": (kind - 1) * x + (1 + kind) * noise[0],
            "u": u,
            "ill": np.where(x + kind + random.logistic(size=n) > 1, "yes", "no"),
            "cost": np.exp(u / 2 + noise[2]),
            "grade": np.digitize(u + 2 * noise[3], [-2, -1, 0, 1, 2]),
        }
    )


def shares(edges, rows, score="loglik", **options):
    options = {"weights": "w"} | options if "w" in rows else options
    local = options.pop("local", "auto")
    with never_gathered():
        table = in_blocks(rows, 25_000, **options)
        return gpubn.score(edges, table, score, by_node=True, local=local)


def design(rows, *names):
    return sm.add_constant(pd.get_dummies(rows[[*names]], drop_first=True, dtype=float))


@pytest.mark.parametrize(
    ("local", "options"),
    [
        pytest.param("auto", {}, marks=pytest.mark.slow),
        ("auto", {"weights": "w", "intervention": "set"}),
        ("conditional", {}),
        pytest.param("additive", {}, marks=pytest.mark.slow),
    ],
)
def test_blocks_and_the_order_of_rows_change_neither_graph_nor_score(local, options):
    rows = mixed()
    if options:
        rows["w"], rows["set"] = np.arange(N) % 3 / 2, np.where(np.arange(N) % 9, None, "y")
    method = "auto" if local == "auto" else "hc"
    whole = gpubn.learn(rows, method, local=local, threads=1, **options)
    with never_gathered():
        table = in_blocks(rows.sample(frac=1, random_state=0), 20_000, **options)
        found = gpubn.learn(table, method, local=local, threads=2)
    assert [*found.graph.edges] == [*whole.graph.edges]
    assert found.score == pytest.approx(whole.score, rel=1e-10)
    assert found.notes == whole.notes
    if local == "auto":
        assert {*map(frozenset, found.graph.edges)} >= {*map(frozenset, [*EDGES, ("u", "grade")])}


def test_a_short_table_in_blocks_is_not_gathered_either():
    rows = mixed(2000)
    pd.testing.assert_series_equal(
        shares(EDGES, rows), gpubn.score(EDGES, rows, "loglik", by_node=True)
    )


def test_the_named_forms_have_the_likelihoods_of_all_rows():
    rows = mixed()
    found = shares(EDGES, rows, local="additive")
    assert found["y"] == pytest.approx(
        sm.OLS(rows["y"], design(rows, "x", "kind")).fit().llf, abs=1e-6
    )
    logit = sm.Logit(rows["ill"] == "yes", design(rows, "x", "kind")).fit(disp=0)
    assert found["ill"] == pytest.approx(logit.llf, abs=1e-4)
    apart = sum(sm.OLS(own["y"], design(own, "x")).fit().llf for _, own in rows.groupby("kind"))
    assert shares(EDGES[:2], rows, local="conditional")["y"] == pytest.approx(apart, abs=1e-6)


def test_weights_count_as_repeats_and_set_cells_do_not_count():
    rows = mixed()[["x", "u", "cost"]].assign(w=np.arange(N) % 3)
    rows["set"] = np.where(np.arange(N) % 5, None, "cost")
    found = shares(EDGES[-1:], rows, intervention="set")["cost"]
    free = rows.loc[rows.index.repeat(rows["w"] * rows["set"].isna())]
    logs = np.log(free["cost"])
    assert found == pytest.approx(sm.OLS(logs, design(free, "u")).fit().llf - logs.sum(), abs=1e-5)


def test_bge_is_that_of_the_table_in_memory():
    rows = mixed()[["x", "u", "y"]]
    whole = gpubn.score([("x", "u")], rows, "bge")
    assert shares([("x", "u")], rows, "bge").sum() == pytest.approx(whole, rel=1e-12)


def test_a_state_that_the_sample_lacks_is_fitted():
    rows = mixed(200_000)[["x", "kind"]]
    seen = load(rows, {}).sample().numbers[0]
    rows.loc[rows.index[~rows["x"].isin(seen)][:3], "kind"] = "d"
    theirs = sm.MNLogit(rows["kind"].factorize()[0], design(rows, "x")).fit(disp=0).llf
    assert shares([("x", "kind")], rows, local="additive")["kind"] == pytest.approx(
        theirs, abs=0.01
    )


def test_a_column_that_is_all_but_constant_keeps_its_digits():
    rows = mixed(200_000)[["x"]].assign(rare=0.0)
    rows.loc[7, "rare"] = 1e-9
    found = shares([("x", "rare")], rows, local="additive", continuous=["x", "rare"])["rare"]
    assert found == pytest.approx(sm.OLS(rows["rare"], design(rows, "x")).fit().llf, rel=1e-10)


def curve_gain(rows):
    """What the score of y gains from x beyond a line, and what the bends would by themselves."""
    knots = knots_of(load(rows, {}).sample().numbers[0], rounded=False)
    line = design(rows, "x")
    straight, bent = (
        sm.OLS(rows["y"], x).fit().llf
        for x in (line, np.c_[line, bends(rows["x"].values, knots).T])
    )
    cost = 0.005 * len(rows) + 2 * math.log(len(rows))
    return shares([("x", "y")], rows, scale="linear")["y"] - straight, bent - straight - cost


def test_a_curve_that_barely_pays_is_found_with_its_gain_on_all_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 300_000))
    found, expected = curve_gain(pd.DataFrame({"x": x, "y": x + 0.075 * x**2 + noise}))
    assert 0 < expected < 300
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_curve_in_rows_that_the_sample_lacks_is_found(monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, N))
    rows = pd.DataFrame({"x": x, "y": noise})
    sample = load(rows, {}).sample()
    monkeypatch.setattr(type(sample), "sample", lambda *_, **__: sample)
    rows.loc[:9] = np.column_stack([[-40, 40] * 5, [40] * 10]) + noise[:10, None]
    monkeypatch.setattr("gpubn._scoring.regressed.costs.are_reversed_lines", lambda *_: False)
    found, expected = curve_gain(rows)
    assert found == pytest.approx(expected, abs=1e-5) != 0


def test_only_the_bends_that_may_pay_are_summed(monkeypatch):
    cells = np.random.default_rng(0).normal(size=(N, 12)).cumsum(axis=1)
    cells[:, -1] += cells[:, 0] ** 2
    widths, products = [], RowsInBlocks.products

    def spy(rows, own):
        widths.extend([own.n_columns] * (rows.total == N))
        return products(rows, own)

    monkeypatch.setattr(RowsInBlocks, "products", spy)
    gpubn.learn(cells[:, :-1])
    assert widths == [12]
    gpubn.score([(0, 11), (10, 11), (3, 4)], cells, scale="linear")
    assert widths[1:] == [13, 21]


def test_the_complete_rows_of_some_columns_stay_in_blocks():
    rows = mixed(3000)
    rows.loc[:1499, "y"] = np.nan
    whole = PackedTable(load(rows, {}))
    chosen = [whole.dataset.index.position(x) for x in ("y", "kind")]
    with never_gathered():
        table = PackedTable(stored(whole.dataset, 500))
        part = table.subset(chosen, table.masks.observed[chosen])
        assert not part.is_held
    expected = whole.subset(chosen, whole.masks.observed[chosen])
    np.testing.assert_array_equal(part.numbers, expected.numbers)
