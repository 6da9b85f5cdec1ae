"""Texts that differ stay apart, unless they are one number in a file or a measurement."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnWarning, Table
from gpubn._table.raw import Origin, RawColumn
from gpubn._table.types.labels import find_labels
from gpubn._table.types.notation import Notation
from tests.table.columns import column_file, says


@pytest.mark.parametrize(
    "labels", [["3.1", "3.10", "3.9"], ["1", "+1"], ["1e3", "1000"], ["5%", "5.0%"], ["1", "01"]]
)
def test_a_frames_texts_stay_apart(labels):
    assert sorted(Table(pd.DataFrame({"v": labels * 2})).states["v"]) == sorted(labels)


@pytest.mark.parametrize("pair", [("250.1", "250.10"), ("12", "12.0"), ("1e3", "1000")])
def test_a_files_spellings_of_one_number_are_named_and_can_be_kept_apart(read, pair):
    text = column_file([*pair, "401.9"] * 5)
    with pytest.warns(GpubnWarning, match=f"'{pair[0]}' and '{pair[1]}'.*as_text"):
        assert len(read(text).states["v"]) == 2
    kept = read(text, as_text="v")
    assert (set(kept.states["v"]), kept.notes) == ({*pair, "401.9"}, [])


@pytest.mark.parametrize("n_others", [0, 8, 40])
@pytest.mark.parametrize("pair", [("120", "120.00"), ("7", "007"), ("1000", "1e3"), ("5", "5.0")])
def test_numerals_beside_a_code_stay_apart_in_first_and_later_rows(tmp_path, pair, n_others):
    labels = [*pair, "V9", *(str(300 + 3 * x) for x in range(n_others))] * 12
    frame = pd.DataFrame({"v": labels, "y": ["yes" if x == pair[1] else "no" for x in labels]})
    later = pd.DataFrame({"v": pair * 2})

    def forms(rows, name):
        rows.to_csv(csv := tmp_path / f"{name}.csv", index=False)
        rows.to_parquet(parquet := tmp_path / f"{name}.parquet")
        return rows, csv, parquet

    for first in forms(frame, "first"):
        network = gpubn.fit([("v", "y")], first)
        assert set(network.states["v"]) == set(labels)
        for rows in forms(later, "later"):
            assert network.predict(rows, "y").tolist() == ["no", "yes"] * 2


def test_a_later_code_is_not_taken_for_the_same_number():
    network = gpubn.fit([("v", "y")], pd.DataFrame({"v": ["120", "V9"], "y": ["a", "b"]}))
    with pytest.raises(gpubn.GpubnError, match=r"'120\.00'"):
        network.predict(pd.DataFrame({"v": ["120.00"]}), "y")


PRESSURES = [100.5 + x for x in range(40)]


@pytest.mark.parametrize(
    "mark", ["n/a", "na", "NAN", "Nan", "N.A.", "NULL", "null", "(null)", "<NA>", "\\N", ".", "??"]
)
def test_a_mark_among_numbers_is_a_missing_value(read, put, mark):
    for options in ({"continuous": "auto"}, {"continuous": ["v"]}, {}):
        clean = read(column_file([*PRESSURES, "N/A"]), **options)
        assert read(column_file([*PRESSURES, mark]), **options).to_frame().equals(clean.to_frame())
    assert read(column_file([1, 2, mark])).states["v"] == [1, 2]
    assert mark in read(column_file([*PRESSURES, mark]), keep_default_na=False, bins=4).states["v"]
    network = gpubn.fit([("v", "g")], put(column_file(PRESSURES), "first.csv"))
    later = network.predict_proba(put(column_file([mark, ""])), "g").to_numpy()
    assert later[0] == pytest.approx(later[1])


def test_among_labels_only_the_usual_marks_are_missing(read):
    table = read(column_file(["Na", "K", "n/a", "NULL"] * 5))
    assert table.states["v"] == ["K", "NULL", "Na"]
    assert says(table, "'NULL'", "na_values")


@pytest.mark.parametrize(
    "texts", [["2", "-1", "NA", "10"], ["0.5", "", "3.0"], ["1.0", "2.0"], ["0", "-0"], [""]]
)
@pytest.mark.parametrize("decimal", [None, "."])
def test_the_short_cut_for_plain_numerals_changes_nothing(texts, decimal):
    def found(texts):
        raw = RawColumn("v", texts, np.arange(len(texts)), Origin.FILE, decimal)
        labels = find_labels(raw, Notation())
        return repr((labels.values, labels.numbers, labels.places.tolist(), labels.notation))

    assert found(texts) == found([f" {text}" for text in texts])
