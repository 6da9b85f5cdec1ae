import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import gpubn

GRAPH = "age -> t; age -> y; t -> y"


@pytest.fixture(scope="module")
def rows():
    """Older people get the treatment, which adds 2."""
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, 1500).round(1)
    t = rng.random(1500) < expit((age - 50) / 8)
    y = (2 * t + 0.5 * age + rng.normal(size=1500)).round(3)
    return pd.DataFrame({"age": age, "t": np.where(t, "yes", "no"), "y": y})


def quick(graph, data, treatment="t", outcome="y", **options):
    return gpubn.effect(graph, data, treatment, outcome, n_resamples=0, **options)


def test_the_answer_and_its_sentences(rows):
    found = gpubn.effect(GRAPH, rows, "t", "y")
    assert found.interval[0] < 2 < found.interval[1] < found.interval[0] + 0.35
    assert (found.adjustment, found.estimand, found.notes) == (["age"], "ate", [])
    said = " ".join(str(found).split())
    assert f"t to yes rather than no on the mean of y is {found.estimate:+.2f} (95%" in said
    assert "adjusted for age" in said
    assert len(str(found).splitlines()) <= 8
    assert (quick(GRAPH, rows).estimate, quick(GRAPH, rows).interval) == (found.estimate, None)


def test_a_straight_dose_has_its_regression_coefficient(rows):
    graph, fitted = "t -> age; t -> y; age -> y", smf.ols("y ~ age + t", rows).fit()
    found = gpubn.effect(graph, rows, "age", "y")
    assert found.interval == pytest.approx(fitted.conf_int().loc["age"].tolist(), abs=1e-3)
    far = quick(graph, rows, "age", values=(40, 140))
    assert far.estimate == pytest.approx(100 * found.estimate, rel=0.02)
    assert "does not reach 140, so the estimate is an extrapolation" in far.notes[0]


def network(parents, seed, **arities):
    rng, states = np.random.default_rng(seed), {x: list("abc"[:n]) for x, n in arities.items()}
    shapes = {name: [arities[parent] for parent in parents.get(name, "")] for name in states}
    tables = {x: rng.dirichlet(np.full(arities[x], 3), shapes[x]) for x in states}
    return gpubn.Network(states, tables, {name: list(own) for name, own in parents.items()})


def population(model, hidden=()):
    """Every row with its exact share of a million."""
    joint = model.query([name for name in model.states if name not in hidden])
    return (joint * 1e6).round().rename("n").reset_index()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("parents", "hidden"),
    [
        ({"t": "zu", "m": "t", "y": "tzum"}, ""),
        ({"z": "u", "t": "z", "y": "tum"}, "u"),
        ({"t": "u", "m": "t", "y": "um"}, "u"),
        ({"t": "uz", "m": "tz", "y": "umz"}, "u"),
    ],
    ids=["back door", "proxy", "front door", "adjusted front door"],
)
def test_a_whole_population_gives_the_networks_own_intervention(parents, hidden, seed):
    model = network(parents, seed, z=2, u=2, t=3, m=2, y=3)
    found = quick(model.graph, population(model, hidden), values=("c", "a"), weights="n")
    before, after = (model.intervene({"t": state}).query("y") for state in "ca")
    assert found.table["state"].tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(found.table[["reference", "treated"]].T, [before, after], atol=3e-4)
    assert found.estimate == pytest.approx(after["c"] - before["c"], abs=3e-4)


def test_a_front_door_for_a_numeric_treatment():
    hidden, *noise = np.random.default_rng(0).normal(size=(4, 5000))
    t = hidden + noise[0]
    m = 1.5 * t + noise[1]
    frame = pd.DataFrame({"t": t, "m": m, "y": 0.8 * m + 2 * hidden + noise[2]})
    found = gpubn.effect("t <-> y; t -> m -> y", frame, "t", "y")
    first, second = (smf.ols(model, frame).fit().params for model in ("m ~ t", "y ~ m + t"))
    assert found.estimate == pytest.approx(first["t"] * second["m"], abs=found.standard_error)
    assert found.standard_error < 0.06
    assert "front-door formula through m" in str(found)
    with pytest.raises(gpubn.GpubnError, match="gives only the ATE"):
        gpubn.effect("t <-> y; t -> m -> y", frame.assign(t=t > 0), "t", "y", estimand="att")


@pytest.mark.parametrize("n_rows", [60, 2500])
def test_a_group_of_three_gets_an_interval_and_a_note(n_rows):
    rng, t = np.random.default_rng(0), np.arange(n_rows) < 3
    m = t + rng.normal(size=n_rows)
    frame = pd.DataFrame({"t": t, "m": m, "y": m + rng.logistic(size=n_rows) > 0})
    with warnings.catch_warnings(action="error"):
        for graph in ("t -> y", "t <-> y; t -> m -> y"):
            found = gpubn.effect(graph, frame, "t", "y")
            assert found.interval[0] <= found.estimate <= found.interval[1]
    assert [note.kind for note in found.notes] == ["few_rows", "unmeasured"]


def test_an_open_path_is_named(rows):
    with pytest.raises(gpubn.GpubnError, match=r"path t ← genes → y.*column for 'genes'"):
        quick(f"{GRAPH}; genes -> t; genes -> y", rows)
    assert "is the column 'age'" in quick("Age -> t -> y", rows).notes[0]
    with pytest.raises(gpubn.GpubnError, match="If 'Age' is the column 'age'"):
        quick(GRAPH.replace("age", "Age"), rows)
    with pytest.raises(gpubn.GpubnError, match=r"path t ↔ y, .*Measure the common cause"):
        quick("t <-> y; t -> y", rows)


def test_undecided_edges_give_a_row_each_until_tiers_settle_them(rows):
    result = gpubn.learn(rows, "hc", score="aic")
    for graph in (result, gpubn.fit(result, rows), gpubn.cpdag(result)):
        found = quick(graph, rows)
        assert (found.decided, found.estimate, found.interval) == (False, None, None)
        estimates = dict(zip(found.table["parents"], found.table["estimate"], strict=True))
        assert estimates["y",] == 0
        assert estimates["age",] == pytest.approx(2, abs=0.2)
        assert estimates[()] > 5
        assert "t — age and t — y" in found.notes[0]
    assert quick(result.graph, rows).decided
    known = gpubn.Constraints(tiers=[["age"], ["t"], ["y"]])
    assert quick(gpubn.learn(rows, "hc", constraints=known), rows).estimate == estimates["age",]


def test_a_later_tier_is_never_adjusted_for_and_a_lost_edge_is_no_proof(rows):
    frame = rows.assign(late=np.arange(len(rows)) % 2)
    known = gpubn.Constraints(
        required=[("age", "t"), ("age", "y"), ("late", "y")],
        forbidden=[("t", "y"), ("t", "late")],
        tiers=[["age"], ["t"], ["late"], ["y"]],
    )
    found = quick(gpubn.learn(frame, "hc", constraints=known), frame)
    assert (found.adjustment, found.estimate) == (["age"], quick(GRAPH, rows).estimate)
    assert "no directed path from t to y" in found.notes[0]
    backwards = quick(gpubn.learn(frame, "hc", constraints=known), frame, "late", "t")
    assert "The tiers put t before late" in backwards.notes[0]


@pytest.mark.parametrize("value", ["alive", 7.25])
def test_an_outcome_that_never_varies_says_so(rows, value):
    found = gpubn.effect(GRAPH, rows.assign(y=value), "t", "y")
    assert found.estimate == 0
    assert "Every row has the same y" in found.notes[0]


def test_an_outcome_that_causes_the_treatment_is_not_moved(rows):
    found = gpubn.effect("y -> age -> t", rows, "t", "y")
    assert (found.estimate, found.interval) == (0, (0, 0))


def test_every_form_of_the_same_rows_gives_the_same_answer(rows, tmp_path):
    expected = gpubn.effect(GRAPH, rows, "t", "y")
    rows.to_csv(path := tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    padded = pd.concat([rows, rows.assign(t=-99), rows.assign(t=None)], ignore_index=True)
    for data, options in [
        (rows.sample(frac=1, random_state=0).iloc[:, ::-1], {}),
        (path, {}),
        (gpubn.read_table(path), {}),
        (padded, {"na_values": -99}),
        (gpubn.Table(padded, na_values=-99), {"missing": "drop"}),
    ]:
        found = gpubn.effect(GRAPH, data, "t", "y", **options)
        assert found.interval == pytest.approx(expected.interval, rel=1e-9)
    note = "Left out the rows that lack t: 3,000 of 4,500."
    assert note in quick(GRAPH, padded, na_values=-99).notes


def test_frequencies_count_as_rows_and_survey_weights_do_not(rows):
    def width(data, **options):
        return np.ptp(gpubn.effect(GRAPH, data, "t", "y", **options).interval)

    counted = rows.assign(n=4)
    assert width(counted, weights="n") == pytest.approx(width(pd.concat([rows] * 4)))
    assert width(counted, weights="n", weight_kind="survey") == pytest.approx(width(rows))


def test_rows_in_which_a_mediator_was_set_are_left_out(rows):
    forced = rows.assign(m=0, y=0.0, set="m")
    frame = pd.concat([rows.assign(m=1, set=None), forced], ignore_index=True)
    found = quick("age -> t -> m -> y; age -> y", frame, intervention="set")
    assert found.estimate == pytest.approx(quick(GRAPH, rows).estimate)


def test_copied_and_constant_columns_change_nothing(rows):
    frame = rows.assign(months=12 * rows["age"], same=1)
    found = quick(f"{GRAPH}; months -> t; same -> y", frame)
    assert found.estimate == pytest.approx(quick(GRAPH, rows).estimate, abs=0.01)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"treatment": "tt"}, "Did you mean 't'"),
        ({}, {"treatment": "y"}, "are both 'y'"),
        ({}, {"values": "no"}, "must be a pair"),
        ({}, {"values": ("no", "no")}, "two different states"),
        ({}, {"values": ("no", "maybe")}, "no state 'maybe'"),
        ({}, {"drop": "y"}, "must be measured"),
        ({"t": list("abc") * 500}, {}, "name them in values="),
        ({"t": ["a"] * 1498 + ["b"] * 2}, {}, "There are only 2 rows with t = b"),
        ({"site": "a"}, {"cluster": "site"}, "Every row has the same site"),
        ({"site": lambda x: x["t"]}, {"cluster": "site"}, "t = no are in one cluster of site"),
        ({}, {"cluster": "ward"}, "Unknown column 'ward' in cluster"),
        ({}, {"by": "t"}, "The treatment and by= are both 't'"),
        ({"sex": "f"}, {"by": "sex"}, "'sex' has 1"),
        (
            {"sex": lambda x: x["t"]},
            {"by": "sex"},
            "Where sex is no, there are no rows with t = yes",
        ),
        ({}, {"estimand": "late"}, "Choose from: auto, ate, att"),
        ({}, {"contrast": "odds_ratio"}, "needs an outcome with states"),
        ({"y": lambda x: -x["y"]}, {"contrast": "ratio"}, "needs two means above 0"),
        ({"t": lambda x: x["y"] / 7}, {"estimand": "att"}, "'t' is a dose"),
        ({"t": 1.5}, {}, "Every row has t = 1.5"),
        ({"t": "no"}, {}, "Every row has t = no"),
        ({"y": np.nan}, {}, "column 'y', and all rows lack it"),
        (
            {"age": lambda x: x["age"].where(x["t"] == "no")},
            {},
            "No row with t = yes has a value in age",
        ),
        ({"y": lambda x: x["y"].where(x["t"] == "no")}, {}, "no rows with t = yes and a known y"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(rows, change, options, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        quick(GRAPH, rows.assign(**change), **options)


@pytest.mark.parametrize(
    ("treatment", "outcome", "values"),
    [("dose", "level", None), ("dose", "dead", (0, 2)), ("stage", "level", ("a", "c"))],
)
def test_an_effect_is_that_of_the_raw_numbers(
    clinic, clinic_edges, clinic_network, treatment, outcome, values
):
    frame = clinic.mask(np.random.default_rng(0).random(clinic.shape) < 0.02)
    options = {"values": values, "n_resamples": 0}
    expected = gpubn.effect(clinic_edges, frame, treatment, outcome, **options).estimate
    for graph, data in (
        (clinic_network, frame),
        (clinic_edges, gpubn.Table(frame, continuous="auto")),
    ):
        found = gpubn.effect(graph, data, treatment, outcome, **options)
        assert found.estimate == pytest.approx(expected)


@pytest.mark.parametrize("unit", [10, 25])
def test_a_default_network_gives_effects_in_the_outcomes_own_units(unit):
    def drawn(seed, unit):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=800)
        dose = unit * np.rint(3 + z + rng.normal(size=800)).clip(0, 6).astype(int)
        cost = (20 + dose) * np.exp(0.3 * z + rng.normal(0, 0.3, 800))
        return pd.DataFrame({"z": z, "dose": dose, "cost": cost})

    first = drawn(0, 10).mask(np.random.default_rng(2).random((800, 3)) < 0.03)
    tiers = gpubn.Constraints(tiers=[["z"], ["dose"], ["cost"]])
    result = gpubn.learn(first, "hc", constraints=tiers, scale={"cost": "log"}, ordinal=["dose"])
    # With the larger unit, the rows hold doses that the network has no state for.
    found = gpubn.effect(gpubn.fit(result, first), drawn(1, unit), "dose", "cost", n_resamples=0)
    assert found.adjustment == ["z"]
    assert found.estimate == pytest.approx(np.exp(0.09), rel=0.12)
