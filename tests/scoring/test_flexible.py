"""The default model's score and search: curves, ordinal variables, and what must make no edge."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.interpolate import CubicSpline

import gpubn
from gpubn._families import padded
from gpubn._learning.plan import make_plan
from gpubn._regression.design import Design
from gpubn._scoring.definitions import modelled
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.flexible import FlexibleScore
from gpubn._table import load
from gpubn.search._method import Outcome, as_method, run_search
from gpubn.search._monitor import Monitor
from scripts.benchmarks import synthetic


def share(frame, child, parents, **options):
    graph = [(parent, child) for parent in parents]
    return gpubn.score(graph, frame, "bic", by_node=True, **options)[child]


def problem_of(frame, **options):
    dataset, score = modelled(load(frame, options), "auto")
    return make_plan(dataset, score=score).problem(PackedTable(dataset))


def pair(shape, seed=0, n_rows=600):
    x, noise = np.random.default_rng(seed).normal(size=(2, n_rows))
    return pd.DataFrame({"x": x, "y": shape(x) + 0.5 * noise})


def curves(result):
    return [note.columns for note in result.notes if note.kind == "curves"]


def test_a_curve_scores_as_least_squares_on_a_natural_spline():
    frame = pair(np.square, n_rows=1001)
    knots = np.quantile(frame["x"], [0.005, 0.1, 0.35, 0.65, 0.9, 0.995], method="inverted_cdf")
    splines, inside = CubicSpline(knots, np.eye(6), bc_type="natural"), frame["x"].clip(*knots[::5])
    basis = splines(inside) + splines(inside, 1) * (frame["x"] - inside).to_numpy()[:, None]
    expected = sm.OLS(frame["y"], basis).fit().llf - 7 * math.log(1001) / 2 - 0.005 * 1001
    assert share(frame, "y", ["x"], scale="linear") == pytest.approx(expected, abs=1e-6)


def test_a_logarithm_is_scored_in_the_units_of_the_column():
    frame = pair(lambda x: x)
    found = share(np.exp(frame), "y", ["x"], scale="log")
    assert found == pytest.approx(share(frame, "y", ["x"], local="additive") - frame["y"].sum())


def test_an_ordinal_child_gains_what_a_line_does_and_ties_with_the_reverse():
    frame = pair(lambda x: 0.3 * x)
    frame["y"] = np.digitize(frame["y"], [-0.6, -0.2, 0.2, 0.6])
    options = {"ordinal": ["y"], "scale": "linear"}
    gain = share(frame, "y", ["x"], **options) - share(frame, "y", [], **options)
    expected = -300 * math.log1p(-(frame["x"].corr(frame["y"]) ** 2)) - math.log(600) / 2
    assert gain == pytest.approx(expected)
    assert gain == pytest.approx(
        share(frame, "x", ["y"], **options) - share(frame, "x", [], **options)
    )


def test_an_ordinal_child_is_a_table_where_only_its_spread_changes():
    random = np.random.default_rng(0)
    group = random.integers(2, size=600)
    answers = np.where(group, random.choice([1, 5], 600), random.choice([2, 3, 4], 600))
    frame = pd.DataFrame({"group": group, "answer": answers})
    found = share(frame, "answer", ["group"], ordinal=["answer"])
    assert found == pytest.approx(share(frame, "answer", ["group"], ordinal=False))


@pytest.mark.parametrize("holes", [0, 30])
def test_a_u_is_found_named_and_directed(holes):
    frame = pair(np.square)
    frame.loc[: holes - 1, "y"] = np.nan
    result = gpubn.learn(frame)
    assert list(gpubn.cpdag(result).edges) == [("x", "y")]
    assert curves(result) == [("x", "y")]


def test_a_rising_curve_decides_no_direction():
    result = gpubn.learn(pair(lambda x: 2 * np.tanh(2 * x)), scale="linear")
    assert curves(result)
    assert gpubn.cpdag(result).size() == 2


def test_a_class_can_depend_on_a_u():
    frame = pair(np.square).assign(y=lambda rows: np.where(rows["y"] > 1, "far", "near"))
    result = gpubn.learn(frame, constraints=gpubn.Constraints(tiers=[["x"], ["y"]]))
    assert curves(result) == [("x", "y")]


@pytest.mark.parametrize("slope", [-1, 1])
def test_a_line_with_skewed_noise_is_no_curve_the_other_way(slope):
    x, noise = np.random.default_rng(0).exponential(size=(2, 1000))
    frame = pd.DataFrame({"x": x, "y": slope * x + noise})
    scores = [gpubn.score([edge], frame, scale="linear") for edge in (("x", "y"), ("y", "x"))]
    assert scores[0] == pytest.approx(scores[1])


def test_two_parabolas_of_one_cause_need_no_edge_between_them():
    frame = pair(np.square, n_rows=2000)
    frame["w"] = frame["x"] ** 2 + np.random.default_rng(1).normal(0, 0.5, 2000)
    assert set(gpubn.learn(frame).graph.edges) == {("x", "y"), ("x", "w")}


def linear_table(seed, noise, seen=np.asarray):
    """Each of 16 columns follows two earlier ones, as they were recorded."""
    random, columns, edges = np.random.default_rng(seed), [], []
    for child in range(16):
        total = noise(random)
        for parent in random.choice(child, 2, replace=False).tolist() if child > 3 else []:
            total += random.choice([-0.7, 0.7]) * columns[parent] / columns[parent].std()
            edges.append((f"x{parent}", f"x{child}"))
        columns.append(seen(total))
    return edges, pd.DataFrame(columns).T.add_prefix("x")


@pytest.mark.parametrize("seed", range(2))
def test_lines_with_lognormal_noise_are_found_as_lines(seed):
    edges, frame = linear_table(seed, lambda random: random.lognormal(size=1000) / 2)
    assert gpubn.compare(gpubn.learn(frame, scale="linear"), edges).shd <= 2


@pytest.mark.parametrize("seed", range(2))
def test_answers_that_crowd_at_one_end_turn_no_edges(seed):
    def answer(total):
        return 1 + np.searchsorted(np.quantile(total, [0.03, 0.1, 0.25, 0.55]), total)

    edges, frame = linear_table(seed, lambda random: random.normal(size=1000), answer)
    assert gpubn.compare(gpubn.learn(frame), edges).shd <= 2


def test_columns_that_are_mostly_zero_get_no_edges_by_chance():
    random = np.random.default_rng(0)
    claims = np.where(random.random((300, 12)) < 0.05, random.gamma(2, 500, (300, 12)), 0).round(2)
    flags = random.choice(["y", "n"], (300, 12), p=[0.9, 0.1])
    frame = pd.DataFrame(claims).add_prefix("claim").join(pd.DataFrame(flags).add_prefix("flag"))
    assert gpubn.learn(frame, continuous=list(frame.columns[:12])).graph.size() <= 1


def test_unequal_spreads_make_an_edge_beside_a_group_of_one():
    random = np.random.default_rng(0)
    x = [*random.normal(0, 0.1, 100), *random.normal(0, 10, 100), 3]
    frame = pd.DataFrame({"group": [*"a" * 100, *"b" * 100, "c"], "x": x})
    assert (
        share(frame, "x", ["group"], scale="linear") > share(frame, "x", [], scale="linear") + 100
    )


def test_a_constant_group_gains_nothing_from_what_explains_the_others():
    random = np.random.default_rng(0)
    stayed, hint = np.arange(1000) < 200, random.normal(size=1000)
    days = np.where(stayed, 5 + hint + 0.5 * random.normal(size=1000), 0)
    frame = pd.DataFrame({"stayed": stayed, "hint": hint, "days": days})
    less, more = (share(frame, "days", x, scale="linear") for x in (["stayed"], ["stayed", "hint"]))
    of_those_who_stayed = -100 * math.log1p(-(np.corrcoef(hint[stayed], days[stayed])[0, 1] ** 2))
    assert more - less == pytest.approx(of_those_who_stayed - math.log(1000), abs=10)


def test_unused_states_cost_nothing(clinic, clinic_edges):
    wider = clinic.assign(sex=clinic["sex"].astype("category").cat.add_categories(["u", "v"]))
    assert gpubn.score(clinic_edges, wider) == pytest.approx(gpubn.score(clinic_edges, clinic))


@pytest.mark.parametrize("kind", [synthetic.curved, synthetic.mixed, synthetic.answers])
def test_no_family_passes_the_ceiling_of_a_subset(kind):
    score = problem_of(kind(5, 300)[1]).score
    for child in range(5):
        sets = [x for k in range(5) for x in combinations(sorted({*range(5)} - {child}), k)]
        batch = np.full(len(sets), child, np.int32), padded(sets)
        scores, ceilings = score.precise(*batch), score.ceilings(*batch)
        for own, ceiling in zip(sets, ceilings, strict=True):
            assert scores[[{*own} <= {*other} for other in sets]].max() <= ceiling


@pytest.mark.parametrize("kind", [synthetic.curved, synthetic.mixed])
def test_annealing_reaches_the_proved_optimum(kind):
    frame = kind(7, 400, seed=1)[1]
    assert gpubn.learn(frame, "anneal").score == pytest.approx(gpubn.learn(frame, "exact").score)


@pytest.mark.parametrize(
    ("kind", "share_wrong"),
    [(synthetic.curved, 0.1), (synthetic.answers, 0.2), (synthetic.mixed, 0.2)],
)
def test_the_default_finds_nearly_the_true_graph(kind, share_wrong):
    edges, frame = kind(30, 1000, seed=11)
    assert gpubn.compare(gpubn.learn(frame), edges).shd <= share_wrong * len(edges)


def test_a_start_spares_the_sketch_and_loses_nothing():
    problem = problem_of(synthetic.mixed(14, 400)[1])
    search, stages = as_method("anneal")._search, []
    first = run_search(search, problem, Monitor())
    monitor = Monitor()
    monitor.tick = stages.append
    again = search(replace(problem, start=Outcome(first.dag)), monitor)
    assert "scoring pairs" not in stages
    assert problem.score.total(again.dag) >= problem.score.total(first.dag) - 1e-6


def test_columns_with_many_labels_are_scored_like_few():
    random = np.random.default_rng(0)
    labels = random.integers(30, size=(2, 900))
    frame = pd.DataFrame({"a": labels[0], "b": labels[1]}).map("s{}".format)
    frame["y"] = (labels % 7).sum(axis=0) + random.normal(size=900)
    frame["nested"] = [f"n{x // 10}" for x in labels[0]]
    theirs = sm.OLS(frame["y"], pd.get_dummies(frame[["a", "b"]], dtype=float).iloc[:, 1:]).fit()
    found = share(frame, "y", ["a", "b", "nested"], scale="linear")
    assert found == pytest.approx(theirs.llf - 62 * math.log(900) / 2, abs=1e-5)


def test_a_long_design_makes_only_the_columns_that_are_asked_for():
    random = np.random.default_rng(0)
    codes = np.array([np.zeros(70_000), random.integers(250, size=70_000)], np.uint8)
    numbers, knots = random.normal(size=(1, 70_000)), [(-1.0, 0.0, 0.5, 1.0)]
    design = Design(codes, np.int32([0, 250]), numbers, knots=knots)
    columns = np.array([0, 8, design.first_bend + 1, design.padding])
    taken = design.take(columns)
    assert "matrix" not in vars(design)
    np.testing.assert_allclose(taken, design.matrix[columns], atol=1e-12)


def test_a_family_scores_the_same_after_another_score_has_seen_the_table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.choice([*"pqrstuvw"], 400), "b": random.standard_t(5, 400)})
    dataset, family = load(frame).as_given(), (np.array([1], np.int32), np.array([[0]], np.int32))
    fresh, used = PackedTable(dataset), PackedTable(dataset)
    FlexibleScore(used, gpubn.scores.BIC()).precise(*family)
    found, expected = (FlexibleScore(x, gpubn.scores.LogLikelihood()) for x in (used, fresh))
    assert found.precise(*family) == expected.precise(*family)
