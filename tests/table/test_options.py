import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning, Table
from tests.naive import words


def incomplete(names, text, copies=1):
    return words(names, text, copies).replace("?", None)


def rows_of(table):
    return ["".join(map(str, row)) for row in table.to_frame().itertuples(index=False)]


def test_missing_values_are_a_last_state_only_if_asked_and_none_is_a_word():
    frame = pd.DataFrame(
        {"a": ["u", "v", None, np.nan, "u"], "b": ["None", "0", "TRUE", "NA", "?"]}
    )
    assert Table(frame).states == {"a": ["u", "v"], "b": ["0", "None", "TRUE"]}
    assert Table(frame, missing="state").states == {
        "a": ["u", "v", "(missing)"],
        "b": ["0", "None", "TRUE", "(missing)"],
    }
    assert gpubn.counts(frame, ["a"], missing="state").tolist() == [2, 1, 2]


def test_doubts_raise_one_warning_and_routine_steps_none():
    n = np.arange(100)
    frame = pd.DataFrame({"id": [f"p{x}" for x in n], "row": n + 1, "x": n**2 / 7, "c": n % 25})
    with pytest.warns(GpubnWarning) as caught:
        table = Table(frame)
    assert (len(caught), table.columns) == (1, ["x", "c"])
    assert gpubn.counts(table, "x").tolist() == [25] * 4
    assert gpubn.learn(table).notes[:2] == table.notes[:2]
    with warnings.catch_warnings(action="error"):
        assert Table(frame, columns=["x"], bins=5).notes
        assert Table(frame[["x", "c"]].mask(frame[["x", "c"]] < 3).assign(same=1)).notes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [70, 10, 10, 10]),
        ({"bins": {"x": [0, 25]}}, [70, 25, 5]),
        ({"bins": 3, "bin_method": "width"}, [80, 10, 10]),
    ],
)
def test_bins_and_a_value_that_fills_its_own(options, expected):
    frame = pd.DataFrame({"x": np.r_[np.zeros(70), np.arange(1, 31) - 0.5]})
    assert gpubn.counts(Table(frame, **options), "x").tolist() == expected


def test_a_network_keeps_its_cut_points(tmp_path):
    frame = pd.DataFrame({"x": np.arange(100) / 2}).assign(big=lambda rows: rows.x > 20)
    table = Table(frame, bins={"x": [20]}, na_values=[-99])
    gpubn.fit(gpubn.learn(table), table).save(tmp_path / "n.json")
    new = pd.DataFrame({"x": [20, 20.1, 1e9, -99]})
    chances = gpubn.load(tmp_path / "n.json").predict_proba(new, "big")[True]
    assert chances.round(1).tolist() == [0, 1, 1, 0.6]


def test_the_rarest_labels_are_pooled():
    labels = [f"s{x}" for x in range(300)] + [f"s{x}" for x in range(40, 300)] * 11 + [None]
    states = Table(pd.DataFrame({"a": labels}), missing="state").states["a"]
    assert (len(states), states[-2:], "s39" in states) == (255, ["(other)", "(missing)"], False)


def test_labels_that_differ_in_case_get_a_note():
    assert "letter case" in Table(pd.DataFrame({"a": ["Yes", "yes", "no"]})).notes[0]


def test_limits_drop_columns_and_then_rows():
    frame = incomplete("ABCD", "000? 11?? 0??? 1111 000?")
    table = Table(frame, max_missing_share=0.7, max_missing_per_row=1)
    assert (table.columns, list(table.to_frame().index)) == (list("ABC"), [0, 1, 3, 4])
    assert rows_of(Table(frame, missing="drop")) == ["1111"]


def test_marginal_draws_from_the_rows_group_whatever_their_order():
    frame = incomplete("GA", "x0 x0 x0 x1 x? y2 y?", 400)
    table = Table(frame, missing="marginal", group="G")
    counts = gpubn.counts(table, ["G", "A"])
    assert counts[1].tolist() == [0, 0, 800]
    assert counts[0].tolist() == pytest.approx([1500, 500, 0], abs=30)
    assert sorted(rows_of(Table(frame[::-1], missing="marginal", group="G"))) == sorted(
        rows_of(table)
    )


def test_nearest_copies_from_the_closest_complete_row_of_the_group():
    frame = incomplete("GABC", "x00a x11b y11c x11? y00?")
    assert rows_of(Table(frame, missing="nearest", group="G"))[3:] == ["x11b", "y00c"]
    frame, ideal = incomplete("ABCD", "100a 122b 011?"), dict.fromkeys("ABC", "0")
    assert rows_of(Table(frame, missing="nearest"))[2] == "011a"
    frame = incomplete("ABCD", "010a 202b 011?")
    assert rows_of(Table(frame, missing="nearest", reference=ideal))[2] == "011b"


def test_frequencies_equal_repeated_rows_and_survey_weights_state_their_n():
    frame = words("AB", "00 01 10 11").assign(n=[30, 10, 0, 25])
    repeated = frame.loc[frame.index.repeat(frame.n), ["A", "B"]]
    assert gpubn.learn(Table(frame, weights="n")).score == pytest.approx(
        gpubn.learn(repeated).score
    )
    survey = Table(frame, weights="n", weight_kind="survey")
    assert gpubn.counts(survey, "A").tolist() == pytest.approx([3 * 40 / 65, 3 * 25 / 65])
    assert "N is the number of rows, 3" in " ".join(survey.notes)


def test_interventions_by_number_equal_those_by_name():
    frame = words("AB", "00 01 10 11 11", 4)
    scores = {
        gpubn.score([("A", "B")], Table(frame.assign(I=labels * 4), intervention="I"))
        for labels in ([0, 2, 1, 0, 2], [None, "B", "A", "none", "B"])
    }
    assert len(scores) == 1
    assert scores != {gpubn.score([("A", "B")], frame)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colums": ["A"]}, "Did you mean 'columns'"),
        ({"drop": ["Z"]}, "Unknown column 'Z' in drop"),
        ({"missing": "error"}, "Column 'B' has a missing value in row 1"),
        ({"states": {"A": ["0"]}}, "'A'.*'1'"),
        ({"bins": {"A": [2, 1]}}, "numbers that rise"),
        ({"weights": [1, -1]}, "-1 in row 1"),
        ({"drop": ["A", "B"]}, "No column is left"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(GpubnError, match=message):
        Table(incomplete("AB", "00 1?"), **options)
