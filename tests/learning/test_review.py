"""Answers that follow the rules but would mislead get one warning, and sound ones get none."""

import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn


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
    rows, edges = rows.astype("category"), [("x0", "y"), ("copy", "y")]
    # As independent roots, the two differ four times in five, which they never do in the data.
    [doubt] = doubts(gpubn.fit, edges, rows)
    assert int(doubt.partition("about ")[2][:2]) == pytest.approx(80, abs=4)
    assert doubts(gpubn.fit, [*edges, ("x0", "copy")], rows) == []


def test_a_wide_table_gets_no_warning():
    assert doubts(gpubn.learn, coins(30, 40), "tree") == []


@pytest.mark.parametrize(("n_rows", "n_doubts"), [(100, 1), (600, 0)])
def test_too_few_rows_for_the_states_that_occur(n_rows, n_doubts):
    shops = np.random.default_rng(0).integers(0, 30, n_rows).astype(str)
    rows = coins(n_rows, 2).assign(shop="s" + shops.astype(object))
    rows["x0"] = pd.Categorical(rows["x0"], range(200))
    found = doubts(gpubn.learn, rows, "hc")
    assert ["states of 'shop', even" in doubt for doubt in found] == [True] * n_doubts


def test_routine_choices_are_no_warning_and_take_one_line(call):
    rows = coins(300, 12).map("ny".__getitem__).mask(np.eye(300, 12, dtype=bool))
    assert doubts(gpubn.learn, rows, "hc") == []
    [note] = [x for x in gpubn.learn(rows, "hc").notes if x.kind == "missing"]
    assert (note.level.name, set(note.columns)) == ("ROUTINE", set(rows))
    rows.to_csv("rows.csv", index=False)
    for command in ("learn rows.csv --method hc", "fit [x0] rows.csv"):
        call(command)
        [line] = call.notes.splitlines()
        assert "12 columns have missing values" in line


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
