"""Dates and times are ordered by time, however they are written."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning, Table
from tests.table.columns import codes, column, column_file, says

WEEKS = pd.date_range("2021-01-04", periods=120, freq="7D")
MONTHS = pd.date_range("2019-01-01", periods=48, freq="MS")
DAYS = [datetime(2019, 12, 1) + timedelta(days=5 * step) for step in range(40)]
DAY_BINS = ["<=2020-01-15", "(2020-01-15..2020-03-05]", "(2020-03-05..2020-04-24]", ">2020-04-24"]


@pytest.mark.parametrize(
    ("days", "form"),
    [
        (WEEKS, "%A, %B %d, %Y"),
        (WEEKS, "%a %b %d %H:%M:%S %Y"),
        (WEEKS, "%a, %d %b %Y %H:%M:%S GMT"),
        (WEEKS, "%Y-%m-%d %H:%M:%S EST"),
        (WEEKS, "%Y%m%dT%H%M%SZ"),
        (WEEKS, "%d. %m. %Y"),
        (WEEKS, "%G-W%V"),
        (WEEKS, "%Y年%m月%d日"),
        (MONTHS, "%b-%y"),
        (MONTHS, "%m/%Y"),
        (MONTHS, "%Y/%m"),
    ],
)
def test_a_date_gets_the_same_bins_however_it_is_written(days, form):
    table, clean = column(days.strftime(form), bins=4), column(days, bins=4)
    assert column(days.strftime(form)).to_frame().equals(column(days).to_frame())
    assert table.states == clean.states
    assert codes(table) == codes(clean)


def test_days_without_a_year_are_not_taken_for_months():
    days = pd.date_range("2021-01-01", periods=60).strftime("%b-%d").repeat(2)
    assert says(column(days), "read as text", "a year or in a day")


def test_weeks_and_hours_are_ordered_by_time():
    assert column(WEEKS.to_period("W"), bins=4).states == column(WEEKS, bins=4).states
    hours = pd.date_range("2021-01-01", periods=24, freq="h")
    for form in ("%I %p", "%Hh%M"):
        assert codes(column(hours.strftime(form), bins=4)) == np.repeat(range(4), 6).tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%B %d, %Y",
        "%Y-%m-%dT00:00:00Z",
        "%m/%d/%Y 12:00 AM",
    ],
)
def test_dates_get_the_same_bins_however_they_are_written(read, pattern):
    table = read(column_file(day.strftime(pattern) for day in DAYS), bins=4)
    assert (table.states["v"], codes(table)) == (DAY_BINS, np.repeat(range(4), 10).tolist())


@pytest.mark.parametrize("n", [40, 6000])
@pytest.mark.parametrize("kind", ["naive", "zoned", "duration"])
def test_times_agree_between_frames_arrow_and_csv(tmp_path, kind, n):
    spans = pd.to_timedelta(np.random.default_rng(0).permutation(n) * 4321.5, "s")
    start = pd.Timestamp("2020-03-01", tz="Europe/Oslo" if kind == "zoned" else None)
    frame = pd.DataFrame({"v": spans if kind == "duration" else start + spans, "g": 0})
    frame.loc[3, "v"] = pd.NaT
    frame.to_csv(tmp_path / "t.csv", index=False)
    sources = (frame, pa.table(frame), tmp_path / "t.csv")
    expected = frame.v.dt.tz_convert(None) if kind == "zoned" else frame.v
    assert all(Table(data).to_frame().v.astype(expected.dtype).equals(expected) for data in sources)
    tables = [Table(data, bins=4, missing="state") for data in sources]
    assert tables[0].states == tables[1].states == tables[2].states
    assert codes(tables[0]) == codes(tables[1]) == codes(tables[2])
    assert np.all(np.diff(np.array(codes(tables[0]))[frame.v.sort_values().index]) >= 0)
    assert len(tables[0].states["v"]) == 5


def test_dates_that_can_start_with_the_day_or_the_month_are_not_guessed(read):
    text = column_file([f"01/{m:02}/{y}" for y in (2020, 2021) for m in range(1, 13)] * 2)
    with pytest.warns(GpubnWarning, match="day_first="):
        assert len(read(text).states["v"]) == 24
    assert read(text, day_first=True, bins=4).states["v"][0] == "<=2020-06-01"
    assert read(text, day_first=False, bins=4).states["v"][0] == "<=2020-01-06"


def test_a_few_dates_keep_their_labels_in_order_of_time(read):
    labels = ["30/12/2019", "02/01/2020", "01/02/2020"]
    assert read(column_file(labels[::-1] * 3)).states["v"] == labels


def test_cut_points_can_be_dates():
    frame = pd.DataFrame({"v": DAYS})
    table = Table(frame, bins={"v": ["2019-12-31", datetime(2020, 1, 5)]})
    assert gpubn.counts(table, "v").tolist() == [7, 1, 32]
    assert Table(frame, bins=2, bin_method="width").states["v"][0] == "<=2020-03-07"
    with pytest.raises(GpubnError, match="must be dates"):
        Table(frame, bins={"v": [2020]})
