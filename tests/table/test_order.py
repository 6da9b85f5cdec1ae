"""The options `scale` and `ordinal`, and later numbers that have no state."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning, Table
from gpubn._table import encode_value, level_at, load, load_rows
from tests.table.columns import cells, column

GRADES = ["low", "medium", "high"]


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    cause = random.normal(size=400)
    grade = np.digitize(cause + random.normal(0, 0.5, 400), [-0.5, 0.5])
    dose = np.array([0.5, 1, 2])[np.digitize(cause + random.normal(0, 0.5, 400), [-0.5, 0.5])]
    cost = np.exp(cause + random.normal(size=400))
    return pd.DataFrame(
        {"cause": cause, "cost": cost, "dose": dose, "grade": np.array(GRADES)[grade]}
    )


def test_a_table_says_its_scales_and_keeps_those_that_were_asked_for(rows):
    assert Table(rows).scales == {"cause": "linear", "cost": "log"}
    assert Table(rows, scale="rank").scales == {"cause": "rank", "cost": "rank"}
    asked = Table(rows, scale={"cost": "linear"}, ordinal=False)
    for table in (asked, Table(asked, drop="grade"), Table(asked, missing="drop")):
        assert (table.scales, table.ordinal) == ({"cause": "linear", "cost": "linear"}, [])
    assert Table(asked, drop="cost").scales == {"cause": "linear"}


def test_numbers_and_ordered_categoricals_are_ordinal_and_other_labels_are_not(rows, tmp_path):
    assert Table(rows).ordinal == ["dose"]
    assert Table(rows, bins=4).ordinal == []
    assert Table(rows.astype({"grade": pd.CategoricalDtype(GRADES)})).ordinal == ["dose"]
    ordered = rows.astype({"grade": pd.CategoricalDtype(GRADES, ordered=True)})
    ordered.to_parquet(path := tmp_path / "rows.parquet")
    enum = pl.from_pandas(rows).cast({"grade": pl.Enum(GRADES)})
    for data in (ordered, pa.table(ordered), path, enum, Table(ordered).to_frame()):
        assert Table(data).ordinal == ["dose", "grade"]


def test_the_order_of_words_must_be_given(rows):
    for data in (rows, rows.astype({"grade": "category"})):
        with pytest.raises(GpubnError, match=r"'grade'.*nothing shows the order.*states="):
            Table(data, ordinal="grade")
    listed = Table(rows, ordinal="grade", states={"grade": GRADES})
    declared = Table(rows.astype({"grade": pd.CategoricalDtype(GRADES)}), ordinal="grade")
    for table in (listed, declared):
        assert (table.ordinal, table.states["grade"]) == (["grade"], GRADES)


@pytest.mark.parametrize(
    "labels",
    [
        ["<18", "18-24", "25-64", "65+"],
        ["stage 1", "stage 2", "stage 10"],
        ["<$5,000", "$5,000-$20,000", ">$20,000"],
        ["-2", "-1", "0", "1", "2+"],
        list(range(100, 160, 2)),
    ],
)
def test_numbers_in_labels_show_their_order(labels):
    given = [*labels[::-1], None] * 6
    table = column(given, ordinal="v", missing="state")
    assert (table.states["v"], table.ordinal, cells(table)["v"]) == (labels, ["v"], given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "sqrt"}, "linear.*log.*rank"),
        ({"scale": {"cots": "log"}}, "'cots'.*scale"),
        ({"scale": {"grade": "log"}}, "'grade' cannot be continuous"),
        ({"scale": {"cost": "log"}, "bins": {"cost": 3}}, "in scale, and also in bins"),
        ({"ordinal": ["dsoe"]}, "'dsoe'.*ordinal"),
        ({"ordinal": True}, "False for none"),
        ({"ordinal": {"grade": GRADES}}, "goes in states="),
        ({"ordinal": "cost"}, "too many to be ordinal"),
        ({"ordinal": "dose", "continuous": "dose"}, "both continuous and ordinal"),
    ],
)
def test_options_that_cannot_be_met(rows, options, message):
    with pytest.raises(GpubnError, match=message):
        Table(rows, **options)


def test_the_options_override_what_a_result_recorded(rows):
    result = gpubn.learn(rows, "hc", ordinal=False, backend="numpy")
    again = load(rows, {"ordinal": "dose", "scale": {"cost": "rank"}}, like=result._schema)
    table = Table.of(again)
    assert (table.ordinal, table.scales["cost"]) == (["dose"], "rank")
    assert Table.of(load(rows, like=result._schema)).ordinal == []


def test_a_later_number_lies_between_or_beyond_the_states(rows):
    schema = load(rows[["dose"]], {"ordinal": "dose", "scale": "linear"}).scaled().schema
    doses, (variable,) = [1.0, 0.6, 1.75, 3.0, 0.25], schema.variables
    later = load_rows(pd.DataFrame({"dose": doses}), schema)
    assert later.codes[0].tolist() == [1, 0, 2, 2, 0]
    codes = later.values(between=True)[0]
    assert codes.tolist() == pytest.approx([1, 0.2, 1.75, 3, -0.5])
    assert level_at(variable, codes).tolist() == pytest.approx(doses)
    assert later.take(slice(2, 4)).values(between=True).tolist() == [[1.75, 3]]
    assert [encode_value(variable, x, between=True) for x in doses] == codes.tolist()


@pytest.mark.parametrize(
    ("states", "new"),
    [
        ([0, 1, 2], 3),
        (["$5", "$10", "$20"], "$18"),
        (["2020-01-01", "2020-02-01", "2020-03-01"], "2020-02-25"),
    ],
)
def test_a_table_of_probabilities_takes_the_nearest_state(states, new):
    first = pd.DataFrame({"x": states * 20, "y": ["a", "a", "b"] * 20})
    network = gpubn.fit([("x", "y")], first, local="conditional", backend="numpy")
    with warnings.catch_warnings(action="error"):
        assert network.predict(pd.DataFrame({"x": [new]}), "y").tolist() == ["b"]
        assert network.query("y", {"x": new}).equals(network.query("y", {"x": states[-1]}))


def test_a_far_number_is_doubted_and_labels_take_no_new_one():
    first, later = pd.DataFrame({"x": [1, 2, 3] * 9}), pd.DataFrame({"x": [99]})
    with pytest.warns(GpubnWarning, match="99, far beyond.*na_values"):
        load_rows(later, load(first).schema)
    labels = [
        load(first.astype("category")),
        load(first, {"bins": 4}),
        load(first, {"as_text": "x"}),
    ]
    for dataset in labels:
        with pytest.raises(GpubnError, match="not one of its states"):
            load_rows(later, dataset.schema)


@pytest.mark.parametrize("first", [[False, True], [0, 1], ["FALSE", "TRUE"]])
@pytest.mark.parametrize(
    "later", [[True, False], [1, 0], [1.0, 0.0], ["1", "0"], ["True", "false"]]
)
def test_true_is_one(first, later):
    schema = load(pd.DataFrame({"x": first})).schema
    assert load_rows(pd.DataFrame({"x": later}), schema).codes.tolist() == [[1, 0]]
    assert encode_value(schema.variables[0], later[0]) == 1


def test_a_misspelt_name_in_states_is_no_hidden_variable(rows):
    with pytest.raises(GpubnError, match="'grde'"):
        Table(rows, states={"grde": GRADES})
