"""Networks with scales, curves, masses and ordinal columns, against integration and rejection."""

import numpy as np
import pandas as pd
import pytest

import gpubn

N = 1500
EDGES = [("x", "square"), ("x", "cost"), ("cost", "claim"), ("claim", "y"), ("x", "grade")]


def study():
    rng = np.random.default_rng(0)
    x, *noise = rng.normal(size=(5, N))
    cost = np.exp(4 + 0.5 * x + 0.6 * noise[1])
    claim = np.maximum(np.log(cost) - 3.7 + 0.7 * noise[2], 0)
    return pd.DataFrame(
        {
            "x": x,
            "square": x**2 + 0.2 * noise[0],
            "cost": cost,
            "claim": claim,
            "y": claim + rng.exponential(size=N),
            "grade": np.digitize(x + noise[3], [-1.5, -0.5, 0.5, 1.5]) + 1,
            "visits": rng.negative_binomial(3, 0.05, N),
        }
    )


@pytest.fixture(scope="module")
def network():
    scales = {"cost": "log", "claim": "linear", "square": "linear", "visits": "rank"}
    return gpubn.fit(EDGES, study(), scale=scales, ordinal=["grade"])


@pytest.fixture(scope="module")
def drawn(network):
    return network.sample(400_000, seed=1).astype(float)


def on_grid(network, row, **axes):
    """Complete rows over the axes, each given as points and widths, and each row's probability."""
    points, widths = (np.meshgrid(*own, indexing="ij") for own in zip(*axes.values(), strict=True))
    rows = pd.DataFrame({name: x.ravel() for name, x in zip(axes, points, strict=True)} | row)
    logs = network.log_probability(rows)
    assert logs.attrs == {"exact": True}
    return rows, np.exp(logs.to_numpy()) * np.prod(widths, axis=0).ravel()


def between(ends):
    return (ends[1:] + ends[:-1]) / 2, np.diff(ends)


def and_zero(ends):
    points, widths = between(ends)
    return np.append(0, points), np.append(1, widths)


AXES = {
    "x": between(np.linspace(-6, 6, 401)),
    "cost": between(np.geomspace(0.5, 5000, 201)),
    "claim": and_zero(np.linspace(0.002, 8, 401)),
}
ROW = {"x": 0.3, "square": 2.0, "cost": 70.0, "claim": 0.0, "y": 1.5, "grade": 4}


@pytest.mark.parametrize(
    "hidden", [["x"], ["cost"], ["claim"], ["x", "cost"], ["claim", "cost"], ["cost", "x"]]
)
def test_one_or_two_unobserved_numbers_are_integrated_out(network, hidden):
    row, target = {name: x for name, x in ROW.items() if name not in hidden}, hidden[0]
    rows, chances = on_grid(network, row, **{name: AXES[name] for name in hidden})
    mean = np.average(rows[target], weights=chances)
    sd = np.sqrt(np.average((rows[target] - mean) ** 2, weights=chances))
    frame = pd.DataFrame([row])
    assert network.log_probability(frame)[0] == pytest.approx(np.log(chances.sum()), abs=0.03)
    assert network.predict(frame, target)[0] == pytest.approx(mean, abs=0.03 * sd)
    answer = network.query(target, row)
    assert answer[["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.02 * sd)


@pytest.mark.parametrize("square", [1.0, 4.0, 7.0])
def test_both_humps_are_found(network, square):
    rows, chances = on_grid(network, {"square": square}, x=between(np.linspace(-8, 8, 4001)))
    share = chances[rows["x"] < 0].sum() / chances.sum()
    assert 0.1 < share < 0.9
    sample = network.sample(4000, evidence={"square": square})["x"]
    assert (sample < 0).mean() == pytest.approx(share, abs=0.03)
    in_the_valley = chances[rows["x"].abs() < 0.5].sum() / chances.sum()
    assert (sample.abs() < 0.5).mean() == pytest.approx(in_the_valley, abs=0.015)
    assert sample.nunique() > 3600
    found = network.predict(pd.DataFrame({"square": [square]}), "x")
    assert found[0] == pytest.approx(np.average(rows["x"], weights=chances), abs=0.1)


@pytest.mark.parametrize(
    ("evidence", "condition"),
    [
        ({}, "x == x"),
        ({"claim": 0, "grade": 5}, "claim == 0 and grade == 5"),
        ({"claim": slice(0, 0.5), "square": slice(2, None)}, "claim <= 0.5 and square >= 2"),
        ({"claim": slice(1e-9, None), "grade": slice(None, 2)}, "claim > 0 and grade <= 2"),
        (
            {"cost": slice(100, 200), "visits": slice(9, 12)},
            "100 <= cost <= 200 and 9 <= visits <= 12",
        ),
    ],
)
def test_answers_are_those_of_the_drawn_rows_that_fit_the_evidence(
    network, drawn, evidence, condition
):
    kept, found = drawn.query(condition), network.marginals(evidence)
    sample = network.sample(2000, evidence=evidence).astype(float)
    assert sample.eval(condition).all()
    for name in network.continuous:
        own, sd = found[name], kept[name].std()
        error = np.hypot(sd / np.sqrt(len(kept)), own.attrs.get("standard_error", 0))
        assert own["mean"] == pytest.approx(kept[name].mean(), abs=4.5 * error + 0.002 * sd)
        assert own["50%"] == pytest.approx(kept[name].median(), abs=0.12 * sd + (name == "visits"))
        assert sample[name].mean() == pytest.approx(own["mean"], abs=0.1 * sd)
    shares = kept["grade"].value_counts(normalize=True).reindex(range(1, 6), fill_value=0)
    assert found["grade"].tolist() == pytest.approx(
        shares.tolist(), abs=2.5 / np.sqrt(len(kept)) + 0.01
    )


def test_a_state_is_predicted_through_unobserved_numbers(network, drawn):
    found = network.predict_proba(pd.DataFrame({"claim": [0.0]}), "grade")
    shares = drawn.query("claim == 0")["grade"].value_counts(normalize=True).sort_index()
    assert found.iloc[0].tolist() == pytest.approx(shares.tolist(), abs=0.015)


def test_samples_keep_to_what_the_columns_can_be(network, drawn):
    assert drawn["cost"].min() > 0
    assert (drawn["claim"] == 0).mean() == pytest.approx((study()["claim"] == 0).mean(), abs=0.02)
    assert drawn[["claim", "visits"]].min().min() == 0
    assert drawn["visits"].equals(drawn["visits"].round())
    assert network.sample(1)["grade"].cat.ordered
    assert network.query("claim")["2.5%"] == 0


def test_a_logarithm_gives_the_lognormal_exactly():
    costs = pd.DataFrame({"cost": np.random.default_rng(0).lognormal(5, 0.5, 5000)})
    network = gpubn.fit([], costs, scale="log")
    mu, sd = network.coefficients("cost").iloc[0]
    answer, predicted = network.query("cost"), network.predict(costs[:1], "cost")
    assert answer.attrs["exact"]
    assert [answer["mean"], predicted[0]] == pytest.approx([np.exp(mu + sd**2 / 2)] * 2, rel=1e-4)
    assert answer["97.5%"] == pytest.approx(np.exp(mu + 1.959964 * sd))
    expected = -(((np.log(90) - mu) / sd) ** 2) / 2 - np.log(90 * sd * np.sqrt(2 * np.pi))
    assert network.log_probability(pd.DataFrame({"cost": [90]}))[0] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "value"), [("cost", 71.3), ("visits", 2.5), ("claim", -1.0)])
def test_what_is_given_or_set_comes_back_as_it_was(network, name, value):
    for own, evidence in ((network, {name: value}), (network.intervene({name: value}), {})):
        assert own.query(name, evidence).tolist() == [value, 0, value, value, value]
        assert own.sample(2, evidence=evidence)[name].tolist() == [value] * 2
        assert own.most_probable(evidence)[name] == value


def test_evidence_far_beyond_the_rows_moves_the_answer_there(network):
    rows, chances = on_grid(network, {"cost": 1e12}, x=between(np.linspace(0, 60, 3001)))
    expected = np.average(rows["x"], weights=chances)
    assert expected > 10
    assert network.query("x", {"cost": 1e12})["mean"] == pytest.approx(expected, abs=0.05)
    row = pd.DataFrame({"cost": [1e12], "grade": [5], "y": [30.0]})
    assert network.predict(row, "x")[0] == pytest.approx(expected, abs=0.1)


def test_the_likeliest_row_is_on_the_higher_hump(network):
    for grade, sign in ((1, -1), (5, 1)):
        row = network.most_probable({"square": 4, "grade": grade})
        assert row["x"] == pytest.approx(2 * sign, abs=0.2)
        assert row["cost"] == pytest.approx(np.exp(4 + sign), rel=0.25)


def test_a_total_pins_its_parts_whatever_their_shapes():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": rng.choice(["u", "v"], N), "b": rng.uniform(0, 9, N)})
    rows["a"] = 3.0 * (rows["g"] == "u") + rng.exponential(size=N)
    rows["total"] = rows["a"] + rows["b"]
    network = gpubn.fit([("g", "a"), ("a", "total"), ("b", "total")], rows, scale="linear")
    kept = network.sample(300_000).query("4.9 < total < 5.1")
    found = network.marginals({"total": 5})
    assert found["a"]["mean"] == pytest.approx(kept["a"].mean(), abs=0.08)
    assert found["a"]["mean"] + found["b"]["mean"] == pytest.approx(5, abs=0.01)
    chances = network.predict_proba(pd.DataFrame({"total": [5.0]}), "g")
    assert chances["u"][0] == pytest.approx((kept["g"] == "u").mean(), abs=0.04)


def test_a_dose_that_was_never_seen_is_an_ordinary_number():
    rng = np.random.default_rng(0)
    dose = rng.choice([10, 20, 30, 40], 400)
    rows = pd.DataFrame({"dose": dose, "y": dose / 10 + rng.normal(size=400)})
    network = gpubn.fit([("dose", "y")], rows, ordinal=["dose"], scale="linear")
    intercept, slope, _ = network.coefficients("y").iloc[0]
    doses = np.array([5, 24, 30, 55])
    expected = pytest.approx(intercept + slope * doses, abs=0.01)
    assert network.predict(pd.DataFrame({"dose": doses}), "y").to_numpy() == expected
    assert [network.query("y", {"dose": x})["mean"] for x in doses.tolist()] == expected
    sample = network.sample(4000, evidence={"dose": 55})
    assert (set(sample["dose"]), network.most_probable({"dose": 55})["dose"]) == ({55}, 55)
    assert sample["y"].mean() == pytest.approx(intercept + slope * 55, abs=0.06)
    mean = network.intervene({"dose": 24}).query("y")["mean"]
    assert mean == pytest.approx(intercept + slope * 24, abs=0.01)
    with pytest.raises(gpubn.GpubnError, match="no state 55"):
        network.intervene({"dose": 55})


def test_a_range_of_ordered_labels():
    sizes = pd.Categorical(["S", "M", "L", "XL"] * 9, ["S", "M", "L", "XL"], ordered=True)
    network = gpubn.fit([], pd.DataFrame({"size": sizes}))
    assert network.query("size", {"size": slice("M", "L")}).tolist() == pytest.approx(
        [0, 0.5, 0.5, 0]
    )
    assert network.query("size", {"size": slice("XL", None)})["XL"] == 1
    with pytest.raises(gpubn.GpubnError, match="lower end first"):
        network.query("size", {"size": slice("L", "S")})


def test_a_dense_questionnaire_is_sampled_and_not_refused():
    rng, names = np.random.default_rng(0), [f"q{at}" for at in range(16)]
    opinions = rng.normal(size=(500, 1)) + rng.normal(size=(500, 16))
    rows = pd.DataFrame(np.digitize(opinions, [-2, -1, 0, 1, 2]) + 1, columns=names)
    edges = [(a, b) for at, b in enumerate(names) for a in names[max(at - 12, 0) : at]]
    network = gpubn.fit(edges, rows, ordinal=names, local="auto")
    evidence = {"q15": 6, "q14": 5}
    kept = network.sample(300_000).query("q15 == 6 and q14 == 5")
    shares = pytest.approx(kept["q3"].value_counts(normalize=True, sort=False).tolist(), abs=0.03)
    answer = network.query("q3", evidence)
    assert (answer.attrs["exact"], answer.tolist()) == (False, shares)
    assert network.predict_proba(pd.DataFrame([evidence]), "q3").iloc[0].tolist() == shares
    found = network.log_probability(pd.DataFrame([evidence]))[0]
    assert found == pytest.approx(np.log(len(kept) / 300_000), abs=0.15)
    assert min(network.most_probable(evidence).values()) >= 4


def test_a_column_of_dates_is_answered_in_dates():
    days = np.random.default_rng(0).integers(900, size=300)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    network = gpubn.fit([("day", "y")], pd.DataFrame({"day": dates, "y": days / 9 + days % 7}))
    middle, week = pd.Timestamp("2021-03-01"), pd.Timedelta(7, "D")
    y = (middle - pd.Timestamp("2020-01-01")).days / 9 + 3
    assert abs(network.query("day", {"y": y})["50%"] - middle) < week
    assert abs(network.predict(pd.DataFrame({"y": [y]}), "day")[0] - middle) < week
    assert abs(network.sample(500, evidence={"y": y})["day"].mean() - middle) < week
    assert network.most_probable({"day": "2021-03-01"})["day"] == middle
    year = network.query("y", {"day": slice("2021-01-01", "2021-12-31")})
    assert year.attrs["evidence"] == {"day": "2021-01-01..2021-12-31"}


def test_coefficients_and_effects_count_dates_in_days():
    rng = np.random.default_rng(0)
    days, noise = rng.normal(400, 100, 600).round(), rng.normal(size=(3, 600))
    start, dates = pd.Timestamp("2020-01-01"), pd.to_timedelta(days, "D")
    rows = pd.DataFrame({"day": start + dates, "line": days / 9 + noise[0], "late": noise[1] > 0})
    rows["bowl"] = ((days - 400) / 100) ** 2 + noise[2] / 5
    rows["paid"] = rows["day"] + pd.to_timedelta((30 * rows["late"] + 3 * noise[2]).round(), "D")
    edges = [("day", "line"), ("day", "bowl"), ("day", "paid"), ("late", "paid")]
    network = gpubn.fit(edges, rows)
    assert network.coefficients("line")["day"].item() == pytest.approx(1 / 9, rel=0.02)
    paid = network.coefficients("paid")[["day", "late=True", "sd"]].iloc[0]
    assert paid.tolist() == pytest.approx([1, 30, 3], rel=0.1)
    assert all(x.startswith("day=202") for x in network.coefficients("bowl").columns[1:-1])
    moved = gpubn.effect(edges, rows, "day", "line", values=("2021-01-01", "2021-04-01"))
    assert moved.estimate == pytest.approx(10, rel=0.02)
    assert "2021-04-01 rather than 2021-01-01" in str(moved)
    assert "from 2021-02-" in " ".join(str(gpubn.effect(edges, rows, "late", "paid")).split())


def test_synthetic_numbers_are_rounded_as_the_column_was():
    rows = pd.DataFrame({"price": np.random.default_rng(0).lognormal(3, 1, 300).round(2)})
    drawn = gpubn.fit([], rows).sample(200, numbers=True)["price"]
    assert drawn.equals(drawn.round(2))
    assert not drawn.equals(drawn.round(1))


def test_rarity_blames_a_wild_cell_and_a_point_off_its_curve():
    rows = study()[:600]
    rows.loc[5, "cost"], rows.loc[9, ["x", "square"]] = 1e9, [0.0, 4.0]
    with pytest.warns(gpubn.GpubnWarning, match="cost"):
        found = gpubn.rarity(rows, graph=EDGES)
    assert found["rank"][5] == 1
    assert found["rank"][9] <= 10
    assert "cost" in found["blame"][5]
    assert "square" in found["blame"][9]
