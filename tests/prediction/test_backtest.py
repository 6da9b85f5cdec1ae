"""`backtest`, against a loop over `learn_dynamic` and `forecast`; and the picture of a forecast."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError

KEYS = {"time": "week", "unit": "id"}


@pytest.fixture(scope="module")
def rows():
    random, (ids, weeks) = np.random.default_rng(0), np.indices((25, 12))
    size = np.cumsum(1 + random.normal(size=(25, 12)), axis=1) - 5
    mood = np.where(np.roll(size, 1, axis=1) + random.normal(size=(25, 12)) > 0, "good", "bad")
    columns = {"id": ids, "week": weeks, "size": size, "mood": mood, "arm": ids % 2}
    return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()})


def by_hand(rows, origins, steps, **options):
    parts = []
    for origin in origins:
        past = rows[rows["week"] <= origin]
        dynamic = gpubn.learn_dynamic(past, **KEYS, **options)
        past = past[past["id"].isin(past["id"][past["week"] == origin])]
        ahead = dynamic.forecast(past, steps, bands=True, numbers=True).reset_index()
        ahead = ahead.merge(rows, on=["id", "week"], suffixes=("", " seen"))
        parts.append(
            ahead.join(past.groupby("id")[["size", "mood"]].last().add_suffix(" last"), "id")
        )
    return pd.concat(parts).dropna(subset="size seen")


def rmse(errors, steps):
    return ((errors**2).groupby(steps).mean() ** 0.5).tolist()


def test_the_figures_are_those_of_a_loop(rows):
    holed = rows.drop(index=[9, 34, 47])
    found, own = gpubn.backtest(holed, **KEYS, steps=2, origins=3), by_hand(holed, [8, 9, 10], 2)
    assert found.index.tolist() == [(name, step) for name in ("size", "mood") for step in (1, 2)]
    size, mood, steps, seen = found.loc["size"], found.loc["mood"], own["step"], own["size seen"]
    assert size["n"].tolist() == steps.value_counts().tolist()
    assert size["rmse"].tolist() == pytest.approx(rmse(own["size"] - seen, steps))
    assert size["baseline"].tolist() == pytest.approx(rmse(own["size last"] - seen, steps))
    is_held = seen.between(own["size 2.5%"], own["size 97.5%"])
    assert size["coverage"].tolist() == pytest.approx(is_held.groupby(steps).mean().tolist())
    for column, guess in (("accuracy", "mood"), ("baseline", "mood last")):
        hits = (own[guess] == own["mood seen"]).groupby(steps).mean()
        assert mood[column].tolist() == pytest.approx(hits.tolist())
    assert size["accuracy"].isna().all()
    assert (size["rmse"] < size["baseline"]).all()


def test_bins_and_fills_come_from_the_past_alone(rows):
    found = gpubn.backtest(rows, **KEYS, origins=1, bins=3).loc["size"]
    own = by_hand(rows, [10], 1, bins=3)
    assert found["rmse"].tolist() == pytest.approx(
        rmse(own["size"] - own["size seen"], own["step"])
    )
    gapped = rows.assign(size=rows["size"].mask(rows.index.isin([3, 11, 23])))
    assert gpubn.backtest(gapped, **KEYS, origins=1, missing="marginal")["n"].tolist() == [23, 25]
    with pytest.raises(GpubnError, match="filled from all"):
        gpubn.backtest(gpubn.Table(gapped, missing="marginal"), **KEYS)


def test_a_third_of_the_rows_is_forecast_in_any_order(rows):
    found = gpubn.backtest(rows, **KEYS, refits=1)
    assert found["n"].tolist() == [100, 100]
    pd.testing.assert_frame_equal(found, gpubn.backtest(rows[::-1], **KEYS, refits=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"origins": 12}, "at most 10 origins"), ({"steps": 0}, "steps must"), ({"lagz": 2}, "lagz")],
)
def test_mistakes_are_named(rows, options, message):
    with pytest.raises(GpubnError, match=message):
        gpubn.backtest(rows, **KEYS, **options)


@pytest.fixture(scope="module")
def dated(rows):
    rows = rows.assign(week=pd.Timestamp("2024-01-05") + pd.to_timedelta(7 * rows["week"], "D"))
    return rows, gpubn.learn_dynamic(rows, **KEYS)


def test_a_forecast_is_drawn_with_its_dates_and_bands(dated):
    rows, dynamic = dated
    found = dynamic.forecast(rows, 3, bands=True)
    assert found.loc[4, "week"].tolist() == list(pd.date_range("2024-03-29", periods=3, freq="7D"))
    size, mood = gpubn.plot(found.loc[[4]]).axes
    assert size.lines[0].get_ydata() == pytest.approx(rows["size"][rows["id"] == 4].to_numpy())
    assert size.lines[1].get_ydata()[1:] == pytest.approx(found.loc[4, "size"].to_numpy())
    corners = size.collections[0].get_paths()[0].vertices[:, 1]
    assert np.isin(found.loc[4, ["size 2.5%", "size 97.5%"]], corners).all()
    chances = dynamic.forecast_proba(rows, "mood", 3).loc[4, "bad"].to_numpy()
    assert mood.lines[0].get_ydata() == pytest.approx(chances)
    assert "first 6 of 25 subjects" in gpubn.plot(found).legends[0].get_title().get_text()
    with pytest.raises(GpubnError, match=r"\.loc\[\[subject"):
        gpubn.plot(found.loc[4])


def test_a_forecast_is_a_plain_frame_that_saves_no_history(dated, tmp_path):
    rows, dynamic = dated
    found = dynamic.forecast(rows, 1)
    pd.concat([found, dynamic.forecast(rows, 2)]).to_parquet(tmp_path / "ahead.parquet")
    saved = pickle.dumps(found)
    assert rows["size"].iloc[5].tobytes() not in saved
    with pytest.raises(GpubnError, match="not kept in files"):
        gpubn.plot(pickle.loads(saved))


def test_commands(call, dated):
    rows, dynamic = dated
    rows.to_csv("rows.csv", index=False)
    dynamic.save("d.json")
    found = call("backtest rows.csv --time week --unit id --origins 2 --season none --json")
    expected = gpubn.backtest(rows, **KEYS, origins=2).reset_index()
    assert found["columns"] == list(expected.columns)
    assert found["data"][0][2] == pytest.approx(expected["rmse"][0])
    assert call("forecast d.json rows.csv --bands -o f.png").startswith(
        "id,step,week,size,size 2.5%"
    )
    assert "0,1,2024-03-29," in call("forecast d.json rows.csv --target mood -o f.svg")
    options = "--time week --unit id --lags auto --trend linear --season 2,3"
    assert "Lags up to 3" in " ".join(call(f"learn-dynamic rows.csv {options} --json")["notes"])


def test_a_column_that_begins_late_is_judged_only_once_it_has_been_seen(rows):
    late = rows.assign(size=(100 + rows["size"]).where(rows["week"] > 7))
    found = gpubn.backtest(late, **KEYS, origins=4, refits=2).loc["size"]
    assert (found["n"].item(), found["rmse"].item() < 2) == (50, True)
