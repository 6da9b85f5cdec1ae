"""A column's cells, and nothing else, decide whether it is a measurement."""

import numpy as np
import pandas as pd
import pytest

from gpubn import GpubnWarning, Table
from tests.table.columns import cells, codes, column, column_file, kinds, numbers

WEEKS = pd.date_range("2021-01-04", periods=120, freq="7D")


def test_a_few_dates_or_sums_that_mostly_differ_are_measurements():
    assert numbers(column(WEEKS[:12])) == WEEKS[:12].tolist()
    assert numbers(column(f"${100 * x}" for x in range(12))) == list(range(0, 1200, 100))
    assert len(column(WEEKS[:6].repeat(5)).states["v"]) == 6


def test_many_numbers_as_text_are_a_measurement_and_a_few_are_not():
    many, few = [f"{x / 10:.2f}" for x in range(40)], [f"1.{x}" for x in range(8)]
    assert numbers(Table(pd.DataFrame({"v": many}))) == list(map(float, many))
    assert Table(pd.DataFrame({"v": few})).states["v"] == few


@pytest.mark.parametrize(
    ("values", "n_states"),
    [
        (np.arange(8) / 3, 4),  # Fractions that differ.
        (np.arange(8).repeat(2) / 3, 8),  # Doses that recur.
        (np.arange(12.0) * 3, 12),  # Whole numbers, though stored as floats.
        (np.arange(21.0) * 3, 4),
    ],
)
def test_which_numbers_are_measurements(values, n_states):
    assert len(Table(pd.DataFrame({"v": values}), bins=4).states["v"]) == n_states


def test_counted_rows_are_typed_as_repeated_ones():
    frame = pd.DataFrame({"v": np.arange(8) / 4, "n": 5})
    assert Table(frame, weights="n").states["v"] == frame.v.tolist()


@pytest.mark.parametrize("word", ["unknown", "<0.5", "2O.1", "x1"])
def test_a_stray_word_stays_beside_the_bins(read, word):
    text = column_file([20 + x / 8 for x in range(40)] + [word])
    with pytest.warns(GpubnWarning, match=f"'{word}' among its numbers"):
        table = read(text, bins=4)
    assert (table.states["v"][-1], codes(table)) == (word, [*np.repeat(range(4), 10), 4])


@pytest.mark.parametrize("code", ["V45.1", "S72.001A", "CODE_7"])
def test_numbers_beside_a_code_with_a_letter_are_codes(read, code):
    labels = [f"{250 + x}.1" for x in range(30)] + [code]
    assert read(column_file(labels * 3)).states["v"] == labels


@pytest.mark.parametrize(
    "values",
    [
        np.tile(np.arange(90), 3),
        np.tile(np.arange(18, 90), 3),
        np.arange(60).repeat(3) * 7,
        [f"P{x}" for x in range(30)] * 4,
    ],
)
def test_a_columns_name_changes_nothing(values):
    tables = {name: column(values, name) for name in ("x", "age", "days", "id", "patient")}
    for name, table in tables.items():
        assert (cells(table)[name], kinds(table)) == (cells(tables["x"])["x"], kinds(tables["x"]))


def test_whole_numbers_from_zero_without_a_break_are_codes_and_a_note_says_so():
    numbers = np.tile(np.arange(90), 3)
    assert (len(column(numbers).states["v"]), kinds(column(numbers))) == (90, ["codes"])
    assert len(column(numbers, bins={"v": 4}).states["v"]) == 4
    assert column(numbers, bins=None).notes == []


@pytest.mark.parametrize("seed", range(5))
def test_ages_from_zero_are_numbers_and_the_same_counts_in_any_other_order_are_codes(seed):
    random = np.random.default_rng(seed)
    ages = np.r_[np.arange(90), random.triangular(0, 30, 90, 2000).astype(int)]
    assert column(random.permutation(ages)).continuous == ["v"]
    codes = random.permutation(90)[random.permutation(ages)]
    assert len(column(codes).states["v"]) == 90


def test_codes_that_are_dealt_in_turn_are_codes():
    assert len(column(np.arange(100) % 30).states["v"]) == 30
