"""Learning a dynamic network, against tables of lags that pandas makes."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import Constraints, GpubnError, GpubnWarning
from scripts.benchmarks.series import as_columns, process_rows, transition_rows


def learn(rows, **options):
    return gpubn.learn_dynamic(rows, **{"time": "t", "unit": "id"} | options)


def scored(edges, rows, lags):
    table = transition_rows(rows, lags)
    shares = gpubn.score(as_columns(edges), table, "bic", by_node=True, scale="linear")
    return shares.filter(like="@0").sum()


@pytest.fixture(scope="module")
def rows():
    """`b` follows `a` a step later, and `c` follows `b` at once."""
    random, shape = np.random.default_rng(0), (60, 10)
    a = random.integers(2, size=shape)
    b = np.roll(a, 1, axis=1) ^ (random.random(shape) < 0.1)
    c = b ^ (random.random(shape) < 0.1)
    ids, steps = np.indices(shape)
    columns = {"id": ids, "t": steps, "a": a, "b": b, "c": c}
    return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()})


EDGES = {(("a", 1), ("b", 0)), (("b", 0), ("c", 0))}


@pytest.mark.parametrize("kind", ["discrete", "gaussian", "mixed"])
def test_the_search_reaches_the_generating_score(kind):
    edges, rows = process_rows(kind, 5, 2, 60, 12, seed=1)
    found = learn(rows, lags=2, score="bic", scale="linear")
    assert found.score == pytest.approx(scored(found.graph.edges, rows, 2))
    assert found.score >= scored(edges, rows, 2) - 1e-6
    assert {child[1] for _, child in found.graph.edges} == {0}
    assert len(found.graph) == 15


@pytest.mark.parametrize("method", ["hc", "tabu", "anneal", "exact", "k2", "order", "pc"])
def test_each_method_finds_the_lag(rows, method):
    assert set(learn(rows, method=method).graph.edges) >= {(("a", 1), ("b", 0))}


def test_no_lag_spans_two_subjects_or_a_missing_step(rows):
    holed = rows.sample(frac=0.8, random_state=0)
    pairs = transition_rows(holed, 2)
    found = learn(holed, lags=2)
    assert set(found.graph.edges) == EDGES
    counts = pd.crosstab(pairs["a@1"], pairs["b@0"]).to_numpy()
    table = found.cpt("b", counts=True).to_numpy()
    assert table[:, 2].tolist() == counts.sum(axis=1).tolist()
    assert table[:, :2] == pytest.approx((counts + 0.25) / (counts.sum(axis=1)[:, None] + 0.5))


def test_a_row_that_preparation_drops_is_a_missing_step(rows):
    gapped = rows.assign(c=rows["c"].mask(rows["t"] == 4))
    assert learn(gapped, missing="drop").score == learn(rows[rows["t"] != 4]).score


def test_the_order_of_rows_and_the_kind_of_table_do_not_matter(rows, tmp_path):
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    tables = [tmp_path / "rows.csv", gpubn.Table(rows), rows[rows.columns[::-1]]]
    assert [learn(table).score for table in tables] == [learn(rows).score] * 3


def test_subjects_and_times_may_be_the_index(rows):
    indexed, plain = rows[::-1].set_index(["id", "t"]), learn(rows)
    found = learn(indexed)
    pd.testing.assert_frame_equal(
        found.forecast_proba(indexed, "b"), plain.forecast_proba(rows, "b")
    )


def test_slices_share_their_bins_and_states(rows):
    drifting = rows.assign(x=rows["t"] + np.linspace(0, 0.5, len(rows)), last=rows["t"] == 9)
    states, whole = learn(drifting, bins=4).unroll(3).states, gpubn.Table(drifting, bins=4).states
    assert all(states[name, step] == whole[name] for name in ("x", "last") for step in range(3))


@pytest.mark.parametrize(
    "written",
    [
        lambda t: t * 0.1 + 7,
        lambda t: 2000 + 5 * t,
        lambda t: pd.Timestamp("2024-03-25") + pd.to_timedelta(t, "D"),
        lambda t: pd.date_range("2024-03-25", periods=10, tz="Europe/Vilnius")[t],
        lambda t: pd.date_range("2023-11-30", periods=10, freq="ME")[t].strftime("%d/%m/%Y"),
        lambda t: pd.date_range("2019-01-01", periods=10, freq="YS")[t],
        lambda t: pd.period_range("2020Q3", periods=10, freq="Q")[t],
        lambda t: pd.to_timedelta(t, "h"),
        lambda t: "week " + (t + 5).astype(str),
        lambda t: "day " + (t - 3).astype(str),
        lambda t: "day " + (t - 20).astype(str),
        lambda t: "V-" + t.astype(str),
        lambda t: pd.Categorical.from_codes(t, list("qwertyuiop"), ordered=True),
    ],
)
def test_times_in_any_notation(rows, written, tmp_path):
    holed = rows[(rows["t"] != 4) | (rows["id"] % 2 == 0)].sample(frac=1, random_state=0)
    dated, plain = holed.assign(t=written(holed["t"])), learn(holed, method="hc")
    learn(dated, method="hc").save(tmp_path / "dated.json")
    found = gpubn.load(tmp_path / "dated.json")
    assert found.score == plain.score
    pd.testing.assert_frame_equal(
        found.forecast_proba(dated, "b"), plain.forecast_proba(holed, "b")
    )


def test_a_step_of_milliseconds_is_exact(rows):
    stamps = pd.Timestamp("2024-03-25") + pd.to_timedelta(10 * rows["t"], "ms")
    assert "One step of 't' is 0.01 seconds." in learn(rows.assign(t=stamps), method="hc").notes


def test_irregular_visits_are_numbered_only_when_asked(rows):
    days = rows["t"] * 100 + np.random.default_rng(0).integers(60, size=len(rows))
    with pytest.raises(GpubnError, match=r"not evenly spaced.*step='visit'"):
        learn(rows.assign(t=days))
    assert learn(rows.assign(t=days), step="visit").score == learn(rows).score


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: pd.concat([x, x.iloc[[37]]]), {}, "id 3 has t 7 twice"),
        (lambda x: x, {"unit": None}, "repeated.*unit="),
        (lambda x: x.assign(t=x["t"].mask(x.index == 5)), {}, "'t'.* missing in row 5"),
        (lambda x: x.assign(t=np.array(list("qwertyuiop"))[x["t"]]), {}, "no order of time"),
        (lambda x: x, {"lags": 10}, "No subject has 11 successive steps"),
        (lambda x: x, {"lags": 10**12}, "No subject has"),
        (lambda x: x, {"lags": 0}, "lags must be"),
        (lambda x: x, {"time": "tt"}, "Unknown column 'tt'"),
        (lambda x: x, {"time": None}, "time="),
        (lambda x: x, {"unit": "t"}, "both time and unit"),
        (lambda x: x, {"step": "daily"}, "step must be"),
        (lambda x: x, {"constraints": Constraints([("a", "b[t-1]")])}, "ends in the past"),
        (lambda x: x, {"constraints": Constraints([(("a", 2), "b")])}, "from 0 to lags"),
    ],
)
def test_mistakes_are_named(rows, change, options, message):
    with pytest.raises(GpubnError, match=message):
        learn(change(rows), **options)


def test_tiers_order_each_step_and_leave_the_past_free(rows):
    found = learn(rows, lags=2, constraints=Constraints(tiers=[["c"], ["a", "b"]]))
    assert {(("c", 0), ("b", 0)), (("a", 1), ("c", 0))} <= set(found.graph.edges)
    unrolled = found.unroll(3).graph
    assert all(unrolled.has_edge(("c", step), ("b", step)) for step in range(3))


def test_constraints_name_lags(rows):
    known = Constraints(required=[("c[t-1]", "a")], forbidden=[("a", "b")])
    edges = set(learn(rows, constraints=known).graph.edges)
    assert (("c", 1), ("a", 0)) in edges
    assert not {(("a", 0), ("b", 0)), (("a", 1), ("b", 0))} & edges
    urged = learn(rows, edge_priors={(("c", 1), "a"): 1 - 1e-9})
    assert urged.graph.has_edge(("c", 1), ("a", 0))


def test_the_first_step_has_its_own_distribution(rows):
    started = rows.assign(a=rows["a"].where(rows["t"] > 0, 1))
    network = learn(started).unroll(2)
    assert network.query(("a", 0))[1] > 0.98
    assert network.query(("a", 1))[1] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("options", [{}, {"bins": 4}, {"scale": "rank"}], ids=str)
def test_a_static_column_stays_what_it_was(rows, options):
    ages = np.random.default_rng(0).uniform(20, 80, 60)[rows["id"]]
    found = learn(rows.assign(age=ages), lags=2, method="hc", **options)
    assert list(found.graph.pred["age", 0]) == [("age", 1)]
    drawn = found.sample(20, 5, numbers=True)
    assert drawn.groupby("id")["age"].nunique().tolist() == [1] * 20
    assert drawn["age"].nunique() > 10


def test_em_looks_through_missing_values(rows):
    is_lost = np.random.default_rng(0).random((len(rows), 3)) < 0.15
    gapped = rows.assign(**rows[["a", "b", "c"]].mask(is_lost))
    found = learn(gapped, missing="em", method="hc")
    assert set(found.graph.edges) == EDGES
    assert np.diagonal(found.cpt("b")) == pytest.approx([0.9, 0.9], abs=0.05)


def test_a_time_limit_is_reported(rows):
    with pytest.warns(GpubnWarning, match="time limit"):
        learn(rows, time_limit=0)


def test_the_bootstrap_finds_the_lagged_edges(rows):
    found = gpubn.bootstrap(rows, 10, time="t", unit="id", method="hc")
    assert set(found.consensus(0.9).edges) == EDGES
    assert {child[1] for child in found.edges["child"]} == {0}
    same = gpubn.bootstrap(rows[::-1], 10, time="t", cluster="id", method="hc")
    pd.testing.assert_frame_equal(found.edges, same.edges)


def test_the_bootstrap_draws_whole_subjects():
    """One subject in twelve has the dependence, and so do the resamples that hold it."""
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, 12, 20))
    frames = [pd.DataFrame({"id": x, "t": range(20), "a": a[x], "b": b[x]}) for x in range(11)]
    long = random.integers(2, size=400)
    frames.append(pd.DataFrame({"id": 11, "t": range(400), "a": long, "b": np.roll(long, 1)}))
    edges = gpubn.bootstrap(pd.concat(frames), 100, time="t", unit="id", method="hc").edges
    strength = edges.set_index(["parent", "child"])["strength"].to_dict()[("a", 1), ("b", 0)]
    assert strength == pytest.approx(1 - (11 / 12) ** 12, abs=0.12)
