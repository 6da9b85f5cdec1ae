"""Learning with continuous columns: every method, the rules, and what must change nothing."""

from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._families import padded
from gpubn.search._anneal.gaussian import Walker, objective_of
from gpubn.search._method import as_method, run_search
from scripts.benchmarks.linear import linear_rows, mixed_rows
from tests import naive
from tests.search.problems import ctrl_c_when, problem_of

TWICE = gpubn.scores.BIC(penalty=2)


def arcs(result):
    return set(result.graph.edges)


@pytest.fixture(scope="module")
def wide():
    return pd.DataFrame(linear_rows(25, 4, 300)[1]).add_prefix("x")


@pytest.fixture(scope="module")
def many_logits():
    """The edges and rows of a network that is large enough to be sketched linearly first."""
    edges, frame = mixed_rows(22, 2, 1000)
    assert problem_of(frame, continuous="auto", local="additive").score.linearised()
    return edges, frame


@pytest.mark.parametrize("method", ["auto", "anneal", "exact", "hc", "tabu", "k2", "order", "tree"])
@pytest.mark.parametrize("local", ["auto", "conditional", "additive"])
def test_every_method_reports_the_score_of_its_graph(clinic, clinic_edges, method, local):
    table = gpubn.Table(clinic, continuous="auto")
    result = gpubn.learn(table, method, local=local)
    assert result.score == pytest.approx(gpubn.score(result, table), abs=1e-5)
    assert result.score > gpubn.score([], table) + 500
    if local == "conditional":
        assert not any(a in table.continuous and b in table.states for a, b in arcs(result))
    elif local == "auto" and method in ("auto", "anneal", "exact"):
        assert result.score >= gpubn.score(clinic_edges, table) - 1e-6


@pytest.mark.parametrize("score", ["bic", "bge"])
def test_exact_search_finds_the_best_of_all_orders(score):
    table = gpubn.Table(linear_rows(5, 3, 40, seed=3)[1], continuous="auto")
    sets = gpubn.candidates(table, score=score, max_parents=4).to_frame()
    rows = list(sets[["child", "parents", "score"]].itertuples(index=False))
    best = max(
        sum(
            max(value for child, own, value in rows if child == x and set(own) <= set(order[:at]))
            for at, x in enumerate(order)
        )
        for order in permutations(range(5))
    )
    for method in ("exact", "anneal"):
        assert gpubn.learn(table, method, score=score).score == pytest.approx(best)


@pytest.mark.parametrize(("n", "degree"), [(40, 4), (40, 12)])
def test_the_default_reaches_the_generating_graph(n, degree):
    edges, rows = linear_rows(n, degree, 1000)
    table = gpubn.Table(rows, continuous="auto")
    assert gpubn.learn(table, score=TWICE).score >= gpubn.score(edges, table, TWICE) - 1e-6


def test_the_default_reaches_a_generating_graph_with_logistic_families(many_logits):
    for edges, frame in (mixed_rows(13, 3, 1000), many_logits):
        table = gpubn.Table(frame.assign(same="x"), columns=[*frame, "same"], continuous="auto")
        assert gpubn.learn(table).score >= gpubn.score(edges, table) - 1e-6


def test_the_linearised_search_keeps_rules_and_priors(many_logits):
    (first, second, third, *_), frame = many_logits
    known = gpubn.Constraints(required=[first[::-1]], forbidden=[second, second[::-1]])
    favoured = ("x0", "x1")
    priors = {favoured: 1 - 1e-15, third: 1e-300, third[::-1]: 1e-300}
    options = {"constraints": known, "max_parents": 2, "edge_priors": priors}
    table = gpubn.Table(frame, continuous="auto")
    found, climbed = (gpubn.learn(table, method, **options) for method in ("anneal", "hc"))
    assert found.score >= climbed.score - 1e-6
    assert naive.obeys(found.graph, known, 2)
    assert arcs(found) & set(priors) == {favoured}
    assert naive.obeys(gpubn.learn(table, "anneal", time_limit=0, **options).graph, known)


def test_the_linearised_search_finds_slopes_that_differ_between_groups(clinic, many_logits):
    frame = many_logits[1].join(clinic)
    graph = gpubn.learn(frame, continuous="auto").graph
    assert set(graph.pred["dose"]) == {"age", "sex"}


@pytest.mark.parametrize("seed", range(4))
def test_annealing_matches_the_proved_optimum_under_rules_priors_and_interventions(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(linear_rows(9, 4, 200, seed)[1], columns=list("abcdefghi"))
    frame["set"] = random.choice(np.array(["a", "c", None, None]), 200)
    table = gpubn.Table(frame, continuous="auto", intervention="set")
    known = gpubn.Constraints(
        required=[("a", "b"), ("b", "c")], forbidden=[("d", "e")], tiers=[["f"], ["g", "h"]]
    )
    options = {
        "score": "bic",
        "constraints": known,
        "max_parents": [2, None][seed % 2],
        "edge_priors": {("i", "a"): 0.999, ("e", "f"): 0.01},
    }
    found, best = (gpubn.learn(table, method, **options) for method in ("anneal", "exact"))
    assert arcs(found) >= set(known.required)
    assert not arcs(found) & {("d", "e"), ("g", "f"), ("h", "f")}
    assert found.score == pytest.approx(best.score)


def test_a_small_table_of_families_and_frequent_pauses_change_no_move(wide):
    problem = problem_of(wide, continuous="auto")
    start = (
        objective_of(problem.score.gaussian(), problem.rules),
        list(range(25)),
        padded([()] * 25),
    )
    roomy, cramped = Walker(*start), Walker(*start, families_a_variable=1, work_at_once=2000)
    for walker in (roomy, cramped):
        random = np.random.default_rng(0)
        for temperature in (9, 9, 3, 1):
            walker.sweep(random, temperature, reach=60)
        walker.move_to(walker.order, walker.parents, regrow=True)
    assert cramped.work > roomy.work
    assert (cramped.order, cramped.parents.tolist()) == (roomy.order, roomy.parents.tolist())


@pytest.mark.parametrize("method", ["auto", "hc", "tabu", "k2", "order", "tree"])
def test_units_threads_and_the_order_of_rows_and_columns_change_no_graph(wide, clinic, method):
    for frame in (wide, clinic):
        numbers, random = frame.select_dtypes("number"), np.random.default_rng(0)
        factors = 10.0 ** random.uniform(-6, 6, numbers.shape[1])
        other = frame.assign(**((numbers + 100) * factors)).sample(frac=1, random_state=0)
        expected = gpubn.learn(frame, method, continuous="auto", threads=1)
        found = gpubn.learn(other.iloc[:, ::-1], method, continuous="auto", threads=2)
        assert arcs(found) == arcs(expected)
        assert found.score + len(frame) * np.log(factors).sum() == pytest.approx(expected.score)


@pytest.mark.parametrize("method", ["oe1", "oe2", "oe3", "auto"])
def test_every_estimator_orders_continuous_columns(clinic, method):
    ordering = gpubn.estimate_order(clinic, method, continuous="auto")
    assert sorted(ordering.order) == sorted(clinic)
    assert np.isfinite(ordering.weights).all()


def test_with_more_columns_than_rows_the_limit_binds():
    rows = gpubn.Table(linear_rows(60, 2, 24)[1], continuous="auto")
    assert max(degree for _, degree in gpubn.learn(rows, score="bic").graph.in_degree) == 11
    assert len(arcs(gpubn.learn(rows, score=gpubn.scores.EBIC(1)))) < 90


def test_a_time_limit_leaves_a_graph(wide):
    result = gpubn.learn(wide, continuous="auto", time_limit=0)
    assert result.stop_reason == "time_limit"
    assert nx.is_directed_acyclic_graph(result.graph)


def test_the_bootstrap_is_sure_of_true_edges_in_any_order_of_rows(clinic):
    options = {"n_resamples": 6, "continuous": "auto", "method": "hc", "local": "additive"}
    found = gpubn.bootstrap(clinic, **options).edges
    pairs = {frozenset(pair) for *pair, strength, _ in found.to_numpy() if strength == 1}
    assert pairs >= {frozenset(("level", "dead")), frozenset(("level", "dose"))}
    assert gpubn.bootstrap(clinic.iloc[::-1], **options).edges.equals(found)


def test_ctrl_c_leaves_the_best_gaussian_graph_so_far(wide):
    problem = problem_of(wide, continuous="auto", local="additive")
    monitor = ctrl_c_when(lambda watcher: watcher.iterations)
    found = run_search(as_method("anneal")._search, problem, monitor)
    assert found.stop_reason == "interrupted"
    assert problem.score.total(found.dag) == pytest.approx(monitor.best_score)
    assert monitor.best_score > monitor.history[0][1]


def test_ctrl_c_among_the_lines_leaves_their_graph(wide):
    problem = problem_of(wide, continuous="auto")
    monitor = ctrl_c_when(lambda watcher: len(watcher.stages) > 30)
    found = run_search(as_method("anneal")._search, problem, monitor)
    assert found.stop_reason == "interrupted"
    assert problem.score.total(found.dag) > problem.score.total([()] * 25) + 1000


def test_the_default_does_not_fit_every_family_of_a_dozen_mixed_columns():
    problem = problem_of(mixed_rows(12, 2, 300)[1], continuous="auto")
    monitor = ctrl_c_when(lambda watcher: watcher.stages)
    run_search(as_method("auto")._search, problem, monitor)
    assert monitor.stages == ["scoring pairs"]


def test_units_and_order_change_no_graph_of_the_linearised_search(many_logits):
    frame = many_logits[1]
    other = frame.apply(lambda x: 1000 * x - 7 if x.dtype == float else x).iloc[::-1, ::-1]
    expected = gpubn.learn(frame, continuous="auto", threads=1)
    assert arcs(gpubn.learn(other, continuous="auto", threads=2)) == arcs(expected)
