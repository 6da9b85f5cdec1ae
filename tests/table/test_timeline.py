"""Time as people record it: steps, calendars, strays, and columns that only restate it."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError
from gpubn._table import fit_timeline, open_table, read_timeline
from gpubn._table.types.notation import Notation

MONTHS = pd.date_range("2015", periods=40, freq="MS")
WEEKS = pd.date_range("2019-01-07", periods=120, freq="7D")


def raw(times, subjects=0):
    return open_table(pd.DataFrame({"t": times, "id": subjects})).raw


def timeline_of(times, subjects=0, step=None, **notation):
    return fit_timeline(raw(times, subjects), "t", "id", step, Notation(**notation))[0]


def dates(frequency, n=40, **options):
    return pd.date_range("2015-01-03", periods=n, freq=frequency, **options)


REGULAR = {
    "days": (dates("D"), (7, 365.2425)),
    "working days": (dates("B"), (5, 260.8875)),
    "three a week": (pd.bdate_range("2020", periods=40, freq="C", weekmask="Mon Wed Fri"), None),
    "four weeks": (dates("28D"), None),
    "thirty days": (dates("30D"), None),
    "month ends": (dates("ME"), (12,)),
    "the 30th": (
        pd.Index([pd.Timestamp("2015-01-30") + pd.DateOffset(months=x) for x in range(42)]),
        None,
    ),
    "last working days": (dates("BME"), (12,)),
    "third Fridays": (dates("WOM-3FRI"), (12,)),
    "half months": (dates("SME"), (24,)),
    "quarter ends": (dates("QE"), (4,)),
    "years": (dates("YS"), ()),
    "hours": (dates("h", 2045, tz="Europe/Berlin"), (24, 168, 8765.82)),
    "local days": (dates("D", 87, tz="Europe/Berlin"), (7, 365.2425)),
    "local months": (dates("MS", 303, tz="Asia/Tokyo"), (12,)),
    "fiscal quarters": (pd.period_range("2015", periods=40, freq="Q-MAR"), (4,)),
    "periods of years": (pd.period_range("2015", periods=40, freq="Y"), ()),
    "periods of weeks": (pd.period_range("2015", periods=40, freq="W"), (52.1775,)),
    "durations": (pd.to_timedelta(np.arange(40), "h"), ()),
    "201501": (MONTHS.strftime("%Y%m").astype(int), (12,)),
    "2015.01": (MONTHS.strftime("%Y.%m").astype(float), (12,)),
    "20150101": (dates("B").strftime("%Y%m%d").astype(int), (5, 260.8875)),
    "201953": (WEEKS.strftime("%G%V").astype(int), (52.1775,)),
    "2015 H1": (pd.Index([f"{2015 + x // 2} H{1 + x % 2}" for x in range(40)]), (2,)),
    "2001-02": (pd.Index([f"{x}-{(x + 1) % 100:02}" for x in range(2001, 2012)]), ()),
    "twelfths": (pd.Index(1949 + np.arange(40) / 12), (12,)),
    "whole numbers": (pd.Index(1900 + 5 * np.arange(40)), ()),
    "labels": (pd.Index([f"V{x:02}" for x in range(1, 12)]), ()),
    "categories": (pd.CategoricalIndex(list("qwertyuiop"), list("qwertyuiop"), True), ()),
}


@pytest.mark.parametrize("kind", REGULAR)
def test_regular_times_are_counted_and_go_on_in_kind(kind):
    times, periods = REGULAR[kind]
    steps = np.delete(np.arange(len(times) - 3), 4)
    timeline = timeline_of(times[steps[::-1]])
    assert timeline.ticks.tolist() == steps.tolist()
    assert not timeline.notes
    assert periods is None or timeline.clock.periods == pytest.approx(periods)
    assert timeline.clock.is_sound()
    later = read_timeline(raw(times[-5:-3]), timeline.clock, Notation())
    assert later.ticks.tolist() == steps[-2:].tolist()
    for found in (
        timeline.ahead(3),
        later.ahead(3),
        timeline.clock.times(steps[-1] + np.r_[1.0:4]),
    ):
        expected = times[-3:].tolist()
        assert found.tolist() == (pytest.approx(expected) if kind == "twelfths" else expected)


@pytest.mark.parametrize("pattern", ["%Y %b", "%b %Y", "%YM%m", "%Y-%B", "%m-%Y", "%B, %Y"])
@pytest.mark.parametrize("kind", [str, "category"])
def test_months_in_words(pattern, kind):
    timeline = timeline_of(MONTHS[:-1].strftime(pattern).astype(kind))
    assert timeline.ticks.tolist() == list(range(39))
    assert timeline.ahead(1)[0] == MONTHS[-1]


def test_weeks_and_offsets_in_words():
    assert timeline_of(WEEKS[:-1].strftime("%G W%V")).ahead(1)[0] == WEEKS[-1]
    days = dates("B", 100, tz="Europe/London")
    assert timeline_of(days[:-1].astype(str)).ahead(1)[0] == days[-1]


@pytest.mark.parametrize(("frequency", "decimals"), [(12, 2), (12, 3), (260, 3)])
def test_rounded_decimal_years(frequency, decimals):
    timeline = timeline_of((1949 + np.arange(600) / frequency).round(decimals))
    assert timeline.clock.periods == (frequency,)
    assert timeline.ticks.tolist() == list(range(600))


def test_the_order_of_day_and_month_is_not_guessed():
    texts = MONTHS.strftime("%d %m %Y")
    with pytest.raises(GpubnError, match="day_first=True"):
        timeline_of(texts)
    clock = timeline_of(texts, day_first=True).clock
    assert read_timeline(raw(texts[:3]), clock, Notation()).ticks.tolist() == [0, 1, 2]


@pytest.mark.parametrize("cell", ["Total", "2015-02-30"])
def test_a_cell_that_is_no_time_is_named(cell):
    with pytest.raises(GpubnError, match=f"holds '{cell}' in row 40"):
        timeline_of([*MONTHS.astype(str), cell])


def test_a_spell_of_extra_readings_costs_those_alone():
    timeline = timeline_of(np.r_[0:400:4, 102:180:4])
    assert timeline.rows.tolist() == timeline.ticks.tolist() == list(range(100))
    assert timeline.windows(2).shape[1] == 99


@pytest.mark.parametrize("stray", [-4, -3, 1, 15, 17.5, 20, 206])
def test_a_stray_costs_its_own_row_alone(stray):
    days = np.append(7 * np.arange(30), stray)
    first = timeline_of(days)
    with pytest.warns(UserWarning, match=r"1 row lies between two steps.*\(row 30\)"):
        later = read_timeline(raw(days), first.clock, Notation())
    assert "(row 30)" in first.notes[0]
    for timeline in (first, later):
        assert timeline.rows.tolist() == timeline.ticks.tolist() == list(range(30))
        assert timeline.ahead(1).tolist() == [210]


def test_a_last_weighing_a_day_after_the_others():
    timeline = timeline_of(np.tile([0, 2, 4, 6, 8, 9], 5), np.arange(5).repeat(6))
    assert timeline.windows(2).shape[1] == 20
    assert timeline.ahead(2).tolist() == [10, 12] * 5


def test_holidays_are_missing_steps():
    days = dates("B", 60)
    timeline = timeline_of(days.delete([7, 30, 31]).append(pd.DatetimeIndex(["2015-01-10"])))
    assert timeline.ticks.tolist() == np.delete(np.arange(60), [7, 30, 31]).tolist()


@pytest.mark.parametrize(
    "jittered",
    [
        lambda k, rng: 7 * k + rng.integers(-1, 2, len(k)),
        lambda k, rng: rng.integers(6, 9, len(k)).cumsum(),
        lambda k, rng: MONTHS[0] + pd.to_timedelta(60 * k + rng.normal(0, 3, len(k)), "s"),
        lambda k, rng: MONTHS[0] + pd.to_timedelta(24 * k + rng.uniform(6, 23, len(k)), "h"),
        lambda k, rng: dates("MS", len(k)) + pd.to_timedelta(rng.integers(-3, 4, len(k)), "D"),
        lambda k, rng: k + 0.4 * (k > 50),
    ],
)
def test_jitter_costs_no_transition(jittered):
    timeline = timeline_of(jittered(np.arange(100), np.random.default_rng(0)))
    assert timeline.windows(2).shape[1] == 99


def test_the_steps_ahead_keep_to_the_schedule_after_a_late_visit():
    assert timeline_of([0, 7, 14, 21, 28, 36]).ahead(2).tolist() == [42, 49]


def test_subjects_keep_their_own_days():
    timeline = timeline_of([0, 7, 14, 3, 10, 17], [0, 0, 0, 1, 1, 1])
    assert timeline.ticks == pytest.approx([0, 1, 2, 3 / 7, 10 / 7, 17 / 7], abs=1e-5)
    assert timeline.ahead(1).tolist() == [21, 24]


def test_rows_without_their_times_have_no_ticks():
    clock = timeline_of(MONTHS).clock
    numbered = read_timeline(raw([1, 2, 4]), clock, Notation())
    assert np.isnan(numbered.ticks).all()
    assert np.diff(numbered.places).tolist() == [1, 2]
    assert numbered.ahead(1) is None


@pytest.mark.parametrize(
    ("times", "subjects"),
    [
        (np.random.default_rng(0).exponential(size=100).cumsum(), 0),
        (np.random.default_rng(0).integers(1, 30, 100).cumsum(), 0),
        (np.tile([0, 1, 2, 4, 8, 12], 10), np.arange(10).repeat(6)),
    ],
)
def test_irregular_times_are_refused_with_their_rows(times, subjects):
    with pytest.raises(GpubnError, match=r"not evenly spaced.*\(row \d+.*step='visit'"):
        timeline_of(times, subjects)
    assert len(timeline_of(times, subjects, "visit").rows) == len(times)


def test_a_gap_that_widens_is_told():
    (note,) = timeline_of(np.r_[1979:1994, 1994:2020:2]).notes
    assert "only 15 of 27 pairs" in note
    assert "1994 to 1996" in note


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    subject, visit = np.indices((40, 8)).reshape(2, -1)
    days = 28 * visit + rng.integers(-2, 3, 320)
    date = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=40)[subject] + days, "D")
    age = rng.uniform(30, 80, 40)[subject] + days / 365.25
    rows = pd.DataFrame({"id": subject, "date": date, "age": age, "visit": visit + 1, "day": days})
    rows["pressure"] = age + rng.normal(size=320)
    rows["stage"] = (rng.random((40, 8)) < 0.1).cumsum(axis=1).ravel()
    rows["name"] = "V" + rows["visit"].astype(str)
    rows = rows.assign(year=date.year, month=date.month_name(), quarter=date.quarter)
    return rows.drop(index=[3, 50, 101])


def learned(rows, **options):
    return gpubn.learn_dynamic(rows, **{"time": "date", "unit": "id", "method": "hc"} | options)


def variables(dynamic):
    return {*dynamic.states, *dynamic.continuous}


@pytest.mark.parametrize(("step", "written"), [(None, np.floor), ("visit", np.asarray)])
def test_counters_are_no_variables_and_an_age_only_goes_on(visits, step, written):
    rows = visits.assign(age=written(visits["age"]))
    dynamic = learned(rows, step=step)
    assert variables(dynamic) == {"age", "pressure", "stage"}
    assert any(note.startswith("Column 'visit' was left out") for note in dynamic.notes)
    assert list(dynamic.graph.predecessors(("age", 0))) == [("age", 1)]
    assert dynamic.graph.has_edge(("age", 0), ("pressure", 0))
    ahead = dynamic.forecast(rows, 1)["age"].to_numpy() - rows.groupby("id")["age"].last()
    assert ahead.to_numpy() == pytest.approx(28 / 365.25, abs=0.06)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": ["visit", "pressure"]},
        {"constraints": gpubn.Constraints([("visit[t-1]", "pressure")])},
    ],
)
def test_a_counter_stays_if_it_is_named(visits, options):
    assert "visit" in variables(learned(visits, **options))


def test_measures_that_follow_the_calendar_stay():
    days, rng = dates("D", 360), np.random.default_rng(0)
    rows = pd.DataFrame({"date": days, "law": days.month > 6, "weekday": days.day_name()})
    rows["rate"] = rng.normal(size=12).round(2)[days.month - 1]
    rows["people"] = (1000 + rng.normal(5, 0.5, 360).cumsum()).round()
    assert variables(learned(rows, unit=None)) == {"law", "rate", "people"}


def test_a_site_with_its_own_weekday_stays():
    subject, week = np.indices((12, 5)).reshape(2, -1)
    date = WEEKS[week] + pd.to_timedelta(subject % 4, "D")
    rows = pd.DataFrame({"id": subject, "date": date, "site": subject % 4, "x": np.sin(range(60))})
    assert variables(learned(rows)) == {"site", "x"}


def test_a_month_beside_numbered_steps_gives_the_clock_its_cycle():
    noise = np.random.default_rng(0).normal(size=40)
    rows = pd.DataFrame({"date": range(40), "month": MONTHS.month, "x": noise})
    dynamic = learned(rows, unit=None)
    assert variables(dynamic) == {"x"}
    assert dynamic._process.clock.periods == (12,)


def test_terms_are_named_by_text():
    rng = np.random.default_rng(0)
    kind, dose = rng.choice(["a", "b"], 300), rng.normal(size=300)
    level = np.roll(dose + (kind == "b"), 1) + rng.normal(0, 0.3, 300)
    rows = pd.DataFrame({"date": range(300), "kind": kind, "dose": dose, "level": level})
    dynamic = learned(rows, unit=None, local="additive")
    terms = {"intercept", "dose[t-1]", "kind[t-1]=b"}
    assert set(dynamic.coefficients("level")) == {*terms, "sd"}
    assert set(dynamic.coefficients("level", errors=True).index) == terms
    assert set(dynamic.cpt("level").index.names) == {"dose[t-1]", "kind[t-1]"}
    assert "dose[0]" in dynamic.unroll(2).coefficients(("level", 1))
