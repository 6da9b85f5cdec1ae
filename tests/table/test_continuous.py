"""Columns that are kept as numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import Table
from gpubn._table import load, load_rows
from tests.table.columns import column, numbers, says


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["level", "age", "dose"]),
        ({"continuous": "auto", "bins": 4}, ["level", "age", "dose"]),
        ({"bins": {"age": 3}}, ["level", "dose"]),
        ({"bin_method": {"age": "width"}}, ["level", "dose"]),
        ({"bins": 4}, []),
        ({"bin_method": "width"}, []),
        ({"continuous": ["likert", "age"]}, ["age", "likert"]),
        ({"scale": {"likert": "linear"}}, ["level", "age", "dose", "likert"]),
    ],
)
def test_measurements_stay_numbers_unless_an_option_covers_them(clinic, options, expected):
    frame = clinic.assign(likert=np.arange(len(clinic)) % 5)
    for data in (frame, Table(frame)):
        table = Table(data, **options)
        assert table.continuous == expected
        assert np.array_equal(table.to_frame()[expected], frame[expected])


def test_labels_cannot_be_continuous(clinic):
    with pytest.raises(gpubn.GpubnError, match="'sex' cannot be continuous"):
        Table(clinic, continuous=["sex"])


def of_every_kind(size=300):
    random = np.random.default_rng(0)
    level = random.uniform(0, 100, size).round(1)
    return pd.DataFrame(
        {
            "skewed": np.where(level < 4, np.nan, random.lognormal(size=size)),
            "single": random.normal(size=size).astype(np.float32),
            "age": random.integers(20, 80, size),
            "score": random.permutation(size) % 50,
            "rare": np.r_[random.permutation(90)[:15], [np.nan] * (size - 15)],
            "dose": random.choice([0.5, 1, 2], size),
            "day": pd.date_range("2020-01-01", periods=size)[random.permutation(size)],
            "cost": [f"${x}" for x in random.integers(5, 900, size)],
            "share": [f"{x}%" for x in level],
            "assay": ["<5" if x < 5 else "trace" if x > 97 else str(x) for x in level],
            "ratio": np.r_[np.inf, random.normal(size=size - 1)],
            "n": random.integers(1, 4, size),
        }
    )


@pytest.mark.parametrize(
    "options", [{}, {"missing": "state"}, {"weights": "n"}, {"missing": "drop", "drop": "rare"}]
)
@pytest.mark.parametrize("is_file", [False, True])
def test_work_that_needs_counts_gets_the_bins_that_could_have_been_asked_for(
    tmp_path, options, is_file
):
    data = of_every_kind()
    if is_file:
        data.to_csv(data := tmp_path / "rows.csv", index=False)
    default, expected = load(data, options), load(data, options | {"bins": 4})
    assert len(default.continuous) >= 7
    for found in (default.binned(), load(default, {"bins": 4})):
        for own, other in zip(found.variables, expected.variables, strict=True):
            assert (replace(own, ordered=False), own.bin_means) == (other, other.bin_means)
        np.testing.assert_array_equal(found.codes, expected.codes)


def test_a_column_that_is_asked_to_stay_a_number_is_never_binned(trial):
    with pytest.raises(gpubn.GpubnError, match="'age'"):
        gpubn.counts(trial, "age", continuous=["age"])
    result = gpubn.learn(trial[["age", "n"]], "hc", continuous=["age"], bins=4, backend="numpy")
    assert gpubn.fit(result, trial, bins=4, backend="numpy").continuous == ["age"]


def test_a_limit_counts_as_its_number_and_a_rare_word_as_missing():
    cells = [*map(str, range(10, 60)), "<5", ">= 70", "90+", "trace", "inf"]
    with pytest.warns(gpubn.GpubnWarning, match="'trace'.*in 3 rows.*missing in 2 rows.*bins="):
        table = column(cells)
    np.testing.assert_array_equal(numbers(table), [*range(10, 60), 5, 70, 90, np.nan, np.nan])
    assert column(cells, scale={"v": "log"}).scales == {"v": "log"}
    later = load_rows(pd.DataFrame({"v": ["<2", "lost", "7"]}), table._dataset.schema)
    np.testing.assert_array_equal(later.numbers_of(0), [2, np.nan, 7])


def test_a_common_word_is_an_answer_of_its_own():
    with pytest.warns(gpubn.GpubnWarning, match="cut into bins.*'never'.*na_values="):
        table = column([*map(str, range(10, 110, 2)), *["never"] * 20])
    assert table.states["v"][4:] == ["never"]


@pytest.mark.parametrize(("last", "words"), [(999.0, "999, far from"), (None, "sum of its")])
def test_a_code_or_a_total_among_floats_is_pointed_out(last, words):
    cells = np.random.default_rng(0).uniform(1, 9, 100)
    with pytest.warns(gpubn.GpubnWarning, match=words):
        column([*cells, last or cells.sum()])


@pytest.mark.parametrize("seed", range(3))
def test_evenly_spread_numbers_from_zero_are_codes_only_if_the_rows_show_it(seed):
    random = np.random.default_rng(seed)
    x, noise = random.permutation(800) % 40, random.normal(size=800)
    for y, expected in [
        (0 * x, True),
        (x / 5, True),
        (np.sin(x / 5) * 3, True),
        (random.normal(size=40)[x], False),
    ]:
        assert ("x" in Table(pd.DataFrame({"x": x, "y": y + noise})).continuous) == expected


def test_a_constant_column_stays_and_an_empty_one_is_named():
    with pytest.warns(gpubn.GpubnWarning, match="'none' was left out: it is empty"):
        table = Table(pd.DataFrame({"same": [2.5] * 30, "none": np.nan}))
    assert table.states == {"same": [2.5]}
    assert says(table, "'same' never varies")


def test_numbers_are_read_as_they_are_written(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("share;price\n1,5%;€2,50\n3%;€4\n-99;€7,25\n10%;€9\n", encoding="utf-8")
    table = gpubn.read_table(path, continuous=["share", "price"], na_values=[-99])
    expected = pd.DataFrame({"share": [1.5, 3, np.nan, 10], "price": [2.5, 4, 7.25, 9]})
    pd.testing.assert_frame_equal(table.to_frame(), expected)
    network = gpubn.fit([("share", "price")], table)
    assert network.log_probability(path).equals(network.log_probability(expected))
    assert network.query("price", {"share": "3%"}).equals(network.query("price", {"share": 3}))


def test_a_long_table_that_counts_from_zero_again_and_again_is_read_as_in_any_other_order():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"hour": np.arange(24_000) % 24, "x": random.normal(size=24_000)})
    rows = pd.concat([rows, rows + np.array([0, 1e-3])], ignore_index=True)
    shuffled = rows.sample(frac=1, random_state=0)
    assert gpubn.Table(rows).continuous == gpubn.Table(shuffled).continuous == ["hour", "x"]
