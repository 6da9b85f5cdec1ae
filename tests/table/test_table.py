"""A Table stands for the rows and the options that it was made of."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, Table


def described(table):
    return table.states, table.continuous, table.to_frame().to_csv(), gpubn.score([], table)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({}, {"continuous": "auto"}),
        ({}, {"continuous": ["age", "grade"]}),
        ({}, {"bins": 7}),
        ({}, {"bins": None, "drop": ["day", "dose"]}),
        ({}, {"bins": {"grade": 2, "dose": [3, 6]}}),
        ({}, {"bin_method": "mdl", "bin_target": "arm"}),
        ({}, {"na_values": [99, 21]}),
        ({}, {"na_values": {"set": "none"}, "missing": "drop"}),
        ({}, {"missing": "em"}),
        ({}, {"missing": "marginal", "seed": 2}),
        ({}, {"max_missing_share": 0.01}),
        ({}, {"weights": "n"}),
        ({}, {"intervention": "set"}),
        ({}, {"as_text": ["grade"]}),
        ({}, {"columns": ["who", "age"]}),
        ({"bins": 3}, {"missing": "drop"}),
        ({"bins": {"age": 3}}, {"continuous": ["dose"]}),
        ({"missing": "em"}, {"missing": "state"}),
        ({"continuous": "auto"}, {"bins": {"dose": 5}}),
        ({"weights": "n", "missing": "drop"}, {"bins": 3}),
        ({"intervention": "set"}, {"drop": ["day"]}),
        ({"na_values": [21, 99]}, {"continuous": "auto"}),
    ],
)
def test_further_options_give_what_they_would_on_the_rows(trial, first, then):
    again = Table(Table(trial, **first), **then)
    assert described(again) == described(Table(trial, **first | then))


@pytest.mark.parametrize(
    "options",
    [
        {"drop": ["who", "n"], "bins": 3, "na_values": {"grade": 99}},
        {"weights": "n", "intervention": "set", "missing": "drop", "continuous": "auto"},
        {"group": "arm", "drop": ["arm"], "missing": "marginal"},
    ],
)
def test_the_same_options_again_change_nothing(trial, options):
    table = Table(trial, **options)
    assert described(Table(table, **options)) == described(table)


def test_a_search_on_a_table_finds_its_numbers(trial):
    rows = trial[["age", "dose"]].dropna()
    found, expected = (gpubn.learn(x, "hc", continuous="auto") for x in (Table(rows), rows))
    assert found.score == expected.score
    assert not any("bins" in note for note in found.notes)


def test_a_stray_word_can_be_made_missing_afterwards(read):
    text = "x\n" + "1\n2\n3\n4\n" * 5 + "refused\n"
    assert Table(read(text), na_values="refused").states == {"x": [1, 2, 3, 4]}


def test_a_table_is_unmoved_by_later_changes_to_its_frame_and_by_pickling(trial):
    table, expected = Table(trial), described(Table(trial, bins=6))
    trial["age"] = 0
    trial.loc[:50, "dose"] = 1.0
    assert described(Table(pickle.loads(pickle.dumps(table)), bins=6)) == expected
    assert described(Table(table, bins=6)) == expected


@pytest.mark.slow
def test_a_table_too_large_to_copy_reads_its_numbers_from_the_source():
    cells = np.random.default_rng(0).integers(0, 1000, (11, 1_000_000), np.int16).T
    table = Table(cells, bins=4)
    numbers = Table(table, columns=[10], continuous=[10]).to_frame()[10]
    np.testing.assert_array_equal(numbers, cells[:, 10])
    cells[0, 10] += 1
    with pytest.raises(GpubnError, match="has changed since the Table was made"):
        Table(table, continuous=[10])


def test_a_network_without_cut_points_takes_a_tables_bins_by_name(trial, tmp_path):
    table = Table(trial[["age", "grade"]], bins=4)
    network = gpubn.fit([("age", "grade")], table)
    network.save(tmp_path / "n.xdsl")
    expected = network.log_probability(trial)
    found = gpubn.load(tmp_path / "n.xdsl").log_probability(table)
    pd.testing.assert_series_equal(found, expected)
