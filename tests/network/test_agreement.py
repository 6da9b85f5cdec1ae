"""Rows and queries give one answer, which is that of brute force, however rare the evidence is."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import comb, logsumexp

import gpubn
from gpubn._network.inference import rows as engine
from tests.network import brute, hybrid
from tests.network.hybrid import chain, flag, number


def assert_close(answer, found, expected):
    """It is exact, or within a few of the standard errors that it states."""
    margin = 1e-5 if answer.attrs["exact"] else 4.5 * answer.attrs["standard_error"] + 1e-3
    assert found == pytest.approx(expected, abs=margin)


def assert_all_say(network, evidence, target, expected):
    """The mean of a number or the chance of "yes", from queries and from equal rows."""
    is_number, frame = target in network.continuous, pd.DataFrame([evidence] * 3)
    for method in ("exact", "weighting"):
        answer = network.query(target, evidence, method=method)
        assert_close(answer, answer["mean" if is_number else "yes"], expected)
    answer = (network.predict if is_number else network.predict_proba)(frame, target)
    found = answer if is_number else answer["yes"]
    assert found.tolist() == pytest.approx([found[0]] * 3, rel=1e-9)
    assert_close(answer, found[0], expected)
    assert answer.attrs.get("standard_error", 0) < (0.1 if is_number else 0.03)


@pytest.mark.parametrize("seed", range(12))
def test_random_mixed_networks(seed):
    entries = hybrid.random_entries(seed)
    network = hybrid.network(entries)
    frame = brute.with_missing(network.sample(3, seed=seed), 0.6, seed)
    first = network.continuous[
        seed % 3
    ]  # It stays observed, so that the grid has two axes at most.
    frame[first] = network.sample(3, seed=seed)[first]
    logs = network.log_probability(frame)
    for at, row in frame.iterrows():
        evidence = row.dropna().to_dict()
        assert_close(logs, logs[at], np.log(hybrid.on_grid(entries, evidence)[1].sum()))
    every = network.marginals(evidence)
    for target in frame.columns[row.isna()]:
        expected = hybrid.mean(entries, evidence, target)
        assert_close(every[target], every[target].iloc[int(target in network.states)], expected)
        assert_all_say(network, evidence, target, expected)


@pytest.mark.parametrize(("n", "first"), [(10, 1e-3), (60, 1e-3), (14, 1e-8)])
def test_a_rare_cause_far_above_a_measurement(n, first):
    link = np.array([[1 - first / 10, first / 10], [0.01, 0.99]])
    network = hybrid.network([*chain(n, first, link.tolist()), number("x", [f"d{n - 1}"], [0, 9])])
    joint = [1 - first, first] * (np.linalg.matrix_power(link, n - 1) @ stats.norm.pdf(7, [0, 9]))
    assert_all_say(network, {"x": 7.0}, "d0", joint[1] / joint.sum())
    logs = network.log_probability(pd.DataFrame({"x": [7.0]}))
    assert (logs.attrs, logs[0]) == ({"exact": True}, pytest.approx(np.log(joint.sum())))
    drawn = network.sample(2000, evidence={"x": 7.0})["d0"]
    assert (drawn == "yes").mean() == pytest.approx(joint[1] / joint.sum(), abs=0.05)


def test_likelihood_weighting_finds_a_rare_cause_in_a_network_of_tables():
    table = [[1 - 1e-4, 1e-4], [0.1, 0.9]]
    signs = [flag(f"s{at}", ["d0"], table=table) for at in range(2)]
    network = hybrid.network([*chain(1, 1e-8, None), *signs])
    assert_all_say(network, {"s0": "yes", "s1": "yes"}, "d0", 0.81 / 1.81)


@pytest.fixture(scope="module")
def only_by_descent():
    """The last flag can be "yes" only if all are, and the first is so once in a thousand."""
    return hybrid.network([*chain(21, 1e-3, [[1, 0], [0.01, 0.99]]), number("x", ["d20"], [0, 1])])


def test_a_possible_row_is_possible_and_no_other(only_by_descent):
    frame = pd.DataFrame({"d20": "yes", "d3": [None, None, None, "no"], "x": 1.0})
    expected = np.log(1e-3 * 0.99**20) + stats.norm.logpdf(0)
    logs = only_by_descent.log_probability(frame)
    assert logs.tolist() == pytest.approx([expected] * 3 + [-np.inf])
    assert only_by_descent.predict(frame[:3], "d0").tolist() == ["yes"] * 3
    with pytest.raises(gpubn.GpubnError, match="Row 3 has probability zero"):
        only_by_descent.predict(frame, "d0")


@pytest.mark.parametrize("draws", [None, 2])
def test_such_a_row_is_imputed(only_by_descent, draws):
    frame = only_by_descent.sample(4).astype({"x": float}).assign(d20="yes")
    frame.iloc[:, :20] = None
    filled = gpubn.impute(frame, only_by_descent, draws=draws)
    assert ((filled[-1] if draws else filled).iloc[:, :21] == "yes").all(axis=None)


def test_and_em_completes_it(only_by_descent):
    values = np.full((22, 5), np.nan)
    values[20] = 1
    copies = engine.completions(only_by_descent._model, values)
    assert copies.log_totals.tolist() == pytest.approx([np.log(1e-3 * 0.99**20)] * 5)
    assert (copies.values[:21] == 1).all()


@pytest.mark.parametrize("logits", [[-24, 6], [-200, 20], [-60, -3], [0, 40]])
def test_a_number_given_a_rare_or_a_sharp_sign(logits):
    entries = [number("x", [], [0]), flag("y", ["x"], logits=logits)]
    network, grid = hybrid.network(entries), {"step": 0.002}
    expected = hybrid.mean(entries, {"y": "yes"}, "x", **grid)
    assert_all_say(network, {"y": "yes"}, "x", expected)
    assert network.query("x", {"y": "yes"}).attrs["drawn"] < 100_000
    logs = network.log_probability(pd.DataFrame({"y": ["yes"]}))
    assert_close(logs, logs[0], np.log(hybrid.on_grid(entries, {"y": "yes"}, **grid)[1].sum()))
    assert network.sample(4000, evidence={"y": "yes"})["x"].mean() == pytest.approx(
        expected, abs=0.07
    )


@pytest.mark.parametrize("ends", [(7, None), (None, -30), (1, 1.0001), (9, 9.5)])
def test_a_rare_range(ends):
    network = hybrid.network([number("x", [], [0], 0.6), number("z", ["x"], [0, 1], 0.8)])
    low, high = (ends[0] or -np.inf), (ends[1] or np.inf)
    answer = network.query("x", {"z": slice(*ends)})
    assert_close(answer, answer["mean"], 0.36 * stats.truncnorm(low, high).mean())
    assert network.sample(50, evidence={"z": slice(*ends)})["z"].between(low, high).all()


@pytest.mark.parametrize(("first", "x"), [(0.3, 10.0), (0.02, 4.0), (0.02, 14.0)])
def test_more_causes_than_can_be_listed_are_sampled(first, x):
    n, causes = 24, [f"c{at}" for at in range(24)]
    flags = [flag(name, [], table=[1 - first, first]) for name in causes]
    network = hybrid.network([*flags, number("x", causes, [0] + [1] * n)])
    k = np.arange(n + 1)
    logs = np.log(comb(n, k)) + k * np.log(first) + (n - k) * np.log1p(-first)
    logs += stats.norm.logpdf(x, k)
    assert_all_say(network, {"x": x}, "c3", np.exp(logs - logsumexp(logs)) @ k / n)
    found = network.log_probability(pd.DataFrame({"x": [x, x, None]}))
    assert (found.attrs["exact"], found.attrs["sampled_rows"], found[2]) == (False, 2, 0)
    assert_close(found, found[0], logsumexp(logs))


def test_many_unobserved_signs_of_one_number():
    signs = [f"s{at}" for at in range(20)]
    entries = [number("x", [], [0]), *(flag(name, ["x"], logits=[-3, 1]) for name in signs)]
    network = hybrid.network([*entries, number("z", signs, [0] + [1] * 20)])
    x, k = np.arange(-8, 8, 0.01)[:, None], np.arange(21)
    joint = (
        stats.norm.pdf(x) * stats.binom.pmf(k, 20, 1 / (1 + np.exp(3 - x))) * stats.norm.pdf(2, k)
    )
    assert_all_say(network, {"z": 2.0}, "x", (x * joint).sum() / joint.sum())


@pytest.mark.slow
def test_what_cannot_be_reached_is_refused_and_never_called_impossible():
    causes = [f"c{at}" for at in range(60)]
    flags = [flag(name, [], table=[0.5, 0.5]) for name in causes]
    weights = np.random.default_rng(0).random(60).tolist()
    network = hybrid.network([*flags, number("x", causes, [0, *weights], 1e-7)])
    with pytest.raises(gpubn.GpubnError, match="too rare"):
        network.query("c0", {"x": 15.0})
    with pytest.raises(gpubn.GpubnError, match="too rare"):
        network.log_probability(pd.DataFrame({"x": np.linspace(14, 15, 2)}))
    with pytest.raises(gpubn.GpubnError, match="out of reach"):
        network.most_probable({"x": 15.0})


def test_the_stated_error_is_the_spread_over_seeds():
    causes = [number(name, [], [0]) for name in "abcx"]
    network = hybrid.network([*causes, flag("y", list("abcx"), logits=[-3, 2, 2, 2, 2])])
    for target, evidence, key in (("x", {"y": "yes"}, "mean"), ("y", {"x": slice(1, 9)}, "yes")):
        answers = [network.query(target, evidence, seed=seed) for seed in range(20)]
        stated = np.mean([answer.attrs["standard_error"] for answer in answers])
        assert np.std([answer[key] for answer in answers]) == pytest.approx(stated, rel=0.4)


def test_a_long_sample_is_thinned_without_bias():
    entries = [
        number("x", [], [0]),
        flag("y", ["x"], logits=[-1, 1]),
        flag("rare", [], table=[0.99, 0.01]),
    ]
    found = hybrid.network(entries).marginals(
        {"y": "yes"}, method="weighting", error="relative", epsilon=0.1
    )["x"]
    assert found.attrs["samples"] > 100_000
    assert_close(found, found["mean"], hybrid.mean(entries, {"y": "yes"}, "x"))


def test_a_target_with_one_value_beside_many_hidden_states():
    constant = {"name": "one", "parents": [], "states": ["only"], "table": [1]}
    entries = [*chain(9, 0.5, [[1, 0], [0.5, 0.5]]), number("x", [], [0]), constant]
    network = hybrid.network(entries).intervene({"x": 3})
    frame = pd.DataFrame({"d8": ["yes", None], "d0": [None, "no"]})
    assert network.predict(frame, "x").tolist() == [3, 3]
    assert network.predict_proba(frame, "one")["only"].tolist() == [1, 1]
    assert network.predict(frame[:0], "x").empty


@pytest.mark.parametrize("threshold", [2, 3, 5])
def test_the_stated_error_covers_a_step_that_no_point_reaches(threshold):
    entries = [number("x", [], [0]), flag("y", ["x"], logits=[-1000 * threshold, 1000])]
    network, tail = hybrid.network(entries), stats.norm.sf(threshold)
    rows, mean = pd.DataFrame({"y": ["no"]}), stats.truncnorm.mean(-np.inf, threshold)
    for answer, expected in [
        (network.log_probability(rows), np.log1p(-tail)),
        (network.predict(rows, "x"), mean),
        (network.predict_proba(pd.DataFrame({"x": [np.nan]}), "y"), tail),
        (network.query("y"), tail),
    ]:
        assert abs(answer.to_numpy().ravel()[-1] - expected) <= 3 * answer.attrs["standard_error"]


@pytest.mark.parametrize("width", [1e-4, 1e-8, 1e-9])
def test_a_narrow_range_says_what_its_number_does(width):
    entries = [flag("d", [], table=[0.5, 0.5]), number("x", ["d"], [0, 3])]
    network = hybrid.network([*entries, number("z", ["x"], [0, 1])])
    answer = network.query("d", {"z": slice(1, 1 + width)}, epsilon=0.03)
    assert_close(answer, answer["yes"], 1 / (1 + np.exp(3 / 4)))


def test_many_ranges_at_once():
    names = [f"x{at}" for at in range(11)]
    network = hybrid.network(
        [*(number(name, [], [0]) for name in names), number("sum", names, [0] + [1] * 11)]
    )
    answer = network.query("sum", dict.fromkeys(names, slice(0, None)))
    assert answer.attrs["drawn"] < 100_000
    assert_close(answer, answer["mean"], 11 * stats.halfnorm.mean())


def rare_causes(n, chance, effect):
    causes = [f"c{at}" for at in range(n)]
    flags = [flag(name, [], table=[1 - chance, chance]) for name in causes]
    return hybrid.network([*flags, number("x", causes, [0] + [effect] * n)])


def test_a_sampled_row_does_not_depend_on_its_neighbours():
    network = rare_causes(16, 0.1, 1)
    found = [
        network.predict_proba(pd.DataFrame({"x": column}, column), "c0")
        for column in ([3.0], [0.0, 3.0], [3.0, 5.0, 1.0])
    ]
    assert not any(answer.attrs["exact"] for answer in found)
    assert len({answer.loc[3.0, "yes"] for answer in found}) == 1


def test_a_row_is_answered_if_its_query_is_exact():
    network, rows = rare_causes(17, 0.001, 8), pd.DataFrame({"x": [40.0]})
    answer = network.predict_proba(rows, "c0")
    assert_close(answer, answer["yes"][0], 5 / 17)
    assert (gpubn.impute(rows.assign(c0=None), network, draws=1)[0]["c0"].notna()).all()


def test_many_rows_beyond_a_step():
    entries = [number("a", [], [0]), number("x", ["a"], [0, 0.5])]
    network = hybrid.network([*entries, flag("y", ["x"], logits=[-2000, 1000])])
    a = np.linspace(-3, 3, 20)
    found = network.log_probability(pd.DataFrame({"a": a, "y": "yes"}))
    expected = stats.norm.logpdf(a) + stats.norm.logsf(2 - a / 2)
    assert found.to_numpy() == pytest.approx(expected, abs=0.1)


def test_em_keeps_a_steep_slope_on_a_number_that_is_often_missing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = 10 * (x - 0.5) + rng.logistic(size=3000) > 0
    rows = pd.DataFrame({"x": np.where(rng.random(3000) < 0.5, np.nan, x), "y": y})
    by_em, complete = (
        gpubn.fit([("x", "y")], rows, continuous=["x"], missing=policy) for policy in ("em", "drop")
    )
    for name, margin in (("x", 0.04), ("y", 0.7)):
        expected = complete.coefficients(name).to_numpy()
        assert by_em.coefficients(name).to_numpy() == pytest.approx(expected, abs=margin)
