"""The families of the default network: curves, thresholds, masses and noise that is not normal."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gpubn

N = 1500
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=N), RANDOM.normal(size=(8, N))
GROUP = RANDOM.choice(list("abc"), N)
ANSWER = np.digitize(X + NOISE[0], [-1.5, -0.5, 0.3, 1.5]) + 1
ROWS = pd.DataFrame(
    {
        "x": X,
        "group": GROUP,
        "answer": ANSWER,
        "rating": np.digitize(0.6 * ANSWER + NOISE[1], [0.5, 1.5, 2, 3]) + 1,
        "spent": np.maximum(1 + 2 * X + 1.5 * (GROUP == "b") + NOISE[2], 0),
        "bowl": np.hypot(1, 2 * X) + NOISE[3] / 2,
        "income": np.exp(8 + X / 2 + NOISE[4] / 2),
        "tilted": X + RANDOM.exponential(size=N),
        "fanned": X + np.exp(X / 1.5) * NOISE[5],
        "claim": np.where(X + RANDOM.logistic(size=N) > 0, np.exp(5 + NOISE[6] / 2), 0),
        "even": RANDOM.random(N),
        "humps": NOISE[7] + 6 * (RANDOM.random(N) < 0.3),
    }
)
CHILDREN = ["answer", "spent", "bowl", "income", "tilted", "fanned", "claim"]
EDGES = [("x", child) for child in CHILDREN] + [("answer", "rating"), ("group", "spent")]
SCALES = dict.fromkeys(ROWS.select_dtypes(float), "linear") | {"income": "log"}


def fitted(edges, rows, **options):
    scales = {name: kind for name, kind in SCALES.items() if name in rows}
    ordinal = [name for name in ("answer", "rating") if name in rows]
    return gpubn.fit(edges, rows, scale=scales, ordinal=ordinal, **options)


@pytest.fixture(scope="module")
def network():
    return fitted(EDGES, ROWS)


@pytest.fixture(scope="module")
def many(network):
    return network.sample(40_000)


def test_a_network_says_how_it_takes_its_columns(network):
    assert network.scales == SCALES
    assert network.ordinal == ["answer", "rating"]
    again = gpubn.fit(network, ROWS[:300])
    assert (again.scales, again.ordinal) == (SCALES, network.ordinal)
    assert set(gpubn.fit(network, ROWS, local="additive").scales.values()) == {"linear"}


@pytest.mark.parametrize(("parent", "child"), [("x", "answer"), ("answer", "rating")])
def test_an_ordinal_child_has_the_ordered_probit_fit(network, parent, child):
    theirs = OrderedModel(ROWS[child], ROWS[[parent]]).fit(method="newton", disp=False)
    cuts = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    found = network.coefficients(child)
    assert list(found)[:3] == [parent, "threshold 1|2", "threshold 2|3"]
    assert found.iloc[0].tolist() == pytest.approx([theirs.params[parent], *cuts], abs=2e-3)
    chances = network.predict_proba(ROWS[[parent]][:5], child)
    np.testing.assert_allclose(chances, theirs.predict()[:5], atol=1e-3)


def test_a_threshold_family_of_states_has_a_table_with_counts(network):
    table = network.cpt("rating", counts=True)
    assert table.pop("(rows)").tolist() == np.bincount(ANSWER)[1:].tolist()
    np.testing.assert_allclose(table.sum(axis=1), 1)


def test_a_pile_of_zeros_is_a_censored_regression(network):
    inputs = np.column_stack([np.ones(N), X, GROUP == "b", GROUP == "c"])
    spent = ROWS["spent"].to_numpy()
    bound = spent[spent > 0].min() / 2

    def logs(guess):
        latent = stats.norm(inputs @ guess[:-1], guess[-1])
        return np.where(spent > 0, latent.logpdf(spent), latent.logcdf(bound))

    best = minimize(lambda guess: -logs(guess).mean(), [1, 2, 1, 0, 1], tol=1e-9).x
    found = network.coefficients("spent")
    assert found.iloc[0].tolist() == pytest.approx(best, abs=1e-3)
    assert "Tobit" in found.attrs["caption"]
    family = ROWS[["x", "group", "spent"]][:50]
    own = network.log_probability(family) - network.log_probability(family[["x", "group"]])
    np.testing.assert_allclose(own, logs(best)[:50], atol=0.01)


def test_a_curve_is_the_natural_spline_through_its_coefficients(network):
    found = network.coefficients("bowl")
    first = found.attrs["caption"].partition("against x=")[2].rstrip(".")
    knots = np.array([first, *(name[2:] for name in found.columns[1:-1])], float)
    heights = found["intercept"].item() + np.append(0, found.iloc[0, 1:-1])
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = X.clip(*knots[[0, -1]])
    basis = splines(inside) + splines(inside, 1) * (X - inside)[:, None]
    np.testing.assert_allclose(heights, np.linalg.lstsq(basis, ROWS["bowl"])[0], atol=1e-6)
    means = network.predict(ROWS[["x"]][:50], "bowl")
    np.testing.assert_allclose(means, basis[:50] @ heights, atol=1e-3)


def test_a_result_keeps_the_forms_that_its_score_chose():
    rows = pd.DataFrame({"x": X, "y": X + 0.25 * X**2 + NOISE[0]})
    edges = [("x", "y")]
    strict = gpubn.scores.BIC(penalty=20)
    result = gpubn.learn(rows, score=strict, constraints=gpubn.Constraints(required=edges))
    assert list(gpubn.fit(result, rows).coefficients("y")) == ["intercept", "x", "sd"]
    assert "x" not in gpubn.fit(edges, rows).coefficients("y")  # A curve has its knots instead.


def test_coefficients_are_named_for_their_scales():
    found = fitted([("income", "x")], ROWS[["income", "x"]]).coefficients("x")
    theirs = sm.OLS(X, sm.add_constant(np.log(ROWS["income"]))).fit()
    assert found[["intercept", "log(income)"]].iloc[0].tolist() == pytest.approx(
        list(theirs.params)
    )
    of_income = fitted([("x", "income")], ROWS[["income", "x"]]).coefficients("income")
    assert of_income.columns.name == "log(income)"


def test_only_a_rising_or_falling_effect_has_a_sign(network):
    names = list(network.graph)
    signs = {(names[a], names[b]): x for (a, b), x in network._model.edge_signs().items()}
    assert signs["x", "answer"] == signs["answer", "rating"] == signs["x", "spent"] == 1
    assert not {("x", "bowl"), ("group", "spent")} & set(signs)


@pytest.mark.parametrize("name", ROWS.select_dtypes("number"))
def test_samples_keep_to_each_column(many, name):
    drawn, seen = many[name].to_numpy(float), ROWS[name].to_numpy(float)
    assert stats.ks_2samp(drawn, seen, method="asymp").statistic < 0.03
    assert (drawn == 0).mean() == pytest.approx((seen == 0).mean(), abs=0.015)
    assert drawn.min() >= 0 or seen.min() < 0


def test_the_child_of_a_ceiling_keeps_its_own_ceiling():
    rows = pd.DataFrame({"first": X.clip(None, 0.5), "second": (X + NOISE[0] / 2).clip(None, 0.8)})
    drawn = gpubn.fit([("first", "second")], rows, scale="rank").sample(40_000)
    np.testing.assert_allclose(
        (drawn == rows.max()).mean(), (rows == rows.max()).mean(), atol=0.015
    )


@pytest.mark.parametrize("name", ["spent", "tilted", "fanned", "claim", "humps"])
def test_density_and_draws_describe_one_distribution(network, name):
    model = network._model
    own, scale = model.conditionals[at := model.index.position(name)], model.variables[at].scale
    assert not own.is_normal

    def parents(n_rows):
        return [np.full(n_rows, 1, np.uint8) if x else np.full(n_rows, 0.4) for x in own.shape[:-1]]

    noise = np.linspace(-4, 4, 100_001)
    numbers = own.from_noise(parents(len(noise)), noise)
    logs = own.log_density([*parents(len(noise)), numbers])
    assert logs.max() <= own.max_log_density + 1e-9
    at_zero = scale.is_mass(numbers)
    if at_zero.any():
        assert np.exp(logs[0]) == pytest.approx(stats.norm.cdf(noise[at_zero][-1]), abs=1e-4)
    noise, numbers, logs = noise[~at_zero], numbers[~at_zero], logs[~at_zero]
    np.testing.assert_allclose(own.to_noise(parents(len(noise)), numbers), noise, atol=1e-8)
    below = np.cumsum(np.exp(logs[1:]) * np.diff(numbers)) + stats.norm.cdf(noise[0])
    np.testing.assert_allclose(below, stats.norm.cdf(noise[1:]), atol=1e-3)


@pytest.mark.parametrize("decimals", [1, 9])
def test_normal_noise_keeps_exact_answers(decimals):
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 12)).cumsum(axis=1) / 3)
    network = gpubn.fit([(at, at + 1) for at in range(11)], rows.round(decimals), scale="linear")
    assert network.query(0, {11: 1.0}).attrs["exact"]


def test_a_shape_does_not_undo_what_em_corrects():
    rows = pd.DataFrame({"x": ROWS["tilted"], "y": ROWS["tilted"] + NOISE[0]})
    network = fitted([("x", "y")], rows.assign(x=rows["x"].where(rows["y"] < 2)))
    assert rows["x"][rows["y"] < 2].mean() < rows["x"].mean() - 0.4
    assert network.query("x")["mean"] == pytest.approx(rows["x"].mean(), abs=0.15)


def test_weights_count_as_repeated_rows():
    rows, times = ROWS[:500], np.arange(500) % 3
    weighted = fitted(EDGES, rows.assign(n=times), weights="n", weight_kind="frequency")
    repeated = fitted(EDGES, rows.loc[rows.index.repeat(times)])
    logs = [x.log_probability(rows[times > 0]) for x in (weighted, repeated)]
    np.testing.assert_allclose(*logs, atol=1e-4)


def test_a_small_group_borrows_and_spoils_no_other():
    spreads = np.repeat([0.1, 10, 1], [100, 100, 1])
    rows = pd.DataFrame({"g": np.repeat(list("abc"), [100, 100, 1]), "x": spreads * X[:201]})
    sd = fitted([("g", "x")], rows).coefficients("x")["sd"]
    assert sd[:2].tolist() == pytest.approx(rows.groupby("g")["x"].std()[:2].tolist())
    assert sd["a"] < sd["c"] < sd["b"]


@pytest.mark.parametrize("ordinal", [[], ["y"]])
def test_separation_and_unused_states_leave_every_state_possible(ordinal):
    rows = pd.DataFrame({"x": X[:200], "y": pd.Categorical(np.where(X[:200] > 0, 3, 1), range(5))})
    network = gpubn.fit([("x", "y")], rows, ordinal=ordinal)
    assert network.predict(pd.DataFrame({"x": [-0.2, 0.2]}), "y").tolist() == [1, 3]
    chances = network.query("y", {"x": 0.2})
    assert chances[1] > 1e-4
    assert (network.query("y") > 0).all()


def test_a_number_between_or_beyond_the_states_is_a_number():
    dose = np.random.default_rng(0).choice([10, 20, 40, 80], N)
    rows = pd.DataFrame({"dose": dose, "x": dose / 10 + X})
    network = gpubn.fit([("dose", "x")], rows, ordinal=["dose"], scale="linear")
    found = network.predict(pd.DataFrame({"dose": [10, 33, 120]}), "x")
    assert found.tolist() == pytest.approx([1, 3.3, 12], abs=0.15)


@pytest.mark.parametrize("prior", [None, "k2", gpubn.scores.BDeu(2)])
def test_a_named_prior_counts_tables(prior):
    rows = ROWS[["answer", "rating"]]
    for graph in ([("answer", "rating")], fitted([("answer", "rating")], rows)):
        found = gpubn.fit(graph, rows, prior=prior)
        assert not found.ordinal
        expected = pd.crosstab(rows["answer"], rows["rating"], normalize="index")
        np.testing.assert_allclose(found.cpt("rating"), expected, atol=0.02 if prior else 1e-12)


@pytest.mark.parametrize(
    "edge",
    [("humps", "rating"), ("group", "rating"), ("answer", "claim"), ("even", "group")],
)
def test_a_new_parent_has_no_influence(network, edge, tmp_path):
    network.with_edge(*edge).save(path := tmp_path / "wider.json")
    wider = gpubn.load(path)
    assert wider.graph.has_edge(*edge)
    np.testing.assert_allclose(wider.log_probability(ROWS), network.log_probability(ROWS))


@pytest.mark.parametrize("child", ["answer", "spent", "bowl", "claim"])
def test_a_child_that_loses_a_parent_keeps_its_distribution(network, many, child):
    narrowed = network.without_edge("x", child).sample(20_000, seed=1)
    drawn = narrowed[child].astype(float)
    assert stats.ks_2samp(drawn, many[child].astype(float), method="asymp").statistic < 0.03
    assert abs(drawn.corr(narrowed["x"].abs() if child == "bowl" else narrowed["x"])) < 0.03


def test_a_number_can_be_set_on_any_scale(network):
    drawn = network.intervene({"income": 250.5, "spent": 0}).sample(3)
    assert drawn["income"].tolist() == pytest.approx([250.5] * 3)
    assert not drawn["spent"].any()


def test_json_keeps_every_digit_and_no_row(network, tmp_path):
    network.save(path := tmp_path / "network.json")
    loaded = gpubn.load(path)
    assert loaded.log_probability(ROWS).equals(network.log_probability(ROWS))
    assert loaded.sample(100).equals(network.sample(100))
    loaded.save(again := tmp_path / "again.json")
    assert again.read_text() == path.read_text()
    saved = []
    assert (
        json.loads(path.read_text(), parse_float=lambda x: saved.append(float(x)) or float(x))[
            "n_rows"
        ]
        == N
    )
    assert set(saved) & set(ROWS.select_dtypes(float).to_numpy().ravel()) == {0}


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("answer", {"thresholds": [0, 2, 1, 3]}),
        ("answer", {"thresholds": [0, 1]}),
        ("answer", {"terms": ["states"]}),
        ("rating", {"rows": [1, 2]}),
        ("bowl", {"terms": [[0, 0, 1, 2, 3]]}),
        ("bowl", {"terms": [[0, 1, "2", 3, 4]]}),
        ("bowl", {"terms": []}),
        ("spent", {"terms": ["line", "line"]}),
        ("spent", {"censored": "yes"}),
        ("humps", {"noise": [[0, 0], [1, 0]]}),
        ("humps", {"noise": [[0, 0]]}),
        ("humps", {"sd": [0]}),
        ("claim", {"calibration": "none"}),
    ],
)
def test_a_damaged_family_is_refused_by_name(network, tmp_path, name, damage):
    network.save(path := tmp_path / "network.json")
    document = json.loads(path.read_text())
    document["variables"][list(ROWS).index(name)] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(gpubn.GpubnError, match=f"'{name}'"):
        gpubn.load(path)
