"""Answers that follow the rules but would mislead get one warning, and sound ones get none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import gpubn
from gpubn._learning import review


def doubts(call, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments, **options)
    return [str(each.message) for each in caught if each.category is gpubn.GpubnWarning]


def coins(n_rows, n_columns, n_states=2):
    cells = np.random.default_rng(0).integers(0, n_states, (n_rows, n_columns))
    return pd.DataFrame(cells).add_prefix("x")


@pytest.mark.parametrize("score", ["bic", "bdeu", "k2"])
def test_a_sound_study_gets_no_warning(asia, score):
    assert doubts(lambda: gpubn.fit(gpubn.learn(asia, "hc", score=score), asia)) == []


@pytest.mark.parametrize("missing", ["state", "em"])
def test_a_table_that_rests_on_no_rows(missing):
    rows = coins(200, 12).astype(float)
    rows.iloc[:5, 3] = None
    table = gpubn.Table(rows, missing=missing)
    [doubt] = doubts(gpubn.fit, [(name, "x0") for name in rows.columns[1:]], table)
    assert "'x0' rests on no rows" in doubt
    assert doubts(gpubn.fit, [(name, "x0") for name in rows.columns[1:6]], table) == []


def test_unseen_combinations_count_by_their_probability_and_not_by_their_number():
    rows = coins(400, 1, n_states=5).assign(copy=lambda rows: rows["x0"], y=[0, 1] * 200)
    edges = [("x0", "y"), ("copy", "y")]
    # As independent roots, the two differ four times in five, which they never do in the data.
    [doubt] = doubts(gpubn.fit, edges, rows)
    assert int(doubt.partition("about ")[2][:2]) == pytest.approx(80, abs=4)
    assert doubts(gpubn.fit, [*edges, ("x0", "copy")], rows) == []


def with_missing(a, b):
    rows = coins(600, 2).set_axis(["a", "b"], axis=1).astype(float)
    return rows.assign(a=rows["a"].mask(a), b=rows["b"].mask(b))


FIRST_THIRD = np.arange(600) < 200


@pytest.mark.parametrize(
    "lost", [FIRST_THIRD, np.roll(FIRST_THIRD, 30), ~FIRST_THIRD], ids=["same", "most", "opposite"]
)
def test_an_edge_that_only_missing_values_explain(lost):
    rows = with_missing(FIRST_THIRD, lost)
    table = gpubn.Table(rows)
    [doubt] = doubts(gpubn.learn, table, "hc")
    assert all(word in doubt for word in ("'a'", "'b'", "missing='em'"))
    note = gpubn.learn(table, "hc").notes[-1]
    assert (note, note.kind, note.level.name) == (doubt, "missing_together", "DOUBT")
    assert set(note.columns) == {"a", "b"}
    assert doubts(gpubn.learn, table, "hc", constraints=gpubn.Constraints([("a", "b")])) == []


def test_columns_that_are_missing_together_can_still_depend_on_each_other():
    rows = with_missing(FIRST_THIRD, FIRST_THIRD)
    rows.loc[400:, "b"] = rows.loc[400:, "a"]
    assert doubts(gpubn.learn, gpubn.Table(rows), "hc") == []


def test_values_are_tested_given_the_other_parents():
    rows = with_missing(FIRST_THIRD, FIRST_THIRD)
    rows["c"] = np.random.default_rng(1).integers(0, 2, 600)
    rows["b"] = (rows["a"] + rows["c"]) % 2
    dataset = gpubn.Table(rows)._dataset
    with pytest.warns(gpubn.GpubnWarning):
        [note] = review.review_graph([("a", "b")], dataset, None, "auto")
    assert (note.kind, note.columns) == ("missing_together", ("a", "b"))
    assert review.review_graph([("a", "b"), ("c", "b")], dataset, None, "auto") == []


def test_the_p_value_is_scipys_without_the_empty_lines():
    counts = np.array([[9.0, 0, 4], [0, 0, 0], [3, 0, 8], [5, 0, 5]])
    expected = chi2_contingency([[9, 4], [3, 8], [5, 5]]).pvalue
    assert review._p_value(counts[None]) == pytest.approx(expected)


def test_too_few_rows_for_the_columns_unless_they_are_counted_ones():
    rows = coins(30, 40)
    [doubt] = doubts(gpubn.learn, rows, "tree")
    assert all(word in doubt for word in ("30 for 40", "columns="))
    assert doubts(gpubn.learn, rows, "tree", weights=[50] * 30) == []


@pytest.mark.parametrize(("n_rows", "n_doubts"), [(100, 1), (600, 1), (6000, 0)])
def test_too_few_rows_for_the_states(n_rows, n_doubts):
    shops = np.random.default_rng(0).integers(0, 60, n_rows).astype(str)
    rows = pd.DataFrame({"shop": "s" + shops.astype(object), "town": "t" + shops.astype(object)})
    found = doubts(gpubn.learn, rows, "hc")
    assert ["states of 'shop', 'town'" in doubt for doubt in found] == [True] * n_doubts
    assert gpubn.learn(rows, "hc").graph.size() == 1 - n_doubts


def test_an_identifier_is_doubted_only_once():
    rows = coins(400, 2).assign(patient_id=[f"p{row // 4}" for row in range(400)])
    [doubt] = doubts(gpubn.learn, rows, "hc")
    assert "identifier" in doubt


def test_whole_weights_of_thousands_unless_they_count_every_combination():
    rows = coins(300, 6).assign(w=np.arange(300) + 20_000)
    [doubt] = doubts(gpubn.Table, rows, weights="w")
    assert "weight_kind='survey'" in doubt
    assert doubts(gpubn.Table, rows, weights="w", weight_kind="frequency") == []
    counted = rows.groupby(["x0", "x1", "x2"], as_index=False)["w"].sum()
    assert doubts(gpubn.Table, counted, weights="w") == []


@pytest.mark.parametrize("call", [gpubn.learn, gpubn.candidates, gpubn.bootstrap])
def test_tiers_that_constrain_nothing(call):
    def doubts_about(tiers):
        options = {"n_resamples": 2} if call is gpubn.bootstrap else {}
        return doubts(call, coins(50, 3), constraints=gpubn.Constraints(tiers=tiers), **options)

    for tiers in ([["x0", "x1"]], [[], ["x0", "x1"]]):
        [doubt] = doubts_about(tiers)
        assert "constrain nothing" in doubt
    assert doubts_about([["x0"], ["x1"]]) == []


def test_a_bootstrap_and_a_report_doubt_such_an_edge_once(tmp_path):
    table = gpubn.Table(with_missing(FIRST_THIRD, FIRST_THIRD))
    [doubt] = doubts(gpubn.bootstrap, table, 3, method="hc")
    assert "missing together" in doubt
    [doubt] = doubts(gpubn.report, table, tmp_path / "r.html", method="hc", n_resamples=3)
    assert (tmp_path / "r.html").read_text().count("missing together") == 1
