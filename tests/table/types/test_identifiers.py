"""Columns that name rows or subjects stay out, whatever they are called."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from tests.table.columns import codes, column, kinds, numbers, says


def test_one_word_among_twenty_numbers_makes_no_identifier():
    assert says(column(["lost", *(str(7 * x) for x in range(20))]), "'lost'", "as missing")


def test_measurements_and_school_subjects_are_no_identifiers():
    heights = np.random.default_rng(0).normal(1700, 50, 800).astype(int)
    assert not says(column(heights, "height"), "identifier")
    assert column(list("abcdefghijkl") * 5, "subject").notes == []


NAMES = [f"Person{x}" for x in range(300)]
WORDS = [a + b + "land" for a in "BCDFGHKLMNPRS" for b in "abcdefghijkl"]
PHONES = np.random.default_rng(0).integers(10**9, 10**10, 200)
SUBJECTS = np.arange(60).repeat(3)


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


def beside_a_coin(values, **options):
    return gpubn.Table(pd.DataFrame({"v": values, "coin": np.arange(len(values)) % 2}), **options)


@pytest.mark.parametrize(
    "values",
    [
        NAMES[:12],
        [*NAMES[:15], NAMES[0]],
        [*NAMES[:15], *[None] * 500],
        pd.Categorical(NAMES[:15], NAMES[:200]),
        PHONES[:18],
        pd.Categorical(PHONES),
        shuffled(NAMES[:80] * 2),
        np.repeat(NAMES, 12),
        NAMES[:30],
        [*NAMES[:30], NAMES[0]],
        [*NAMES, *[None] * 900],
        [*NAMES, *["anonymous"] * 100],
        [*NAMES[:20], *map(str, range(30))],
        shuffled(NAMES * 4),
        pd.Categorical(NAMES[:100]),
        [f"P{x}" for x in SUBJECTS],
        np.arange(1, 87),
        np.arange(1001, 1400),
    ],
)
def test_names_and_row_numbers_are_left_out_unless_they_are_asked_for(values):
    table = beside_a_coin(values)
    assert (table.columns, kinds(table)) == (["coin"], ["identifier"])
    assert not says(table, "Person")
    assert beside_a_coin(values, columns=["v"]).columns == ["v"]


@pytest.mark.parametrize("n", [30, 86, 1000])
@pytest.mark.parametrize("form", [lambda x: x, lambda x: x + 1.0, lambda x: (x + 1).astype(str)])
def test_a_rank_is_a_measurement(n, form):
    ranks = shuffled(n)
    table = beside_a_coin(form(ranks))
    assert (table.continuous, kinds(table)) == (["v"], ["continuous"])
    assert np.all(np.diff(np.array(numbers(table))[ranks.argsort()]) == 1)


def test_years_and_the_numbered_parts_of_places_stay():
    assert beside_a_coin(np.arange(1947, 1990)).continuous == ["v"]
    villages = np.repeat([f"{word}{part}" for word in WORDS[:40] for part in range(1, 5)], 8)
    assert len(beside_a_coin(villages).states["v"]) == 160
    for patients in ([f"{word}7" for word in WORDS], [f"P{x}" for x in range(160)]):
        assert says(beside_a_coin(np.repeat(patients, 8)), "'v' was left out", "columns=")


@pytest.mark.parametrize("ranks", [shuffled(60) // 2 + 1, np.r_[shuffled(60) + 1, [np.nan] * 90]])
def test_a_rank_with_ties_or_missing_values_stays(ranks):
    assert "v" in beside_a_coin(ranks).columns


@pytest.mark.parametrize(
    ("values", "is_doubtful"),
    [
        (SUBJECTS, True),
        (np.tile(np.arange(200) * 7 + 1001, 4), True),
        (np.repeat(NAMES[:30], 12), True),
        (np.arange(50) * 7, True),
        (SUBJECTS + 18, False),
        (np.tile(np.arange(24), 5), False),
        (np.arange(25).repeat(100), False),
        (NAMES[:50] * 6, False),
        (np.repeat(WORDS[:27], 6), True),
        (np.random.default_rng(0).choice(WORDS, 1000), False),
        (np.random.default_rng(0).choice([f"Å{x}" for x in WORDS], 1000), False),
    ],
)
def test_a_column_that_may_number_subjects_stays_with_a_note(values, is_doubtful):
    table = beside_a_coin(values)
    assert ("v" in table.columns, "identifier" in kinds(table)) == (True, is_doubtful)
    assert "identifier" not in kinds(beside_a_coin(values, columns=["v"]))


def test_a_table_of_counts_keeps_its_one_row_for_each_category():
    assert "v" in beside_a_coin(WORDS[:12], weights=np.arange(12) + 30).columns


@pytest.mark.parametrize("method", ["quantile", "hartemink"])
def test_no_cut_point_is_a_rows_long_number(method):
    table = beside_a_coin(PHONES, bin_method=method)
    assert not any(str(phone) in str((table.states, table.notes)) for phone in PHONES)
    if method == "quantile":
        assert np.bincount(codes(table)).tolist() == [50] * 4


def test_a_few_numbers_beside_some_words_are_no_names():
    assert "v" in beside_a_coin([*map(str, range(9500, 9600, 10)), "lost", "left", "ill"]).columns
