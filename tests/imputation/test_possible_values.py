"""Fills and draws are values that their column, and the rest of their row, can have."""

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import impute

N = 300


def skip_pattern(rng, x):
    smokes = rng.random(N) < 0.4
    rows = {
        "smokes": smokes * 1.0,
        "cigarettes": smokes * (1 + rng.gamma(2, 6, N).round()),
        "brand": np.where(smokes, rng.choice(list("abc"), N), "none"),
    }
    return rows, "(smokes == 1) == (cigarettes > 0) and (smokes == 1) == (brand != 'none')"


def threshold(rng, x):
    age = rng.integers(10, 40, N)
    rows = {"age": age, "income": (age >= 18) * np.exp(10 + x / 2).round(-2)}
    return rows, "(age < 18) == (income == 0) and income % 100 == 0 and 10 <= age < 40"


def total(rng, x):
    a, b, c = rng.integers(1, 6, (3, N))
    rule = (
        "a + b + c == total and 1 <= a <= 5 and 1 <= b <= 5 and 1 <= c <= 5 and a * b * c % 1 == 0"
    )
    return {"a": a, "b": b, "c": c, "total": a + b + c}, rule


def shares(rng, x):
    rows = dict(zip("abc", 100 * rng.dirichlet([1, 3, 0.5], N).T, strict=True))
    return rows, "abs(a + b + c - 100) < 1e-8 and a >= 0 and b >= 0 and c >= 0"


def percents(rng, x):
    rows = dict(zip("abc", (100 * rng.dirichlet([9, 6, 3], N).T).round(), strict=True))
    return rows, "abs(a + b + c - 100) <= 1 and a * b * c % 1 == 0"


def subtotals(rng, x):
    a, b, c = rng.lognormal([[6], [4], [1]], size=(3, N)).round(2)
    rows = {"a": a, "b": b, "c": c, "sub": (a + b).round(2), "net": (a + b - c).round(2)}
    return rows, "abs(a + b - sub) < 1e-8 and abs(sub - c - net) < 1e-8"


def ratio(rng, x):
    height = rng.normal(1.7, 0.1, N).round(2)
    weight = (height * 45 + rng.normal(5 * x, 8)).round(1)
    rows = {"height": height, "weight": weight, "bmi": (weight / height**2).round(1)}
    return rows, "abs(weight / height ** 2 / bmi - 1) < 0.01"


def logarithm(rng, x):
    log_cost = 2 * x + rng.normal(size=N)
    rows = dict(zip("abcd", 20 + log_cost + rng.normal(0, 0.3, (4, N)), strict=True))
    rows |= {"log_cost": log_cost, "cost": np.exp(log_cost)}
    return rows, "abs(log(cost) - log_cost) < 1e-6"


def orders(rng, x):
    start, age = rng.integers(18000, 19000, N), rng.integers(20, 80, N)
    end = start + 1 + rng.exponential(20, N).astype(int)
    rows = {"start": start.astype("M8[D]"), "end": end.astype("M8[D]"), "age": age}
    return rows | {"onset": age - rng.poisson(np.exp(x))}, "start < end and onset <= age"


def look_up(rng, x):
    town = rng.integers(12, size=N)
    rows = {
        "town": town.astype(str),
        "region": (town % 3).astype(str),
        "tax": 1 + town * 7 % 11 / 4,
    }
    rows["log_tax"] = np.log(rows["tax"])
    rows = {name: np.char.add("t", x) if x.dtype.kind == "U" else x for name, x in rows.items()}
    allowed = set(zip(*rows.values(), strict=True))
    return rows, lambda filled: [row in allowed for row in filled[list(rows)].itertuples(False)]


def grids(rng, x):
    noisy = x + rng.normal(0, 0.3, (4, N))
    rows = {
        "pressure": 5 * (26 + 5 * noisy[0]).round(),
        "thirds": (12 * noisy[1]).round() / 3,
        "mark": (85 + 15 * noisy[2]).clip(0, 100).round(1),
        "month": (600 + 40 * noisy[3]).astype(int).astype("M8[M]").astype("M8[s]"),
    }
    rule = "pressure % 5 == 0 and (thirds * 3 + 1e-9) % 1 < 1e-6 and month.dt.day == 1"
    return rows, f"{rule} and mark <= 100 and mark == mark.round(1)"


@pytest.mark.parametrize(
    ("kind", "has_network"),
    [
        (kind, False)
        for kind in (threshold, shares, subtotals, ratio, logarithm, look_up, orders, grids)
    ]
    + [(kind, x) for kind in (skip_pattern, total, percents) for x in (False, True)],
)
def test_what_holds_in_every_observed_row_holds_in_the_filled_ones(kind, has_network):
    rng = np.random.default_rng(0)
    columns, rule = kind(rng, x := rng.normal(size=N))
    rows = pd.DataFrame(columns).assign(x=x)
    holed = rows.mask(rng.random(rows.shape) < 0.2)
    # Even a network that knows nothing of the rule.
    network = gpubn.fit([], rows) if has_network else None
    for filled in (impute(holed, network), *impute(holed, network, draws=2)):
        pd.testing.assert_frame_equal(filled.where(holed.notna()), holed)
        holds = rule(filled) if callable(rule) else filled.eval(rule, engine="python")
        assert np.all(holds)


def test_a_total_may_be_one_that_no_row_shows():
    rows = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 3)), columns=list("abc"))
    sums = rows.sum(axis=1)
    assert impute(rows.assign(total=sums.mask((sums == 7) | (sums > 13))))["total"].eq(sums).all()


@pytest.mark.parametrize(("n_items", "typo"), [(3, 1.5), (3, 10), (13, 1), (20, 1)])
def test_neither_a_typo_nor_few_complete_rows_hide_a_total(n_items, typo):
    rng = np.random.default_rng(0)
    items = pd.DataFrame((rng.normal(3, 1, (N, n_items)) + rng.normal(size=(N, 1))).round())
    rows = items.assign(total=items.sum(axis=1))
    holed = rows.mask(rng.random(rows.shape) < 0.12)
    holed.loc[0] = [*items.loc[0], rows["total"][0] * typo]
    filled = impute(holed)[1:]
    assert filled["total"].eq(filled[items.columns].sum(axis=1)).all()


def test_a_skip_pattern_shows_in_a_few_rows():
    amounts = np.append([0] * 8, np.random.default_rng(0).integers(1, 40, 42))
    rows = pd.DataFrame({"drinks": np.where(amounts, "yes", "no"), "amount": amounts * 1.0})
    rows.loc[4:11, "amount"] = np.nan
    for filled in impute(rows, draws=5):
        assert (filled["amount"] > 0).tolist() == (amounts > 0).tolist()


def test_the_tail_of_a_smooth_relation_is_no_rule():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=2000), [2.2] * 2000)
    is_ill = (rng.logistic(size=len(x)) < 2 * x) | (x > 2.1)
    rows = pd.DataFrame({"x": x, "ill": np.where(is_ill, "yes", "no")})
    rows.loc[2000:, "ill"] = None
    assert 0.002 < impute(rows, draws=1)[0]["ill"][2000:].eq("no").mean() < 0.05


@pytest.mark.parametrize(
    "clock",
    [np.arange(1, 101), np.arange(1920, 2020), pd.date_range("2001", periods=100, freq="MS")],
)
def test_an_ordering_column_is_used_and_a_trend_goes_on(clock):
    trend = 2.0 * np.arange(100)
    rows = pd.DataFrame({"t": clock, "x": trend + np.random.default_rng(0).normal(size=100)})
    rows.loc[[5, 50, 95, 96, 97, 98, 99], "x"] = np.nan
    assert (impute(rows)["x"] - trend)[rows["x"].isna()].abs().max() < 2


def test_a_wild_cell_misleads_no_fill():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    rows = pd.DataFrame({"x": [1e9, *x[1:]], "y": [np.nan, *(x + noise)[1:]]})
    with pytest.warns(gpubn.GpubnWarning, match="far beyond"):
        filled = impute(rows)
    assert (filled["x"][0], abs(filled["y"][0]) < 1) == (1e9, True)


@pytest.mark.parametrize(
    "form",
    ["{0:%Y-%m-%d}", "{0:%d.%m.%Y}", "{0.month}/{0.day}/{0.year}", "{0:%d %b %Y}", "{0:%Y-%m}"],
)
def test_a_missing_date_in_a_written_series_is_the_one_that_belongs_there(form):
    days = pd.Series(map(form.format, pd.date_range("2020", periods=60, freq="ME")))
    rows = pd.DataFrame({"visit": np.arange(60), "day": days.drop([0, 7, 59])}, days.index)
    assert impute(rows)["day"].tolist() == days.tolist()


def test_draws_pass_the_observed_range_if_the_largest_values_are_the_missing_ones():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = pd.Series(0.8 * x + 0.6 * noise)
    tables = impute(pd.DataFrame({"x": x, "y": y.mask(x > 0)}), draws=10)
    slopes = [np.polyfit(x, table["y"], 1)[0] for table in tables]
    assert min(table["y"].max() for table in tables) > y[x <= 0].max()
    assert np.mean(slopes) == pytest.approx(0.8, abs=0.15)
