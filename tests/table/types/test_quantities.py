"""Sums of money, percentages and grouped digits are numbers."""

import numpy as np
import pytest

from tests.table.columns import codes, column, column_file, numbers


@pytest.mark.parametrize("form", [" $ {} ", "Rs. {}", "ZAR {}", "{} NZD"])
def test_accountants_brackets_and_dashes_are_numbers(form):
    numerals = [f"({-x}.00)" if x < 0 else f"{x}.00" if x else "-" for x in range(-20, 20)]
    assert numbers(column(map(form.format, numerals))) == list(range(-20, 20))


def test_indian_grouping_is_a_number(read):
    assert read('v\n"12,34,567"\n"1,00,000"\n5\n').states["v"] == [5, 100_000, 1_234_567]


@pytest.mark.parametrize(
    ("write", "first"),
    [
        (lambda x: f"{x}%", "<=9%"),
        (lambda x: f"{x},5 %", "<=9.5%"),
        (lambda x: f"${x * 500:,}", "<=$4500"),
        (lambda x: f"${x * 500:,}.50" if x else "($20.00)", "<=$4501"),
        (lambda x: f"{x * 500:,} €".replace(",", "."), "<=€4500"),
        (lambda x: f"CHF {x}.20", "<=9.2CHF"),
        (lambda x: f"{x // 2 + 4}:{x % 2 * 30:02}", "<=08:30"),
        (
            lambda x: f"{(x // 2 + 3) % 12 + 1}:{x % 2 * 30:02} {'pm' if x > 15 else 'am'}",
            "<=08:30",
        ),
        (lambda x: f"{x} days", "<=9d"),
        (lambda x: f"{2000 + x // 4}Q{x % 4 + 1}", "<=2002-04-01"),
    ],
)
def test_amounts_and_times_are_binned_in_order_of_value(read, write, first):
    table = read(column_file(map(write, range(40))), bins=4)
    assert (table.states["v"][0], codes(table)) == (first, np.repeat(range(4), 10).tolist())


@pytest.mark.parametrize("write", ["1.{}.3", "0{}1", "{} kg", "{}-{}"])
def test_codes_are_no_quantities(read, write):
    labels = [write.format(x, x + 1) for x in range(30)]
    assert set(read(column_file(labels * 2)).states["v"]) == set(labels)
