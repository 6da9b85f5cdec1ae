"""`impute`, against posteriors worked out by hand or by enumeration."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning, impute


def masked(frame, share=0.1, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def assert_only_missing_changed(filled, holed):
    assert not filled.isna().any(axis=None)
    pd.testing.assert_series_equal(filled.dtypes, holed.dtypes)
    pd.testing.assert_frame_equal(filled.where(holed.notna()), holed)


@pytest.fixture(scope="module")
def joint():
    """Every row of the example network, with its probability."""
    network = gpubn.example()
    rows = pd.DataFrame(product(*network.states.values()), columns=list(network.states))
    return rows, np.exp(network.log_probability(rows))


def given(joint, row):
    rows, chances = joint
    agrees = (rows[row.dropna().index] == row.dropna()).all(axis=1)
    return rows[agrees].assign(chance=chances[agrees] / chances[agrees].sum())


def test_each_cell_gets_its_most_probable_state(asia, joint):
    holed = masked(asia[:40], 0.4)
    filled = impute(holed, gpubn.example())
    assert_only_missing_changed(filled, holed)
    for at, row in holed.iterrows():
        for name in row.index[row.isna()]:
            chances = given(joint, row).groupby(name)["chance"].sum()
            assert chances[filled.loc[at, name]] == pytest.approx(chances.max())


def test_the_draws_of_a_row_are_joint(joint):
    row = pd.Series({"xray": "yes", "dysp": "yes", "lung": None, "tub": None, "bronc": None})
    one, other = impute(pd.DataFrame([row] * 4000), gpubn.example(), draws=2)
    expected = given(joint, row).groupby(["lung", "tub", "bronc"])["chance"].sum()
    found = one.value_counts(["lung", "tub", "bronc"], normalize=True)
    assert found.sub(expected, fill_value=0).abs().max() < 0.025
    assert not one.equals(other)


@pytest.fixture(scope="module")
def normal():
    covariance = [[1, 0.8, 0.5], [0.8, 1, 0.6], [0.5, 0.6, 1]]
    values = np.random.default_rng(0).multivariate_normal([0, 5, -5], covariance, 400)
    return pd.DataFrame(values, columns=list("xyz"))


def test_numbers_follow_the_conditional_normal(normal):
    network = gpubn.fit([("x", "y"), ("x", "z"), ("y", "z")], normal, continuous="auto")
    inputs = normal[["y", "z"]].assign(one=1).to_numpy()
    line = inputs @ np.linalg.lstsq(inputs, normal["x"], rcond=None)[0]
    holed = normal.assign(x=np.nan)
    assert impute(holed, network)["x"].to_numpy() == pytest.approx(line, abs=0.02)
    residuals = np.array([table["x"] - line for table in impute(holed, network, draws=10)])
    assert residuals.std() == pytest.approx((normal["x"] - line).std(), rel=0.05)


def test_bins_come_back_as_numbers_and_missing_is_no_answer(normal):
    rows = normal.assign(x=normal["x"].where(normal.index % 3 == 0))
    network = gpubn.fit([("y", "x")], rows, bins=2, missing="state", prior=None)
    assert network.query("x").idxmax() == "(missing)"
    filled, is_high = impute(rows, network), rows["y"] > rows["y"].median()
    assert_only_missing_changed(filled, rows)
    # Each of the two bins of x stands for its mean.
    stand_ins = rows["x"].groupby(rows["x"] > rows["x"].median()).transform("mean")
    expected = stand_ins.where(rows["x"].notna()).groupby(is_high).transform("mean")
    assert filled["x"][rows["x"].isna()].to_numpy() == pytest.approx(
        expected[rows["x"].isna()], abs=0.03
    )
    assert impute(rows, network, draws=1)[0]["x"].std() == pytest.approx(rows["x"].std(), rel=0.15)
    labelled = masked(network.sample(30)[["y", "z"]], 0.3)
    assert_only_missing_changed(impute(labelled, network), labelled)


def test_learning_from_the_table_comes_near_the_true_posterior(normal):
    rows = normal.assign(high=np.where(normal["z"] > -5, "yes", "no"))
    holed = rows.assign(x=rows["x"].mask(rows.index < 60), high=rows["high"].mask(rows.index > 340))
    filled = impute(holed)
    assert_only_missing_changed(filled, holed)
    true = (rows[["y", "z"]] - [5, -5]) @ np.linalg.solve([[1, 0.6], [0.6, 1]], [0.8, 0.5])
    assert (filled["x"] - true)[:60].std() < 0.12
    assert (filled["high"] == rows["high"])[341:].mean() > 0.9
    pd.testing.assert_frame_equal(impute(holed), filled)


def test_similar_rows_give_what_no_regression_can():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 400))
    rows = pd.DataFrame({"x": x, "y": y, "square": x**2, "same": np.where(x * y > 0, "yes", "no")})
    filled = impute(rows.assign(square=rows["square"][60:], same=rows["same"][:340]))
    assert (filled["square"] - rows["square"])[:60].std() < rows["square"].std() / 2
    assert (filled["same"] == rows["same"])[340:].mean() > 0.75


def test_a_sparse_column_stays_sparse(normal):
    holed = masked(normal[:50], 0.1)
    sparse = pd.SparseDtype(float)
    pd.testing.assert_frame_equal(impute(holed.astype(sparse)), impute(holed).astype(sparse))


def test_draws_carry_the_doubt_about_the_network():
    """With n observed and m missing values, their mean varies by 1/m + 1/n between the draws."""
    seen = np.random.default_rng(0).normal(size=30)
    rows = pd.DataFrame({"x": [*seen, *[np.nan] * 30]})
    means = [table["x"][30:].mean() for table in impute(rows, draws=200)]
    assert np.var(means) / seen.var() == pytest.approx(2 / 30, rel=0.3)


def test_a_long_tail_stays_positive_and_keeps_its_mean():
    seen = np.exp(np.random.default_rng(0).normal(size=600))
    rows = pd.DataFrame({"x": [*seen, *[np.nan] * 200]})
    drawn = impute(rows, draws=1)[0]["x"][600:]
    assert np.log(drawn).std() == pytest.approx(1, abs=0.2)
    assert impute(rows)["x"].iloc[-1] == pytest.approx(seen.mean(), rel=0.12)


@pytest.fixture(scope="module")
def typed():
    """Every column follows one number."""
    base = np.random.default_rng(0).uniform(0, 100, 80)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(base.round(), "D")
    return pd.DataFrame(
        {
            "single": base.astype(np.float32),
            "count": pd.array((base * 7).round(), "Int16"),
            "day": days,
            "zoned": days.tz_localize("Asia/Tokyo").as_unit("s"),
            "wait": pd.to_timedelta((base * 60).round(), "s"),
            "price": [f"${value * 50:,.2f}" for value in base],
            "written": days.strftime("%d/%m/%Y"),
            "flag": pd.array(base > 50, "boolean"),
            "grade": pd.Categorical(np.where(base > 30, "b", "a"), ["b", "a", "c"], ordered=True),
            "arrow": pd.array(base, "double[pyarrow]"),
            7: pd.Series(np.where(base > 70, 2, 1), dtype=object),
        }
    ).set_axis(np.arange(80) // 2)


@pytest.mark.parametrize("how", ["learned", "drawn", "binned"])
def test_types_units_and_the_index_stay(typed, how):
    holed = masked(typed, 0.08)
    before = holed.copy()
    network = gpubn.fit(gpubn.learn(typed, "tree"), typed) if how == "binned" else None
    filled = impute(holed, network, draws=1)[0] if how == "drawn" else impute(holed, network)
    pd.testing.assert_frame_equal(holed, before)
    assert_only_missing_changed(filled, holed)
    assert filled["price"].str.fullmatch(r"\$[\d,]+\.\d\d").all()
    assert filled["written"].str.fullmatch(r"\d\d/\d\d/2024").all()
    assert (filled["day"] == filled["day"].dt.normalize()).all()
    for name in ("single", "count", "day", "zoned", "wait", "arrow"):
        spread = typed[name].max() - typed[name].min()
        assert (filled[name] - typed[name]).abs().max() < 0.4 * spread


def test_an_empty_column_gets_values_from_a_given_network(typed):
    network = gpubn.fit(gpubn.learn(typed, "tree"), typed)
    row = pd.DataFrame({"single": [95.0], "count": np.nan, "grade": np.nan, "day": None})
    filled = impute(row.assign(price=None, flag=np.nan), network).iloc[0]
    assert (filled["grade"], filled["flag"], filled["price"][0]) == ("b", True, "$")
    assert filled["count"] in range(500, 700)
    assert pd.Timestamp(filled["day"]) > pd.Timestamp("2024-03-01")


def test_codes_for_missing_values_and_columns_that_stay(normal):
    ages = (normal["y"] * 10).round().astype(int)
    rows = normal.assign(age=ages.mask(ages.index < 9, 999), note=None, kept=normal["x"][5:])
    with pytest.warns(GpubnWarning, match="missing values of 'note' stay"):
        filled = impute(rows, na_values=[999], drop=["kept"])
    assert filled["age"].dtype == np.int64
    assert (filled["age"] - ages).abs().max() <= 1
    pd.testing.assert_frame_equal(filled.drop(columns="age"), rows.drop(columns="age"))


def test_a_few_ages_are_numbers_and_no_labels():
    rows = pd.DataFrame({"age": [23, 35, 41, 52, None, 67, 70, 29, 44, 61]})
    assert impute(rows)["age"][4] == pytest.approx(rows["age"].mean(), abs=3)


def test_weights_count():
    rows = pd.DataFrame({"a": ["u", "u", "v", None], "n": [1, 1, 50, 1]})
    assert impute(rows, weights="n")["a"].tolist() == ["u", "u", "v", "v"]


def test_other_kinds_of_table(normal):
    import polars as pl

    holed = masked(normal[:80])
    expected = impute(holed)
    for table in (pl.from_pandas(holed), gpubn.Table(holed), holed.to_numpy()):
        assert impute(table).to_numpy() == pytest.approx(expected.to_numpy())
    pd.testing.assert_frame_equal(impute(normal), normal)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"lung": "yes", "either": "no"}, {}, "row 0 have probability zero"),
        ({"lung": "yes", "either": "no"}, {"draws": 1}, "row 0 have probability zero"),
        ({"lung": "perhaps"}, {}, "'perhaps'.*unknown='missing'"),
        ({}, {"draws": 0}, "draws must be"),
        ({}, {"draws": 10**13}, "fewer draws"),
        ({}, {"network": [("a", "b")]}, "gpubn.fit"),
    ],
)
def test_mistakes_are_named(cells, options, message):
    with pytest.raises(GpubnError, match=message):
        impute(pd.DataFrame([cells | {"xray": None}]), **{"network": gpubn.example()} | options)


@pytest.mark.parametrize("options", [{"missing": "drop"}, {"max_missing_per_row": 0}])
def test_a_given_network_fills_every_row_under_any_policy(asia, options):
    holed = masked(asia[:20], 0.3)
    with pytest.warns(GpubnWarning, match="fills every row"):
        filled = impute(holed, gpubn.example(), **options)
    pd.testing.assert_frame_equal(filled, impute(holed, gpubn.example()))
    assert filled.attrs == {"exact": True}


def test_the_command_changes_only_the_missing_cells(call):
    lines = [f"{at:03},{at * 3 % 71},{at * 3 % 71 / 4 + 0.125},{'uv'[at % 2]}" for at in range(60)]
    text = "\n".join(["id,n,x,label", *lines, "060,NA,5.125,", "061,40,,v", ""])
    Path("rows.csv").write_text(text)
    printed = call("impute rows.csv").splitlines()
    assert printed[1:61] == lines
    assert printed[61][:-1] == "060,20,5.125,"
    assert float(printed[62].split(",")[2]) == pytest.approx(10.125, abs=0.1)
    drawn = pd.read_csv(io.StringIO(call("impute rows.csv --draws 2")))
    assert drawn["draw"].tolist() == [1] * 62 + [2] * 62
    call("learn rows.csv -o n.json")
    found = call("impute rows.csv --network n.json --json")
    assert (found["columns"], None in found["data"][-1]) == (["id", "n", "x", "label"], False)
    assert "would replace the input" in call("impute rows.csv -o rows.csv", 2)


def test_fills_keep_to_what_a_column_can_be():
    random = np.random.default_rng(0)
    effort = random.normal(size=300)
    rows = pd.DataFrame({"effort": effort, "cost": np.exp(effort + random.normal(0, 0.3, 300))})
    rows["mark"] = np.minimum(90 + 10 * effort + random.normal(size=300), 100)
    holed = rows.assign(mark=rows["mark"].mask(effort > 1.3), cost=rows["cost"].mask(effort < -1))
    network = gpubn.fit([("effort", "mark"), ("effort", "cost")], rows)
    for given in (None, network):
        for filled in (impute(holed, given), *impute(holed, given, draws=1)):
            assert filled["mark"][effort > 1.3].between(95, 100).all()
            assert filled["cost"][effort < -1].between(0, 2).all()


def test_the_order_of_rows_and_columns_changes_no_answer(normal):
    rows = normal.assign(high=np.where(normal["z"] > -5, "yes", "no"), key=normal["x"] ** 3)[:150]
    holed = masked(rows, 0.15).assign(y=rows["y"])
    shuffled = holed.sample(frac=1, random_state=0).iloc[:, ::-1]
    for draws in (None, 1):
        one, other = (impute(x, draws=draws) for x in (holed, shuffled))
        one, other = (one[0], other[0]) if draws else (one, other)
        pd.testing.assert_frame_equal(other.loc[one.index, one.columns], one, check_exact=True)


def test_draws_keep_a_regression_when_its_predictor_is_missing_at_random():
    rng = np.random.default_rng(0)
    x, is_man = np.exp(rng.normal(0, 0.6, 3000)), rng.random(3000) < 0.4
    rows = pd.DataFrame({"x": x, "man": 1.0 * is_man, "y": x + is_man + rng.normal(size=3000)})
    is_lost = rng.random((2, 3000)) < np.where(rows["y"] > 1.5, 0.5, 0.1)
    holed = rows.assign(x=rows["x"].mask(is_lost[0]), man=rows["man"].mask(is_lost[1]))

    def summary(table):
        slopes = np.linalg.lstsq(table[["x", "man"]].assign(one=1), table["y"])[0]
        return [*slopes, *table.mean()]

    pooled = np.mean([summary(table) for table in impute(holed, draws=5)], axis=0)
    assert pooled == pytest.approx(summary(rows), abs=0.07)


def test_a_value_that_was_set_is_no_evidence_about_its_cause():
    rng = np.random.default_rng(0)
    cause, is_set = rng.normal(size=300), np.arange(300) % 3 == 0
    effect = np.where(is_set, rng.normal(size=300), cause + rng.normal(0, 0.2, 300))
    rows = pd.DataFrame({"cause": cause, "effect": effect, "set": np.where(is_set, "effect", "")})
    holed = rows.assign(cause=rows["cause"][45:])
    filled = impute(holed, intervention="set")["cause"][:45]
    assert filled[is_set[:45]].std() < 0.05
    assert (filled - cause[:45])[~is_set[:45]].std() < 0.3
    drawn = impute(holed, draws=1, intervention="set")[0]["cause"][:45]
    assert drawn[is_set[:45]].std() > 0.5


def test_a_wide_table_is_filled_in_groups_that_keep_related_columns_together(monkeypatch):
    monkeypatch.setattr("gpubn._imputation.groups._MAX_VARIABLES", 8)
    monkeypatch.setattr("gpubn._imputation.groups._GROUP_SIZE", 3)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(np.tile(rng.normal(size=(200, 8)), 2) + rng.normal(0, 0.2, (200, 16)))
    holed = masked(rows, 0.3)
    has_twin = holed.isna() & np.roll(holed.notna(), 8, axis=1)
    assert (impute(holed) - rows)[has_twin].stack().std() < 0.35
    drawn = impute(holed, draws=1)[0].to_numpy()
    assert (drawn[:, :8] - drawn[:, 8:]).std() < 0.35


def test_a_long_table_is_learned_from_a_sample_that_has_its_rare_columns(monkeypatch, normal):
    monkeypatch.setattr("gpubn._imputation.imputer._MAX_ROWS", 20)
    monkeypatch.setattr("gpubn._imputation.imputer._CELLS_AT_ONCE", 1000)
    holed = normal.assign(x=normal["x"][::10])
    assert (impute(holed)["x"] - normal["x"]).std() < 0.7
    assert impute(holed, draws=1)[0]["x"].corr(normal["y"]) == pytest.approx(0.8, abs=0.15)


def test_a_label_with_very_many_states_is_filled():
    rng = np.random.default_rng(0)
    shops = rng.integers(70, size=700)
    rows = pd.DataFrame(
        {"shop": [f"shop {x}" for x in shops], "x": shops + rng.normal(0, 0.1, 700)}
    )
    filled = impute(rows.assign(shop=rows["shop"][50:]))
    assert (filled["shop"] == rows["shop"])[:50].mean() > 0.8
